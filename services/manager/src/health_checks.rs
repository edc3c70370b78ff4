//! Hands out the health checks of [clusters at rest](keelson_cluster_state::rest), and judges their results.

use std::{
    collections::HashMap,
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use anyhow::Result;
use futures::StreamExt;
use jiff::Timestamp;
use keelson_cluster_state::rest::{HealthCheck, SLOTS, slots_until};
use keelson_model::{
    Secret,
    names::ClusterKey,
    report::{TaskRef, TaskResult},
    work::Worker,
};
use keelson_planner::tasks;
use keelson_protocol::Grant;
use serde_json::json;
use tokio::{
    sync::Semaphore,
    time::{Instant, sleep},
};

use crate::{
    Manager, blocking::blocking, keyring::ClusterKeyring, keys::ClusterKeys, metrics, queues::Priority,
    record::ClusterRecord, store::Resting,
};

const PERIOD: Duration = Duration::from_secs(1);
/// Few, so that the checks of a large fleet leave MongoDB's connections and the CPU to changes.
const AT_ONCE: usize = 4;

pub struct HealthChecks {
    slots: Semaphore,
    /// Since when each kind of worker has had checks, and this replica has had no claim from it and no result.
    unanswered: Mutex<HashMap<Worker, Instant>>,
}

impl Default for HealthChecks {
    fn default() -> Self {
        Self { slots: Semaphore::new(AT_ONCE), unanswered: Mutex::default() }
    }
}

impl HealthChecks {
    pub fn note_answer(&self, worker: Worker) {
        self.unanswered().remove(&worker);
    }

    fn unanswered(&self) -> MutexGuard<'_, HashMap<Worker, Instant>> {
        self.unanswered.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Manager {
    /// Every replica issues every check. NATS drops all tickets of one id but the first.
    pub(crate) async fn issue_health_checks(&self) {
        let (mut done, mut last_failure) = (slots_until(Timestamp::now(), self.timing.intervals), None);
        loop {
            sleep(PERIOD).await;
            let now = slots_until(Timestamp::now(), self.timing.intervals);
            let slots = done.max(now - i64::from(SLOTS)) + 1..=now;
            let due = HashMap::from_iter(slots.map(|due| (due.rem_euclid(SLOTS.into()), due)));
            let failure = self.issue_due(&due).await.err().map(|error| format!("{error:#}"));
            match &failure {
                None => done = now,
                Some(cause) if failure != last_failure => tracing::warn!("health checks will be late: {cause}"),
                Some(_) => {}
            }
            last_failure = failure;
        }
    }

    /// `due` has the slots whose turn it is, each with its count since the Unix epoch.
    async fn issue_due(&self, due: &HashMap<i64, i64>) -> Result<()> {
        let resting = self.store.resting_in(due.keys().copied().collect()).await?;
        let issue = async |Resting { key, id, slot, steps }| {
            for check in steps.into_iter().filter_map(|step| Some(HealthCheck { step, due: *due.get(&slot)? })) {
                let worker = tasks::of(check.step).worker;
                let ticket = TaskRef { cluster: key.clone(), id: check.id(&id) };
                let is_published = self.queue.publish_ticket(worker, &ticket, 1).await.is_ok();
                let silence = self.health_checks.unanswered().entry(worker).or_insert_with(Instant::now).elapsed();
                // Only a stored task shows in the status that no worker takes it. It also ends the flow of tickets.
                if !is_published || silence > self.timing.lease.unsigned_abs() {
                    self.repeat_as_task(&key, check).await;
                }
            }
        };
        futures::stream::iter(resting).for_each_concurrent(AT_ONCE, issue).await;
        Ok(())
    }

    pub(crate) async fn claim_check(
        &self,
        task: &TaskRef,
        check: HealthCheck,
        worker: Worker,
    ) -> Result<Option<Grant>> {
        let slot = self.health_checks.slots.acquire().await?;
        let record = self.resting_record(&task.cluster, check).await?;
        let Some(record) = record.filter(|_| tasks::of(check.step).worker == worker) else { return Ok(None) };
        let grant = self.grant_check(&record, check).await;
        drop(slot);
        // The bucket tells whether the record is from an old dump, or from before its cluster was released.
        if let Ok(Some(grant)) = grant
            && self.keep_snapshot(&record).await.is_ok()
        {
            return Ok(Some(grant));
        }
        // The task meets the same obstacle, and shows it in the status.
        self.repeat_as_task(&task.cluster, check).await;
        Ok(None)
    }

    /// `None` if the cluster needs a stored task.
    async fn grant_check(&self, record: &ClusterRecord, check: HealthCheck) -> Result<Option<Grant>> {
        let (mut planned, now) = (record.clone(), Timestamp::now());
        blocking(|| self.plan(&mut planned, now))?;
        // A cluster with a task gets no further checks, so they cannot pile up behind a slow worker.
        if check.is_late(now, self.timing.intervals) || !record.needs_only_checks(&planned) {
            return Ok(None);
        }
        let credentials = &self.credentials(&record.key.manifest).await?;
        let keyring = ClusterKeyring { keys: ClusterKeys::open(record, &self.sealer)?, credentials, now };
        Ok(Some(Grant {
            epoch: record.epoch,
            lease: self.timing.lease.unsigned_abs(),
            cluster: record.blueprint.id.clone(),
            work: check.work(),
            job: Secret::new(json!(record.job_of_check(check, &keyring, now)?).to_string()),
        }))
    }

    /// The result's signature is not checked, since all that a result can cause is another check.
    pub(crate) async fn judge_check(&self, check: HealthCheck, result: &TaskResult) -> Result<()> {
        self.health_checks.note_answer(tasks::of(check.step).worker);
        let _slot = self.health_checks.slots.acquire().await?;
        let record = self.resting_record(&result.task.cluster, check).await?;
        if record.is_some_and(|record| record.is_news(check, &result.reports)) {
            self.repeat_as_task(&result.task.cluster, check).await;
        }
        metrics::HEALTH_CHECKS.inc_by(result.last.into());
        Ok(())
    }

    async fn resting_record(&self, cluster: &ClusterKey, check: HealthCheck) -> Result<Option<ClusterRecord>> {
        let loaded = self.store.load::<ClusterRecord>(&cluster.to_string()).await?;
        Ok(loaded.map(|(record, _)| record).filter(|record| record.has_check(check)))
    }

    /// After a failure the cluster stays at rest, and its next check comes to the same end.
    async fn repeat_as_task(&self, cluster: &ClusterKey, check: HealthCheck) {
        let repeat = |record: &mut Option<ClusterRecord>, now| {
            record.iter_mut().for_each(|record| record.repeat_as_task(check, now));
        };
        if let Err(error) = async { self.enqueue(cluster, Priority::Result)?.apply(repeat).await }.await {
            tracing::warn!(%cluster, "cannot follow up a health check, and the next will try again: {error:#}");
        }
    }
}
