# shellcheck shell=bash
# After a restart, the preparation ends only once the API server is ready, so the next control node waits for that.
is_done() { [[ ! -e /var/lib/keelson/restarted ]]; }

act() {
  await_api "$MESH_ADDRESS"
  rm /var/lib/keelson/restarted
}
