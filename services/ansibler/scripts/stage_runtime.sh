# shellcheck shell=bash disable=SC2154 # runtime.sh sets runtime.
# A program that the host lacks is linked at once. One that replaces another waits for containerd's next restart.
restart_marker=/var/lib/keelson/pending/containerd

runs() { [[ $1 != */containerd && $1 != */runc ]] || "$1" --version 2>&1; }

is_done() {
  local program link
  for program in "${NEW_RUNTIME[@]}"; do
    link=$runtime/bin/${program##*/}
    [[ $link -ef $program || (-e $link && -e $restart_marker) ]] && runs "$program" >/dev/null || return
  done
}

act() {
  local program answer
  for program in "${NEW_RUNTIME[@]}"; do
    answer=$(runs "$program") || {
      rm -r "${program%/*}"
      fail "$program does not run on this host: $answer; name another build in KEELSON_VERSIONS_OVERRIDE"
    }
  done
  mkdir -p ${restart_marker%/*}
  touch $restart_marker
  for program in "${NEW_RUNTIME[@]}"; do
    [[ -e $runtime/bin/${program##*/} ]] || link_runtime_program "$program"
  done
}
