//! Hands a task to a worker. Every side effect comes after this.

use anyhow::{Result, anyhow};
use jiff::Timestamp;
use keelson_cluster_state::rest::HealthCheck;
use keelson_model::{Secret, report::TaskRef, work::Worker};
use keelson_planner::tasks::Keyring;
use keelson_protocol::Grant;
use serde_json::json;

use crate::{
    Manager,
    calls::Limit,
    credentials::Credentials,
    keyring::ClusterKeyring,
    keys::ClusterKeys,
    queues::Priority,
    record::{ClusterRecord, Obstacle},
};

/// For each cluster. It also bounds how long claims can make one batch.
const AT_ONCE: usize = 4;

impl Manager {
    pub(crate) async fn claim(&self, task: &TaskRef, worker: Worker, holder: &str) -> Result<Option<Grant>> {
        self.health_checks.note_answer(worker);
        if let Some(check) = HealthCheck::from_id(&task.id) {
            return self.claim_check(task, check, worker).await;
        }
        let new_limit = || Limit::new(format!("the claims on cluster {}", task.cluster), AT_ONCE);
        self.claim_calls.get_or(&task.cluster, new_limit).run(self.claim_now(task, worker, holder)).await
    }

    async fn claim_now(&self, task: &TaskRef, worker: Worker, holder: &str) -> Result<Option<Grant>> {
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
        let keyring = ClusterKeys::open(record, &self.sealer).map(|keys| ClusterKeyring { keys, credentials, now });
        let keyring = keyring.as_ref().map(|keyring| keyring as &dyn Keyring).map_err(|error| anyhow!("{error:#}"));
        let job = Secret::new(json!(record.job(&task.id, epoch, &work, keyring, now)?).to_string());
        Some(Grant { epoch, lease: self.timing.lease.unsigned_abs(), cluster: record.blueprint.id.clone(), work, job })
    }
}
