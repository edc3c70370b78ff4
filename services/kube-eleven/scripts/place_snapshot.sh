# shellcheck shell=bash
is_needed() { ! has_joined; }

act() {
  rm -rf --one-file-system /var/lib/etcd/member
  install -d -m 700 /var/lib/etcd
  cp -a "$FOLDER/data/member" /var/lib/etcd/
  # It tells stop_control_plane.sh that this is a mere copy of a snapshot.
  touch /var/lib/etcd/member/keelson-restoring
}
