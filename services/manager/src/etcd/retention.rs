//! A deleted cluster's snapshots and keys, for the week that they outlast it.
//!
//! All of it is in the bucket, so it needs no record in MongoDB, and is no sign of a cluster that has lost its own.

use anyhow::{Context, Result, ensure};
use jiff::{SignedDuration, Timestamp};
use keelson_bucket::ETag;
use keelson_cluster_state::{stored::Stored, stored_structs};
use keelson_model::{
    Dated,
    holdings::{Owner, SnapshotList},
    names::ManifestKey,
    snapshot::Snapshot,
};
use serde_json::Value;

use super::{SnapshotKeys, owner_of};
use crate::{Manager, keys::ClusterKeys, record::ClusterRecord, seal::Sealed};

const FORMAT: i64 = 1;
const RETENTION: SignedDuration = SignedDuration::from_hours(7 * 24);
/// No namespace can have this name.
const PREFIX: &str = "_deleted/";

/// Only the keys are sealed, so the snapshots expire even if the sealing key is lost.
struct DeletedCluster {
    format: i64,
    kept_until: Timestamp,
    snapshots: Vec<Dated<Snapshot>>,
    keys: Sealed<SnapshotKeys>,
}

stored_structs! {
    DeletedCluster { "format": format, "kept_until": kept_until, "snapshots": snapshots, "keys": keys }
}

fn key_of(Owner { manifest, id }: &Owner) -> String {
    format!("{PREFIX}{manifest}/{id}")
}

fn owner_in(key: &str) -> Option<Owner> {
    let (namespace, rest) = key.strip_prefix(PREFIX)?.split_once('/')?;
    let (name, id) = rest.split_once('/')?;
    Some(Owner { manifest: ManifestKey { namespace: namespace.into(), name: name.into() }, id: id.into() })
}

impl Manager {
    /// For a cluster whose record is about to go.
    pub(crate) async fn retain_etcd_snapshots(&self, record: &ClusterRecord, now: Timestamp) -> Result<()> {
        let (owner, inventory) = (owner_of(record), &record.inventory);
        if !inventory.is_initialised() {
            return Ok(());
        }
        let mut snapshots = [&inventory.snapshots[..], &inventory.missing_snapshots].concat();
        if self.folder_of(&owner).contents().await?.is_empty() {
            return Ok(());
        }
        // A record from an old dump can end a second time, and knows fewer snapshots.
        let (earlier, etag) = self.deleted_cluster(&owner).await?.unzip();
        snapshots.extend(earlier.into_iter().flat_map(|earlier| earlier.snapshots));
        snapshots.sort_by(|one, other| one.value.name.cmp(&other.value.name));
        snapshots.dedup_by(|one, other| one.value.name == other.value.name);
        let keys = SnapshotKeys::from(ClusterKeys::open(record, &self.sealer)?);
        let deleted = DeletedCluster {
            format: FORMAT,
            kept_until: now.checked_add(RETENTION)?,
            snapshots,
            keys: self.sealer.seal(&keys, &key_of(&owner))?,
        };
        self.store_deleted(&owner, &deleted, etag.as_ref()).await?;
        tracing::info!(cluster = %record.key, "the snapshots of {} are kept until {:.0}", owner.id, deleted.kept_until);
        Ok(())
    }

    /// Those that were kept at the cluster's deletion, and that this older record of it does not know.
    pub(crate) async fn retained_since(&self, record: &ClusterRecord) -> Result<Vec<Dated<Snapshot>>> {
        let Some((DeletedCluster { mut snapshots, .. }, _)) = self.deleted_cluster(&owner_of(record)).await? else {
            return Ok(Vec::new());
        };
        let known = || record.inventory.snapshots.iter().chain(&record.inventory.missing_snapshots);
        snapshots.retain(|snapshot| known().all(|other| other.value.name != snapshot.value.name));
        Ok(snapshots)
    }

    async fn store_deleted(&self, owner: &Owner, deleted: &DeletedCluster, expected: Option<&ETag>) -> Result<()> {
        let key = key_of(owner);
        let written = self.bucket.put_if(&key, serde_json::to_vec(&deleted.store())?, expected).await?;
        written.map(drop).with_context(|| format!("another manager replica is changing {key}"))
    }

