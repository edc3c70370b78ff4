# shellcheck shell=bash
# Resets what is left of a join that failed, or of a node that was given up while its host was down.
is_done() { has_joined || [[ ! -e /var/lib/keelson/kubeadm.yaml ]]; }

act() {
  reset_kubeadm
  [[ $ROLE != control ]] || rm -rf --one-file-system /var/lib/etcd/member
  rm /var/lib/keelson/kubeadm.yaml
}
