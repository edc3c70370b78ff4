# shellcheck shell=bash
# An inherited node's other certificates count as current, so they are renewed only when half of their life is over.
marker=/var/lib/keelson/renewal

is_done() { [[ -e $marker ]]; }

act() {
  note_cleanup membership $marker
  put_file $marker 644 "$RENEWAL"
}
