# shellcheck shell=bash
is_done() {
  local package
  for package in "${PACKAGES[@]}"; do
    # shellcheck disable=SC2016
    [[ $(dpkg-query --show --showformat '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] || return
  done
}

# Never killed, since dpkg may be writing. apt's own time-outs end a download that hangs.
apt_get() {
  with_proxy env DEBIAN_FRONTEND=noninteractive NEEDRESTART_SUSPEND=1 apt-get -qq -o Acquire::Retries=2 \
    -o Acquire::http::Timeout=30 -o Acquire::https::Timeout=30 -o Acquire::Languages=none -o Dpkg::Use-Pty=0 \
    -o Dpkg::Options::=--force-confold "$@" &>/run/keelson/apt.log 9>&-
}

# apt waits by itself for only one of its locks.
apt_in_turn() {
  local deadline=$((SECONDS + 300))
  until apt_get "$@"; do
    grep -q 'Could not get lock' /run/keelson/apt.log || return
    ((SECONDS < deadline)) || fail "$(grep -m 1 'Could not get lock' /run/keelson/apt.log); waited five minutes for it to end"
    sleep 2
  done
}

act() {
  local complaint server
  # A broken apt source matters only if the installation then fails.
  apt_in_turn update || true
  complaint=$(grep -m 1 -E '^(W|E): Failed' /run/keelson/apt.log || true)
  apt_in_turn install --yes --no-install-recommends --no-remove "${PACKAGES[@]}" ||
    fail "$(tail -n 2 /run/keelson/apt.log)"$'\n'"$complaint"$'\n'"check the host's apt sources and the proxy"
  # These packages enable units of their own, and Keelson runs the programs under its units.
  for server in haproxy nginx prometheus-node-exporter; do
    [[ " ${PACKAGES[*]} " != *" $server "* ]] || systemctl disable --quiet --now $server
  done
}
