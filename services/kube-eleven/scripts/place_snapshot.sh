# shellcheck shell=bash
is_needed() { ! has_joined; }

act() {
  rm -rf --one-file-system /var/lib/etcd/member
  install -d -m 700 /var/lib/etcd
  cp -a "$FOLDER/data/member" /var/lib/etcd/
}
