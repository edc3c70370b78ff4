//! When a step is tried again, on a clock that the test sets.

use jiff::{SignedDuration, Timestamp};
use keelson_manager::record::{ClusterRecord, Intent, Receipt, Timing};
use keelson_model::{
    failure::FailureKind,
    inventory::Machine,
    report::{Finding, NodeFinding, Outcome, Report, TaskRef, TaskResult},
    spec::ClusterSpec,
    wait::WaitReason,
    work::Worker,
};
use keelson_planner::Intervals;

use crate::sample;

const START: Timestamp = Timestamp::UNIX_EPOCH;
const HOUR: SignedDuration = SignedDuration::from_hours(1);
const TIMING: Timing = Timing { lease: HOUR, intervals: Intervals { recheck: HOUR, refresh: HOUR, repair: HOUR } };

fn intent(revision: u64, workers: i64) -> Intent {
    let spec = keelson_manifest::check(&sample::spec(workers)).spec.unwrap();
    Intent { revision, spec: ClusterSpec::all(&spec, &[]).remove(0), removal_requested: false }
}

/// A record whose only task was claimed, and let go of with `outcome`.
fn after_one_attempt(outcome: Option<Outcome>) -> ClusterRecord {
    let mut record = ClusterRecord::new(sample::cluster(), intent(2, 1), 7);
    record.replan(TIMING, START, 7);
    let task = TaskRef { cluster: sample::cluster(), id: record.tasks[0].id.clone() };
    let (epoch, work) = record.claim(&task.id, Worker::Terraformer, "first", TIMING, START).unwrap();
    let reports = work.subjects.into_iter().zip(outcome).map(|(subject, outcome)| Report::Concluded(subject, outcome));
    let result = TaskResult { task, epoch, sequence: 0, reports: reports.collect(), last: true };
    assert_eq!(record.receive(&result, START), Receipt::Stored);
    record
}

fn failed() -> ClusterRecord {
    after_one_attempt(Some(Outcome::Failed(FailureKind::Other, "no such image".into())))
}

fn tickets_at(record: &mut ClusterRecord, now: Timestamp) -> usize {
    record.replan(TIMING, now, 7);
    record.issue_tickets(TIMING, now).len()
}

#[test]
fn a_failed_step_waits_and_says_why() {
    let mut record = failed();
    assert_eq!(tickets_at(&mut record, START), 0);
    let wait = &record.waits[0].wait;
    assert_eq!(wait.reason, WaitReason::StepFailed);
    assert!(wait.blocker.contains("no such image"), "{wait:?}");
    assert_eq!(tickets_at(&mut record, START + HOUR), 1);
}

#[test]
fn a_wait_keeps_its_age_from_plan_to_plan() {
    let (mut record, second) = (failed(), SignedDuration::from_secs(1));
    for now in [START + second, START + HOUR, START + 2 * HOUR] {
        record.replan(TIMING, now, 7);
        let of_failure = record.waits.iter().filter(|aged| aged.wait.reason == WaitReason::StepFailed);
        assert_eq!(Vec::from_iter(of_failure.map(|aged| aged.since)), [START + second], "{now}");
    }
}

#[test]
fn a_newer_spec_retries_a_failed_step_at_once() {
    let mut record = failed();
    record.adopt(intent(3, 2), START);
    assert_eq!(tickets_at(&mut record, START), 1);
    assert_eq!(record.blueprint.nodes().count(), 3);
}

#[test]
fn an_older_spec_from_a_slow_replica_changes_nothing() {
    let mut record = failed();
    record.adopt(intent(1, 2), START);
    assert_eq!(record, failed());
}

#[test]
fn a_task_that_was_handed_back_goes_out_again_at_once() {
    let mut record = after_one_attempt(None);
    assert_eq!(tickets_at(&mut record, START), 1);
    assert_eq!((record.history.len(), record.waits.len()), (0, 0));
}

#[test]
fn what_is_found_of_a_machine_that_has_since_vanished_is_dropped() {
    let mut record = ClusterRecord::new(sample::cluster(), intent(2, 1), 7);
    let now = Timestamp::UNIX_EPOCH;
    record.replan(TIMING, now, 1);
    let node = record.blueprint.pools()[0].nodes[0].name.clone();
    let machine =
        |id: &str| NodeFinding::Machine(Machine { id: id.into(), address: "192.0.2.1".into(), ..Machine::default() });
    let tell = |record: &mut ClusterRecord, position: usize, sequence, finding| {
        let (id, worker) = (record.tasks[position].id.clone(), record.tasks[position].worker());
        let (epoch, _) = record.claim(&id, worker, "holder", TIMING, now).unwrap();
        let (task, reports) =
            (TaskRef { cluster: sample::cluster(), id }, vec![Report::Found(Finding::Node(node.clone(), finding))]);
        assert_eq!(record.receive(&TaskResult { task, epoch, sequence, reports, last: false }, now), Receipt::Stored);
        record.replan(TIMING, now, 1);
    };
    tell(&mut record, 0, 0, machine("first"));
    tell(&mut record, 1, 0, NodeFinding::HostKey("of the first".into()));
    tell(&mut record, 0, 1, machine("second"));
    tell(&mut record, 1, 1, NodeFinding::HostKey("of the first".into()));
    assert_eq!(record.inventory.nodes[&node].host.key, None);
}
