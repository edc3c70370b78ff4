# shellcheck shell=bash
# GATED names the units that must not be restarted while they run on a joined node. Their changes are deferred whole.
declare -A deferred=()

is_gated() { [[ " ${GATED[*]} " == *" $1 "* ]]; }

is_protected() { is_gated "$1" && has_joined && is_active "$1"; }

# defer_if_protected TRIGGERS: of a file that is to change. A stopped unit that shares the file with a protected one is
# deferred too, since its other files may need that one.
defer_if_protected() {
  local triggers trigger must_wait=false
  read -ra triggers <<<"$1"
  for trigger in "${triggers[@]}"; do
    ! is_protected "$trigger" || must_wait=true
  done
  for trigger in "${triggers[@]}"; do
    ! { $must_wait && is_gated "$trigger"; } || deferred[$trigger]=true
  done
}

# is_deferred TRIGGERS: whether the change of a file with these must wait.
is_deferred() {
  local unit
  for unit in "${!deferred[@]}"; do
    [[ " $1 " != *" $unit "* && " $1 " != *" with:$unit "* ]] || return 0
  done
  return 1
}
