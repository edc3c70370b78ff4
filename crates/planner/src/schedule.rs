//! Turns wanted steps into tasks, minding locks and back-off.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use keelson_model::{
    blueprint::{Blueprint, KubeadmBlueprint},
    failure::{Failure, FailureKind},
    names::NodeName,
    wait::{Severity, Wait, WaitReason},
    work::{Step, Subject, Work},
};

use crate::{
    input::{Input, Intervals, Pace},
    output::{HealthChecks, Phase, Plan},
    tasks::kind::{Lock, TaskKind},
};

const SLOWEST_RETRY: SignedDuration = SignedDuration::from_mins(5);
const QUICKEST_RETRY_WHEN_THROTTLED: SignedDuration = SignedDuration::from_mins(2);
/// Keeps a job, which holds a key for each node, to a few megabytes.
const LARGEST_TASK: usize = 250;

/// The kinds of the unfinished tasks of each subject.
#[derive(Clone, Default)]
pub struct Locks(BTreeMap<Subject, Vec<&'static TaskKind>>);

impl Locks {
    pub fn held_by(active: &[Work], kind_of: fn(Step) -> &'static TaskKind) -> Self {
        let mut locks = Self(BTreeMap::new());
        for work in active {
            work.subjects.iter().for_each(|subject| locks.take(kind_of(work.step), subject.clone()));
        }
        locks
    }

    fn take(&mut self, kind: &'static TaskKind, subject: Subject) {
        self.0.entry(subject).or_default().push(kind);
    }

    fn on(&self, subject: &Subject) -> &[&'static TaskKind] {
        self.0.get(subject).map_or(&[], Vec::as_slice)
    }
}

/// etcd takes one change of its members at a time, and no member restarts beside it.
#[derive(Clone, Default)]
struct ControlPlane {
    /// With whether each has joined.
    nodes: BTreeMap<NodeName, bool>,
    is_locked: bool,
}

#[derive(Clone)]
pub struct Schedule<'a> {
    input: &'a Input<'a>,
    locks: Locks,
    control_plane: ControlPlane,
    batches: BTreeMap<Step, Vec<Subject>>,
    tasks: Vec<Work>,
    waits: Vec<Wait>,
    /// For all but the health checks.
    wake_at: Option<Timestamp>,
    health_checks: Vec<(Step, Timestamp)>,
}

impl<'a> Schedule<'a> {
    pub fn new(input: &'a Input<'a>, locks: Locks) -> Self {
        Self {
            input,
            locks,
            control_plane: ControlPlane::default(),
            batches: BTreeMap::new(),
            tasks: Vec::new(),
            waits: Vec::new(),
            wake_at: None,
            health_checks: Vec::new(),
        }
    }

    pub fn intervals(&self) -> Intervals {
        self.input.intervals
    }

    /// Names the control nodes. It comes before any step is asked for a node.
    pub fn guard_control_plane(&mut self, cluster: &KubeadmBlueprint) {
        for (_, node) in cluster.control_nodes() {
            let has_joined = self.input.inventory.of(node).member.joined;
            self.control_plane.nodes.insert(node.name.clone(), has_joined);
            let running = self.locks.on(&node.subject());
            self.control_plane.is_locked |= running.iter().any(|kind| kind.control_plane.is_taken(has_joined));
        }
    }

    /// No further step that takes the control plane's lock starts in this plan.
    pub fn lock_control_plane(&mut self) {
        self.control_plane.is_locked = true;
    }

    /// Asks for a step, and shows its last failure as a wait. Returns whether it was scheduled.
    pub fn want(&mut self, kind: &'static TaskKind, subject: Subject) -> bool {
        self.ask(kind, subject, Some)
    }

    /// As `want`, for a step whose failures do not hold the cluster up.
    pub fn want_quietly(&mut self, kind: &'static TaskKind, subject: Subject) {
        self.ask(kind, subject, |_| None);
    }

    /// As `want`, for a deletion at a provider, or on a host, that may be gone for good.
    pub fn want_deletion(&mut self, kind: &'static TaskKind, subject: Subject) {
        let remedy = self.input.inventory.failure(kind.step, &subject).map(|failure| {
            let request = format!("give-up.keelson.io/{}={}", self.input.blueprint.id, failure.since);
            format!("mend the cause; or leave them behind, by annotating the manifest with {request}")
        });
        self.ask(kind, subject, |wait| Some(Wait { remedy: remedy.unwrap_or(wait.remedy), ..wait }));
    }

    fn ask(&mut self, kind: &'static TaskKind, subject: Subject, show: impl FnOnce(Wait) -> Option<Wait>) -> bool {
        let has_joined = subject.node().and_then(|name| self.control_plane.nodes.get(name));
        let takes_control_plane = has_joined.is_some_and(|has_joined| kind.control_plane.is_taken(*has_joined));
        // Asking again for a step that runs schedules nothing, and keeps its last failure in view.
        if takes_control_plane && self.control_plane.is_locked && !self.is_running(kind.step, &subject) {
            return false;
        }
        let (is_due, wait) = self.back_off(kind, &subject);
        self.waits.extend(wait.and_then(show));
        if !is_due || self.holds(kind.lock, &subject) {
            return false;
        }
        self.locks.take(kind, subject.clone());
        self.control_plane.is_locked |= takes_control_plane;
        if subject.node().is_some() && !takes_control_plane {
            self.batches.entry(kind.step).or_default().push(subject);
        } else {
            self.tasks.push(Work { step: kind.step, subjects: BTreeSet::from([subject]) });
        }
        true
    }

