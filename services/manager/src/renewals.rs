//! Extends a lease with one small write. It waits in no queue, and neither loads nor rewrites the record.

use anyhow::Result;
use jiff::Timestamp;
use keelson_cluster_state::rest::HealthCheck;
use keelson_model::{
    report::TaskRef,
    state::{Progress, Verdict},
};

use crate::Manager;

impl Manager {
    /// A lease that has expired can still be renewed, as long as nobody else has claimed the task.
    pub(crate) async fn renew(
        &self,
        task: &TaskRef,
        epoch: u64,
        holder: &str,
        progress: Vec<Progress>,
    ) -> Result<Verdict> {
        // It has no lease that anybody else could take.
        if HealthCheck::from_id(&task.id).is_some() {
            return Ok(Verdict::Continue);
        }
        let now = Timestamp::now();
        let until = now.checked_add(self.timing.lease).unwrap_or(Timestamp::MAX);
        let Some(before) = self.store.renew(task, epoch, holder, until, &progress).await? else {
            return Ok(Verdict::Lost);
        };
        let is_news = before.progress != progress || before.lease.until <= now.as_millisecond();
        if is_news && before.lease.is_in_status {
            self.announce(&task.cluster.manifest).await;
        }
        Ok(if before.lease.is_cancelled { Verdict::Cancel } else { Verdict::Continue })
    }
}
