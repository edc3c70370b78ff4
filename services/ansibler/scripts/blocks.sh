# shellcheck shell=bash
# In a file that has no drop-ins, Keelson's lines stand between two marks. With no LINE, the marks go too.

# with_block PATH LINE...
with_block() {
  sed '/^# Keelson: begin$/,/^# Keelson: end$/d' "$1" 2>/dev/null || true
  (($# == 1)) || printf '%s\n' '# Keelson: begin' "${@:2}" '# Keelson: end'
}

# has_block PATH LINE...
has_block() { [[ $(cat "$1" 2>/dev/null) == "$(with_block "$@")" ]]; }

# set_block PATH LINE...
set_block() {
  local text
  ! has_block "$@" || return 0
  text=$(with_block "$@")
  if [[ -n $text ]]; then put_file "$1" 644 "$text"; else : >"$1"; fi
}