    /// Whether the step's back-off, if it has one, is over. It asks for no task.
    pub fn may_try(&mut self, kind: &TaskKind, subject: &Subject) -> bool {
        let (is_due, wait) = self.back_off(kind, subject);
        self.waits.extend(wait);
        is_due
    }

    /// Whether the step may start now, and what is wrong with it.
    fn back_off(&mut self, kind: &TaskKind, subject: &Subject) -> (bool, Option<Wait>) {
        let (inventory, intervals) = (self.input.inventory, self.intervals());
        if let Some(failure) = inventory.failure(kind.step, subject) {
            let longest = match failure.kind {
                // These attempts are the proof of a node's death, and what notices its return.
                FailureKind::Unreachable => intervals.watch().min(SLOWEST_RETRY),
                FailureKind::Budget | FailureKind::Blocked => intervals.recheck,
                _ => SLOWEST_RETRY,
            };
            let mut pause = inventory.backoff.pause_after_failure(kind.step, subject).min(longest);
            if failure.kind == FailureKind::RateLimit && !pause.is_zero() {
                pause = pause.max(QUICKEST_RETRY_WHEN_THROTTLED);
            }
            return (
                self.has_passed(failure.at, pause),
                Some(explain(kind.step, subject, failure, self.way_back(kind.step, subject))),
            );
        }
        let Some(repeats) = inventory.backoff.repeated.get(kind.step, subject) else { return (true, None) };
        let pause = repeats.pause().min(intervals.recheck);
        let is_due = repeats.succeeded_at.is_none_or(|at| self.has_passed(at, pause));
        (is_due, (repeats.is_endless() && !kind.is_routine).then(|| no_progress(kind.step, subject)))
    }

    /// How to call off a step that is blocked.
    fn way_back(&self, step: Step, subject: &Subject) -> &'static str {
        let orders = self.input.blueprint.kubeadm().map(|cluster| &cluster.upkeep.orders);
        match orders.zip(subject.node()) {
            Some((orders, node)) if orders.contains_key(node) => "run `keelson node cancel`",
            _ if step == Step::Reboot => "set `patching: false`",
            _ => "revert the manifest",
        }
    }

    /// Whether `interval` is over. If not, the plan asks to be made again when it is.
    pub fn has_passed(&mut self, since: Timestamp, interval: SignedDuration) -> bool {
        let due = since.checked_add(interval).unwrap_or(Timestamp::MAX);
        if due > self.input.now {
            self.wake_at = Some(self.wake_at.map_or(due, |earlier| earlier.min(due)));
        }
        due <= self.input.now
    }

    /// As `has_passed`, for the next health check of nodes that were last seen at `last`.
    pub fn is_check_due(&mut self, kind: &TaskKind, last: Timestamp, has_unwell: bool) -> bool {
        if has_unwell {
            return self.has_passed(last, self.intervals().recheck);
        }
        let is_due = self.check_due_at(last) <= self.input.now;
        if !is_due {
            self.health_checks.push((kind.step, last));
        }
        is_due
    }

    fn check_due_at(&self, last: Timestamp) -> Timestamp {
        last.checked_add(self.intervals().watch()).unwrap_or(Timestamp::MAX)
    }

    /// As `has_passed`, for a moment.
    pub fn has_come(&mut self, moment: Timestamp) -> bool {
        self.has_passed(moment, SignedDuration::ZERO)
    }

    pub fn is_running(&self, step: Step, subject: &Subject) -> bool {
        self.locks.on(subject).iter().any(|kind| kind.step == step)
    }

    pub fn is_idle(&self, subject: &Subject) -> bool {
        self.locks.on(subject).is_empty()
    }

    pub fn holds(&self, lock: Lock, subject: &Subject) -> bool {
        self.locks.on(subject).iter().any(|kind| kind.lock == lock)
    }

    pub fn wait(&mut self, wait: Wait) {
        self.waits.push(wait);
    }

    pub fn is_blocked(&self) -> bool {
        self.waits.iter().any(|wait| wait.reason.severity() >= Severity::Blocking)
    }

    pub fn finish(mut self, blueprint: Blueprint, obsolete: Vec<usize>, phase: Phase) -> Plan {
        let largest = if self.input.pace == Pace::Unlimited { usize::MAX } else { LARGEST_TASK };
        let wake_at = self.health_checks.iter().map(|(_, last)| self.check_due_at(*last)).chain(self.wake_at).min();
        let health_checks = HealthChecks { upcoming: self.health_checks, other_wake_at: self.wake_at };
        for (step, subjects) in self.batches {
            let chunks = subjects.chunks(largest);
            self.tasks.extend(chunks.map(|chunk| Work { step, subjects: chunk.iter().cloned().collect() }));
        }
        Plan { blueprint, tasks: self.tasks, obsolete, waits: self.waits, wake_at, health_checks, phase }
    }
}

fn explain(step: Step, subject: &Subject, Failure { kind, message, .. }: &Failure, way_back: &str) -> Wait {
    let (reason, verb, remedy) = match kind.is_wait() {
        true if *kind == FailureKind::RateLimit => {
            (WaitReason::StepBlocked, "waits", "none is needed; Keelson tries again".to_owned())
        }
        true => (WaitReason::StepBlocked, "waits", format!("remove the blocker, or {way_back}")),
        false => (WaitReason::StepFailed, "failed", "mend the cause or the manifest; Keelson keeps trying".to_owned()),
    };
    Wait::new(subject.clone(), reason, format!("{step} {verb}: {message}"), remedy)
}

fn no_progress(step: Step, subject: &Subject) -> Wait {
    let blocker = format!("{step} succeeds again and again, and is still needed");
    let remedy = "check that all services run the same release; if they do, report this as a bug in Keelson";
    Wait::new(subject.clone(), WaitReason::NoProgress, blocker, remedy)
}
