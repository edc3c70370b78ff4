# shellcheck shell=bash
# An inherited node has no kubeadm.yaml, and loses the mark of its join before its etcd is put aside.
is_done() { [[ ! -e /var/lib/keelson/kubeadm.yaml && ! -e /var/lib/etcd/member ]] && ! has_joined; }

act() {
  reset_kubeadm
  # What a failed restore has left must not take the place of the data from before it.
  if [[ -e /var/lib/etcd/member/keelson-restoring ]]; then
    rm -rf --one-file-system /var/lib/etcd/member
  elif [[ -e /var/lib/etcd/member ]]; then
    rm -rf --one-file-system /var/lib/keelson/etcd-before-restore
    mv /var/lib/etcd/member /var/lib/keelson/etcd-before-restore
  fi
  rm -f /var/lib/keelson/kubeadm.yaml
}
