# shellcheck shell=bash
# Only a node that never became a member gets here with files, and such a node has run no workload.
is_done() { [[ -e /var/lib/keelson/joined || ! -e /var/lib/keelson/kubeadm.yaml ]]; }

act() {
  durable_kubeadm '' reset --force --cleanup-tmp-dir --cri-socket unix:///run/containerd/containerd.sock
  rm /var/lib/keelson/kubeadm.yaml
}
