# shellcheck shell=bash
# What every step can use.
set -euo pipefail
export PATH=/opt/keelson/kubernetes/current/bin:/opt/keelson/etcd:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
export PATH=$PATH:/opt/keelson/containerd/bin LC_ALL=C
umask 022

fact() { printf '\n::fact %s %s\n' "$1" "$2"; }

fail() {
  printf '%s\n' "$*"
  exit 1
}

# The error quotes only this, and none of what the step has printed before.
fail_with_cause() { fail $'\n::cause\n'"$*"; }

# last_words UNIT: what its program printed last. systemd's own lines follow those, and say only that it has failed.
last_words() { journalctl --quiet --boot --no-pager --output cat --lines 3 "_SYSTEMD_UNIT=$1.service"; }

fail_recheck() { fail $'\n'"the step ran without an error, but its check still fails; see whether something on the host undoes it"; }

# has_content PATH TEXT
has_content() { [[ -f $1 && $(<"$1") == "${2%$'\n'}" ]]; }

# put_file PATH MODE TEXT: a reader sees the old file or the new one, never a part.
put_file() {
  [[ -d ${1%/*} ]] || mkdir -p "${1%/*}"
  [[ ! -e $1.keelson-new ]] || rm "$1.keelson-new"
  # A process costs milliseconds and a first run writes dozens of files, so the umask does what it can of chmod's work.
  umask $((777 - $2))
  printf '%s\n' "${3%$'\n'}" >"$1.keelson-new"
  umask 022
  [[ $2 != *[1357]* ]] || chmod "$2" "$1.keelson-new"
  mv "$1.keelson-new" "$1"
}

is_ours() { has_content /var/lib/keelson/cluster "$CLUSTER_ID" && has_content /var/lib/keelson/incarnation "$INCARNATION"; }

has_joined() { [[ -e /var/lib/keelson/joined ]]; }

# Runs kubeadm as a unit of its own, so that it ends properly even if this connection does not.
# With a MARKER path, success is recorded there for an attempt that comes later.
durable_kubeadm() {
  local marker=$1 log=/run/keelson/kubeadm.log status=0
  shift
  local record=()
  [[ -z $marker ]] || record=(--property "ExecStartPost=$(command -v touch) $marker")
  put_file "$log" 600 ''
  systemd-run --quiet --wait --collect --unit keelson-kubeadm --service-type oneshot "${record[@]}" \
    --property TimeoutStartSec=1000 --property "StandardOutput=append:$log" --property StandardError=inherit \
    --property EnvironmentFile=-/etc/keelson/proxy.env --setenv "PATH=$PATH" \
    "$(command -v kubeadm)" "$@" || status=$?
  cat "$log"
  return "$status"
}

# await_api ADDRESS: several answers in a row, since a server that is about to be restarted still gives one.
await_api() {
  local deadline=$((SECONDS + 300)) answers=0 answer
  while ((answers < 5)); do
    if answer=$(kubectl --kubeconfig /etc/kubernetes/admin.conf --server "https://$1:6443" --request-timeout 5s get --raw /readyz 2>&1); then
      answers=$((answers + 1))
    else
      answers=0
      ((SECONDS < deadline)) || fail "its API server is not ready after five minutes: ${answer: -300}"
    fi
    sleep 1
  done
}

# with_proxy COMMAND...: exported and not given to `env`, since the proxy's URL may hold a password.
with_proxy() (
  for variable in "${PROXY[@]}"; do
    export "${variable?}"
  done
  exec "$@"
)
