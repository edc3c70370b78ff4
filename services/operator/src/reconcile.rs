//! Reconciles one manifest: submits it if it has changed, and publishes its outputs and its status.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::Result;
use keelson_crds::{FINALIZER, status::Status};
use keelson_model::names::ManifestKey;
use keelson_telemetry::trace;
use kube::{Api, ResourceExt, api::DynamicObject};
use tracing::{Instrument, Span, field::Empty};

use crate::{
    Operator,
    answers::{Answer, fingerprint},
    controller::{Scope, get_with_finalizer, set_finalizer, write_status},
    credentials::merge,
    secret_users::SecretKeys,
    status::{self, Refusal},
    submission::{RECHECK_REFUSED, RESYNC, Submitted},
};

/// Lets a burst of progress cost one status write. An edit does not wait for it.
const DEBOUNCE: Duration = Duration::from_millis(50);

pub async fn control(scope: Scope<'_>) {
    let triggers = |manifests| scope.operator.triggers.subscribe(manifests);
    let reconcile = |operator: Arc<Operator>, key| async move { operator.reconcile(&key).await };
    scope.control(keelson_crds::input_manifest(), DEBOUNCE, triggers, reconcile).await;
}

/// What publishing a manifest's outputs has to add to its status.
#[derive(Default)]
struct Publication {
    warnings: Vec<String>,
    /// A namespace has refused a copy of a kubeconfig, and may agree at any time.
    has_refused_copy: bool,
}

impl Operator {
    /// Returns when to run again.
    async fn reconcile(&self, key: &ManifestKey) -> Result<Duration> {
        let api = self.manifests(Some(&key.namespace));
        let Some(manifest) = get_with_finalizer(&api, &key.name, FINALIZER).await? else {
            self.forget(key);
            return Ok(RESYNC);
        };
        let before = Status::of(&manifest);
        let generation = manifest.metadata.generation.unwrap_or_default();
        // An edit starts a trace. The many reconciliations that follow its progress do not.
        let span = match before.observed_generation {
            Some(seen) if seen == generation => Span::none(),
            _ => trace::continued(
                tracing::error_span!(parent: None, "change", manifest = %key, submission.generation = generation, trace_id = Empty),
                None,
            ),
        };
        let answer = match self.triggers.answers.take(key, &fingerprint(&manifest), &before) {
            Some(answer) => answer,
            None => match self.submit(&api, key, &manifest, &before).instrument(span.clone()).await? {
                Submitted::Answered(answer) => *answer,
                Submitted::Outdated => return Ok(Duration::ZERO),
                Submitted::Failed(error, refusal) => return self.fail(&api, &manifest, refusal, error.into()).await,
            },
        };
        let publication = match self.publish(key, &manifest, &answer).instrument(span).await {
            Ok(Some(publication)) => publication,
            Ok(None) => return Ok(Duration::ZERO),
            Err(error) => return self.fail(&api, &manifest, answer.refusal, error).await,
        };
        if answer.is_gone {
            tracing::info!(manifest = %key, "every cluster is destroyed or released");
            self.forget(key);
            return set_finalizer(&api, manifest, FINALIZER, false).await.map(|_| RESYNC);
        }
        let status = match answer.state.lost.as_slice() {
            [] => status::describe(&before, &answer, &publication.warnings, &self.namespace),
            lost => status::stopped(&before, generation, lost),
        };
        let shown = self.report(&api, &manifest, before, status).await?;
        let pause = answer.expires_at.saturating_duration_since(Instant::now());
        self.triggers.answers.keep(key, answer, shown);
        Ok(if publication.has_refused_copy { pause.min(RECHECK_REFUSED) } else { pause })
    }

    fn forget(&self, key: &ManifestKey) {
        self.triggers.watch_secrets(key, SecretKeys::new());
        self.triggers.answers.forget(key);
        self.published.forget(key);
    }

    /// Writes the output Secrets, their copies, the reports and the autoscalers. `None` if the answer is outdated.
    async fn publish(
        &self,
        key: &ManifestKey,
        manifest: &DynamicObject,
        answer: &Answer,
    ) -> Result<Option<Publication>> {
        let state = &answer.state;
        if answer.is_gone {
            self.published.forget(key);
        } else if state.accepted.is_none() {
            // A manager that knows nothing of the manifest is no proof that its clusters are gone.
            return Ok(Some(Publication::default()));
        }
        let mut watched = self.triggers.secrets_of(key);
        merge(&mut watched, self.output_secrets(key, state).map(|secret| (secret, Default::default())));
        self.triggers.watch_secrets(key, watched);

        let mut published = self.published.take(key);
        if !self.fetch_outputs(state, &mut published).await? {
            return Ok(None);
        }
        let of_aliases = self.publish_outputs(key, &manifest.uid().unwrap_or_default(), state, &mut published).await?;
        let of_autoscalers = match self.run_autoscalers(key, state, &published.outputs).await {
            Err(error) if !answer.is_deleted_by_user => Some(format!("cannot deploy an autoscaler: {error:#}")),
            outcome => outcome.map(|()| None)?,
        };
        let mut warnings = self.share(key, state, &published.outputs).await?;
        self.published.keep(key, published);
        let has_refused_copy = !warnings.is_empty();
        warnings.extend(of_aliases.into_iter().chain(of_autoscalers));
        Ok(Some(Publication { warnings, has_refused_copy }))
    }

    /// Shows the error in the status, and returns it.
    async fn fail(
        &self,
        api: &Api<DynamicObject>,
        manifest: &DynamicObject,
        refusal: Option<Refusal>,
        error: anyhow::Error,
    ) -> Result<Duration> {
        let (before, generation) = (Status::of(manifest), manifest.metadata.generation.unwrap_or_default());
        let unknown = status::unknown(&before, generation, refusal, &format!("{error:#}"));
        self.report(api, manifest, before, unknown).await?;
        Err(error)
    }

    /// Writes the status and its events. Returns the status that the object has now, as far as this replica knows.
    async fn report(
        &self,
        api: &Api<DynamicObject>,
        manifest: &DynamicObject,
        before: Status,
        status: Status,
    ) -> Result<Status> {
        if status == before || !write_status(api, &keelson_crds::input_manifest(), manifest, &status).await? {
            return Ok(before);
        }
        self.publish_events(manifest, &before, &status).await;
        Ok(status)
    }
}
