# shellcheck shell=bash
query() {
  if [[ -n $(ask_health) ]] && { [[ ! -e /etc/keelson/udp-balancer.conf ]] || systemctl is-active --quiet keelson-udp-balancer; }; then
    fact healthy true
  else
    fact healthy false
  fi
}
