# shellcheck shell=bash disable=SC2154 # The ledger's paths come from owned_files.sh.
# Restarts only what a changed file calls for: a restart of containerd recreates a container's host-network pods.
firewall=/etc/keelson/before-kubelet.d/10-firewall

is_due() { [[ -e $pending/$1 ]]; }

is_running() { systemctl is-active --quiet "$1"; }

firewall_is_up() { [[ ! -e $firewall ]] || iptables -w -C INPUT -p tcp --dport 6443 -j KEELSON-API 2>/dev/null; }

is_done() {
  [[ -z $(ls "$pending" 2>/dev/null) ]] && firewall_is_up && is_running containerd && { ! has_joined || is_running kubelet; } &&
    systemctl is-enabled --quiet containerd && systemctl is-enabled --quiet kubelet
}

restart() { systemctl restart "$1" || fail "$(journalctl --no-pager --output cat --lines 8 --unit "$1")"; }

act() {
  mkdir -p "${firewall%/*}"
  ! is_due modules || modprobe --all overlay br_netfilter
  ! is_due sysctl || sysctl --quiet --ignore --load /etc/sysctl.d/90-keelson.conf
  ! is_due multipath || ! is_running multipathd || systemctl reload multipathd
  if [[ -e $firewall ]]; then $firewall; elif is_due firewall; then open_api_port; fi
  systemctl enable --quiet containerd kubelet
  if is_due containerd || ! is_running containerd; then
    restart containerd
  fi
  if has_joined && { is_due kubelet || ! is_running kubelet; }; then
    restart kubelet
  fi
  if has_joined && { is_due containerd || is_due kubelet; }; then
    touch /var/lib/keelson/restarted
  fi
  rm -rf "$pending"
}
