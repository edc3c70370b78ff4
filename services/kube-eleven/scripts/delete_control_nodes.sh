# shellcheck shell=bash
# After a restore, the other control nodes' Node objects would keep them from joining again, and their mirror pods would
# name etcd members that are gone.
kube() { kubectl --kubeconfig /etc/kubernetes/admin.conf --namespace kube-system --request-timeout 30s "$@"; }

act() {
  kube delete nodes --selector node-role.kubernetes.io/control-plane --field-selector "metadata.name!=$NODE"
  kube delete pods --selector tier=control-plane --field-selector "spec.nodeName!=$NODE" --force
  rm -rf --one-file-system "$FOLDER" /var/lib/etcd/member/keelson-restoring
}
