//! The waits that a record shows, each with its age.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use keelson_model::{
    state::AgedWait,
    wait::{Wait, WaitReason},
    work::{Subject, Worker},
};

use crate::task::Task;

/// A wait keeps its age for as long as its subject waits for the same reason.
pub fn aged(waits: impl Iterator<Item = Wait>, earlier: &[AgedWait], now: Timestamp) -> Vec<AgedWait> {
    let earlier = BTreeMap::from_iter(earlier.iter().map(|aged| ((&aged.wait.subject, aged.wait.reason), aged.since)));
    let since = |wait: &Wait| earlier.get(&(&wait.subject, wait.reason)).copied().unwrap_or(now);
    waits.map(|wait| AgedWait { since: since(&wait), wait }).collect()
}

/// For each kind of worker, the task that has gone untaken for longest, if that is a whole lease or more.
pub fn for_unclaimed(tasks: &[Task], lease: SignedDuration, now: Timestamp) -> impl Iterator<Item = AgedWait> {
    Worker::ALL.into_iter().filter_map(move |worker| {
        let own = tasks.iter().filter(|task| task.worker() == worker);
        let (since, task) =
            own.filter_map(|task| Some((task.unclaimed_since(now)?, task))).min_by_key(|(since, _)| *since)?;
        let name = worker.name();
        let blocker = format!("no {name} has taken the task \"{}\"", task.pending);
        let remedy = format!("check that {name} runs and reaches NATS and the manager; if it is busy, add a replica");
        let wait = Wait::new(Subject::Cluster, WaitReason::TaskUnclaimed, blocker, remedy);
        (now.duration_since(since) >= lease).then_some(AgedWait { wait, since })
    })
}
