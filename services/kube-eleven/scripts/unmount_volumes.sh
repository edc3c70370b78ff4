# shellcheck shell=bash
# kubeadm empties the kubelet's folder, and would empty with it any volume that is still mounted there.
mounts() { findmnt --list --noheadings --output TARGET | { grep '^/var/lib/kubelet/' || true; } | sort --reverse; }

unmount_volumes() {
  local target
  systemctl stop kubelet
  while IFS= read -r target; do
    umount "$target" || true
  done < <(mounts)
  [[ -z $(mounts) ]] || fail "these are still mounted: $(mounts); unmount them"
}
