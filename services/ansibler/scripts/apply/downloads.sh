# shellcheck shell=bash
# Installs the programs that each_download gives. They stay when the host leaves, so no ledger lists them.
download_cache=/var/cache/keelson

is_installed() {
  local program
  for program in $DOWNLOAD_PROGRAMS; do
    [[ -e $DOWNLOAD_FOLDER/$program ]] || return
  done
}

downloads_are_current() { holds_for_all each_download is_installed; }

# fetch URL LOGIN FILE
fetch() {
  with_proxy curl --config - --fail --silent --show-error --location --globoff --retry 2 --connect-timeout 15 \
    --speed-limit 1024 --speed-time 30 --output "$3" --url "$1" <<<"$2" 2>"$3.error" ||
    fail "cannot download $1: $(tail -n 1 "$3.error"); give the host a way out, a proxy, or a mirror in KEELSON_REGISTRY_OVERRIDE"
}

fetch_and_verify() {
  local file=$download_cache/$DOWNLOAD_NAME expected actual
  fetch "$CHECKSUMS_URL" "$CHECKSUMS_LOGIN" "$file.sums"
  expected=$(tr -d '\r' <"$file.sums" | awk -v name="$CHECKSUMS_ENTRY" -v other="${DOWNLOAD_URL##*/}" \
    '{ sub(/^\*/, "", $2) } length($1) == 64 && (NF == 1 || $2 == name || $2 == other) { print tolower($1); exit }')
  [[ -n $expected ]] || fail "$CHECKSUMS_URL has no checksum for $CHECKSUMS_ENTRY; mend the mirror"
  # On a slow line an attempt may end before all files are there, and the next one keeps those that are.
  [[ ! -e $file || $(sha256sum <"$file") != "$expected "* ]] || return 0
  fetch "$DOWNLOAD_URL" "$DOWNLOAD_LOGIN" "$file"
  actual=$(sha256sum <"$file")
  [[ $expected != "${actual%% *}" ]] || return 0
  rm "$file"
  fail "the checksum of $DOWNLOAD_URL is ${actual%% *}, but $CHECKSUMS_URL says $expected; mend the mirror"
}

start_download() {
  fetch_and_verify >"$download_cache/$DOWNLOAD_NAME.log" &
  jobs+=($!)
}

install_download() {
  local file=$download_cache/$DOWNLOAD_NAME program source
  if [[ $DOWNLOAD_IS_ARCHIVE == true ]]; then
    mkdir "$file.unpacked"
    tar --extract --no-same-owner --file "$file" --directory "$file.unpacked"
  fi
  for program in $DOWNLOAD_PROGRAMS; do
    source=$file
    [[ $DOWNLOAD_IS_ARCHIVE != true ]] || source=$(find "$file.unpacked" -name "$program" -xtype f -print -quit)
    [[ -n $source ]] || fail "$DOWNLOAD_URL holds no $program; mend the mirror"
    # By renaming, so that no program is ever there in part.
    install -D "$source" "$DOWNLOAD_FOLDER/.new"
    mv "$DOWNLOAD_FOLDER/.new" "$DOWNLOAD_FOLDER/$program"
  done
}

# Nothing is installed until every download has matched its checksum.
apply_downloads() {
  local jobs=() job failed=''
  note_cleanup path $download_cache
  mkdir -p $download_cache
  rm -rf $download_cache/*.{log,unpacked}
  each_download start_download
  for job in "${jobs[@]}"; do
    wait "$job" || failed=yes
  done
  [[ -z $failed ]] || fail "$(cat $download_cache/*.log | sed -n 1p)"
  each_download install_download
  rm -rf $download_cache
}
