# shellcheck shell=bash
# cloud-init installs packages and rewrites the network while sshd already answers.
is_needed() { [[ -d /run/cloud-init && ! -e /run/cloud-init/disabled && ! -e /run/cloud-init/result.json ]] && command -v cloud-init >/dev/null; }

act() {
  local status=0
  timeout 600 cloud-init status --wait >/dev/null || status=$?
  # Any other status means that it has ended, if with errors.
  ((status != 124)) || fail "cloud-init is still running after ten minutes; see /var/log/cloud-init-output.log"
}
