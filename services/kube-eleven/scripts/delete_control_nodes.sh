# shellcheck shell=bash
# After a restore, the other control nodes' Node objects would keep them from joining again, and their mirror pods would
# name etcd members that are gone.
kube() { kubectl --kubeconfig /etc/kubernetes/admin.conf --namespace kube-system --request-timeout 30s "$@"; }

# An adopted cluster's Nodes have labels, taints and pod ranges that only they remember. One that is not ready may join.
mark_unready() {
  local names name
  names=$(kube get nodes "$@" --output name)
  for name in $names; do kube patch "$name" --subresource status --type merge --patch '{"status": {"conditions": []}}'; done
}

act() {
  local others=(--selector node-role.kubernetes.io/control-plane --field-selector "metadata.name!=$NODE")
  if [[ $KEEPS_NODES == true ]]; then mark_unready "${others[@]}"; else kube delete nodes "${others[@]}"; fi
  kube delete pods --selector tier=control-plane --field-selector "spec.nodeName!=$NODE" --force
  rm -rf --one-file-system "$FOLDER" /var/lib/etcd/member/keelson-restoring
}
