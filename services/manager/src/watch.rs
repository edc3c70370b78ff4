//! The stream of status that operators watch.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use futures::{StreamExt, stream::BoxStream};
use keelson_model::{names::ManifestKey, state::ManifestStatus};
use tokio::{
    sync::broadcast::{Receiver, error::RecvError},
    time::{Instant, sleep_until},
};
use tonic::Status;

use crate::Manager;

/// A starved manager rests as long as a status took to make, so that a watch leaves time for claims and results.
const LONGEST_REST: Duration = Duration::from_secs(1);

struct Watch {
    manager: Arc<Manager>,
    changes: Receiver<ManifestKey>,
    /// Each manifest is here at most once, however often it has changed.
    pending: VecDeque<ManifestKey>,
    rests_until: Instant,
}

impl Watch {
    async fn next(&mut self) -> Result<ManifestStatus, RecvError> {
        sleep_until(self.rests_until).await;
        let manifest = loop {
            if self.changes.is_empty()
                && let Some(manifest) = self.pending.pop_front()
            {
                break manifest;
            }
            let changed = self.changes.recv().await?;
            if !self.pending.contains(&changed) {
                self.pending.push_back(changed);
            }
        };
        let started = Instant::now();
        // With no basis the operator submits the manifest, and so gets the error for its status.
        let status = self.manager.status(&manifest).await.ok().flatten();
        self.rests_until = Instant::now() + started.elapsed().min(LONGEST_REST);
        Ok(status.unwrap_or(ManifestStatus { manifest, basis: None, clusters: Default::default() }))
    }
}

impl Manager {
    /// A status is made only when the operator is ready to read it.
    pub(crate) fn watch(self: &Arc<Self>) -> BoxStream<'static, Result<ManifestStatus, Status>> {
        let watch = Watch {
            manager: Arc::clone(self),
            changes: self.changes.subscribe(),
            pending: VecDeque::new(),
            rests_until: Instant::now(),
        };
        let next = |mut watch: Watch| async move {
            let status = watch.next().await.map_err(|_| Status::data_loss("the watch fell behind"));
            Some((status, watch))
        };
        futures::stream::unfold(watch, next).boxed()
    }

    /// Tells the watches of every replica that a manifest's status has changed. Best effort: the operator also resyncs.
    pub(crate) async fn announce(&self, manifest: &ManifestKey) {
        let _ = self.changes.send(manifest.clone());
        let _ = self.queue.announce(manifest).await;
    }

    /// Passes on the changes of other replicas to the operators that watch this one.
    pub(crate) async fn relay_changes(&self) {
        match self.queue.announcements().await {
            Ok(changes) => changes.map(|manifest| self.changes.send(manifest)).for_each(|_| async {}).await,
            Err(error) => tracing::error!("changes made by other replicas will show late: {error:#}"),
        }
    }
}
