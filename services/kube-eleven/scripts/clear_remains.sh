# shellcheck shell=bash
# They come from an attempt that failed, or from a node that was given up while its host was down.
is_done() { [[ -e /var/lib/keelson/joined || ! -e /var/lib/keelson/kubeadm.yaml ]]; }

act() {
  unmount_volumes
  durable_kubeadm '' reset --force --cleanup-tmp-dir --cri-socket unix:///run/containerd/containerd.sock
  rm -f /var/lib/keelson/{kubeadm.yaml,corefile-replaced}
}
