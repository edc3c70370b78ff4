# shellcheck shell=bash
is_done() { ls -d "${VOLUMES[@]}" &>/dev/null; }

# Any pod may write to its own, and nobody on the host can reach them.
act() {
  install -d -m 700 "${VOLUMES[0]%/*}"
  (umask 0 && mkdir -p "${VOLUMES[@]}")
}
