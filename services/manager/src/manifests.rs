//! A manifest's record: the spec in force, and the sealed credentials that it refers to.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, bail};
use jiff::Timestamp;
use keelson_cluster_state::stored_structs;
use keelson_manifest::{SecretRef, Spec, TemplatesRef};
use keelson_model::{
    Digest,
    consent::Consents,
    evidence::SignSource,
    names::{ClusterId, ClusterKey, ManifestKey},
    policy::Requests,
    provider::Templates,
    spec::ClusterSpec,
    state::{Credential, ManifestState, Submission},
};

use crate::{
    Manager, admission,
    blocking::blocking,
    clusters::{SWAP_ATTEMPTS, random_seed},
    consent::{self, Listing},
    credentials::Credentials,
    freshness::ObjectVersion,
    inheritance::Inheritance,
    keys::ClusterKeys,
    record::{ClusterRecord, Intent},
    seal::Sealed,
    status,
    store::Record,
};

#[derive(Debug, Clone, PartialEq)]
pub struct ManifestRecord {
    pub key: ManifestKey,
    pub uid: String,
    pub generation: i64,
    /// Rises when the spec, a credential, a request, a valid consent or `deleting` changes.
    pub revision: u64,
    pub spec: Spec,
    deleting: bool,
    /// A copy, so that a cluster can be destroyed after its Secrets are gone.
    pub credentials: Sealed<Vec<Credential>>,
    templates: Templates,
    requests: BTreeMap<ClusterId, Requests>,
    consents: Consents,
}

stored_structs! {
    ManifestRecord {
        "key": key, "uid": uid, "generation": generation, "revision": revision, "spec": spec, "deleting": deleting,
        "credentials": credentials, "templates": templates, "requests": requests, "consents": consents,
    }
}

impl ManifestRecord {
    fn object_version(&self) -> ObjectVersion<'_> {
        ObjectVersion { uid: &self.uid, generation: self.generation }
    }
}

fn object_version_of(submission: &Submission) -> ObjectVersion<'_> {
    ObjectVersion { uid: &submission.uid, generation: submission.generation }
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

impl Manager {
    /// Read at every use, so a rotated Secret takes effect at once, in a deletion too.
    pub(crate) async fn credentials(&self, manifest: &ManifestKey) -> Result<Credentials> {
        self.open_credentials(
            self.store.load::<ManifestRecord>(&manifest.to_string()).await?.as_ref().map(|(record, _)| record),
        )
    }

    pub(crate) fn open_credentials(&self, record: Option<&ManifestRecord>) -> Result<Credentials> {
        let mut credentials = Credentials::default();
        if let Some(record) = record {
            let secrets = blocking(|| self.sealer.open(&record.credentials, &record.id()))?;
            credentials.extend(secrets, record.templates.clone());
        }
        Ok(credentials)
    }

    pub(crate) async fn submit(&self, submission: &Submission) -> Result<ManifestState> {
        let key = &submission.manifest;
        self.follow_rulings(submission).await?;
        for _ in 0..SWAP_ATTEMPTS {
            let (before, mut version) = self.store.load::<ManifestRecord>(&key.to_string()).await?.unzip();
            if let Some((before, version)) = before.as_ref().zip(version.as_ref()) {
                object_version_of(submission).check(
                    before.object_version(),
                    version,
                    submission.read_after.as_deref(),
                )?;
            }
            let mut clusters = self.store.clusters_of(key).await?;
            let lost = self.find_lost(submission, before.as_ref().map(|before| &*before.uid), &clusters).await?;
            let mut state = ManifestState { lost, ..ManifestState::default() };
            if !state.lost.is_empty() {
                return Ok(state);
            }
            let copy = if before.is_none() { self.manifest_in_snapshots(&clusters).await? } else { None };
            let basis = before.as_ref().or(copy.as_ref());
            let Some((record, credentials)) = self.revise(basis, submission, &clusters, &mut state).await? else {
                return Ok(state);
            };
            // Until the status shows no cluster, this record is what tells a finished deletion from a lost database.
            let is_shown = submission.evidence.signs.iter().any(|seen| seen.source == SignSource::Status);
            if record.deleting && clusters.is_empty() && !(is_shown && before.is_some()) {
                match version.take() {
                    Some(version) if !self.store.delete(&record, &version).await? => continue,
                    _ => return Ok(state),
                }
            }
            if before.as_ref() != Some(&record) && !self.store.save(&record, version.as_ref()).await? {
                continue;
            }
            if self.distribute(&record, &credentials, &clusters).await? {
                clusters = self.store.clusters_of(key).await?;
            }
            // An idle cluster has no event of its own that would free it of a retired key.
            let has_retired_key =
                |cluster: &&ClusterRecord| cluster.keys.as_ref().is_some_and(|sealed| !self.sealer.is_current(sealed));
            for cluster in Vec::from_iter(clusters.iter().filter(has_retired_key)) {
                self.update(&cluster.key, |_, _| {}).await?;
            }
            let status = status::describe(&record, clusters, &submission.uid)?;
            (state.basis, state.clusters) = (status.basis, status.clusters);
            state.secrets_in_use =
                credentials.secrets.into_iter().map(|(secret, keys)| (secret, keys.into_keys().collect())).collect();
            (state.accepted, state.deleting) = (Some(record.spec), record.deleting);
            return Ok(state);
        }
        bail!("other manager replicas keep changing manifest {key}")
    }

