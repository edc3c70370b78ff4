# shellcheck shell=bash
# Each release of Keelson's own containerd and runc has a folder, and bin has links to the programs that are in use.
# NEW_RUNTIME lists the programs that are to come into use.
runtime=/opt/keelson/containerd

link_runtime_program() { mkdir -p $runtime/bin && ln -sfn "$1" "$runtime/bin/${1##*/}"; }

link_new_runtime() {
  local program
  for program in "${NEW_RUNTIME[@]}"; do
    link_runtime_program "$program"
  done
}

# The shims of running pods have their program open, and find runc through its link.
remove_unlinked_runtimes() {
  local name folder
  for name in containerd runc; do
    for folder in "$runtime/$name"-*; do
      [[ ! -d $folder || $folder/$name -ef $runtime/bin/$name ]] || rm -rf --one-file-system "$folder"
    done
  done
}
