# shellcheck shell=bash
wireguard_config=/etc/wireguard/wg0.conf
# The interface is one that Claudie has made, so it lacks what wg-quick would have given it.
inherited_link=/var/lib/keelson/inherited-link

# Puts into $text what only the host knows: its private key, and the addresses of peers that have names.
complete_wireguard_config() {
  local named_endpoint='Endpoint = ([^:[]*[a-z][^:]*):' key name port address
  key=$(</etc/wireguard/privatekey)
  text=${text/@PRIVATE_KEY@/$key}
  [[ $text =~ $named_endpoint ]] || return 0
  # WireGuard refuses the whole file for one name that it cannot look up. Such a peer is left to dial in.
  while read -r name port; do
    address=$(timeout 10 getent ahosts "$name" | awk '{ print ($1 ~ /:/ ? "[" $1 "]" : $1) }' | sort | sed -n 1p) || true
    text=${text/"Endpoint = $name:$port"/${address:+Endpoint = $address:$port}}
  done < <(sed -En "s/^$named_endpoint/\\1 /p" <<<"$text")
}

# wg0.conf adds this rule, and a network manager may delete it. A kernel that has no rules answers with an error, and passes.
has_service_rule() { [[ -z $SERVICE_RANGE || -n $(ip rule list iif cni0 to "$SERVICE_RANGE" 2>&1) ]]; }

# The interface has the MTU, and the file's peers and no others.
wireguard_is_up() {
  local -A wanted=()
  local name value peers peer
  [[ ! -e $inherited_link ]] && has_service_rule || return
  has_content /sys/class/net/wg0/mtu "$MTU" && peers=$(wg show wg0 peers 2>/dev/null) || return
  while read -r name _ value; do
    [[ $name != PublicKey ]] || wanted[$value]=true
  done <$wireguard_config
  local unseen=${#wanted[@]}
  for peer in $peers; do
    [[ -n ${wanted[$peer]:-} ]] || return
    unseen=$((unseen - 1))
  done
  ((unseen == 0))
}

# A peer that has dialled in from behind NAT is not where its entry says, so an endpoint is set only when it is new.
live_config() {
  local former=$LEDGER/pending/${wireguard_config//\//%}
  [[ -e $former ]] || former=$wireguard_config
  awk 'FILENAME == ARGV[1] { if ($2 != "(none)") known[$1]; next }
    $1 == "PublicKey" { peer = $3 }
    FILENAME == ARGV[2] { if ($1 == "Endpoint") old[peer] = $3; next }
    $1 != "Endpoint" || !(peer in known) || old[peer] != $3' <(wg show wg0 endpoints) "$former" <(wg-quick strip wg0)
}

# The address gets its new prefix before it loses the old one, so that no connection ends.
take_link_over() {
  local wanted address
  wanted=$(sed -n 's/^Address = //p' $wireguard_config)
  ip address replace "$wanted" dev wg0
  for address in $(ip -o -4 address show dev wg0 | awk '{ print $4 }'); do
    [[ $address == "$wanted" || ${address%/*} != "${wanted%/*}" ]] || ip address delete "$address" dev wg0
  done
  bash -e <(sed -n 's/%i/wg0/g; s/^PostUp = //p' $wireguard_config)
}

sync_wireguard() {
  if [[ -e /sys/class/net/wg0 ]]; then
    # The routes cover whole ranges, so peers come and go without touching the tunnel.
    wg syncconf wg0 <(live_config)
    ip link set wg0 mtu "$MTU"
    has_service_rule || ip rule add iif cni0 to "$SERVICE_RANGE" unreachable
    [[ ! -e $inherited_link ]] || take_link_over
  else
    restart_unit "$1"
  fi
  [[ -e $inherited_link ]] || return 0
  note_cleanup path /etc/wireguard/{wg0.conf,privatekey,publickey}
  rm $inherited_link
}
