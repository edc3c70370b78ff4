# shellcheck shell=bash
is_done() { ls -d "${VOLUMES[@]}" &>/dev/null; }

# The volumes are open to all, so that a pod of any user can write. Their parent keeps the host's users out.
act() {
  install -d -m 700 "${VOLUMES[0]%/*}"
  (umask 0 && mkdir -p "${VOLUMES[@]}")
}
