# shellcheck shell=bash
is_done() { is_ours && has_content /var/lib/keelson/incarnation "$INCARNATION"; }

# Leaving the cluster deletes each of these, so none may be somebody else's.
refuse_remains() {
  local path paths=(/etc/kubernetes/kubelet.conf /etc/wireguard/{wg0.conf,privatekey,publickey})
  [[ $ROLE != control ]] || paths+=(/var/lib/etcd/member)
  [[ ! -e /var/lib/keelson/cluster ]] ||
    fail "the host belongs to cluster $(</var/lib/keelson/cluster); remove it there first. If that cluster is gone," \
      "run kubeadm reset, stop wg-quick@wg0, and delete /var/lib/keelson and /etc/wireguard"
  for path in "${paths[@]}"; do
    [[ ! -e $path ]] || fail "the host has $path from another installation; remove that, or move it elsewhere"
  done
}

act() {
  is_ours || refuse_remains
  put_file /var/lib/keelson/cluster 644 "$CLUSTER_ID"
  # An earlier node on this host may have been given up while it was down. Its membership is over.
  rm -f /var/lib/keelson/joined
  put_file /var/lib/keelson/incarnation 644 "$INCARNATION"
}
