//! What, besides an edit, makes the operator reconcile a manifest: the manager, and its Secrets.

use std::{
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use anyhow::{Result, anyhow};
use futures::{Stream, StreamExt, TryStreamExt};
use k8s_openapi::api::core::v1::Secret;
use keelson_manifest::SecretRef;
use keelson_model::names::ManifestKey;
use keelson_protocol::ManagerClient;
use kube::{
    Api, Client, ResourceExt,
    api::{ApiResource, DynamicObject, PartialObjectMeta},
    runtime::{
        WatchStreamExt,
        reflector::{ObjectRef, Store},
        watcher::{self, Event},
    },
};
use tokio::sync::broadcast;
use tokio_stream::wrappers::BroadcastStream;

use crate::{
    answers::Answers,
    index::{Index, name_of},
    rewind,
    secret_cache::SecretCache,
    secret_users::{SecretKeys, SecretUsers},
};

const BACKLOG: usize = 4096;
const RECONNECT_PAUSE: Duration = Duration::from_millis(500);

#[derive(Clone)]
enum Trigger {
    One(ManifestKey),
    All,
}

pub struct Triggers {
    /// A trigger updates or drops the manifest's entry here before it fires.
    pub answers: Answers,
    sender: broadcast::Sender<Trigger>,
    secrets: Mutex<SecretUsers>,
    manager_failure: Mutex<Option<String>>,
}

impl Default for Triggers {
    fn default() -> Self {
        Self {
            answers: Answers::default(),
            sender: broadcast::Sender::new(BACKLOG),
            secrets: Mutex::default(),
            manager_failure: Mutex::new(Some("it has not been reached yet".to_owned())),
        }
    }
}

impl Triggers {
    pub fn subscribe(&self, manifests: Store<DynamicObject>) -> impl Stream<Item = ObjectRef<DynamicObject>> + use<> {
        BroadcastStream::new(self.sender.subscribe()).flat_map(move |trigger| {
            let reference = |namespace: &str, name: &str| {
                ObjectRef::new_with(name, keelson_crds::input_manifest()).within(namespace)
            };
            futures::stream::iter(match trigger {
                Ok(Trigger::One(key)) => vec![reference(&key.namespace, &key.name)],
                // An error means that triggers were missed.
                Ok(Trigger::All) | Err(_) => manifests
                    .state()
                    .iter()
                    .map(|manifest| reference(&manifest.namespace().unwrap_or_default(), &manifest.name_any()))
                    .collect(),
            })
        })
    }

    /// The objects in the namespace of a manifest that has changed.
    pub fn subscribe_neighbours(
        &self,
        objects: Store<DynamicObject>,
        resource: ApiResource,
    ) -> impl Stream<Item = ObjectRef<DynamicObject>> + use<> {
        BroadcastStream::new(self.sender.subscribe()).flat_map(move |trigger| {
            let mut touched = objects.state();
            if let Ok(Trigger::One(key)) = trigger {
                touched.retain(|object| object.metadata.namespace.as_ref() == Some(&key.namespace));
            }
            let references: Vec<_> =
                touched.iter().map(|object| ObjectRef::from_obj_with(&**object, resource.clone())).collect();
            futures::stream::iter(references)
        })
    }

    pub fn resubmit_all(&self) {
        self.answers.forget_all();
        let _ = self.sender.send(Trigger::All);
    }

    fn secrets(&self) -> MutexGuard<'_, SecretUsers> {
        self.secrets.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn secrets_of(&self, manifest: &ManifestKey) -> SecretKeys {
        self.secrets().secrets_of(manifest)
    }

    pub fn watch_secrets(&self, manifest: &ManifestKey, secrets: SecretKeys) {
        self.secrets().set(manifest, secrets);
    }

    fn manager_failure(&self) -> MutexGuard<'_, Option<String>> {
        self.manager_failure.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn check_manager(&self) -> Result<()> {
        self.manager_failure().as_ref().map_or(Ok(()), |failure| Err(anyhow!("the manager does not answer: {failure}")))
    }

    pub async fn follow_manager(&self, manager: &ManagerClient) {
        loop {
            let watch = async {
                let mut changes = manager.watch().await?;
                *self.manager_failure() = None;
                self.resubmit_all();
                while let Some(status) = changes.try_next().await? {
                    let manifest = status.manifest.clone();
                    self.answers.note_status(status);
                    let _ = self.sender.send(Trigger::One(manifest));
                }
                Ok::<_, tonic::Status>(())
            };
            let failure = watch.await.err();
            *self.manager_failure() =
                Some(failure.map_or("it has stopped".to_owned(), |status| status.message().to_owned()));
            tokio::time::sleep(RECONNECT_PAUSE).await;
        }
    }

    /// Watches names only, so the operator never holds the cluster's other Secrets.
    pub async fn follow_secrets(&self, client: &Client, cache: &SecretCache, index: &Index) {
        let secrets = rewind::watch(Api::<PartialObjectMeta<Secret>>::all(client.clone()), watcher::Config::default());
        let (mut events, mut has_listed) = (secrets.default_backoff().boxed(), false);
        while let Some(event) = events.next().await {
            match &event {
                Ok(Event::Init) => cache.clear(),
                Ok(Event::InitApply(secret) | Event::Apply(secret)) => {
                    cache.note_version(name_of(secret), secret.resource_version());
                }
                Ok(Event::Delete(secret)) => cache.note_deletion(&name_of(secret)),
                // What was read before the first listing may be gone already.
                Ok(Event::InitDone) if !std::mem::replace(&mut has_listed, true) => self.resubmit_all(),
                Ok(Event::InitDone) => {}
                Err(error) => tracing::warn!("cannot watch Secrets, and will try again: {error}"),
            }
            index.follow(&event).iter().for_each(|secret| self.trigger_users_of(secret));
        }
    }

    fn trigger_users_of(&self, secret: &SecretRef) {
        for (manifest, is_reader) in self.secrets().users_of(secret) {
            if is_reader {
                self.answers.forget(manifest);
            }
            let _ = self.sender.send(Trigger::One(manifest.clone()));
        }
    }
}
