use std::time::Duration;

use keelson_model::report::TaskRef;
use keelson_protocol::{ManagerClient, Verdict};
use tokio::time::{Instant, sleep, timeout, timeout_at};

use crate::Task;

/// Each renewal is a database write, so progress is sent no more often than this.
const SHORTEST_PAUSE: Duration = Duration::from_millis(500);

/// Renews the lease until it is lost, and stops the task when the manager says so or stays silent.
///
/// The lease counts from when it was asked for, so it ends here before it ends at the manager.
pub async fn keep(manager: &ManagerClient, reference: &TaskRef, task: &Task, length: Duration, asked_at: Instant) {
    let mut ends_at = asked_at + length;
    let mut renewed = true;
    loop {
        task.hold_until(ends_at);
        let pause = sleep(SHORTEST_PAUSE.min(length / 3));
        if renewed {
            let _ = timeout(length / 3, task.progressed()).await;
        }
        pause.await;
        let asked_at = Instant::now();
        let answer =
            timeout_at(ends_at.min(asked_at + length / 3), manager.renew(reference, task.epoch, &task.progress()))
                .await;
        renewed = matches!(answer, Ok(Ok(_)));
        match answer {
            Ok(Ok(Verdict::Continue)) => ends_at = asked_at + length,
            Ok(Ok(Verdict::Cancel)) => {
                ends_at = asked_at + length;
                task.stop();
            }
            Ok(Ok(Verdict::Lost)) => break,
            _ if Instant::now() >= ends_at => break,
            _ => tracing::debug!("the manager did not renew the lease"),
        }
    }
    tracing::warn!("the lease is lost, so the task stops");
    task.hold_until(asked_at);
    task.stop();
}
