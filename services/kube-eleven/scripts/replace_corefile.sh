# shellcheck shell=bash
# No CoreDNS pod has started yet: the node keeps its startup taint until kuber labels it.
kube() { kubectl --kubeconfig /etc/kubernetes/admin.conf --namespace kube-system --request-timeout 30s "$@"; }

is_done() { [[ -e /var/lib/keelson/corefile-replaced ]]; }

act() {
  kube patch configmap coredns --type merge --patch "$COREFILE_PATCH"
  note_cleanup membership /var/lib/keelson/corefile-replaced
  touch /var/lib/keelson/corefile-replaced
}
