# shellcheck shell=bash
is_done() { systemctl is-active --quiet iscsid && systemctl is-enabled --quiet iscsid; }

act() {
  modprobe iscsi_tcp || fail "Longhorn needs the kernel module iscsi_tcp; install it, or choose another storage"
  systemctl enable --quiet --now iscsid
}
