//! Waits a short while for what the API server does in the background.

use std::time::Duration;

use anyhow::{Result, bail};
use k8s_openapi::api::storage::v1::StorageClass;
use keelson_model::work::name_some;
use keelson_worker::{Blocked, Task};
use kube::Api;
use tokio::time::{Instant, sleep};

use super::{
    Applier, Verdict, cleans_itself_up,
    health::{self, Health},
    policy,
};
use crate::{
    addon::{TIMEOUT, object::Object},
    found,
};

const PAUSE: Duration = Duration::from_millis(500);

impl Applier<'_> {
    /// Adds the Jobs to `finished` that have now succeeded, and are waiting for their TTL.
    pub async fn await_health(&self, task: &Task, objects: &[Object], finished: &mut Vec<Object>) -> Result<()> {
        let awaited = objects.iter().filter(|object| !policy::is_skipped(object));
        self.await_all(awaited.collect(), || task.step_aside(), finished).await
    }

    pub(super) async fn await_established(&self, definitions: impl Iterator<Item = &Object>) -> Result<()> {
        self.await_all(definitions.collect(), || {}, &mut Vec::new()).await
    }

    async fn await_all(
        &self,
        mut awaited: Vec<&Object>,
        before_pause: impl Fn(),
        finished: &mut Vec<Object>,
    ) -> Result<()> {
        let started = Instant::now();
        loop {
            let (mut unhealthy, mut causes) = (Vec::new(), Vec::new());
            for object in awaited {
                if let Some(cause) = self.what_lacks(object, finished).await? {
                    causes.push(format!("{object} ({cause})"));
                    unhealthy.push(object);
                }
            }
            if unhealthy.is_empty() {
                return Ok(());
            }
            if started.elapsed() > TIMEOUT {
                return Err(Blocked(format!("these are not healthy: {}", name_some(causes))).into());
            }
            awaited = unhealthy;
            before_pause();
            sleep(PAUSE).await;
        }
    }

    /// Fails if waiting will not help.
    async fn what_lacks(&self, object: &Object, finished: &mut Vec<Object>) -> Result<Option<String>> {
        let has_vanished_by_right = cleans_itself_up(object) && self.is_finished(object);
        let live = self.cluster.get(object).await?;
        if has_vanished_by_right && live.as_ref().is_none_or(|live| health::has_succeeded(&live.0)) {
            return Ok(None);
        }
        let Some(live) = live else { return Ok(Some("it is gone".to_owned())) };
        match health::of(&live.0) {
            _ if policy::is_skipped(&live) => Ok(None),
            Health::Good => {
                finished.extend((cleans_itself_up(object) && health::has_succeeded(&live.0)).then(|| object.clone()));
                Ok(None)
            }
            Health::NotYet(_) if self.awaits_its_first_pod(&live).await? => Ok(None),
            Health::NotYet(cause) => Ok(Some(cause)),
            // No user looks after the Jobs of Keelson's own add-ons, so the next try makes this one anew.
            Health::Failed(cause) if live.is("batch", "Job") && self.job.addon.content.bundle.is_none() => {
                self.cluster.delete(&live).await?;
                bail!("{object} has failed: {cause}")
            }
            Health::Failed(cause) if live.runs_once() => {
                bail!("{object} has failed: {cause}; see its logs, then change or delete it to have it run again")
            }
            Health::Failed(cause) => bail!("{object} has failed: {cause}"),
        }
    }

    /// Such a claim may be for a CronJob, or for a Bundle that depends on this one.
    async fn awaits_its_first_pod(&self, live: &Object) -> Result<bool> {
        let class = live.text("/spec/storageClassName");
        if !live.is("", "PersistentVolumeClaim") || live.text("/status/phase") != "Pending" || class.is_empty() {
            return Ok(false);
        }
        let class = found(Api::<StorageClass>::all(self.cluster.client.clone()).get(class).await)?;
        Ok(class.and_then(|class| class.volume_binding_mode).is_some_and(|mode| mode == "WaitForFirstConsumer"))
    }

    /// A kind is listed a moment after its definition is established.
    pub(super) async fn examine_once_served(&self, object: &Object) -> Result<(Object, Verdict)> {
        let started = Instant::now();
        while self.cluster.place(object).await?.is_none() && started.elapsed() < TIMEOUT {
            sleep(PAUSE).await;
        }
        self.examine(object).await
    }

    pub async fn delete_and_wait(&self, live: &Object) -> Result<()> {
        tracing::info!("deleting {live}, which is made anew");
        self.cluster.delete(live).await?;
        let (started, uid) = (Instant::now(), live.text("/metadata/uid"));
        while self.cluster.get(live).await?.is_some_and(|present| present.text("/metadata/uid") == uid) {
            if started.elapsed() > TIMEOUT {
                return Err(Blocked(format!("{live} is to be made anew, and its finalizers still hold it")).into());
            }
            sleep(PAUSE).await;
        }
        Ok(())
    }
}
