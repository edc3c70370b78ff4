# shellcheck shell=bash
modules=$'overlay\nbr_netfilter'

is_done() { has_content /etc/modules-load.d/keelson.conf "$modules"; }

act() {
  modprobe --all overlay br_netfilter
  put_file /etc/modules-load.d/keelson.conf 644 "$modules"
}
