//! etcd's snapshots, of running and of deleted clusters: what users may list, take out and purge.

mod presence;
mod retention;

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use futures::{StreamExt, TryStreamExt};
use keelson_cluster_state::stored_structs;
use keelson_etcd_snapshots::{Cipher, Folder};
use keelson_model::{
    Secret,
    holdings::{Owner, SnapshotList, SnapshotPart},
    keys::{Authorities, RecoveryKeys},
    rotation::KeyKind,
};

pub(crate) use self::presence::sort_by_presence;
use crate::{
    Manager,
    keys::{ClusterKeys, encryption_keys},
    record::ClusterRecord,
};

const PERIOD: Duration = Duration::from_mins(1);
const CLUSTERS_AT_ONCE: usize = 8;

/// The keys that decrypt a cluster's etcd snapshots, and that a control plane restored from one needs.
pub(crate) struct SnapshotKeys {
    pub snapshot_key: Secret,
    authorities: Authorities,
    /// The newest generation of the encryption key.
    encryption: Option<u32>,
    /// The EncryptionConfiguration that an adopted cluster came with, in JSON.
    inherited_encryption: Option<Secret>,
}

stored_structs! {
    SnapshotKeys {
        "snapshot_key": snapshot_key, "authorities": authorities, "encryption": encryption,
        "inherited_encryption": inherited_encryption,
    }
}

impl From<ClusterKeys> for SnapshotKeys {
    fn from(ClusterKeys { snapshot_key, authorities, generations, inherited_encryption, .. }: ClusterKeys) -> Self {
        let encryption = Some(generations.of(KeyKind::Encryption).generation).filter(|newest| *newest > 0);
        Self { snapshot_key, authorities, encryption, inherited_encryption: inherited_encryption.map(|own| own.json) }
    }
}

impl SnapshotKeys {
    /// With every encryption key that the cluster has had, newest first.
    pub(crate) fn for_recovery(self) -> RecoveryKeys {
        let encryption = encryption_keys(&self.snapshot_key, (0..=self.encryption.unwrap_or(0)).rev());
        RecoveryKeys {
            authorities: self.authorities,
            encryption: encryption.inheriting(self.inherited_encryption.as_ref()),
        }
    }
}

pub(crate) fn owner_of(record: &ClusterRecord) -> Owner {
    Owner { manifest: record.key.manifest.clone(), id: record.blueprint.id.clone() }
}

impl Manager {
    pub(crate) async fn tend_etcd_snapshots(&self) {
        let (mut outcome, mut last_failure, mut last_cluster) = (self.tend_deleted_clusters().await, None, None);
        loop {
            let failure = outcome.err().map(|error| format!("{error:#}"));
            if let Some(failure) = failure.as_ref().filter(|_| failure != last_failure) {
                tracing::warn!("the next look at etcd's snapshots will try again: {failure}");
            }
            last_failure = failure;
            tokio::time::sleep(PERIOD).await;
            outcome = self.review_next_snapshots(&mut last_cluster).await.and(self.tend_deleted_clusters().await);
        }
    }

    pub(crate) fn folder_of(&self, owner: &Owner) -> Folder<'_> {
        Folder::of(&self.bucket, &owner.manifest, &owner.id)
    }

    pub(crate) async fn record_of(&self, owner: &Owner) -> Result<Option<ClusterRecord>> {
        Ok(self.store.cluster_with_id(&owner.id).await?.filter(|record| record.key.manifest == owner.manifest))
    }

    pub(crate) async fn list_snapshots(&self, namespace: &str, wanted: Option<&str>) -> Result<Vec<SnapshotList>> {
        let is_wanted = |owner: &Owner| wanted.is_none_or(|wanted| owner.is_called(wanted));
        let mut records = self.store.clusters_in(namespace).await?;
        records.retain(|record| record.blueprint.managed().is_none() && is_wanted(&owner_of(record)));
        let reviews = futures::stream::iter(records).map(|record| self.review_snapshots(record));
        let mut lists: Vec<SnapshotList> = reviews.buffered(CLUSTERS_AT_ONCE).try_collect().await?;
        for owner in self.deleted_clusters(Some(namespace)).await? {
            if is_wanted(&owner) && !lists.iter().any(|running| running.owner == owner) {
                lists.extend(self.snapshots_of_deleted(&owner).await?);
            }
        }
        Ok(lists)
    }

    pub(crate) async fn snapshot_keys(&self, owner: &Owner) -> Result<SnapshotKeys> {
        match self.record_of(owner).await? {
            Some(record) => Ok(ClusterKeys::open(&record, &self.sealer)?.into()),
            None => self.keys_of_deleted(owner).await,
        }
    }

    pub(crate) async fn snapshot_part(&self, owner: &Owner, snapshot: &str, index: usize) -> Result<SnapshotPart> {
        let cipher = Cipher::new(&self.snapshot_keys(owner).await?.snapshot_key)?;
        let part = self.folder_of(owner).read(&cipher, snapshot, index).await?;
        Ok(SnapshotPart { base64: Secret::new(BASE64_STANDARD.encode(part.bytes)), is_last: part.is_last })
    }

    pub(crate) async fn purge_snapshots(&self, owner: &Owner) -> Result<()> {
        let Some(ClusterRecord { key, .. }) = self.record_of(owner).await? else {
            return self.purge_deleted(owner).await;
        };
        // The snapshots leave the record before the bucket, so that a half-deleted one is never listed.
        let unlist = |record: &mut Option<ClusterRecord>, _| {
            let record = record.as_mut().filter(|record| record.blueprint.id == owner.id);
            let ClusterRecord { blueprint, inventory, .. } =
                record.with_context(|| format!("{} has just been deleted; purge again", owner.id))?;
            ensure!(blueprint.restore().is_none(), "{} is being restored; purge once that is over", owner.id);
            ensure!(!blueprint.is_destroying(), "{} is being deleted; purge once it is gone", owner.id);
            let all = inventory.snapshots.drain(..).chain(inventory.missing_snapshots.drain(..));
            Ok(Vec::from_iter(all.map(|snapshot| snapshot.value.name)))
        };
        let names = self.update(&key, unlist).await??;
        self.announce(&key.manifest).await;
        self.folder_of(owner).delete(|name| names.iter().any(|unlisted| unlisted == name)).await
    }
}
