# shellcheck shell=bash
is_done() { [[ ! -e /var/lib/keelson/kubeadm.yaml ]]; }

act() {
  reset_kubeadm
  # What a failed restore has left must not take the place of the data from before it.
  if [[ -e /var/lib/etcd/member/keelson-restoring ]]; then
    rm -rf --one-file-system /var/lib/etcd/member
  elif [[ -e /var/lib/etcd/member ]]; then
    rm -rf --one-file-system /var/lib/keelson/etcd-before-restore
    mv /var/lib/etcd/member /var/lib/keelson/etcd-before-restore
  fi
  rm /var/lib/keelson/kubeadm.yaml
}
