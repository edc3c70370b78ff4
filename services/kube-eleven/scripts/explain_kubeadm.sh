# shellcheck shell=bash
# kubeadm says only that it has waited in vain. This finds the program that it has waited for.

# last_crash POD: prints the log of the static pod's last run that has ended since kubeadm's configuration was written.
last_crash() {
  local logs
  mapfile -t logs < <(find /var/log/pods/kube-system_"$1"-*/"$1" -name '*.log' -newer /var/lib/keelson/kubeadm.yaml \
    -printf '%T@ %p\n' 2>/dev/null | sort -rn | cut -d ' ' -f 2-)
  # The kernel keeps 15 characters of a program's name.
  if pgrep -x "${1:0:15}" >/dev/null; then echo "${logs[1]:-}"; else echo "${logs[0]:-}"; fi
}

# fatal_line LOG: a program that refuses a flag goes on to print its whole usage, so the last line may not be the one.
fatal_line() {
  cut -d ' ' -f 4- "$1" | awk '/^(flag provided|invalid value|Error:|panic:|F[0-9]+ )|"level":"(fatal|panic)"|"command failed"/ { fatal = $0 }
    NF { last = $0 } END { print substr(fatal ? fatal : last, 1, 500) }'
}

# Ends the step with the cause, if it finds one.
explain_kubeadm() {
  local pod log
  # In this order, since each needs those before it.
  for pod in etcd kube-apiserver kube-controller-manager kube-scheduler; do
    log=$(last_crash $pod)
    [[ -z $log ]] || fail_with_cause "the pod $pod keeps crashing: $(fatal_line "$log"); its logs are in ${log%/*}"
  done
  [[ $(systemctl show --property NRestarts --value kubelet) == 0 ]] ||
    fail_with_cause "the kubelet keeps crashing: $(last_words kubelet | tail -n 1); see journalctl -u kubelet"
}
