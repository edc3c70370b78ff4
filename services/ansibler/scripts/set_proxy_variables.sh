# shellcheck shell=bash
is_done() { has_block /etc/environment "${PROXY[@]}"; }

act() {
  note_cleanup block /etc/environment
  set_block /etc/environment "${PROXY[@]}"
}
