//! All that is stored of one manifest, taken out for a backup and put into another installation.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use jiff::Timestamp;
use keelson_bucket::ETag;
use keelson_cluster_state::{stored::Stored, stored_structs};
use keelson_etcd_snapshots::Folder;
use keelson_model::{
    Secret,
    managed::Managed,
    names::{ManifestKey, StackId},
    work::Worker,
};
use serde_json::Value;

use crate::{
    Manager,
    etcd::sort_by_presence,
    keys::ClusterKeys,
    manifests::ManifestRecord,
    record::{ClusterRecord, Obstacle},
    snapshots,
    store::{FORMAT, Record, refuse_newer},
};

/// Each record comes with its secrets unsealed, since another installation has another sealing key.
struct Holdings {
    format: i32,
    manifest: Option<(ManifestRecord, Vec<keelson_model::state::Credential>)>,
    clusters: Vec<Cluster>,
}

struct Cluster {
    record: ClusterRecord,
    keys: ClusterKeys,
    states: BTreeMap<StackId, State>,
}

pub(crate) struct State {
    pub is_external: bool,
    pub object: String,
}

stored_structs! {
    Holdings { "format": format, "manifest": manifest, "clusters": clusters }
    Cluster { "record": record, "keys": keys, "states": states }
    State { "is_external": is_external, "object": object }
}

/// Something that a backup must have is lost.
#[derive(Debug)]
pub struct Incomplete(String);

impl fmt::Display for Incomplete {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl Manager {
    /// Empty if nothing is stored of the manifest.
    pub(crate) async fn export(&self, key: &ManifestKey) -> Result<Secret> {
        let mut holdings = Holdings { format: FORMAT, manifest: None, clusters: Vec::new() };
        if let Some((record, _)) = self.store.load::<ManifestRecord>(&key.to_string()).await? {
            let credentials = self.sealer.open(&record.credentials, &record.id())?;
            holdings.manifest = Some((record, credentials));
        }
        let records = self.store.clusters_of(key).await?;
        let mut lost = self.ids_in_bucket(key, &BTreeSet::new()).await?;
        lost.retain(|id| !records.iter().any(|record| record.blueprint.id == *id));
        // With the manifest's record there, the bucket may merely keep the objects of a cluster that was abandoned.
        if let (Some(id), None) = (lost.first(), &holdings.manifest) {
            bail!(Incomplete(format!("the record of cluster {id} is lost; see `keelson status -A`")));
        }
        if holdings.manifest.is_none() && records.is_empty() {
            return Ok(Secret::new(""));
        }
        for record in records {
            refuse_outdated(&record)?;
            let (states, lost) = self.states_of(&record).await?;
            // The states and the record must be of one moment.
            let later = self.store.cluster_with_id(&record.blueprint.id).await?;
            let has_rested = later.is_some_and(|later| {
                let stacks = |record: &ClusterRecord| {
                    let inventory = &record.inventory;
                    (inventory.provisioned_at.clone(), inventory.records.clone(), inventory.managed.running.clone())
                };
                ![&record, &later].into_iter().any(runs_tofu) && stacks(&later) == stacks(&record)
            });
            ensure!(has_rested, "tofu is at work on cluster {}; wait for it, or pause the cluster", record.key);
            if let Some(name) = lost.first() {
                bail!(Incomplete(format!(
                    "the bucket lacks the state {name} of cluster {}; check BUCKET_NAME, or bring the state back with \
                     `keelson restore` from an earlier backup",
                    record.key
                )));
            }
            holdings.clusters.push(Cluster { keys: ClusterKeys::open(&record, &self.sealer)?, record, states });
        }
        Ok(Secret::new(serde_json::to_string(&holdings.store())?))
    }

    /// The cluster's tofu states, and the bucket keys of those that hold resources but are missing.
    pub(crate) async fn states_of(&self, record: &ClusterRecord) -> Result<(BTreeMap<StackId, State>, Vec<String>)> {
        let ClusterRecord { key, blueprint, .. } = record;
        let of_pools = blueprint.pools().iter().filter_map(|pool| Some((pool, pool.dynamic.as_ref()?)));
        let of_pools = of_pools.flat_map(|(pool, origin)| {
            let is_external = |stack: &StackId| origin.template.templates.is_some() && !stack.is_inherited();
            pool.stacks().into_iter().chain([&origin.stack]).map(move |stack| (stack, is_external(stack)))
        });
        let managed = blueprint.managed().map(|_| Managed::stack());
        let of_records = blueprint.records().map(|(stack, records)| (stack, records.templates.is_some()));
        let (mut states, mut lost) = (BTreeMap::new(), Vec::new());
        for (stack, is_external) in
            of_pools.chain(of_records).chain(managed.iter().map(|stack| (stack, false))).collect::<BTreeMap<_, _>>()
        {
            let name = key.manifest.state_key(&blueprint.id, stack, is_external);
            let object = self.bucket.get(&name).await?;
            if !contents(record, stack).is_empty() && !object.as_ref().is_some_and(|object| has_state(&object.body)) {
                lost.push(name);
            }
            if let Some(object) = object {
                states.insert(stack.clone(), State { is_external, object: String::from_utf8(object.body)? });
            }
        }
        Ok((states, lost))
    }