    /// The record after the submission. `None` if no spec of this manifest was ever fit to store.
    async fn revise(
        &self,
        before: Option<&ManifestRecord>,
        submission: &Submission,
        clusters: &[ClusterRecord],
        state: &mut ManifestState,
    ) -> Result<Option<(ManifestRecord, Credentials)>> {
        let stored = self.open_credentials(before)?;
        let in_force = before.map(|record| &record.spec);
        let mut credentials = stored.clone();
        // It comes from the settings, so its absence is no accident.
        credentials.templates.remove(&TemplatesRef::default());
        credentials.extend(submission.credentials.clone(), submission.templates.clone());
        let mut admitted = None;
        if let Some(submitted) = &submission.spec {
            let mut admission = blocking(|| admission::admit(submitted, in_force, clusters, self.policy, &credentials));
            if let Some(spec) = admission.spec.as_ref().filter(|spec| Some(*spec) != in_force) {
                let endpoints = admission::new_hosts(spec, clusters).map(|(_, host)| host.ssh.endpoint);
                let others = self.store.clusters_with_hosts(endpoints.collect(), &submission.manifest).await?;
                let mut namesakes = Vec::new();
                for new in admission::new_clusters(&submission.manifest, spec, clusters) {
                    namesakes.extend(self.store.existing(&new.namesakes()).await?);
                }
                admission.refuse_taken_hosts(clusters, &others);
                admission.refuse_taken_names(&namesakes);
            }
            (admitted, state.refusals, state.warnings) = (admission.spec, admission.refusals, admission.warnings);
        }
        let consents = consent::review(before.map(|before| &before.consents), submission, clusters);
        state.warnings.splice(..0, consent::warnings(&consents));
        // The whole update is held. A rename would otherwise build the new cluster, and the revert would need a consent.
        if let Some(spec) = admitted.as_ref().or(in_force) {
            state.holds = consent::holds_of_update(spec, clusters, &consents);
        }
        admitted.take_if(|_| !state.holds.is_empty());
        if submission.is_going() {
            let of_this_object = before.filter(|before| before.uid == submission.uid);
            // An object that was made anew has no say over the clusters until a spec of its own is fit for them.
            let is_asked = submission.deleting && (of_this_object.is_some() || admitted.is_some());
            let has_begun = of_this_object.is_some_and(|before| before.deleting);
            state.holds =
                if is_asked || has_begun { Vec::new() } else { consent::holds_of_deletion(clusters, &consents) };
        }
        let deleting = submission.is_going() && state.holds.is_empty();
        // The record goes over to another object, or back to an earlier generation, only along with what that asks for.
        let object = match before.map(ManifestRecord::object_version) {
            Some(stored) if admitted.is_none() && !deleting && !object_version_of(submission).follows(stored) => stored,
            _ => object_version_of(submission),
        };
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
        let in_use = clusters.iter().flat_map(|cluster| cluster.blueprint.templates_refs()).cloned();
        let named = spec.template_references().map(|(_, reference)| reference);
        credentials.retain(needed, &in_use.chain(named).chain([TemplatesRef::default()]).collect());
        let rotated = credentials.has_news_for(&stored);

        let changed = before.is_none_or(|before| {
            rotated
                || before.spec != spec
                || before.deleting != deleting
                || before.consents.valid != consents.valid
                || before.requests != submission.requests
        });
        let revision =
            clusters.iter().map(|cluster| cluster.intent.revision).chain(before.map(|before| before.revision)).max();
        let record = ManifestRecord {
            key: submission.manifest.clone(),
            uid: object.uid.to_owned(),
            generation: object.generation,
            revision: revision.unwrap_or_default() + u64::from(changed),
            spec,
            deleting,
            consents,
            requests: submission.requests.clone(),
            templates: credentials.templates.clone().into_iter().collect(),
            credentials: match before {
                Some(before) if credentials == stored && self.sealer.is_current(&before.credentials) => {
                    before.credentials.clone()
                }
                _ => self.sealer.seal(&credentials.secrets_as_list(), &submission.manifest.to_string())?,
            },
        };
        Ok(Some((record, credentials)))
    }

