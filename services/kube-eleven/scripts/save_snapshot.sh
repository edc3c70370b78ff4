# shellcheck shell=bash
act() {
  local database=${FILE%.gz} recorded checksum
  note_cleanup membership "$FOLDER"
  rm -rf --one-file-system "$FOLDER"
  install -d -m 700 "$FOLDER"
  # A member that is cut off would give old data.
  etcdctl endpoint health
  etcdctl snapshot save "$database" 2>&1 | tail -n 1
  etcdutl snapshot status "$database" 2>&1 | tail -n 3 || fail "etcd cannot read its own snapshot; check the host's disk"
  recorded=$(tail --bytes 32 "$database" | od -An -v -tx1 | tr -d ' \n')
  gzip --fast "$database"
  # etcd ends a snapshot with the SHA-256 of the rest, which a restore checks and `snapshot status` does not.
  checksum=$(gunzip <"$FILE" | head --bytes -32 | sha256sum)
  [[ ${checksum%% *} == "$recorded" ]] || fail "the snapshot does not match etcd's own checksum; check the host's disk"
  checksum=$(sha256sum <"$FILE")
  fact checksum "${checksum%% *}"
}
