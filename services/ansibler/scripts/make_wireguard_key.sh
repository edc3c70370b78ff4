# shellcheck shell=bash
# The private key never leaves the host.
is_done() { [[ -s /etc/wireguard/privatekey && -s /etc/wireguard/publickey ]]; }

act() {
  note_cleanup path /etc/wireguard/{privatekey,publickey}
  [[ -s /etc/wireguard/privatekey ]] || put_file /etc/wireguard/privatekey 600 "$(wg genkey)"
  put_file /etc/wireguard/publickey 644 "$(wg pubkey </etc/wireguard/privatekey)"
}
