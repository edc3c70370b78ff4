# shellcheck shell=bash
host_firewall_is_up() { is_active "$1" && [[ $(iptables -w -t mangle -S PREROUTING) == *KEELSON-OUTSIDE* ]]; }