    /// Overwrites no record and no state. The bucket is filled first, so that a manifest which is applied in the middle
    /// of the import stops with `RecordLost`, and does not build its clusters again.
    pub(crate) async fn import(&self, holdings: &Secret) -> Result<()> {
        // serde's own text would quote a value.
        let damaged = || anyhow!("the backup is damaged; take another");
        let holdings: Value = serde_json::from_str(holdings.expose()).map_err(|_| damaged())?;
        refuse_newer("the backup", holdings["format"].as_i64().unwrap_or_default())?;
        let Holdings { manifest, clusters, .. } = Holdings::load(holdings).with_context(damaged)?;
        crate::calls::commit();
        self.bucket.create_if_missing().await?;
        let mut absent = Vec::new();
        for cluster in clusters {
            match self.store.load::<ClusterRecord>(&cluster.record.id()).await? {
                Some((known, _)) => self.restore_lost_states(&cluster, &known).await?,
                None => absent.push((self.snapshot_to_replace(&cluster.record).await?, cluster)),
            }
        }
        for (snapshot, cluster) in &mut absent {
            self.fill_bucket(cluster, snapshot.as_ref()).await?;
        }
        if let Some((mut record, credentials)) = manifest {
            record.credentials = self.sealer.seal(&credentials, &record.id())?;
            self.store.save(&record, None).await?;
        }
        for (_, Cluster { record, .. }) in absent {
            let insert = |known: &mut Option<ClusterRecord>, now: Timestamp| {
                if known.is_none() {
                    known.insert(record.clone()).resume(now);
                }
            };
            self.update(&record.key, insert).await?;
        }
        Ok(())
    }

    async fn snapshot_to_replace(
        &self,
        ClusterRecord { key, blueprint, checkpoint, .. }: &ClusterRecord,
    ) -> Result<Option<ETag>> {
        let (snapshot, etag) = self.snapshot(&key.manifest, &blueprint.id).await?.unzip();
        ensure!(
            snapshot.is_none_or(|snapshot| checkpoint.follows(&snapshot.checkpoint)),
            "cluster {key} has changed since the backup, as the bucket shows; apply the manifest and recover the \
             bucket's record, or, if its sealing key is lost, delete {} from the bucket and restore again",
            snapshots::key(&key.manifest, &blueprint.id)
        );
        Ok(etag)
    }

    /// Brings back the states that the bucket has lost.
    async fn restore_lost_states(&self, Cluster { record, states, .. }: &Cluster, known: &ClusterRecord) -> Result<()> {
        let (key, id) = (&record.key, &record.blueprint.id);
        ensure!(
            known.blueprint.id == *id,
            "cluster {key} is {} here, and {id} in the backup; restore into an installation that lacks it",
            known.blueprint.id
        );
        for (stack, State { is_external, object }) in states {
            let name = key.manifest.state_key(id, stack, *is_external);
            let present = self.bucket.get(&name).await?;
            // A terraformer that has missed the state leaves an object with only its epoch.
            let is_blank = |body: &[u8]| {
                serde_json::from_slice::<Value>(body)
                    .is_ok_and(|blank| !has_state(body) && blank["unsettled"].is_null())
            };
            if contents(known, stack).is_empty() || present.as_ref().is_some_and(|present| !is_blank(&present.body)) {
                continue;
            }
            ensure!(
                contents(known, stack) == contents(record, stack),
                "the bucket lacks {name}, and its machines have changed since the backup; restore a later one"
            );
            let blank = present.map(|blank| blank.etag);
            let written = self.bucket.put_if(&name, object.clone().into(), blank.as_ref()).await?;
            ensure!(written.is_some(), "tofu is at work on {name}; restore again");
        }
        Ok(())
    }

    async fn fill_bucket(&self, Cluster { record, keys, states }: &mut Cluster, snapshot: Option<&ETag>) -> Result<()> {
        let (manifest, id) = (&record.key.manifest, &record.blueprint.id);
        for (stack, State { is_external, object }) in states {
            self.bucket.put_if(&manifest.state_key(id, stack, *is_external), object.clone().into(), None).await?;
        }
        // etcd's snapshots are not in a backup, but the bucket may be the same one.
        let snapshots = Folder::of(&self.bucket, manifest, id).contents().await?;
        let later = self.retained_since(record).await?;
        record.inventory.snapshots.extend(later);
        sort_by_presence(record, &snapshots);
        record.keys = Some(self.sealer.seal(keys, &record.id())?);
        let is_written = self.write_snapshot(record, snapshot).await?;
        ensure!(is_written, "another installation is at work on cluster {}; stop it, and restore again", record.key);
        Ok(())
    }
}

pub(crate) fn refuse_outdated(ClusterRecord { key, obstacle, .. }: &ClusterRecord) -> Result<()> {
    ensure!(
        !matches!(obstacle, Some(Obstacle::Behind { .. })),
        Incomplete(format!("the record of cluster {key} is older than the bucket's; see `keelson status -A`"))
    );
    Ok(())
}

fn has_state(object: &[u8]) -> bool {
    serde_json::from_slice::<Value>(object).is_ok_and(|object| {
        let parts = object["parts"].as_object().into_iter().flat_map(|parts| parts.values());
        parts.chain([&object]).any(|module| !module["state"].is_null())
    })
}

/// The ids of the machines in a state, the names of a managed cluster's pools, or the name of DNS records.
fn contents<'a>(record: &'a ClusterRecord, stack: &StackId) -> BTreeSet<&'a String> {
    let nodes = record.blueprint.nodes().filter(|(pool, node)| pool.stack_of(node) == Some(stack));
    let machines = nodes.filter_map(|(_, node)| Some(&record.inventory.of(node).machine.as_ref()?.id));
    let pools = record.inventory.managed.running().into_iter().flat_map(|running| &running.applied.cluster.pools);
    machines.chain(pools.map(|pool| &pool.name)).chain(record.inventory.published_name(stack)).collect()
}

fn runs_tofu(record: &ClusterRecord) -> bool {
    record.tasks.iter().any(|task| task.worker() == Worker::Terraformer && task.is_held(Timestamp::now()))
}
