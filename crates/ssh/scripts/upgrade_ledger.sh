# shellcheck shell=bash disable=SC2154 # cleanup.sh sets cleanup_list.
# Keelson 0.1 kept a ledger only of the files that prepare a node, and no cleanup list. This records the rest of what
# that release put on a host. It changes nothing outside /var/lib/keelson, and nothing new ever belongs here.

# adopt_files GROUP UNIT MARKER PATH...: MARKER stood for a restart that was still due, and held the first path's old text.
adopt_files() {
  local ledger=/var/lib/keelson/ledgers/$1 path
  for path in "${@:4}"; do
    [[ ! -e $path ]] || put_file "$ledger/files/${path//\//%}" 644 "$2"
  done
  if [[ -e $3 ]]; then
    mkdir -p "$ledger/pending"
    touch "$ledger/pending/"{"$2",reload}
    cp -a "$3" "$ledger/pending/${4//\//%}"
  fi
}

upgrade_ledger() {
  local own=/var/lib/keelson units=/etc/systemd/system name
  adopt_files wireguard wg-quick@wg0 /etc/wireguard/wg0.conf{.pending,}
  adopt_files pod-network '' '' /etc/cni/net.d/10-keelson-mesh.conflist
  adopt_files api-proxy keelson-api-proxy /etc/keelson/api-proxy.cfg{.pending,} $units/keelson-api-proxy.service
  adopt_files host-firewall keelson-firewall '' /etc/keelson/host-firewall $units/keelson-firewall.service
  for name in balancer udp-balancer; do
    adopt_files balancer keelson-$name /etc/keelson/$name.{pending,conf} $units/keelson-$name.service
  done
  adopt_files balancer keelson-node-exporter /etc/keelson/node-exporter.pending $units/keelson-node-exporter.service
  [[ ! -e $own/files/%etc%keelson%registries ]] || put_file $own/files/%etc%keelson%registries 644 with:containerd
  [[ ! -d $own/pending ]] || touch $own/pending/reload
  put_file "$cleanup_list" 644 "$(
    printf 'unit %s\n' kubelet keelson-{api-proxy,balancer,udp-balancer,node-exporter,firewall} wg-quick@wg0
    printf 'shared-unit %s\n' containerd
    printf 'interface %s\n' wg0 cni0
    printf 'chain %s\n' filter/KEELSON-API mangle/KEELSON-OUTSIDE
    printf 'block %s\n' /etc/environment
    printf 'link %s\n' /usr/local/bin/{ctr,etcdctl,kubectl,kubeadm}
    printf 'path %s\n' /etc/wireguard/{wg0.conf.pending,privatekey,publickey} /etc/cni/net.d/{0,10-}\*.{conf,conflist,json} \
      /opt/keelson/kubernetes/current /var/lib/cni/networks/keelson-mesh /etc/keelson /var/cache/keelson $own/control-plane-proxy
    printf 'membership %s\n' $own/{discovery.conf,patches,upgrade-patches,upgraded-\*,corefile-replaced,api-names,renewal,snapshots,restarted}
  )"
}

if [[ ! -e $cleanup_list ]] && has_content /var/lib/keelson/cluster "$CLUSTER_ID"; then upgrade_ledger; fi
