//! A Bundle's record, and the share of it that each cluster gets.

use anyhow::{Result, bail};
use jiff::Timestamp;
use keelson_cluster_state::stored_structs;
use keelson_manifest::{BundleSpec, check_bundle};
use keelson_model::{
    bundle::{BundleSubmission, Delivery, SourceLogin},
    names::{AddonName, ManifestKey},
    report::TaskRef,
    work::Subject,
};
use keelson_planner::{
    Request, Share,
    bundles::{Bundle, Member, Outcome, roll_out},
};

use crate::{
    Manager,
    clusters::{SWAP_ATTEMPTS, random_seed},
    freshness::ObjectVersion,
    record::ClusterRecord,
    seal::Sealed,
    store::Record,
};

#[derive(Debug, Clone, PartialEq)]
pub struct BundleRecord {
    key: ManifestKey,
    uid: String,
    generation: i64,
    spec: BundleSpec,
    deleting: bool,
    login: Sealed<Option<SourceLogin>>,
}

stored_structs! {
    BundleRecord {
        "key": key, "uid": uid, "generation": generation, "spec": spec, "deleting": deleting, "login": login,
    }
}

impl Record for BundleRecord {
    const COLLECTION: &'static str = "bundles";

    fn id(&self) -> String {
        id(&self.key)
    }

    fn manifest(&self) -> &ManifestKey {
        &self.key
    }
}

impl BundleRecord {
    fn object_version(&self) -> ObjectVersion<'_> {
        ObjectVersion { uid: &self.uid, generation: self.generation }
    }
}

fn object_version_of(submission: &BundleSubmission) -> ObjectVersion<'_> {
    ObjectVersion { uid: &submission.uid, generation: submission.generation }
}

/// Also what its login is sealed for, so it differs from that of a manifest or a cluster.
fn id(key: &ManifestKey) -> String {
    format!("bundle:{key}")
}

impl Manager {
    /// The login of the Bundle that a task is for, with the URL that it is for.
    pub(crate) async fn login_for(&self, task: &TaskRef) -> Result<Option<(String, SourceLogin)>> {
        let Some((cluster, _)) = self.store.load::<ClusterRecord>(&task.cluster.to_string()).await? else {
            return Ok(None);
        };
        let subject =
            cluster.tasks.iter().find(|known| known.id == task.id).and_then(|task| task.pending.subjects.first());
        let Some(Subject::Addon(name)) = subject else { return Ok(None) };
        let bundle = ManifestKey { namespace: task.cluster.manifest.namespace.clone(), name: name.to_string() };
        let Some((record, _)) = self.store.load::<BundleRecord>(&id(&bundle)).await? else { return Ok(None) };
        let source = &record.spec.source;
        let named = source.git.as_ref().map(|git| &*git.url).or(source.chart.as_ref().map(|chart| &*chart.repository));
        Ok(named.map(str::to_owned).zip(self.sealer.open(&record.login, &record.id())?))
    }

    pub(crate) async fn submit_bundle(&self, submission: &BundleSubmission) -> Result<Vec<Delivery>> {
        let key = &submission.bundle;
        for _ in 0..SWAP_ATTEMPTS {
            // The clusters first: whatever they were given then comes from this record or an older one.
            let clusters = self.store.clusters_in(&key.namespace).await?;
            let (before, version) = self.store.load::<BundleRecord>(&id(key)).await?.unzip();
            if let Some((before, version)) = before.as_ref().zip(version.as_ref()) {
                object_version_of(submission).check(
                    before.object_version(),
                    version,
                    submission.read_after.as_deref(),
                )?;
            }
            let Some((record, has_new_login)) = self.revise_bundle(before.as_ref(), submission)? else {
                return Ok(Vec::new());
            };
            let members: Vec<Member> = clusters.iter().map(member).collect();
            let outcomes =
                roll_out(&Bundle { key, spec: &record.spec, deleting: record.deleting }, &members, Timestamp::now());
            let is_gone = (record.deleting || submission.cascaded) && outcomes.is_empty();
            let is_stored = match &version {
                Some(version) if is_gone => self.store.delete(&record, version).await?,
                _ => before.as_ref() == Some(&record) || self.store.save(&record, version.as_ref()).await?,
            };
            if is_stored {
                for outcome in outcomes.iter().filter(|outcome| has_new_login || outcome.before != outcome.after) {
                    self.share_out(&key.name.as_str().into(), outcome, has_new_login).await?;
                }
                return Ok(outcomes.into_iter().map(|outcome| outcome.delivery).collect());
            }
        }
        bail!("other manager replicas keep changing Bundle {key}")
    }

    /// With whether the login has changed. `None` if no spec of this Bundle was ever fit to store.
    fn revise_bundle(
        &self,
        before: Option<&BundleRecord>,
        submission: &BundleSubmission,
    ) -> Result<Option<(BundleRecord, bool)>> {
        let key = &submission.bundle;
        let has_begun = before.is_some_and(|before| before.deleting && before.uid == submission.uid);
        let deleting = submission.deleting || (submission.cascaded && has_begun);
        let admitted = submission.spec.as_ref().and_then(|spec| check_bundle(&key.name, spec).spec);
        // The record goes over to another object, or back to an earlier generation, only along with what that asks for.
        let object = match before.map(BundleRecord::object_version) {
            Some(stored) if admitted.is_none() && !deleting && !object_version_of(submission).follows(stored) => stored,
            _ => object_version_of(submission),
        };
        let stored = before.map(|before| self.sealer.open(&before.login, &id(key))).transpose()?.flatten();
        let (spec, login) = match (admitted, before) {
            (_, None) if deleting || submission.cascaded => return Ok(None),
            (Some(spec), _) => (spec, submission.login.clone()),
            (None, Some(before)) => (before.spec.clone(), stored.clone()),
            (None, None) => return Ok(None),
        };
        let sealed = match before {
            Some(before) if login == stored && self.sealer.is_current(&before.login) => before.login.clone(),
            _ => self.sealer.seal(&login, &id(key))?,
        };
        let record = BundleRecord {
            key: key.clone(),
            uid: object.uid.to_owned(),
            generation: object.generation,
            spec,
            deleting,
            login: sealed,
        };
        Ok(Some((record, login != stored)))
    }

    /// A cluster that has changed since it was read is passed over. Its change brings another round.
    async fn share_out(&self, name: &AddonName, outcome: &Outcome, has_new_login: bool) -> Result<()> {
        let (request, seed) = (Request::Share(name.clone(), Box::new(outcome.after.clone())), random_seed()?);
        let give = |record: &mut Option<ClusterRecord>, now| {
            let Some(record) = record.as_mut().filter(|record| Share::of(&record.blueprint, name) == outcome.before)
            else {
                return;
            };
            if has_new_login {
                record.inventory.backoff.failed.remove_subject(&name.into());
            }
            record.ask(&request, self.timing, now, seed);
        };
        self.update(&outcome.delivery.cluster, give).await
    }
}

fn member(record: &ClusterRecord) -> Member<'_> {
    Member { key: &record.key, spec: &record.intent.spec, blueprint: &record.blueprint, inventory: &record.inventory }
}
