# shellcheck shell=bash disable=SC2154 # cleanup.sh sets cleanup_list.
is_done() { is_ours; }

act() {
  # Checked again under the lock: two clusters may have found the host free.
  [[ ! -e /var/lib/keelson/cluster ]] || has_content /var/lib/keelson/cluster "$CLUSTER_ID" ||
    fail "cluster $(</var/lib/keelson/cluster) has just taken the host; remove it from one of the two"
  [[ -z $EARLIER_INCARNATION && ! -e /var/lib/keelson/incarnation ]] ||
    has_content /var/lib/keelson/incarnation "$EARLIER_INCARNATION" ||
    fail "another node of the cluster has just taken the host; list each host once"
  [[ -e $cleanup_list ]] || put_file "$cleanup_list" 644 ''
  put_file /var/lib/keelson/cluster 644 "$CLUSTER_ID"
  # An earlier node on this host may have been given up while it was down. Its membership is over.
  ! has_joined || rm /var/lib/keelson/joined
  put_file /var/lib/keelson/incarnation 644 "$INCARNATION"
}
