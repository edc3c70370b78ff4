#!/usr/bin/env bash
# Stands in for Cilium, in a DaemonSet and in the host's root: a bridge for the node's pods, and VXLAN over wg0 to the others.
set -euo pipefail
address=$(ip -o -4 address show dev wg0 | awk '{ sub(/\/.*/, "", $4); print $4; exit }')
own=${address##*.}
mac() { printf '02:00:00:00:00:%02x' "$1"; }

if [[ ! -e /sys/class/net/pods-vxlan ]]; then
    ip link add pods-vxlan address "$(mac "$own")" mtu 1330 type vxlan id 42 local "$address" dstport 8472 nolearning
    ip address add "10.244.$own.0/32" dev pods-vxlan
    ip link set pods-vxlan up
    for other in {1..12}; do
        ((other != own)) || continue
        bridge fdb append "$(mac "$other")" dev pods-vxlan dst "${address%.*}.$other"
        ip neighbour add "10.244.$other.0" lladdr "$(mac "$other")" dev pods-vxlan
        ip route add "10.244.$other.0/24" via "10.244.$other.0" dev pods-vxlan onlink
    done
    [[ -n $(ip route show default) ]] || ip route add default dev eth0
    sysctl -qw net.ipv4.ip_forward=1 net.bridge.bridge-nf-call-iptables=1
    iptables -w -t nat -A POSTROUTING -s 10.244.0.0/16 ! -d 10.244.0.0/16 -j MASQUERADE
fi
mkdir -p /etc/cni/net.d
cat >/etc/cni/net.d/05-pods.conflist <<FILE
{"cniVersion": "1.0.0", "name": "pods", "plugins": [{"type": "bridge", "bridge": "pods0", "isDefaultGateway": true,
  "hairpinMode": true, "mtu": 1330, "ipam": {"type": "host-local", "ranges": [[{"subnet": "10.244.$own.0/24"}]]}}]}
FILE
exec sleep infinity
