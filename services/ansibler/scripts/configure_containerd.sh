# shellcheck shell=bash
# A restart recreates the host-network pods, so it happens only when the drop-in has changed.
main_file=/etc/containerd/config.toml
drop_in=/etc/containerd/conf.d/keelson.toml
pause_image=$(kubeadm config images list --kubernetes-version "$VERSION" 2>/dev/null | grep /pause:)
config=${CONTAINERD_CONFIG/@PAUSE_IMAGE@/$pause_image}

is_imported() { grep -qs "^imports *=.*${drop_in%/*}/" "$main_file"; }

is_done() {
  has_content "$drop_in" "$config" && is_imported && systemctl is-active --quiet containerd &&
    systemctl is-enabled --quiet containerd
}

act() {
  local imports="imports = [\"${drop_in%/*}/*.toml\"]"
  if [[ ! -e $main_file ]]; then
    put_file "$main_file" 644 $'version = 2\n'"$imports"
  elif ! is_imported; then
    ! grep -q '^imports *= *\[ *[^] ]' "$main_file" || fail "$main_file has imports of its own; add ${drop_in%/*}/*.toml to them"
    put_file "$main_file" 644 "$imports"$'\n'"$(sed '/^imports *=/d' "$main_file")"
  fi
  # Stopped first, so that an attempt that is cut short is not taken for a finished one.
  systemctl stop containerd
  put_file "$drop_in" 644 "$config"
  systemctl start containerd
  systemctl enable --quiet --no-reload containerd
}
