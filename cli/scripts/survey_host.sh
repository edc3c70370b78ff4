# shellcheck shell=bash
# Reports what `keelson adopt inspect` needs to know of a node's host. It changes nothing.
release() { sed -n "s/^$1=//p" /etc/os-release | tr -d '"'; }

holds() { if "$@" &>/dev/null; then echo true; else echo false; fi; }

kubelet_arguments() { tr '\0' ' ' <"/proc/$(systemctl show --property MainPID --value kubelet)/cmdline"; }

is_packaged() { [[ $(systemctl show --property ExecStart --value kubelet) == *" $PACKAGED_ARGUMENTS ;"* ]]; }

listens() { grep -qE "^ *[0-9]+: [0-9A-F]+:$(printf %04X "$1") [0-9A-F:]+ 0A " /proc/net/tcp /proc/net/tcp6; }

api_names() {
  openssl x509 -noout -ext subjectAltName -in /etc/kubernetes/pki/apiserver.crt | sed 1d | tr ',' '\n' | sed 's/^[^:]*://' | paste -sd ' '
}

# kubeadm's own bounds for a control node.
is_small() { (($(nproc) < 2 || $(awk '$1 == "MemTotal:" { print $2 }' /proc/meminfo) < 1700 * 1024)); }

has_old_authority() { ! openssl x509 -noout -checkend $((2 * 365 * 86400)) -in /etc/kubernetes/pki/ca.crt; }

has_mesh_keys() {
  local key
  key=$(wg show wg0 public-key) && [[ $key == "$(wg pubkey </etc/wireguard/privatekey)" && $key == "$(</etc/wireguard/publickey)" ]]
}

query() {
  fact mesh_address "$(ip -o -4 address show dev wg0 2>/dev/null | awk '{ sub(/\/.*/, "", $4); print $4; exit }')"
  fact mesh_mtu "$(cat /sys/class/net/wg0/mtu 2>/dev/null)"
  fact has_mesh_keys "$(holds has_mesh_keys)"
  fact is_small "$(holds is_small)"
  fact has_swap "$(holds grep -q '^/' /proc/swaps)"
  fact has_old_authority "$(holds has_old_authority)"
  fact system "$(release ID)"
  fact release "$(release VERSION_ID)"
  fact is_container "$(holds systemd-detect-virt --container)"
  fact owner "$(cat /var/lib/keelson/cluster 2>/dev/null)"
  fact has_openssl "$(holds command -v openssl)"
  fact is_proxy_port_taken "$(holds listens "$PROXY_PORT")"
  fact is_kubelet_packaged "$(holds is_packaged)"
  fact kubelet_arguments "$(kubelet_arguments 2>/dev/null)"
  fact subnets "$(ip -o -4 address show | awk '{ printf "%s ", $4 }')"
  fact static_pods "$(find /etc/kubernetes/manifests -maxdepth 1 -type f ! -name '.*' -printf '%f ' 2>/dev/null)"
  fact api_names "$(api_names 2>/dev/null)"
}
