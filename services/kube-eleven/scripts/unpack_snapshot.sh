# shellcheck shell=bash
act() {
  local peer=https://$MESH_ADDRESS:2380
  # 2 is gunzip's warning of text after the end, which a login may have added before snapshots were verified.
  gunzip "$FOLDER/snapshot.db.gz" || (($? == 2))
  # The revision jumps ahead, so that whatever still watches the cluster lists it anew.
  etcdutl snapshot restore "$FOLDER/snapshot.db" --data-dir "$FOLDER/data" --name "$NODE" \
    --initial-cluster "$NODE=$peer" --initial-advertise-peer-urls "$peer" --initial-cluster-token "restore-$EPOCH" \
    --bump-revision "$REVISION_JUMP" --mark-compacted 2>&1 | tail -n 3
  rm "$FOLDER/snapshot.db"
}
