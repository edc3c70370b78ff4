# shellcheck shell=bash
reset_kubeadm() {
  unmount_volumes
  # The member has left etcd by now, or all of them are going, so kubeadm need not ask the API.
  rm -f /etc/kubernetes/admin.conf /var/lib/keelson/joined
  durable_kubeadm '' reset --force --cleanup-tmp-dir --skip-phases remove-etcd-member --cri-socket unix:///run/containerd/containerd.sock
  each_noted membership remove_paths
}