    async fn deleted_cluster(&self, owner: &Owner) -> Result<Option<(DeletedCluster, ETag)>> {
        let key = key_of(owner);
        let Some(object) = self.bucket.get(&key).await? else { return Ok(None) };
        let damaged = || {
            let folder = owner.manifest.snapshots_folder(&owner.id);
            format!("{key} in the bucket is damaged; put a copy of it back, or delete it and {folder}")
        };
        let stored: Value = serde_json::from_slice(&object.body).with_context(damaged)?;
        ensure!(
            stored["format"].as_i64() <= Some(FORMAT),
            "{key} is from a newer release of Keelson; run that release"
        );
        Ok(Some((DeletedCluster::load(stored).with_context(damaged)?, object.etag)))
    }

    /// `None` means all namespaces.
    pub(super) async fn deleted_clusters(&self, namespace: Option<&str>) -> Result<Vec<Owner>> {
        let prefix = namespace.map_or_else(|| PREFIX.to_owned(), |namespace| format!("{PREFIX}{namespace}/"));
        Ok(self.bucket.sizes(&prefix).await?.keys().filter_map(|key| owner_in(key)).collect())
    }

    pub(super) async fn snapshots_of_deleted(&self, owner: &Owner) -> Result<Option<SnapshotList>> {
        let Some((DeletedCluster { kept_until, mut snapshots, .. }, _)) = self.deleted_cluster(owner).await? else {
            return Ok(None);
        };
        let contents = self.folder_of(owner).contents().await?;
        snapshots.retain(|snapshot| contents.has_whole(&snapshot.value));
        Ok(Some(SnapshotList { owner: owner.clone(), kept_until: Some(kept_until), snapshots }))
    }

    pub(super) async fn keys_of_deleted(&self, owner: &Owner) -> Result<SnapshotKeys> {
        let deleted = self.deleted_cluster(owner).await?;
        let (deleted, _) =
            deleted.with_context(|| format!("nothing is kept of {}; see `keelson etcd list`", owner.id))?;
        self.sealer.open(&deleted.keys, &key_of(owner))
    }

    /// The keys go last, so that whatever an interruption leaves is still found.
    pub(super) async fn purge_deleted(&self, owner: &Owner) -> Result<()> {
        if self.deleted_cluster(owner).await?.is_none() {
            return Ok(());
        }
        ensure!(!self.is_back(owner).await?, "cluster {} has a record again; see `keelson status`", owner.id);
        self.folder_of(owner).delete(|_| true).await?;
        self.bucket.delete(&key_of(owner)).await?;
        tracing::info!(manifest = %owner.manifest, "the snapshots and keys of {} are deleted", owner.id);
        Ok(())
    }

    /// A backup or an old dump can bring a record back, and the snapshots are then that record's.
    async fn is_back(&self, owner: &Owner) -> Result<bool> {
        Ok(self.record_of(owner).await?.is_some() || self.snapshot(&owner.manifest, &owner.id).await?.is_some())
    }

    /// One cluster's failure does not stop the others.
    pub(super) async fn tend_deleted_clusters(&self) -> Result<()> {
        let mut outcome = Ok(());
        for owner in self.deleted_clusters(None).await? {
            outcome = outcome.and(self.tend_deleted(&owner).await);
        }
        outcome
    }

    async fn tend_deleted(&self, owner: &Owner) -> Result<()> {
        let Some((mut deleted, etag)) = self.deleted_cluster(owner).await? else { return Ok(()) };
        if deleted.kept_until <= Timestamp::now() && !self.is_back(owner).await? {
            return self.purge_deleted(owner).await;
        }
        if !self.sealer.is_current(&deleted.keys) {
            let key = key_of(owner);
            deleted.keys = self.sealer.seal(&self.sealer.open(&deleted.keys, &key)?, &key)?;
            self.store_deleted(owner, &deleted, Some(&etag)).await?;
            tracing::info!(manifest = %owner.manifest, deleted = %owner.id, "its secrets are now sealed with the first key");
        }
        Ok(())
    }
}
