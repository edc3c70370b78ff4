//! Claims a task in such a way that a grant whose answer was lost is not lost with it.

use std::{
    collections::HashMap,
    hash::{BuildHasher, RandomState},
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use keelson_model::{report::TaskRef, work::Worker};
use keelson_protocol::{Grant, ManagerClient, backoff};
use tokio::time::{Instant, sleep};
use tonic::Status;

/// The ticket of an unanswered claim comes back within seconds, unless another replica has taken it.
const REMEMBERED_FOR: Duration = Duration::from_mins(5);

/// The holder's name of each claim that got no answer. The manager may have stored the grant, and gives it again to the
/// same holder, whereas any other has to wait until the lease expires.
#[derive(Default)]
pub struct Claims(Mutex<HashMap<TaskRef, (String, Instant)>>);

impl Claims {
    fn unanswered(&self) -> MutexGuard<'_, HashMap<TaskRef, (String, Instant)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Also returns when the answered request was sent. It tries only twice, since it occupies one of the worker's slots.
    pub async fn claim(
        &self,
        manager: &ManagerClient,
        task: &TaskRef,
        worker: Worker,
    ) -> Result<(Option<Grant>, Instant), Status> {
        // Taken out of the map, so that two tickets of one task never share a grant.
        let earlier = self.unanswered().remove(task).map(|(holder, _)| holder);
        let holder = earlier.unwrap_or_else(|| format!("{:016x}", RandomState::new().hash_one(task)));
        let mut asked_at = Instant::now();
        let mut answer = manager.claim(task, worker, &holder).await;
        if answer.is_err() {
            sleep(backoff(1)).await;
            asked_at = Instant::now();
            answer = manager.claim(task, worker, &holder).await;
        }
        if answer.is_err() {
            let mut unanswered = self.unanswered();
            unanswered.retain(|_, (_, since)| since.elapsed() < REMEMBERED_FOR);
            unanswered.insert(task.clone(), (holder, Instant::now()));
        }
        answer.map(|grant| (grant, asked_at))
    }
}
