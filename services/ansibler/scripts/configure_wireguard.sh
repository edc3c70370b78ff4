# shellcheck shell=bash
file=/etc/wireguard/wg0.conf
config=${WIREGUARD_CONFIG/@PRIVATE_KEY@/$(</etc/wireguard/privatekey)}

has_every_peer() { [[ $(wg show wg0 peers 2>/dev/null | sort) == "$(sed -n 's/^PublicKey = //p' <<<"$config" | sort)" ]]; }

is_done() { has_content "$file" "$config" && [[ -e /sys/class/net/wg0 && ! -e $file.pending ]] && has_every_peer; }

act() {
  touch "$file.pending"
  put_file "$file" 600 "$config"
  if [[ -e /sys/class/net/wg0 ]]; then
    # The routes cover whole ranges, so peers come and go without touching the tunnel.
    wg syncconf wg0 <(wg-quick strip wg0)
  else
    systemctl restart wg-quick@wg0 || fail "$(journalctl --no-pager --output cat --lines 8 --unit wg-quick@wg0)"
  fi
  systemctl is-enabled --quiet wg-quick@wg0 || systemctl enable --quiet --no-reload wg-quick@wg0
  rm "$file.pending"
}
