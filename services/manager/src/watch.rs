//! The stream of status that operators watch.

use std::{
    collections::{HashSet, VecDeque},
    sync::{Arc, Mutex, MutexGuard, PoisonError, Weak},
    time::Duration,
};

use futures::{StreamExt, stream::BoxStream};
use keelson_model::{names::ManifestKey, state::ManifestStatus};
use tokio::{
    sync::Notify,
    time::{Instant, sleep_until},
};
use tonic::Status;

use crate::Manager;

/// A starved manager rests as long as a status took to make, so that a watch leaves time for claims and results.
const LONGEST_REST: Duration = Duration::from_secs(1);

/// The backlog of each operator that watches this replica.
#[derive(Default)]
pub struct Watches(Mutex<Vec<Weak<Backlog>>>);

/// Each manifest is here at most once, however often it has changed, so a slow operator misses nothing.
#[derive(Default)]
struct Backlog {
    manifests: Mutex<(VecDeque<ManifestKey>, HashSet<ManifestKey>)>,
    has_grown: Notify,
}

struct Watch {
    manager: Arc<Manager>,
    backlog: Arc<Backlog>,
    rests_until: Instant,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Watches {
    fn note_change(&self, manifest: &ManifestKey) {
        lock(&self.0).retain(|backlog| backlog.upgrade().map(|backlog| backlog.push(manifest)).is_some());
    }
}

impl Backlog {
    fn push(&self, manifest: &ManifestKey) {
        let (order, members) = &mut *lock(&self.manifests);
        if members.insert(manifest.clone()) {
            order.push_back(manifest.clone());
            self.has_grown.notify_one();
        }
    }

    fn pop(&self) -> Option<ManifestKey> {
        let (order, members) = &mut *lock(&self.manifests);
        members.take(&order.pop_front()?)
    }
}

impl Watch {
    async fn next(&mut self) -> ManifestStatus {
        sleep_until(self.rests_until).await;
        let manifest = loop {
            match self.backlog.pop() {
                Some(manifest) => break manifest,
                None => self.backlog.has_grown.notified().await,
            }
        };
        let started = Instant::now();
        // With no basis the operator submits the manifest, and so gets the error for its status.
        let status = self.manager.status(&manifest).await.ok().flatten();
        self.rests_until = Instant::now() + started.elapsed().min(LONGEST_REST);
        status.unwrap_or(ManifestStatus { manifest, basis: None, clusters: Default::default() })
    }
}

impl Manager {
    /// A status is made only when the operator is ready to read it.
    pub(crate) fn watch(self: &Arc<Self>) -> BoxStream<'static, Result<ManifestStatus, Status>> {
        let watch = Watch { manager: Arc::clone(self), backlog: Arc::default(), rests_until: Instant::now() };
        lock(&self.watches.0).push(Arc::downgrade(&watch.backlog));
        futures::stream::unfold(watch, |mut watch| async move { Some((Ok(watch.next().await), watch)) }).boxed()
    }

    /// Tells the watches of every replica that a manifest's status has changed. Best effort: the operator also resyncs.
    pub(crate) async fn announce(&self, manifest: &ManifestKey) {
        self.watches.note_change(manifest);
        let _ = self.queue.announce(manifest).await;
    }

    /// Passes on the changes of other replicas to the operators that watch this one.
    pub(crate) async fn relay_changes(&self) {
        match self.queue.announcements().await {
            Ok(changes) => changes.for_each(async |manifest| self.watches.note_change(&manifest)).await,
            Err(error) => tracing::error!("changes made by other replicas will show late: {error:#}"),
        }
    }
}
