# shellcheck shell=bash
is_done() { is_ours; }

act() {
  fail "the host is no longer set up for cluster $CLUSTER_ID; remove it from the manifest, then add it again"
}
