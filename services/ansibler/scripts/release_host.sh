# shellcheck shell=bash
# Undoes the set-up. Packages, images and users' data stay.
is_done() { ! is_ours; }

act() {
  local unit link
  for unit in kubelet keelson-api-proxy wg-quick@wg0; do
    ! systemctl is-enabled --quiet "$unit" 2>/dev/null || systemctl disable --quiet --no-reload --now "$unit"
  done
  for link in wg0 cni0; do
    [[ ! -e /sys/class/net/$link ]] || ip link delete "$link"
  done
  rm -f /etc/wireguard/{wg0.conf,wg0.conf.pending,privatekey,publickey} /etc/cni/net.d/10-keelson-mesh.conflist \
    /etc/systemd/system/{kubelet,keelson-api-proxy}.service /etc/keelson/api-proxy.cfg{,.pending} \
    /etc/sysctl.d/90-keelson.conf /etc/modules-load.d/keelson.conf /etc/containerd/conf.d/keelson.toml
  rm -rf --one-file-system /var/lib/cni/networks/keelson-mesh
  systemctl daemon-reload
  rm -f /var/lib/keelson/{incarnation,cluster}
}
