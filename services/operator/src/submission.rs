//! Validates a manifest, reads its Secrets and templates, and submits them to the manager.

use std::{
    fmt::Display,
    time::{Duration, Instant},
};

use anyhow::Result;
use keelson_crds::status::Status;
use keelson_model::{
    consent,
    names::ManifestKey,
    state::{ManifestState, Submission},
};
use kube::{Api, ResourceExt, api::DynamicObject};

use crate::{
    Operator,
    answers::{Answer, fingerprint},
    cascade::way_back,
    controller::is_deleting,
    credentials::{Secrets, keys_of, merge},
    retries::ManagerError,
    rewind,
    secret_users::SecretKeys,
    status::{self, Refusal, RefusalReason},
};

/// Only a safety net: every change also arrives as a trigger.
pub const RESYNC: Duration = Duration::from_mins(5);
/// A refusal may end without any edit, as when another manifest gives up a host, or a namespace agrees to a copy.
pub const RECHECK_REFUSED: Duration = Duration::from_secs(15);

pub enum Submitted {
    Answered(Box<Answer>),
    /// The object changed while it was being submitted.
    Outdated,
    /// With the operator's own refusal, which is known without the manager.
    Failed(ManagerError, Option<Refusal>),
}

impl Operator {
    /// `before` is the manifest's status.
    pub(crate) async fn submit(
        &self,
        api: &Api<DynamicObject>,
        key: &ManifestKey,
        manifest: &DynamicObject,
        before: &Status,
    ) -> Result<Submitted> {
        let (mut submission, mut refusal, mut secrets) = self.prepare(key, manifest).await?;
        let mut answer = self.manager.submit(&submission).await;
        if let Some(version) = rewind::version_to_reread_after(&answer) {
            if !rewind::is_unchanged(api, manifest).await? {
                return Ok(Submitted::Outdated);
            }
            submission.read_after = Some(version);
            // Going back to this spec would undo every edit since, and remove the nodes that those added.
            if status::was_in_force(before, submission.generation) {
                (submission.spec, submission.cascaded, submission.deleting) = (None, submission.is_going(), false);
                refusal = Some(Refusal::new(RefusalReason::ManifestBehind, [rewind::BEHIND]));
            }
            answer = self.manager.submit(&submission).await;
        }
        let state = match answer {
            Ok(state) => state,
            Err(status) => return Ok(Submitted::Failed(ManagerError { action: "take the manifest", status }, refusal)),
        };
        // Machines may depend on a Secret that the spec no longer names, and that a new operator has not read yet.
        let read = self.triggers.secrets_of(key);
        let has_read_all = state
            .secrets_in_use
            .iter()
            .all(|(secret, keys)| read.get(secret).is_some_and(|read| read.is_superset(keys)));
        merge(&mut secrets, state.secrets_in_use.iter().cloned());
        self.triggers.watch_secrets(key, secrets);

        // A deletion ends with a submission whose evidence is a status with no cluster.
        let is_ending = submission.is_going() && state.clusters.is_empty() && state.lost.is_empty();
        let lasts = if !has_read_all || (is_ending && !before.clusters.is_empty()) {
            Duration::ZERO
        } else if state.refusals.is_empty() && state.holds.is_empty() && state.lost.is_empty() {
            with_jitter(RESYNC, jiff::Timestamp::now().as_microsecond())
        } else {
            RECHECK_REFUSED
        };
        Ok(Submitted::Answered(Box::new(Answer {
            object: fingerprint(manifest),
            generation: submission.generation,
            is_deleted_by_user: submission.deleting,
            is_gone: is_ending && state.accepted.is_none(),
            refusal: remaining_refusal(refusal, manifest, &submission, &state),
            state,
            expires_at: Instant::now() + lasts,
        })))
    }

