# shellcheck shell=bash
is_done() { [[ -e /var/lib/keelson/joined ]]; }

act() {
  local arguments=("$COMMAND" --config /var/lib/keelson/kubeadm.yaml)
  [[ $COMMAND != init ]] || arguments+=(--skip-token-print)
  durable_kubeadm /var/lib/keelson/joined "${arguments[@]}"
}
