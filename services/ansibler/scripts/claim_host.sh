# shellcheck shell=bash
is_done() { is_ours; }

act() {
  [[ ! -e /var/lib/keelson/cluster ]] ||
    fail "the host belongs to cluster $(</var/lib/keelson/cluster); remove it from that cluster first"
  [[ ! -e /etc/kubernetes/kubelet.conf ]] ||
    fail "the host has /etc/kubernetes/kubelet.conf from another cluster; run kubeadm reset on it first"
  [[ ! -e /etc/wireguard/wg0.conf ]] ||
    fail "the host already has /etc/wireguard/wg0.conf; move that tunnel to another interface first"
  put_file /var/lib/keelson/cluster 644 "$CLUSTER_ID"
}
