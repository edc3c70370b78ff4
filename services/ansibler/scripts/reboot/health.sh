# shellcheck shell=bash disable=SC2154 # apt.sh sets updates.
# The fact `awaited` says what the host still lacks. With a TOKEN, `failure` says why its reboot has come to nothing.

note_if_down() { ! systemctl is-enabled --quiet "$1" 2>/dev/null || systemctl is-active --quiet "$1" || down+=("$1"); }

awaited() {
  local down=() answer
  ! is_rebooting || { echo "it has not shut down" && return; }
  each_noted unit note_if_down
  each_noted shared-unit note_if_down
  if ((${#down[@]} > 0)); then
    echo "${down[*]} did not start; see journalctl -u ${down[0]}"
  elif is_noted interface wg0 && [[ ! -e /sys/class/net/wg0 ]]; then
    echo "it has no wg0; see journalctl -u wg-quick@wg0"
  elif [[ $ROLE == balancer ]]; then
    [[ -n $(ask_health) ]] || echo "its load balancer does not answer; see journalctl -u keelson-balancer"
  elif ! says_healthy; then
    echo "its kubelet is not healthy; see journalctl -u kubelet"
  elif [[ $ROLE == control ]] &&
    ! answer=$(kubectl --kubeconfig /etc/kubernetes/admin.conf --server "https://$MESH_ADDRESS:6443" --request-timeout 10s get --raw /readyz 2>&1); then
    echo "its API server is not ready: $(tail -n 1 <<<"$answer" | cut -c -300)"
  fi
}

query() {
  if [[ -n $TOKEN ]] && ! is_rebooting && ! has_rebooted; then
    fact failure "$(last_words keelson-reboot | tr '\n' ' ')"
  else
    fact awaited "$(awaited)"
    fact was_checked "$([[ -e $updates/stale ]] && echo true || echo false)"
  fi
}
