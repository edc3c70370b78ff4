# shellcheck shell=bash
# remove_chain TABLE/CHAIN: removes an iptables chain and the jumps to it, for both IP versions.
remove_chain() {
  local table=${1%/*} chain=${1#*/} tool rule
  for tool in iptables ip6tables; do
    $tool -w -t "$table" -S "$chain" &>/dev/null || continue
    while read -ra rule; do
      ((${#rule[@]} == 0)) || $tool -w -t "$table" -D "${rule[@]:1}"
    done <<<"$($tool -w -t "$table" -S | grep -e "-j $chain\$")"
    $tool -w -t "$table" -F "$chain"
    $tool -w -t "$table" -X "$chain"
  done
}
