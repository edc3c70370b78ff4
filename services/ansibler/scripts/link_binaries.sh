# shellcheck shell=bash
# Where a host has no such folder, the binaries come from its own packages.
kubernetes=/opt/keelson/kubernetes/$VERSION/bin

kubernetes_is_linked() { [[ ! -d $kubernetes || /usr/local/bin/kubectl -ef $kubernetes/kubectl ]]; }

plugins_are_linked() { [[ $CNI != mesh || -x /opt/cni/bin/bridge ]]; }

is_done() { kubernetes_is_linked && plugins_are_linked; }

act() {
  kubernetes_is_linked || ln -sf "$kubernetes"/{kubeadm,kubelet,kubectl} /usr/local/bin/
  plugins_are_linked || { mkdir -p /opt/cni/bin && ln -sf /usr/lib/cni/{loopback,host-local,portmap,bridge} /opt/cni/bin/; }
}
