//! What the controllers of InputManifests and of Bundles share: the loop, finalizers and writing a status.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result};
use futures::{FutureExt, Stream, StreamExt, TryStreamExt};
use keelson_model::names::ManifestKey;
use kube::{
    Api, ResourceExt,
    api::{ApiResource, DynamicObject, Patch, PatchParams},
    runtime::{
        Controller, WatchStreamExt,
        controller::{self, Action},
        reflector::{ObjectRef, Store, store::Writer},
        watcher,
    },
};
use serde::Serialize;
use serde_json::json;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use crate::{
    Operator,
    retries::Retries,
    rewind,
    turns::{Turns, is_edit},
};

const DEADLINE: Duration = Duration::from_mins(2);

#[derive(Debug, thiserror::Error)]
#[error("{0:#}")]
struct Failure(anyhow::Error);

/// The controllers of one namespace, or of all.
#[derive(Clone, Copy)]
pub struct Scope<'a> {
    pub operator: &'a Arc<Operator>,
    pub namespace: Option<&'a str>,
    pub runners: u16,
    pub stop: &'a CancellationToken,
}

impl Scope<'_> {
    /// `reconcile` returns when to run it again.
    pub async fn control<Triggers, Reconciling>(
        self,
        resource: ApiResource,
        debounce: Duration,
        triggers: impl FnOnce(Store<DynamicObject>) -> Triggers,
        reconcile: fn(Arc<Operator>, ManifestKey) -> Reconciling,
    ) where
        Triggers: Stream<Item = ObjectRef<DynamicObject>> + Send + 'static,
        Reconciling: Future<Output = Result<Duration>> + Send + 'static,
    {
        let api = keelson_crds::api(&self.operator.client, self.namespace, &resource);
        let writer = Writer::new(resource.clone());
        let store = writer.as_reader();
        let (edited, edits) = futures::channel::mpsc::unbounded();
        let (known, kind) = (store.clone(), resource.clone());
        let note_edit = move |event: &watcher::Event<DynamicObject>| {
            if let watcher::Event::Apply(object) = event
                && is_edit(known.get(&ObjectRef::from_obj_with(object, kind.clone())).as_deref(), object)
            {
                let _ = edited.unbounded_send(key_of(object));
            }
        };
        let events = rewind::watch(api, watcher::Config::default()).inspect_ok(note_edit);
        let controller = Controller::for_stream_with(events.reflect(writer).applied_objects(), store, resource.clone());
        let (retries, turns) = (Arc::new(Retries::default()), Arc::new(Turns::new(self.runners)));
        let in_turn = |key: ManifestKey| {
            let (operator, retries, turns) = (Arc::clone(self.operator), Arc::clone(&retries), Arc::clone(&turns));
            async move {
                if let Some(remaining) = retries.remaining(&key) {
                    return Ok(Action::requeue(remaining));
                }
                let reconciled = turns.run(&key, async { timeout(DEADLINE, reconcile(operator, key.clone())).await });
                let pause = reconciled.await.context("the API server is too slow").flatten().map_err(Failure)?;
                retries.note_success(&key);
                Ok(Action::requeue(pause))
            }
        };
        // The controller has the same event, so it follows up on an edit and deals with its failure.
        let edits = edits.take_until(self.stop.cancelled());
        let edits = edits.for_each_concurrent(usize::from(self.runners), |key| in_turn(key).map(drop));
        let on_error = |object: Arc<DynamicObject>, failure: &Failure, _| {
            tracing::warn!(manifest = %key_of(&object), "{failure}");
            Action::requeue(retries.note_failure(&key_of(&object), &failure.0))
        };
        let triggers = triggers(controller.store());
        let rest = controller
            .with_config(controller::Config::default().concurrency(self.runners).debounce(debounce))
            .reconcile_on(triggers)
            .graceful_shutdown_on(self.stop.clone().cancelled_owned())
            .run(|cached, _| in_turn(key_of(&cached)), on_error, Arc::clone(self.operator))
            .for_each(|outcome| {
                if let Err(controller::Error::QueueError(error)) = outcome {
                    tracing::warn!("cannot watch {}s, and will try again: {error}", resource.kind);
                }
                std::future::ready(())
            });
        tokio::join!(edits, rest);
    }
}

fn key_of(object: &DynamicObject) -> ManifestKey {
    ManifestKey { namespace: object.namespace().unwrap_or_default(), name: object.name_any() }
}

pub fn applying() -> PatchParams {
    PatchParams::apply("keelson").force()
}

pub fn is_deleting(object: &DynamicObject) -> bool {
    object.metadata.deletion_timestamp.is_some()
}

fn has_finalizer(object: &DynamicObject, finalizer: &str) -> bool {
    object.finalizers().iter().any(|name| name == finalizer)
}

/// The object, with the finalizer on it. `None` if it is gone, or is going and no longer waits for Keelson.
///
/// Not from the cache: a stale copy of a deleted manifest would build its clusters again.
pub async fn get_with_finalizer(
    api: &Api<DynamicObject>,
    name: &str,
    finalizer: &str,
) -> Result<Option<DynamicObject>> {
    match api.get_opt(name).await?.filter(|object| !is_deleting(object) || has_finalizer(object, finalizer)) {
        Some(object) => set_finalizer(api, object, finalizer, true).await.map(Some),
        None => Ok(None),
    }
}

/// Adds or removes a finalizer, and returns the object as it is then.
pub async fn set_finalizer(
    api: &Api<DynamicObject>,
    object: DynamicObject,
    finalizer: &str,
    is_wanted: bool,
) -> Result<DynamicObject> {
    if has_finalizer(&object, finalizer) == is_wanted {
        return Ok(object);
    }
    let others = object.finalizers().iter().map(String::as_str).filter(|name| *name != finalizer);
    let finalizers: Vec<&str> = others.chain(is_wanted.then_some(finalizer)).collect();
    let patch = json!({"metadata": {"resourceVersion": object.resource_version(), "finalizers": finalizers}});
    api.patch(&object.name_any(), &PatchParams::default(), &Patch::Merge(patch))
        .await
        .context("cannot change the finalizers")
}

/// Returns false if the object has changed since it was read, which triggers another reconciliation.
///
/// A slow replica would otherwise put a deleted cluster back into the status, where it is a sign of a lost record.
pub async fn write_status(
    api: &Api<DynamicObject>,
    resource: &ApiResource,
    object: &DynamicObject,
    status: &(impl Serialize + Sync),
) -> Result<bool> {
    let metadata = json!({"resourceVersion": object.resource_version()});
    let applied =
        json!({"apiVersion": resource.api_version, "kind": resource.kind, "metadata": metadata, "status": status});
    match api.patch_status(&object.name_any(), &applying(), &Patch::Apply(applied)).await {
        Err(kube::Error::Api(refusal)) if matches!(refusal.code, 404 | 409) => Ok(false),
        written => written.map(|_| true).context("cannot write the status"),
    }
}
