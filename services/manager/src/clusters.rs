//! How a cluster's record changes: read, apply the event, plan, store, publish.

use std::sync::atomic::Ordering;

use anyhow::{Result, bail};
use futures::StreamExt;
use jiff::Timestamp;
use keelson_model::{
    names::{ClusterKey, ManifestKey},
    report::TaskRef,
    state::{Progress, Verdict},
};
use keelson_telemetry::trace;
use tracing::{Instrument, field::Empty};

use crate::{
    Manager,
    keys::ClusterKeys,
    metrics,
    record::{ClusterRecord, Ticket},
};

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
        mut event: impl FnMut(&mut Option<ClusterRecord>, Timestamp) -> T,
    ) -> Result<T> {
        let _turn = self.turns.take(key).await;
        for _ in 0..SWAP_ATTEMPTS {
            let (before, version) = self.store.load::<ClusterRecord>(&key.to_string()).await?.unzip();
            let (mut record, now) = (before.clone(), Timestamp::now());
            let answer = event(&mut record, now);
            let Some(mut record) = record else { return Ok(answer) };

            let is_alive = record.replan(self.timing, now, random_seed()?);
            // First, since a snapshot with no record means a lost cluster.
            if let Some(ended) =
                before.as_ref().filter(|before| !is_alive || before.blueprint.id != record.blueprint.id)
            {
                self.retain_etcd_snapshots(ended, now).await?;
                self.delete_snapshot(ended).await?;
            }
            let (stored, tickets) = if is_alive {
                if before.as_ref().is_none_or(|before| before.intent != record.intent) {
                    record.trace = trace::current();
                }
                record.trace.take_if(|_| record.ready);
                ClusterKeys::provide(&mut record, &self.sealer, &self.spare_keys, now)?;
                let tickets = record.issue_tickets(self.timing, now);
                if before.as_ref() == Some(&record) {
                    return Ok(answer);
                }
                (self.store.save(&record, version.as_ref()).await?, tickets)
            } else {
                tracing::info!(cluster = %key, "nothing of the cluster is left");
                let Some(version) = &version else { return Ok(answer) };
                (self.store.delete(&record, version).await?, Vec::new())
            };
            if stored {
                let keys_before = before.as_ref().and_then(|before| before.keys.as_ref());
                if keys_before.is_some_and(|sealed| !self.sealer.is_current(sealed)) {
                    tracing::info!(cluster = %key, "its secrets are now sealed with the first key");
                }
                metrics::count_finished(before.as_ref(), &record);
                self.publish(key, tickets, record.trace.as_deref()).await;
                if before.is_none_or(|before| !record.is_routine_since(&before)) {
                    self.announce(&key.manifest).await;
                }
                return Ok(answer);
            }
        }
        bail!("other manager replicas keep changing cluster {key}")
    }

    /// It changes nothing that the planner looks at, so it needs no plan.
    pub(crate) async fn renew(&self, task: &TaskRef, epoch: u64, progress: &[Progress]) -> Result<Verdict> {
        let _turn = self.turns.take(&task.cluster).await;
        for _ in 0..SWAP_ATTEMPTS {
            let Some((mut record, version)) = self.store.load::<ClusterRecord>(&task.cluster.to_string()).await? else {
                return Ok(Verdict::Lost);
            };
            let now = Timestamp::now();
            let shown = |record: &ClusterRecord| Vec::from_iter(record.tasks.iter().map(|task| task.state(now)));
            let (before, verdict) = (shown(&record), record.renew(&task.id, epoch, progress, self.timing, now));
            if verdict == Verdict::Lost || self.store.save(&record, Some(&version)).await? {
                if !record.ready && shown(&record) != before {
                    self.announce(&task.cluster.manifest).await;
                }
                return Ok(verdict);
            }
        }
        bail!("other manager replicas keep changing cluster {}", task.cluster)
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

    /// Best effort: the operator also asks at intervals.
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
