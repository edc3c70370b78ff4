//! How a cluster's record changes: load it, apply a batch of events, plan, store, publish the tickets.

use std::sync::{Arc, atomic::Ordering};

use anyhow::{Context, Result, bail};
use jiff::Timestamp;
use keelson_model::{names::ClusterKey, report::TaskRef};
use keelson_telemetry::trace;
use tokio::sync::OwnedSemaphorePermit;
use tracing::{Instrument, field::Empty};

use crate::{
    Manager,
    blocking::blocking,
    keys::ClusterKeys,
    metrics,
    queues::{Place, Priority, Waiter},
    record::{ClusterRecord, Ticket},
};

/// Over all clusters. A batch counts while it loads, plans and stores, and not while it waits for the bucket or NATS.
pub const BATCHES_AT_ONCE: usize = 8;
pub const SWAP_ATTEMPTS: usize = 20;

pub fn random_seed() -> Result<u64> {
    let mut seed = [0; 8];
    aws_lc_rs::rand::fill(&mut seed)?;
    Ok(u64::from_le_bytes(seed))
}

impl Manager {
    /// Applies `event` to the record, which it may also create. It runs again after a conflict.
    pub(crate) async fn update<T>(
        &self,
        key: &ClusterKey,
        event: impl FnMut(&mut Option<ClusterRecord>, Timestamp) -> T,
    ) -> Result<T> {
        self.enqueue(key, Priority::Request)?.apply(event).await
    }

    /// Call [`Place::apply`] at once: the cluster's writer waits for every place that has not been dropped.
    pub(crate) fn enqueue(&self, key: &ClusterKey, priority: Priority) -> Result<Place> {
        let manager = self.this.upgrade().context("the manager is stopping")?;
        Ok(self.queues.join(key, priority, || drop(tokio::spawn(manager.write_batches(key.clone()))))?)
    }

    /// The cluster's one writer in this replica, so that only other replicas cause conflicts.
    async fn write_batches(self: Arc<Self>, key: ClusterKey) {
        while !self.queues.close_if_empty(&key) {
            let slot = Arc::clone(&self.batch_slots).acquire_owned().await.ok();
            let (manager, key, batch) = (Arc::clone(&self), key.clone(), self.queues.take_batch(&key));
            // In a task of its own, so that a panic fails this batch and leaves the queue its writer.
            let written = tokio::spawn(async move {
                let outcome = if batch.is_empty() { Ok(()) } else { manager.write_batch(&key, &batch, slot).await };
                for waiter in batch {
                    waiter.finish(&outcome);
                }
            });
            let _ = written.await;
        }
    }

    async fn write_batch(
        &self,
        key: &ClusterKey,
        batch: &[Waiter],
        mut slot: Option<OwnedSemaphorePermit>,
    ) -> Result<()> {
        for _ in 0..SWAP_ATTEMPTS {
            let (before, version) = self.store.load::<ClusterRecord>(&key.to_string()).await?.unzip();
            let now = Timestamp::now();
            let Some((mut record, is_alive)) = self.apply_batch(before.clone(), batch, now).await? else {
                return Ok(());
            };
            if record.blueprint.is_released() && before.as_ref().is_none_or(|before| !before.blueprint.is_released()) {
                drop(slot.take());
                self.mark_released(&record).await?;
            }
            // The bucket's copy goes before the record does, since a copy with no record means a lost cluster.
            if let Some(ended) =
                before.as_ref().filter(|before| !is_alive || before.blueprint.id != record.blueprint.id)
            {
                drop(slot.take());
                self.retain_etcd_snapshots(ended, now).await?;
                if !is_alive && record.blueprint.is_released() {
                    self.forget_states(ended).await?;
                }
                self.delete_snapshot(ended).await?;
            }
            let (stored, tickets) = if is_alive {
                let tickets = record.issue_tickets(self.timing, now);
                if let Some(version) = version.as_ref().filter(|_| before.as_ref() == Some(&record)) {
                    return self.store.reschedule(&record, version).await;
                }
                (self.store.save(&record, version.as_ref()).await?, tickets)
            } else {
                tracing::info!(cluster = %key, "nothing of the cluster is left in Keelson's care");
                let Some(version) = &version else { return Ok(()) };
                (self.store.delete(&record, version).await?, Vec::new())
            };
            if stored {
                drop(slot);
                let keys_before = before.as_ref().and_then(|before| before.keys.as_ref());
                if keys_before.is_some_and(|sealed| !self.sealer.is_current(sealed)) {
                    tracing::info!(cluster = %key, "its secrets are now sealed with the first key");
                }
                metrics::count_finished(before.as_ref(), &record);
                self.publish(key, tickets, record.trace.as_deref()).await;
                if before.is_none_or(|before| !record.is_routine_since(&before)) {
                    self.announce(&key.manifest).await;
                }
                return Ok(());
            }
        }
        bail!("other manager replicas keep changing cluster {key}")
    }

    /// Plans after the events of each priority, so that a claim always meets a planned record.
    ///
    /// Returns the record, and whether anything of its cluster is left. `None` if there was no record and is none.
    async fn apply_batch(
        &self,
        mut record: Option<ClusterRecord>,
        batch: &[Waiter],
        now: Timestamp,
    ) -> Result<Option<(ClusterRecord, bool)>> {
        let mut ended = None;
        for group in Vec::from_iter(batch.chunk_by(|one, next| one.priority == next.priority)) {
            for waiter in group {
                record = waiter.lend(record, now).await?;
            }
            if let Some(planned) = &mut record
                && !blocking(|| self.plan(planned, now))?
            {
                ended = record.take();
            }
        }
        Ok(record.map(|record| (record, true)).or(ended.map(|record| (record, false))))
    }

    /// Returns false once nothing of the cluster is left.
    pub(crate) fn plan(&self, record: &mut ClusterRecord, now: Timestamp) -> Result<bool> {
        let is_alive = record.replan(self.timing, now, random_seed()?);
        if is_alive {
            record.trace.take_if(|_| record.ready);
            ClusterKeys::provide(record, &self.sealer, &self.spare_keys, now)?;
        }
        Ok(is_alive)
    }

    async fn publish(&self, cluster: &ClusterKey, tickets: Vec<Ticket>, trace: Option<&str>) {
        for Ticket { worker, task, issue } in tickets {
            if issue == 1 {
                metrics::SCHEDULED.inc();
            }
            let span =
                trace::continued(tracing::error_span!(parent: None, "ticket", %cluster, task, trace_id = Empty), trace);
            let task = TaskRef { cluster: cluster.clone(), id: task };
            if let Err(error) = self.queue.publish_ticket(worker, &task, issue).instrument(span).await {
                tracing::warn!(%cluster, "the sweep will publish the tickets: {error:#}");
                self.tickets_in_doubt.store(true, Ordering::Relaxed);
                return;
            }
        }
    }
}
