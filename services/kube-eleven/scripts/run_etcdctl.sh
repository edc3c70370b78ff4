# shellcheck shell=bash
act() {
  local words answer
  read -ra words <<<"$ARGUMENTS"
  # `endpoint` commands fail when any member does, and still answer for the others.
  answer=$(etcdctl --write-out json "${words[@]}") || [[ $ARGUMENTS == endpoint* && -n $answer ]]
  fact answer "${answer//$'\n'/ }"
}
