# shellcheck shell=bash disable=SC2154 # gate.sh sets deferred.
# Applies a HostConfig. PHASES says which of files, downloads and units this step sees to.

# holds_for_all ITERATOR CHECK
holds_for_all() {
  local has_held=true
  "$1" check_one "$2"
  $has_held
}

check_one() { ! $has_held || "$@" || has_held=false; }

is_done() {
  local phase
  for phase in "${PHASES[@]}"; do
    "${phase}_are_current" || return
  done
}

act() {
  local phase
  for phase in "${PHASES[@]}"; do
    "apply_$phase"
  done
}

query() { fact deferred "${!deferred[*]}"; }

[[ ${PHASES[0]} != files ]] || plan_files
