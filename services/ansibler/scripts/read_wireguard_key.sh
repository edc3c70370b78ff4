# shellcheck shell=bash
query() { fact wireguard_key "$(</etc/wireguard/publickey)"; }
