# shellcheck shell=bash
# The cleanup list names what must be undone on this host, one "KIND NAME" a line. A step notes a thing before it makes it.
# kubeadm's reset deletes the paths of the kind `membership`. release_host.sh undoes every kind.
cleanup_list=/var/lib/keelson/cleanup

# is_noted KIND NAME
is_noted() {
  local list=''
  [[ ! -e $cleanup_list ]] || read -rd '' list <$cleanup_list || true
  [[ $'\n'$list$'\n' == *$'\n'"$1 $2"$'\n'* ]]
}

# note_cleanup KIND NAME...
note_cleanup() {
  local name
  # Only a claim and upgrade_ledger.sh create the list, since its absence marks a host that needs the latter.
  [[ -e $cleanup_list ]] || return 0
  for name in "${@:2}"; do
    is_noted "$1" "$name" || printf '%s %s\n' "$1" "$name" >>$cleanup_list
  done
}

# each_noted KIND COMMAND...: runs the command with each name of that kind.
each_noted() {
  local lines=() line
  [[ ! -e $cleanup_list ]] || mapfile -t lines <$cleanup_list
  for line in "${lines[@]}"; do
    [[ $line != "$1 "* ]] || "${@:2}" "${line#* }"
  done
}

# remove_paths PATTERN
remove_paths() {
  local paths
  mapfile -t paths < <(compgen -G "$1")
  rm -rf --one-file-system "${paths[@]}"
}

# The user may have put a program of their own in its place.
remove_link() { [[ $(readlink "$1") != /opt/keelson/* ]] || rm "$1"; }
