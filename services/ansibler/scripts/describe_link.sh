# shellcheck shell=bash
# Reports the MTU, address and router of the default route's interface, and then every address of the host.
query() {
  local gateway device address router=''
  read -r gateway device < <(ip -4 route show default |
    awk '{ via = "-"; for (i = 1; i < NF; i++) { if ($i == "via") via = $(i + 1); if ($i == "dev") { print via, $(i + 1); exit } } }') || true
  [[ -n $device ]] || device=$(ip -o address show scope global | awk '$2 !~ /^(wg0|cni0|cilium|docker)/ { print $2; exit }') || true
  [[ -n $device ]] || fail "the host has no network interface with an address; give it one"
  address=$(ip -o -4 address show dev "$device" scope global | awk '$4 ~ /\// { print $4; exit }') || true
  if [[ ${gateway:--} != - ]]; then
    ip neighbour show "$gateway" dev "$device" | grep -q lladdr || ping -n -c 1 -W 1 "$gateway" &>/dev/null || true
    router=$(ip neighbour show "$gateway" dev "$device" | awk '$2 == "lladdr" { print $3 }')
  fi
  fact link "$(<"/sys/class/net/$device/mtu") ${address:--} ${router:--} $(ip -o address show | awk '{ sub(/\/.*/, "", $4); printf "%s ", $4 }')"
}
