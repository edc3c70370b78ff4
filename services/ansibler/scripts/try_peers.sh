# shellcheck shell=bash
# passes HOST SIZE: whether a packet of that size gets there and back without being split.
passes() {
  local family=-4 headers=28
  [[ $1 != *:* ]] || family=-6 headers=48
  ping $family -n -q -c 1 -W 1 -M 'do' -s $(($2 - headers)) -- "$1" &>/dev/null
}

# Twice, so that one lost packet does not narrow the whole cluster.
fits() { passes "$@" || passes "$@"; }

# Prints nothing for a host that does not answer pings.
measure() {
  local low=$NARROWEST high=$WIDEST middle
  if fits "$1" "$high"; then low=$high; elif ! fits "$1" "$low"; then return 0; fi
  while ((high - low > 1)); do
    middle=$(((low + high) / 2))
    if fits "$1" $middle; then low=$middle; else high=$middle; fi
  done
  echo "$low"
}

# Long enough for WireGuard to try its handshake three times.
try_peer() {
  local deadline=$((SECONDS + 12))
  until passes "$1" "$2"; do
    if ((SECONDS >= deadline)); then
      if passes "$1" 100; then echo "narrow $1"; else echo "silent $1"; fi
      return
    fi
    sleep 0.1
  done
}

act() {
  local endpoint path size=$MTU failures
  path=$(for endpoint in "${ENDPOINTS[@]}"; do measure "$endpoint" & done | sort -n | sed -n 1p)
  fact path_mtu "$path"
  [[ -z $path || $MTU_IS_FIXED == true ]] || size=$((path - OVERHEAD < MTU ? path - OVERHEAD : MTU))
  export -f passes try_peer
  # shellcheck disable=SC2016
  failures=$(xargs -r -n 1 -P 64 bash -c 'try_peer "$1" "$0"' "$size" <<<"${PEERS[*]}")
  fact size "$size"
  fact silent "$(sed -n 's/^silent //p' <<<"$failures" | tr '\n' ' ')"
  fact narrow "$(sed -n 's/^narrow //p' <<<"$failures" | tr '\n' ' ')"
}
