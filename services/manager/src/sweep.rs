//! Everything that waits for time to pass: lost tickets, expired leases, back-off and drift checks.

use std::{sync::atomic::Ordering, time::Duration};

use anyhow::Result;
use futures::StreamExt;
use jiff::Timestamp;
use keelson_model::names::ClusterKey;
use keelson_queue::Incarnation;

use crate::Manager;

const PERIOD: Duration = Duration::from_secs(1);
const CLUSTERS_AT_ONCE: usize = 8;

impl Manager {
    pub(crate) async fn sweep(&self) {
        let (mut stream, mut has_indexes, mut last_failure) = (None, false, None);
        loop {
            let queue = self.mend_queue(&mut stream).await;
            let swept = async {
                if !has_indexes {
                    self.store.create_indexes().await?;
                    has_indexes = true;
                }
                self.revisit(self.store.clusters_due(Timestamp::now()).await?, false).await
            };
            let failure = swept.await.and(queue).err().map(|error| format!("{error:#}"));
            if let Some(failure) = failure.as_ref().filter(|_| failure != last_failure) {
                tracing::warn!("the sweep will try again: {failure}");
            }
            last_failure = failure;
            tokio::time::sleep(PERIOD).await;
        }
    }

    /// Recreates a missing stream, and with it the tickets that it held.
    async fn mend_queue(&self, known: &mut Option<Incarnation>) -> Result<()> {
        let stream = self.queue.ensure_stream().await?;
        let is_new = known.replace(stream) != Some(stream);
        if self.tickets_in_doubt.swap(false, Ordering::Relaxed) || is_new {
            let clusters = self
                .store
                .clusters_with_tasks()
                .await
                .inspect_err(|_| self.tickets_in_doubt.store(true, Ordering::Relaxed))?;
            self.revisit(clusters, true).await?;
        }
        Ok(())
    }

    /// One cluster's failure does not keep the others from their turn.
    async fn revisit(&self, clusters: Vec<ClusterKey>, doubt_tickets: bool) -> Result<()> {
        let revisit = async |cluster: ClusterKey| {
            self.update(&cluster, |record, now| {
                record.iter_mut().filter(|_| doubt_tickets).for_each(|record| record.doubt_tickets(now))
            })
            .await
        };
        let outcomes: Vec<Result<()>> =
            futures::stream::iter(clusters).map(revisit).buffer_unordered(CLUSTERS_AT_ONCE).collect().await;
        outcomes.into_iter().collect()
    }
}