    /// Puts the manifest's record ahead of a cluster's that is about to be recovered, so that its intent reaches it.
    ///
    /// `copy` is from the same snapshot. It replaces a record that is as old as the cluster's was.
    pub(crate) async fn overtake(
        &self,
        uid: &str,
        recovered: &ClusterRecord,
        copy: Option<ManifestRecord>,
    ) -> Result<()> {
        let key = &recovered.key.manifest;
        for _ in 0..SWAP_ATTEMPTS {
            let Some((stored, version)) = self.store.load::<ManifestRecord>(&key.to_string()).await? else {
                return Ok(());
            };
            // Revisions start again with each object.
            let is_later = |copy: &ManifestRecord| match copy.uid == stored.uid {
                true => copy.revision > stored.revision,
                false => copy.uid == uid,
            };
            let latest = copy.clone().filter(is_later).unwrap_or_else(|| stored.clone());
            let revision = stored.revision.max(latest.revision).max(recovered.intent.revision) + 1;
            if self.store.save(&ManifestRecord { revision, ..latest }, Some(&version)).await? {
                return Ok(());
            }
        }
        bail!("other manager replicas keep changing manifest {key}")
    }

    /// Gives each cluster that lags behind the manifest its intent. Returns whether any did.
    async fn distribute(
        &self,
        manifest: &ManifestRecord,
        credentials: &Credentials,
        clusters: &[ClusterRecord],
    ) -> Result<bool> {
        // A report shows it, so it is keyed as the report's own fingerprints are.
        let fingerprint =
            |secret: &SecretRef, key: &str| Digest::of_any(&(&manifest.uid, credentials.key(secret, key).ok()));
        let intent = |spec, removal_requested| Intent { revision: manifest.revision, spec, removal_requested };
        let mut intents: BTreeMap<String, Intent> = ClusterSpec::all(&manifest.spec, &manifest.templates)
            .into_iter()
            .map(|mut spec| {
                spec.note_secrets(fingerprint);
                (spec.name.clone(), intent(spec, manifest.deleting))
            })
            .collect();
        for cluster in clusters {
            if cluster.intent.revision >= manifest.revision {
                intents.remove(&cluster.key.name);
            } else {
                // Checked here too, since a record from a dump or a snapshot may lack a cluster that exists.
                let is_held = consent::would_destroy(&manifest.spec, cluster)
                    && !manifest.consents.valid.contains(&cluster.blueprint.id);
                if is_held {
                    intents.remove(&cluster.key.name);
                }
                let is_dropped = matches!(consent::listing(&manifest.spec, cluster), Listing::Dropped);
                let removal_requested = manifest.deleting || (is_dropped && !is_held);
                let intent = intents
                    .entry(cluster.key.name.clone())
                    .or_insert_with(|| intent(cluster.intent.spec.clone(), removal_requested));
                // By id, so that a request never reaches a later cluster of the same name.
                intent.spec.requests = manifest.requests.get(&cluster.blueprint.id).cloned().unwrap_or_default();
            }
        }
        for (name, intent) in &intents {
            let key = manifest.key.cluster(name);
            let is_new = !intent.removal_requested && clusters.iter().all(|known| known.key != key);
            let first = self.first_record(&key, intent, credentials, is_new)?;
            let adopt = |record: &mut Option<ClusterRecord>, now| match record {
                Some(record) => record.adopt(intent.clone(), now),
                None if intent.removal_requested => {}
                None => *record = Some(first.clone()),
            };
            self.update(&key, adopt).await?;
        }
        Ok(!intents.is_empty())
    }

    /// A cluster that is to be adopted starts with its own keys. Any other gets new ones with its first plan.
    fn first_record(
        &self,
        key: &ClusterKey,
        intent: &Intent,
        credentials: &Credentials,
        is_new: bool,
    ) -> Result<ClusterRecord> {
        let mut record = ClusterRecord::new(key.clone(), intent.clone(), random_seed()?);
        let spec = intent.spec.kubeadm().filter(|_| is_new);
        if let Some((spec, secret)) = spec.and_then(|spec| Some((spec, spec.adopt.as_ref()?))) {
            let pools = spec.inherited.pools.iter().map(|pool| pool.id.as_str());
            let inheritance =
                Inheritance::read(credentials, secret, pools).with_context(|| format!("Secret {secret}"))?;
            let keys = ClusterKeys::starting_with(inheritance, &record.blueprint, Timestamp::now())?;
            record.keys = Some(self.sealer.seal(&keys, &key.to_string())?);
        }
        Ok(record)
    }
}
