# shellcheck shell=bash
is_needed() { is_ours && [[ -e /opt/keelson/kubernetes/current ]]; }

act() {
  reset_kubeadm
  [[ $ROLE != control ]] || rm -rf --one-file-system /var/lib/etcd/member
  # kube-proxy leaves its rules behind, and they would send Service traffic to pods that are gone.
  iptables-save | { grep -v 'KUBE-' || true; } | iptables-restore
  rm -rf --one-file-system /var/lib/keelson/{kubeadm.yaml,restore,etcd-before-restore}
}
