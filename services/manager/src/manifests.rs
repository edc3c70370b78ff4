//! A manifest's record: the spec in force, and the sealed credentials that it refers to.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, bail};
use jiff::Timestamp;
use keelson_manifest::{SecretRef, Spec};
use keelson_model::{
    Secret,
    names::ManifestKey,
    spec::ClusterSpec,
    state::{Credential, ManifestState, Submission},
};
use serde::{Deserialize, Serialize};

use crate::{
    Manager,
    admission::admit,
    clusters::{SWAP_ATTEMPTS, random_seed},
    outputs,
    record::{ClusterRecord, Intent},
    seal::Sealed,
    store::Record,
};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ManifestRecord {
    key: ManifestKey,
    uid: String,
    generation: i64,
    /// Rises when the spec, a credential or `deleting` changes.
    revision: u64,
    spec: Spec,
    deleting: bool,
    /// A copy, so that a cluster can be destroyed after its Secrets are gone.
    credentials: Sealed<Vec<Credential>>,
}

impl Record for ManifestRecord {
    const COLLECTION: &'static str = "manifests";

    fn id(&self) -> String {
        self.key.to_string()
    }

    fn manifest(&self) -> &ManifestKey {
        &self.key
    }
}

/// The latest values of a manifest's Secrets.
#[derive(Default, Clone, PartialEq)]
pub struct Credentials(BTreeMap<SecretRef, BTreeMap<String, Secret>>);

impl Credentials {
    pub fn of(&self, secret: &SecretRef) -> Result<&BTreeMap<String, Secret>> {
        self.0.get(secret).with_context(|| format!("Keelson has no copy of Secret {secret}; create it"))
    }

    pub fn private_key(&self, secret: &SecretRef) -> Result<Secret> {
        self.of(secret)?
            .get("privatekey")
            .cloned()
            .with_context(|| format!("Secret {secret} has no key privatekey; add it"))
    }

    fn extend(&mut self, credentials: impl IntoIterator<Item = Credential>) {
        self.0.extend(credentials.into_iter().map(|credential| (credential.secret_ref, credential.keys)));
    }

    fn to_list(&self) -> Vec<Credential> {
        self.0
            .iter()
            .map(|(secret_ref, keys)| Credential { secret_ref: secret_ref.clone(), keys: keys.clone() })
            .collect()
    }
}

impl Manager {
    /// Read at every use, so a rotated Secret takes effect at once, in a deletion too.
    pub(crate) async fn credentials(&self, manifest: &ManifestKey) -> Result<Credentials> {
        self.open_credentials(
            self.store.load::<ManifestRecord>(&manifest.to_string()).await?.as_ref().map(|(record, _)| record),
        )
    }

    fn open_credentials(&self, record: Option<&ManifestRecord>) -> Result<Credentials> {
        let mut credentials = Credentials::default();
        if let Some(record) = record {
            credentials.extend(self.sealer.open(&record.credentials, &record.id())?);
        }
        Ok(credentials)
    }

    pub(crate) async fn submit(&self, submission: &Submission) -> Result<ManifestState> {
        let key = &submission.manifest;
        for _ in 0..SWAP_ATTEMPTS {
            let (before, mut version) = self.store.load::<ManifestRecord>(&key.to_string()).await?.unzip();
            let mut clusters = self.store.clusters_of(key).await?;
            let mut state = ManifestState::default();
            let Some((record, credentials)) = self.revise(before.as_ref(), submission, &clusters, &mut state)? else {
                return Ok(state);
            };
            if record.deleting && clusters.is_empty() {
                match version.take() {
                    Some(version) if !self.store.delete(&record, &version).await? => continue,
                    _ => return Ok(state),
                }
            }
            if before.as_ref() != Some(&record) && !self.store.save(&record, version.as_ref()).await? {
                continue;
            }
            if self.distribute(&record, &clusters).await? {
                clusters = self.store.clusters_of(key).await?;
            }
            for cluster in clusters {
                // An idle cluster has no event of its own that would free it of a retired key.
                if cluster.keys.as_ref().is_some_and(|sealed| !self.sealer.is_current(sealed)) {
                    self.update(&cluster.key, |_, _| {}).await?;
                    tracing::info!(cluster = %cluster.key, "its secrets are now sealed with the first key");
                }
                state.clusters.insert(
                    cluster.key.name.clone(),
                    outputs::state(cluster, &self.sealer, &credentials, Timestamp::now())?,
                );
            }
            state.secrets_in_use =
                credentials.0.into_iter().map(|(secret, keys)| (secret, keys.into_keys().collect())).collect();
            state.accepted = Some(record.spec);
            return Ok(state);
        }
        bail!("other manager replicas keep changing manifest {key}")
    }

