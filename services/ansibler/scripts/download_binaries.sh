# shellcheck shell=bash
# DOWNLOADS has six items for each: a name, its URL, curl's login for that, the same two for its checksums, and its name in those.
is_done() { ((${#DOWNLOADS[@]} == 0)); }

# fetch URL LOGIN FILE
fetch() {
  with_proxy curl --config - --fail --silent --show-error --location --globoff --retry 2 --connect-timeout 15 \
    --speed-limit 1024 --speed-time 30 --output "$3" --url "$1" <<<"$2" 2>"$3.error" ||
    fail "cannot download $1: $(tail -n 1 "$3.error"); give the host a way out, a proxy, or a mirror in KEELSON_REGISTRY_OVERRIDE"
}

fetch_and_verify() {
  local expected actual
  fetch "$4" "$5" "$1.sums"
  expected=$(tr -d '\r' <"$1.sums" | awk -v name="$6" -v other="${2##*/}" \
    '{ sub(/^\*/, "", $2) } length($1) == 64 && (NF == 1 || $2 == name || $2 == other) { print tolower($1); exit }')
  [[ -n $expected ]] || fail "$4 has no checksum for $6; mend the mirror"
  # On a slow line an attempt may end before all files are there, and the next one keeps those that are.
  [[ ! -e $1 || $(sha256sum <"$1") != "$expected "* ]] || return 0
  fetch "$2" "$3" "$1"
  actual=$(sha256sum <"$1")
  [[ $expected != "${actual%% *}" ]] || return 0
  rm "$1"
  fail "the checksum of $2 is ${actual%% *}, but $4 says $expected; mend the mirror"
}

# place FOLDER FILE...: by renaming, so that no program is ever there in part.
place() {
  local file
  for file in "${@:2}"; do
    install -D "$file" "$1/.new"
    mv "$1/.new" "$1/${file##*/}"
  done
}

install_one() {
  case $1 in
    kube*) place "/opt/keelson/kubernetes/$VERSION/bin" "$1" ;;
    runc) place /opt/keelson/containerd/bin runc ;;
    containerd)
      tar --extract --no-same-owner --file containerd bin
      place /opt/keelson/containerd/bin bin/{ctr,containerd-shim-runc-v2,containerd}
      ;;
    cni)
      mkdir plugins
      tar --extract --no-same-owner --file cni --directory plugins
      place /opt/cni/bin plugins/{loopback,host-local,portmap,bridge}
      ;;
    etcd)
      mkdir tools
      tar --extract --no-same-owner --file etcd --directory tools --strip-components 1
      place /opt/keelson/etcd tools/{etcdutl,etcdctl}
      ;;
  esac
}

act() {
  local at jobs=() job failed=''
  mkdir -p /var/cache/keelson
  cd /var/cache/keelson || exit
  rm -rf ./*.log plugins tools
  for ((at = 0; at < ${#DOWNLOADS[@]}; at += 6)); do
    fetch_and_verify "${DOWNLOADS[@]:at:6}" >"$at.log" &
    jobs+=($!)
  done
  for job in "${jobs[@]}"; do
    wait "$job" || failed=yes
  done
  [[ -z $failed ]] || fail "$(cat ./*.log | sed -n 1p)"
  for ((at = 0; at < ${#DOWNLOADS[@]}; at += 6)); do
    install_one "${DOWNLOADS[at]}"
  done
  rm -rf /var/cache/keelson
}
