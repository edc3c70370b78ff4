//! Carries a record on, with every task a success, until its cluster is ready or gone.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};
use keelson_manager::record::{ClusterRecord, Timing};
use keelson_model::{
    report::{Outcome, Report, TaskRef, TaskResult},
    work::Step,
};
use keelson_planner::{Intervals, preview::rehearsal::success_of, tasks};

/// The one holder of every lease, so that a task that it held when it was captured can be finished.
pub const HOLDER: &str = "crew";
pub const TIMING: Timing = Timing {
    lease: SignedDuration::from_hours(1),
    intervals: Intervals {
        recheck: SignedDuration::from_secs(15),
        refresh: SignedDuration::from_mins(30),
        repair: SignedDuration::from_mins(10),
    },
};

#[derive(Default)]
pub struct Played {
    pub steps: BTreeSet<Step>,
    /// Such as `drain compute-abc1234-01`.
    pub disturbances: BTreeSet<String>,
}

pub fn to_the_end(mut record: ClusterRecord, mut now: Timestamp) -> Played {
    let first = record.blueprint.clone();
    let mut played = Played::default();
    for seed in 0..500 {
        if !record.replan(TIMING, now, seed) {
            return played;
        }
        for (pool, node) in record.blueprint.nodes() {
            if !first.nodes().any(|(_, known)| known.incarnation == node.incarnation) {
                played.disturbances.insert(format!("add to {}", pool.name));
            } else if !node.is_wanted() {
                played.disturbances.insert(format!("remove {}", node.name));
            }
        }
        if record.tasks.is_empty() && record.ready {
            return played;
        } else if record.tasks.is_empty() {
            now = record.due_at().unwrap_or_else(|| panic!("it waits for ever: {:#?}", record.waits));
        }
        for task in record.tasks.clone() {
            finish(&mut record, &task.id, task.pending.step, now, &mut played);
        }
    }
    panic!("it never comes to rest: {:#?}", record.waits);
}

fn finish(record: &mut ClusterRecord, id: &str, step: Step, now: Timestamp, played: &mut Played) {
    let Some((epoch, work)) = record.claim(id, tasks::of(step).worker, HOLDER, TIMING, now) else { return };
    played.steps.insert(step);
    if matches!(step, Step::Drain | Step::Upgrade | Step::StopControlPlane | Step::Reset) {
        played.disturbances.extend(work.subjects.iter().map(|subject| format!("{step} {subject}")));
    }
    let found = success_of(&work, &record.intent.spec, &record.blueprint, &record.inventory, now)
        .into_iter()
        .map(Report::Found);
    let done = work.subjects.into_iter().map(|subject| Report::Concluded(subject, Outcome::Done));
    let task = TaskRef { cluster: record.key.clone(), id: id.to_owned() };
    let mut result = TaskResult { task, epoch, sequence: 0, reports: found.chain(done).collect(), last: true };
    record.receive(&result, now);
    // A task that was held has had one message already.
    result.sequence = 1;
    record.receive(&result, now);
}