    /// The record after the submission. `None` if no spec of this manifest was ever fit to store.
    fn revise(
        &self,
        before: Option<&ManifestRecord>,
        submission: &Submission,
        clusters: &[ClusterRecord],
        state: &mut ManifestState,
    ) -> Result<Option<(ManifestRecord, Credentials)>> {
        let stored = self.open_credentials(before)?;
        // It comes from an operator replica that has not seen the latest edit.
        if let Some(before) =
            before.filter(|before| before.uid == submission.uid && before.generation > submission.generation)
        {
            return Ok(Some((before.clone(), stored)));
        }
        let in_force = before.map(|record| &record.spec);
        let mut credentials = stored.clone();
        credentials.extend(submission.credentials.iter().cloned());
        let mut admitted = None;
        if let Some(submitted) = &submission.spec {
            let admission =
                admit(submitted, in_force, clusters, self.docker_provider, |secret| credentials.0.contains_key(secret));
            (admitted, state.refusals, state.warnings) = (admission.spec, admission.refusals, admission.warnings);
        }
        let Some(spec) = admitted.or_else(|| in_force.cloned()) else {
            anyhow::ensure!(
                clusters.is_empty(),
                "manifest {} has clusters but no record; apply a valid spec to restore it",
                submission.manifest
            );
            return Ok(None);
        };

        let mut needed: BTreeSet<SecretRef> = spec.secret_uses().into_iter().map(|used| used.secret_ref).collect();
        needed.extend(clusters.iter().flat_map(|cluster| cluster.blueprint.secret_refs()));
        let rotated =
            credentials.0.iter().any(|(secret, keys)| needed.contains(secret) && stored.0.get(secret) != Some(keys));
        credentials.0.retain(|secret, _| needed.contains(secret));

        let changed =
            before.is_none_or(|before| rotated || before.spec != spec || before.deleting != submission.deleting);
        let revision =
            clusters.iter().map(|cluster| cluster.intent.revision).chain(before.map(|before| before.revision)).max();
        let record = ManifestRecord {
            key: submission.manifest.clone(),
            uid: submission.uid.clone(),
            generation: submission.generation,
            revision: revision.unwrap_or_default() + u64::from(changed),
            spec,
            deleting: submission.deleting,
            credentials: match before {
                Some(before) if credentials == stored && self.sealer.is_current(&before.credentials) => {
                    before.credentials.clone()
                }
                _ => self.sealer.seal(&credentials.to_list(), &submission.manifest.to_string())?,
            },
        };
        Ok(Some((record, credentials)))
    }

    /// Gives each cluster that lags behind the manifest its intent. Returns whether any did.
    async fn distribute(&self, manifest: &ManifestRecord, clusters: &[ClusterRecord]) -> Result<bool> {
        let intent = |spec, removal_requested| Intent { revision: manifest.revision, spec, removal_requested };
        let mut intents: BTreeMap<String, Intent> = ClusterSpec::all(&manifest.spec)
            .into_iter()
            .map(|spec| (spec.name.clone(), intent(spec, manifest.deleting)))
            .collect();
        for cluster in clusters {
            if cluster.intent.revision >= manifest.revision {
                intents.remove(&cluster.key.name);
            } else {
                // By name, so that a cluster whose spec this release cannot resolve is never taken for removed.
                let is_listed = manifest
                    .spec
                    .kubernetes
                    .clusters
                    .iter()
                    .any(|listed| listed.name.to_lowercase() == cluster.key.name);
                let removal_requested = manifest.deleting || !is_listed;
                intents
                    .entry(cluster.key.name.clone())
                    .or_insert_with(|| intent(cluster.intent.spec.clone(), removal_requested));
            }
        }
        for (name, intent) in &intents {
            let (key, seed) = (manifest.key.cluster(name), random_seed()?);
            let adopt = |record: &mut Option<ClusterRecord>, now| match record {
                Some(record) => record.adopt(intent.clone(), now),
                None if intent.removal_requested => {}
                None => *record = Some(ClusterRecord::new(key.clone(), intent.clone(), seed)),
            };
            self.update(&key, adopt).await?;
        }
        Ok(!intents.is_empty())
    }
}
