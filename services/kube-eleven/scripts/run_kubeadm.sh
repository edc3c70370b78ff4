# shellcheck shell=bash
is_done() { has_joined; }

act() {
  # Its advice on a failure is to run crictl, which a node does not have.
  if ! configured_kubeadm /var/lib/keelson/joined "${COMMAND[@]}" | sed '/crictl\|^To see the stack trace/d'; then
    explain_kubeadm
    exit 1
  fi
}
