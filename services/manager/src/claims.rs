//! Hands a task to a worker. Every side effect comes after this.

use anyhow::Result;
use jiff::Timestamp;
use keelson_model::{
    report::{Outcome, Report, TaskRef, TaskResult},
    work::Worker,
};
use keelson_protocol::Grant;

use crate::{
    Manager,
    credentials::Credentials,
    jobs::Jobs,
    keys::ClusterKeys,
    queues::Priority,
    record::{ClusterRecord, Obstacle},
};

impl Manager {
    pub(crate) async fn claim(&self, task: &TaskRef, worker: Worker, holder: &str) -> Result<Option<Grant>> {
        let mut credentials = self.credentials(&task.cluster.manifest).await?;
        if worker == Worker::Kuber {
            credentials.source = self.login_for(task).await?;
        }
        let granted = self.enqueue(&task.cluster, Priority::Claim)?.apply(|record, now| {
            let record = record.as_mut()?;
            Some((self.grant(record, task, worker, holder, &credentials, now)?, record.clone()))
        });
        let Some((grant, basis)) = granted.await? else { return Ok(None) };
        let obstacle = self.keep_snapshot(&basis).await.err();
        if obstacle.is_some() || basis.obstacle.is_some() {
            let note = |record: &mut Option<ClusterRecord>, now| match (record, &obstacle) {
                (Some(record), Some(obstacle)) => record.withhold(&task.id, grant.epoch, obstacle.clone(), now),
                (Some(record), None) => drop(record.obstacle.take_if(|known| matches!(known, Obstacle::Unsaved(_)))),
                (None, _) => {}
            };
            self.update(&task.cluster, note).await?;
        }
        Ok(obstacle.is_none().then_some(grant))
    }

    fn grant(
        &self,
        record: &mut ClusterRecord,
        task: &TaskRef,
        worker: Worker,
        holder: &str,
        credentials: &Credentials,
        now: Timestamp,
    ) -> Option<Grant> {
        let (epoch, work) = record.claim(&task.id, worker, holder, self.timing, now)?;
        let job = ClusterKeys::open(record, &self.sealer).and_then(|keys| {
            let (spec, blueprint, inventory) = (&record.intent.spec, &record.blueprint, &record.inventory);
            Jobs { spec, blueprint, inventory, keys: &keys, credentials, now }.build(&work)
        });
        match job {
            Ok(job) => Some(Grant {
                epoch,
                lease: self.timing.lease.unsigned_abs(),
                cluster: record.blueprint.id.clone(),
                work,
                job,
            }),
            Err(error) => {
                // No worker could do better, so the task fails here and shows in the status.
                let fail = |subject| Report::Concluded(subject, Outcome::Failed(format!("{error:#}")));
                let reports = work.subjects.into_iter().map(fail).collect();
                record.receive(&TaskResult { task: task.clone(), epoch, sequence: 0, reports, last: true }, now);
                None
            }
        }
    }
}
