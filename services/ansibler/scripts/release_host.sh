# shellcheck shell=bash disable=SC2154,SC2034 # cleanup.sh sets cleanup_list, and ledger.sh reads LEDGER.
# Undoes what the ledgers and the cleanup list record. Packages, downloads, images and users' data stay.
is_done() { ! is_ours; }

each_ledger() {
  local LEDGER
  for LEDGER in /var/lib/keelson /var/lib/keelson/ledgers/*; do
    "$@"
  done
}

remove_interface() { [[ ! -e /sys/class/net/$1 ]] || ip link delete "$1"; }

# A unit that goes on running must read the files that were put back.
restart_if_pending() { ! is_pending "$1" || ! is_active "$1" || systemctl restart "$1"; }

act() {
  each_noted unit stop_unit
  each_noted interface remove_interface
  each_noted chain remove_chain
  each_noted pod-network remove_cilium
  each_ledger each_listed_file disown_file
  each_dropped_sysctl '' undo_sysctl
  each_noted block set_block
  each_noted link remove_link
  each_noted path remove_paths
  each_noted membership remove_paths
  systemctl daemon-reload
  each_ledger each_noted shared-unit restart_if_pending
  rm -rf --one-file-system /var/lib/keelson/{files,originals,pending,ledgers}
  # The updates go last. A check for them may be running, and removes them itself once the host is no longer ours.
  rm -rf --one-file-system /var/lib/keelson/{cluster,incarnation} "$cleanup_list" /var/lib/keelson/updates
}
