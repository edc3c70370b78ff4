//! One look at one manifest.

use std::{fmt::Display, sync::Arc, time::Duration};

use anyhow::Result;
use keelson_crds::{FINALIZER, status::Status};
use keelson_model::{
    consent,
    names::ManifestKey,
    state::{ManifestState, Submission},
};
use keelson_telemetry::trace;
use kube::{Api, ResourceExt, api::DynamicObject};
use tracing::{Instrument, Span, field::Empty};

use crate::{
    Operator,
    cascade::way_back,
    controller::{Scope, hold, is_deleting, take_hold, write_status},
    credentials::{Secrets, keys_of, merge},
    retries::ManagerError,
    rewind,
    status::{self, Refusal, RefusalReason},
    triggers::SecretKeys,
};

/// Lets a burst of changes cost one status write.
const DEBOUNCE: Duration = Duration::from_millis(50);
/// Only a safety net: every change also arrives as a trigger.
const RESYNC: Duration = Duration::from_mins(5);
/// A refusal may end without any edit, as when another manifest gives up a host, or a namespace agrees to a copy.
const RECHECK_REFUSED: Duration = Duration::from_secs(15);

pub async fn control(scope: Scope<'_>) {
    let triggers = |manifests| scope.operator.triggers.subscribe(manifests);
    let look = |operator: Arc<Operator>, key| async move { operator.reconcile(&key).await };
    scope.control(keelson_crds::input_manifest(), DEBOUNCE, triggers, look).await;
}

impl Operator {
    /// Returns when to look again.
    async fn reconcile(&self, key: &ManifestKey) -> Result<Duration> {
        let api = self.manifests(Some(&key.namespace));
        let Some(manifest) = take_hold(&api, &key.name, FINALIZER).await? else {
            self.triggers.watch_secrets(key, SecretKeys::new());
            self.published.forget(key);
            return Ok(RESYNC);
        };
        let (mut submission, mut refusal, used) = self.prepare(key, &manifest).await?;
        let before = Status::of(&manifest);
        // An edit starts a trace. The many looks at how it is going do not.
        let span = match before.observed_generation {
            Some(seen) if seen == submission.generation => Span::none(),
            _ => trace::continued(
                tracing::error_span!(parent: None, "change", manifest = %key, submission.generation, trace_id = Empty),
                None,
            ),
        };
        let mut answer = self.manager.submit(&submission).instrument(span.clone()).await;
        if let Some(version) = rewind::doubted_version(&answer) {
            if !rewind::is_unchanged(&api, &manifest).await? {
                return Ok(Duration::ZERO);
            }
            submission.read_after = Some(version);
            // Going back to it would undo every edit since, and remove the nodes that those added.
            if status::was_in_force(&before, submission.generation) {
                (submission.spec, submission.cascaded, submission.deleting) = (None, submission.is_going(), false);
                refusal = Some(Refusal::new(RefusalReason::ManifestBehind, [rewind::BEHIND]));
            }
            answer = self.manager.submit(&submission).instrument(span.clone()).await;
        }
        let (state, is_shared) = match self.follow_answer(&submission, answer, used).instrument(span).await {
            Ok(answer) => answer,
            Err(error) => {
                let unknown = status::unknown(&before, submission.generation, refusal, &format!("{error:#}"));
                self.report(&api, &manifest, &before, unknown).await?;
                return Err(error);
            }
        };
        if !state.lost.is_empty() {
            self.report(&api, &manifest, &before, status::stopped(&before, submission.generation, &state.lost)).await?;
            return Ok(RECHECK_REFUSED);
        }
        if is_gone(&submission, &state) {
            tracing::info!(manifest = %key, "every cluster is destroyed");
            self.triggers.watch_secrets(key, SecretKeys::new());
            self.published.forget(key);
            return hold(&api, manifest, FINALIZER, false).await.map(|_| RESYNC);
        }
        let refusal = settle(refusal, &manifest, &submission, &state);
        self.report(&api, &manifest, &before, status::describe(&before, &submission, refusal, &state, &self.namespace))
            .await?;
        Ok(if state.refusals.is_empty() && state.holds.is_empty() && is_shared {
            spread(RESYNC, jiff::Timestamp::now().as_microsecond())
        } else {
            RECHECK_REFUSED
        })
    }

