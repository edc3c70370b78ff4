# shellcheck shell=bash
# What every step can use. A step defines is_done and act.
set -euo pipefail
export PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin LC_ALL=C
umask 022

fact() { printf '\n::fact %s %s\n' "$1" "$2"; }

fail() {
  printf '%s\n' "$*"
  exit 1
}

# has_content PATH TEXT
has_content() { [[ -f $1 && $(<"$1") == "${2%$'\n'}" ]]; }

# put_file PATH MODE TEXT: a reader sees the old file or the new one, never a part.
put_file() {
  mkdir -p "${1%/*}"
  (umask 077 && printf '%s\n' "${3%$'\n'}" >"$1.keelson-new")
  chmod "$2" "$1.keelson-new"
  mv "$1.keelson-new" "$1"
}

is_ours() { has_content /var/lib/keelson/cluster "$CLUSTER_ID"; }

# Runs kubeadm as a unit of its own, so that it ends properly even if this connection does not.
# With a MARKER path, success is recorded there for an attempt that comes later.
durable_kubeadm() {
  local marker=$1 log=/run/keelson/kubeadm.log status=0
  shift
  local record=()
  [[ -z $marker ]] || record=(--property "ExecStartPost=$(command -v touch) $marker")
  put_file "$log" 600 ''
  systemd-run --quiet --wait --collect --unit keelson-kubeadm --service-type oneshot "${record[@]}" \
    --property TimeoutStartSec=600 --property "StandardOutput=append:$log" --property StandardError=inherit \
    "$(command -v kubeadm)" "$@" || status=$?
  cat "$log"
  return "$status"
}