    /// Validates the manifest and reads its Secrets. A spec with any fault is kept from the manager.
    async fn prepare(
        &self,
        key: &ManifestKey,
        manifest: &DynamicObject,
    ) -> Result<(Submission, Option<Refusal>, SecretKeys)> {
        let spec = &manifest.data["spec"];
        // The manager judges the minors, since it knows which of them are in force.
        let checked = keelson_manifest::check_stored(spec);
        let templates = self.read_templates(checked.spec.as_ref()).await?;
        let mut uses = checked.spec.as_ref().map(|spec| spec.secret_uses()).unwrap_or_default();
        uses.extend(templates.secret_uses);
        let used = keys_of(&uses);
        let mut wanted = self.triggers.secrets_of(key);
        merge(&mut wanted, used.clone());
        // Watched before they are read, so that no edit falls between the two.
        self.triggers.watch_secrets(key, wanted.clone());
        let secrets = Secrets::read(self, &self.secret_cache, &key.namespace, &wanted).await?;

        // The manager has copies, so a deletion needs no Secret.
        let lacks = if is_deleting(manifest) { Vec::new() } else { secrets.lacks(&uses) };
        let refusal = match lacks.first() {
            _ if checked.spec.is_none() => Some(Refusal::new(RefusalReason::InvalidManifest, checked.errors())),
            Some(first) => {
                let reason =
                    if first.is_absent { RefusalReason::SecretNotFound } else { RefusalReason::SecretIncomplete };
                Some(Refusal::new(reason, lacks.iter().map(|lack| &lack.problem)))
            }
            None if templates.lacks.is_empty() || is_deleting(manifest) => None,
            None => Some(Refusal::new(RefusalReason::TemplatesNotFound, &templates.lacks)),
        };
        let resource = keelson_crds::input_manifest();
        let cascade = if is_deleting(manifest) { self.cascade(manifest, &resource).await } else { None };
        let submission = Submission {
            manifest: key.clone(),
            uid: manifest.uid().unwrap_or_default(),
            generation: manifest.metadata.generation.unwrap_or_default(),
            spec: refusal.is_none().then(|| spec.clone()),
            deleting: is_deleting(manifest) && cascade.is_none(),
            cascaded: cascade.is_some(),
            consents: consent::read(manifest.annotations()),
            read_after: None,
            credentials: secrets.credentials(&wanted, &uses),
            templates: templates.templates,
            requests: keelson_crds::requests::read(manifest.annotations()),
            evidence: self.gather_evidence(key, manifest).await?,
        };
        Ok((submission, cascade.map(|cascade| refuse_deletion(manifest, cascade)).or(refusal), used))
    }
}

fn refuse_deletion(manifest: &DynamicObject, cause: impl Display) -> Refusal {
    let way_back = way_back(manifest, &keelson_crds::input_manifest());
    Refusal::new(RefusalReason::DestructionHeld, [format!("the deletion destroys nothing, since {cause}; {way_back}")])
}

/// What is left of the operator's own refusal, now that the manager has answered.
fn remaining_refusal(
    refusal: Option<Refusal>,
    manifest: &DynamicObject,
    submission: &Submission,
    state: &ManifestState,
) -> Option<Refusal> {
    if submission.cascaded {
        return refusal.filter(|_| !state.deleting).map(|refusal| refusal.followed_by(&state.holds));
    }
    if submission.deleting && !state.deleting {
        let cause = "its clusters are those of an earlier object of this name";
        return Some(refuse_deletion(manifest, cause).followed_by(&state.holds));
    }
    // The edits that the object has lost may have cancelled each other out.
    let is_in_force = || keelson_manifest::check_stored(&manifest.data["spec"]).spec == state.accepted;
    refusal.filter(|refusal| !(refusal.is_behind() && is_in_force()))
}

/// Makes the pause up to twice as long. The operator submits all manifests at once when it starts, and this keeps that from recurring.
fn with_jitter(pause: Duration, seed: i64) -> Duration {
    pause.mul_f64(1.0 + fastrand::Rng::with_seed(seed.unsigned_abs()).f64())
}
