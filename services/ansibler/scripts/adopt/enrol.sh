# shellcheck shell=bash
# Checks that the host is the node that the record says, and claims it as one that has joined. It writes no
# kubeadm.yaml, which would mark a join that clear_remains.sh may undo.
own=/var/lib/keelson
pki=/etc/kubernetes/pki
manifests=/etc/kubernetes/manifests
remedy='run "keelson adopt abort", and inspect the cluster again'

squeezed() { tr -d '[:space:]'; }

# require_file PATH TEXT
require_file() { [[ -r $1 && $(squeezed <"$1") == "$(squeezed <<<"$2")" ]] || fail "its $1 is not the one that was imported; $remedy"; }

check_kubelet() {
  local process subject running
  command -v openssl >/dev/null || fail "it has no openssl; install that package"
  systemctl is-active --quiet kubelet || fail "its kubelet is not running; see journalctl -u kubelet"
  require_file $pki/ca.crt "$CA"
  subject=$(openssl x509 -noout -subject -nameopt RFC2253 -in /var/lib/kubelet/pki/kubelet-client-current.pem)
  [[ $subject, == *"CN=system:node:$NODE,"* ]] || fail "its kubelet is not node $NODE, and has the $subject; $remedy"
  process=$(systemctl show --property MainPID --value kubelet)
  running=$("/proc/$process/exe" --version)
  [[ $running == "Kubernetes $VERSION" ]] || fail "it runs $running, and the manifest says $VERSION; $remedy"
}

# After the commit, Keelson gives the interface the key in these files, and its peers the public one.
check_mesh() {
  local key
  [[ $(ip -o -4 address show dev wg0) == *" $ADDRESS/"* ]] || fail "its wg0 does not have the address $ADDRESS; $remedy"
  key=$(wg show wg0 public-key)
  [[ $key == "$(wg pubkey </etc/wireguard/privatekey)" && $key == "$(</etc/wireguard/publickey)" ]] ||
    fail "the key of its wg0 is not the one in /etc/wireguard/privatekey and publickey; write it there"
}

# The file is read as the API server sees it, wherever its pod has mounted it.
check_encryption() {
  local process path
  process=$(pgrep --oldest --full "^kube-apiserver .*--advertise-address=$ADDRESS( |\$)") ||
    fail "no API server runs at $ADDRESS; see journalctl -u kubelet"
  path=$(tr '\0' '\n' <"/proc/$process/cmdline" | sed -n 's/^--encryption-provider-config=//p' | tail -n 1)
  [[ -n $path || -z $ENCRYPTION ]] || fail "its API server lacks the encryption that was imported; $remedy"
  [[ -z $path ]] || require_file "/proc/$process/root$path" "$ENCRYPTION"
}

check_control_plane() {
  local flag
  for flag in "--listen-peer-urls=https://$ADDRESS:2380" --data-dir=/var/lib/etcd; do
    grep -qsxF -e "    - $flag" $manifests/etcd.yaml || fail "it has no etcd pod with $flag; $remedy"
  done
  require_file $pki/front-proxy-ca.crt "$FRONT_PROXY_CA"
  require_file $pki/etcd/ca.crt "$ETCD_CA"
  require_file $pki/sa.pub "$SERVICE_ACCOUNT"
  check_encryption
}

pod_checksums() { [[ $ROLE != control ]] || sha256sum $manifests/{etcd,kube-{apiserver,controller-manager,scheduler}}.yaml; }

# kubeadm writes its own flags anew when a restore has the node join again. The others would be lost then.
foreign_kubelet_flags() {
  sed -n 's/^KUBELET_KUBEADM_ARGS="\(.*\)"$/\1/p' /var/lib/kubelet/kubeadm-flags.env | tr ' ' '\n' |
    sed -E '/^--(container-runtime-endpoint|pod-infra-container-image|hostname-override|node-ip|provider-id)=/d' | paste -sd ' '
}

# note_kubelet FOLDER
note_kubelet() {
  [[ $(systemctl show --property ExecStart --value kubelet) == *" $PACKAGED_ARGUMENTS ;"* ]] ||
    fail "its kubelet's unit is not that of kubeadm's package; move its own flags to KUBELET_EXTRA_ARGS"
  sed -n 's/^ *server: //p' /etc/kubernetes/kubelet.conf >"$1/trial/server"
  put_file "$1/kubelet-flags.env" 644 "KUBELET_INHERITED_ARGS=\"$(foreign_kubelet_flags)\""
  touch "$1/joined"
}

# The folder gets its name when it is whole, so the host is never claimed without being marked as joined.
claim() {
  local draft=$own.new
  [[ ! -e $own/cluster ]] || fail "it belongs to cluster $(<$own/cluster); remove it there first"
  rm -rf --one-file-system $draft
  install -d -m 700 $draft/trial
  if [[ $ROLE == balancer ]]; then touch $draft/inherited-envoy; else note_kubelet $draft; fi
  ! $HAS_MESH || touch $draft/inherited-link
  pod_checksums >$draft/trial/pods
  [[ ! -e /opt/keelson ]] || touch $draft/trial/had-downloads
  if [[ $ROLE == control ]]; then
    cp -a $pki/apiserver.{crt,key} $draft/trial
    touch $draft/inherited-pods
    # As renew_control_plane.sh notes pods that have no proxy.
    echo | sha256sum >$draft/control-plane-proxy
  fi
  printf '%s\n' "path $own/"{trial,kubelet-flags.env,control-plane-proxy,inherited-envoy,inherited-link} \
    "membership $own/inherited-pods" >$draft/cleanup
  put_file $draft/cluster 644 "$CLUSTER_ID"
  put_file $draft/incarnation 644 "$INCARNATION"
  sync --file-system $draft
  mv --no-target-directory $draft $own || fail "it has files in $own from an earlier cluster; remove that folder"
}

act() {
  ! is_ours || require_trial
  [[ $(ip -o -4 address show) == *" $ADDRESS/"* ]] || fail "it does not have the address $ADDRESS; $remedy"
  ! $HAS_MESH || check_mesh
  [[ $ROLE == balancer ]] || check_kubelet
  if [[ $ROLE == control ]]; then
    check_control_plane
  elif [[ -e $manifests/etcd.yaml || -e $manifests/kube-apiserver.yaml ]]; then
    fail "it runs a control plane, and the manifest lists it as a $ROLE node; $remedy"
  fi
  is_ours || claim
  [[ $(pod_checksums) == "$(<$own/trial/pods)" ]] || fail "its static pods were edited after it was enrolled; undo that, or $remedy"
}
