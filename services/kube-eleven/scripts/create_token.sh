# shellcheck shell=bash
is_done() { false; }

act() {
  local token
  token=$(kubeadm token create --kubeconfig /etc/kubernetes/admin.conf --ttl 30m --description "Keelson, epoch $EPOCH")
  fact token "$token"
}
