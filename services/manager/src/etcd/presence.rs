//! Keeps a record's list of snapshots true to the bucket.
//!
//! One that is gone is set aside and not forgotten, since the bucket may be the wrong one or be filled again.

use anyhow::Result;
use futures::StreamExt;
use keelson_etcd_snapshots::Contents;
use keelson_model::{Dated, holdings::SnapshotList, names::ClusterKey, snapshot::Snapshot};

use super::{CLUSTERS_AT_ONCE, owner_of};
use crate::{Manager, record::ClusterRecord};

/// Each costs a listing of the bucket.
const CLUSTERS_IN_A_ROUND: usize = 200;

impl Manager {
    /// Goes on after `last`, and leaves it where the next call must. One cluster's failure does not stop the others.
    pub(super) async fn review_next_snapshots(&self, last: &mut Option<ClusterKey>) -> Result<()> {
        let clusters = self.store.clusters_after(last.as_ref(), CLUSTERS_IN_A_ROUND).await?;
        *last = clusters.last().filter(|_| clusters.len() == CLUSTERS_IN_A_ROUND).cloned();
        let review = async |key: ClusterKey| match self.store.load::<ClusterRecord>(&key.to_string()).await? {
            Some((record, _)) if has_snapshots(&record) => self.review_snapshots(record).await.map(drop),
            _ => Ok(()),
        };
        let reviews = futures::stream::iter(clusters).map(review);
        reviews.buffer_unordered(CLUSTERS_AT_ONCE).collect::<Vec<_>>().await.into_iter().collect()
    }

    pub(super) async fn review_snapshots(&self, mut record: ClusterRecord) -> Result<SnapshotList> {
        let (owner, before) = (owner_of(&record), record.inventory.clone());
        let contents = self.folder_of(&owner).contents().await?;
        sort_by_presence(&mut record, &contents);
        if record.inventory != before {
            // The listing says nothing of a snapshot that was taken after it, so a changed list waits for the next.
            let sort = |latest: &mut Option<ClusterRecord>, _| {
                if let Some(latest) = latest.as_mut().filter(|latest| latest.inventory.snapshots == before.snapshots) {
                    sort_by_presence(latest, &contents);
                }
            };
            self.update(&record.key, sort).await?;
            self.announce(&owner.manifest).await;
            for missing in record.inventory.missing_snapshots.iter().filter(|one| before.snapshots.contains(one)) {
                tracing::warn!(cluster = %record.key, "snapshot {} is gone from the bucket", missing.value.name);
            }
        }
        let mut snapshots = record.inventory.snapshots;
        snapshots.retain(|snapshot| contents.has_whole(&snapshot.value));
        Ok(SnapshotList { owner, kept_until: None, snapshots })
    }
}

fn has_snapshots(ClusterRecord { inventory, .. }: &ClusterRecord) -> bool {
    !(inventory.snapshots.is_empty() && inventory.missing_snapshots.is_empty())
}

pub(crate) fn sort_by_presence(record: &mut ClusterRecord, contents: &Contents) {
    let ClusterRecord { blueprint, inventory, .. } = record;
    // A restore ends when its snapshot is not listed, which must not happen once a node has acted on it.
    let restoring = blueprint.restore().filter(|restore| {
        inventory
            .nodes
            .values()
            .any(|facts| facts.member.unpacked == Some(restore.at) || facts.member.stopped > inventory.restored)
    });
    let is_listed = |snapshot: &Dated<Snapshot>| {
        contents.has_whole(&snapshot.value) || restoring.is_some_and(|restore| restore.value == snapshot.value.name)
    };
    let mut all = Vec::from_iter(inventory.snapshots.drain(..).chain(inventory.missing_snapshots.drain(..)));
    all.sort_by_key(|snapshot| snapshot.at);
    (inventory.snapshots, inventory.missing_snapshots) = all.into_iter().partition(is_listed);
    let kept = blueprint.kubeadm().map_or(0, |cluster| cluster.policy.snapshots_kept);
    let surplus = inventory.missing_snapshots.len().saturating_sub(kept.max(1));
    inventory.missing_snapshots.drain(..surplus);
}