    /// Also returns whether every copy of a kubeconfig is as it should be.
    async fn follow_answer(
        &self,
        submission: &Submission,
        answer: Result<ManifestState, tonic::Status>,
        used: SecretKeys,
    ) -> Result<(ManifestState, bool)> {
        let mut state = answer.map_err(|status| ManagerError { action: "take the manifest", status })?;
        self.watch_secrets(&submission.manifest, used, &state);
        // A manager that knows nothing of the manifest is no proof that its clusters are gone.
        if state.accepted.is_none() && !is_gone(submission, &state) {
            return Ok((state, true));
        }
        self.publish(submission, &mut state).await?;
        let refused = self.share(&submission.manifest, &state).await?;
        let is_shared = refused.is_empty();
        state.warnings.splice(..0, refused);
        Ok((state, is_shared))
    }

    async fn publish(&self, submission: &Submission, state: &mut ManifestState) -> Result<()> {
        let manifest = &submission.manifest;
        if is_gone(submission, state) {
            self.published.forget(manifest);
        }
        let mut published = self.published.take(manifest);
        self.publish_outputs(manifest, &submission.uid, state, &mut published).await?;
        let is_autoscaled = state.clusters.values().any(|cluster| cluster.spec.is_autoscaled());
        if is_autoscaled || published.may_have_autoscalers {
            let outcome = self.run_autoscalers(manifest, state).await;
            published.may_have_autoscalers = is_autoscaled || outcome.is_err();
            match outcome {
                Err(error) if !submission.deleting => {
                    state.warnings.insert(0, format!("cannot deploy an autoscaler: {error:#}"))
                }
                outcome => outcome?,
            }
        }
        self.published.keep(manifest, published);
        Ok(())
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
        let secrets = Secrets::read(&self.client, &self.secret_cache, &wanted).await?;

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
        Ok((submission, cascade.map(|cascade| hold_deletion(manifest, cascade)).or(refusal), used))
    }

    fn watch_secrets(&self, key: &ManifestKey, mut secrets: SecretKeys, state: &ManifestState) {
        merge(&mut secrets, state.secrets_in_use.iter().cloned());
        merge(&mut secrets, self.output_secrets(state).map(|secret| (secret, Default::default())));
        self.triggers.watch_secrets(key, secrets);
    }

    async fn report(
        &self,
        api: &Api<DynamicObject>,
        manifest: &DynamicObject,
        before: &Status,
        status: Status,
    ) -> Result<()> {
        if status != *before && write_status(api, &keelson_crds::input_manifest(), manifest, &status).await? {
            self.publish_events(manifest, before, &status).await;
        }
        Ok(())
    }
}

fn hold_deletion(manifest: &DynamicObject, cause: impl Display) -> Refusal {
    let way_back = way_back(manifest, &keelson_crds::input_manifest());
    Refusal::new(RefusalReason::DestructionHeld, [format!("the deletion destroys nothing, since {cause}; {way_back}")])
}

/// What is left of the operator's own refusal, now that the manager has answered.
fn settle(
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
        return Some(hold_deletion(manifest, cause).followed_by(&state.holds));
    }
    // The edits that the object has lost may have cancelled each other out.
    let is_in_force = || keelson_manifest::check_stored(&manifest.data["spec"]).spec == state.accepted;
    refusal.filter(|refusal| !(refusal.is_behind() && is_in_force()))
}

/// Up to twice as long. A start looks at all manifests at once, and this keeps that from recurring.
fn spread(pause: Duration, seed: i64) -> Duration {
    pause.mul_f64(1.0 + fastrand::Rng::with_seed(seed.unsigned_abs()).f64())
}

fn is_gone(submission: &Submission, state: &ManifestState) -> bool {
    submission.is_going() && state.accepted.is_none() && state.clusters.is_empty() && state.lost.is_empty()
}
