# shellcheck shell=bash
# Cilium leaves its links, programs and rules in place when its pod ends, so that an upgrade cuts no traffic.

# Before kernel 6.6, it attaches its programs as tc filters.
remove_cilium_filters() {
  local link direction priority
  for link in /sys/class/net/*/; do
    link=$(basename "$link")
    for direction in ingress egress; do
      for priority in $(tc filter show dev "$link" $direction | sed -n 's/.* pref \([0-9]*\) bpf .* cil_.*/\1/p' | sort -u); do
        tc filter delete dev "$link" $direction pref "$priority"
      done
    done
  done
}

remove_cilium() {
  local link tool rules file
  for link in /sys/class/net/{cilium_*,lxc_health}; do
    remove_interface "${link##*/}"
  done
  # The programs go before their maps, without which they would drop the host's own traffic.
  remove_cilium_filters
  rm -rf --one-file-system /sys/fs/bpf/cilium
  rm -rf --one-file-system /sys/fs/bpf/tc/globals/cilium_* /run/cilium/state
  for tool in iptables ip6tables; do
    rules=$($tool-save 2>/dev/null) || continue
    [[ $rules != *CILIUM_* ]] || grep -v CILIUM_ <<<"$rules" | $tool-restore -w
  done
  # It hides the host's other CNI configurations by renaming them.
  for file in /etc/cni/net.d/*.cilium_bak; do
    [[ ! -e $file || -e ${file%.cilium_bak} ]] || mv "$file" "${file%.cilium_bak}"
  done
}
