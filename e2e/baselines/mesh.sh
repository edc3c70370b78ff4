#!/usr/bin/env bash
# A baseline of `./dev bench hosts`: all hosts in parallel, over one connection apiece.
set -euo pipefail
config=$1
mapfile -t hosts <inventory

on() { ssh -F "$config" -o ControlMaster=auto -o ControlPersist=60 -o ControlPath=/run/sockets/%n "${hosts[$1]}" "$2"; }

each() {
    local host job jobs=()
    for host in "${!hosts[@]}"; do
        "$1" "$host" &
        jobs+=($!)
    done
    for job in "${jobs[@]}"; do wait "$job"; done
}

make_key() { on "$1" 'umask 077; cd /etc/wireguard; [ -s key ] || wg genkey >key; wg pubkey <key' >"public-$1"; }

connect() {
    local peer key
    {
        printf '[Interface]\nAddress = 10.77.0.%s/24\nListenPort = 51820\nMTU = 1420\nTable = off\n' $(($1 + 1))
        echo 'PostUp = wg set %i private-key /etc/wireguard/key; sysctl -q -w net.ipv4.ip_forward=1'
        echo 'PostUp = iptables -w -I INPUT -i %i -j ACCEPT; iptables -w -I FORWARD -i %i -o %i -j ACCEPT'
        echo 'PostUp = iptables -w -t mangle -A FORWARD -o %i -p tcp --tcp-flags SYN,RST SYN -j TCPMSS --clamp-mss-to-pmtu || true'
        for peer in "${!hosts[@]}"; do
            read -r key <"public-$peer"
            ((peer == $1)) || printf '[Peer]\nPublicKey = %s\nEndpoint = %s:51820\nAllowedIPs = 10.77.0.%s\n' "$key" "${hosts[peer]}" $((peer + 1))
        done
    } | on "$1" 'umask 077; cd /etc/wireguard; cat >new
        cmp -s new wg0.conf && [ -e /sys/class/net/wg0 ] ||
            { mv new wg0.conf && systemctl enable --quiet --no-reload wg-quick@wg0 && systemctl restart wg-quick@wg0; }'
}

each make_key
each connect
