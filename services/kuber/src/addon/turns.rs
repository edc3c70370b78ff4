//! How many add-ons are fetched or given to Helm at once. A chart's hook can keep a turn for many minutes, so each
//! kind of work queues apart.

use anyhow::Result;
use keelson_model::job::AddonJob;
use keelson_worker::Task;
use tokio::sync::{Semaphore, SemaphorePermit};

pub struct Turns {
    built_in: Semaphore,
    bundles: Semaphore,
    failing_bundles: Semaphore,
}

impl Default for Turns {
    /// Each turn may be a Helm process of about 100 MiB.
    fn default() -> Self {
        Self { built_in: Semaphore::new(4), bundles: Semaphore::new(6), failing_bundles: Semaphore::new(2) }
    }
}

impl Turns {
    /// `None` for a source that needs no program.
    pub(super) async fn take(
        &self,
        task: &Task,
        job: &AddonJob,
        is_failing: bool,
    ) -> Result<Option<SemaphorePermit<'_>>> {
        if job.addon.content.source.url().is_none() {
            return Ok(None);
        }
        task.step_aside();
        let queue = match job.addon.content.bundle {
            None => &self.built_in,
            Some(_) if is_failing => &self.failing_bundles,
            Some(_) => &self.bundles,
        };
        Ok(Some(queue.acquire().await?))
    }
}
