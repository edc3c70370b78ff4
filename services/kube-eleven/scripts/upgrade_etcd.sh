# shellcheck shell=bash
# The node's present kubeadm takes etcd's tag from the cluster's configuration, and finds nothing else to change.
is_done() { grep -q "/etcd:$ETCD_TAG\$" /etc/kubernetes/manifests/etcd.yaml; }

act() {
  # It pulls the image, so that a missing one stops nothing.
  durable_kubeadm '' upgrade node phase preflight --ignore-preflight-errors=SystemVerification
  durable_kubeadm '' upgrade node phase control-plane --certificate-renewal=false --kubeconfig /etc/kubernetes/admin.conf
  await_api "$MESH_ADDRESS"
}
