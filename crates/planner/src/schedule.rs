//! Turns wanted steps into tasks, minding locks and back-off.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use keelson_model::{
    blueprint::{Blueprint, Duty, Fate},
    inventory::Setback,
    work::{Step, Subject, Wait, WaitReason, Work},
};

use crate::{Held, Input, Intervals, Phase, Plan};

const FIRST_RETRY: SignedDuration = SignedDuration::from_secs(2);
const SLOWEST_RETRY: SignedDuration = SignedDuration::from_mins(5);
/// Keeps a job, which holds a key for each node, to a few megabytes.
const LARGEST_TASK: usize = 250;

#[derive(Clone)]
pub struct Schedule<'a> {
    input: &'a Input<'a>,
    held: Held,
    setbacks: BTreeMap<(Step, &'a Subject), &'a Setback>,
    batches: BTreeMap<Step, Vec<Subject>>,
    tasks: Vec<Work>,
    waits: Vec<Wait>,
    wake_at: Option<Timestamp>,
}

impl<'a> Schedule<'a> {
    pub fn new(input: &'a Input<'a>) -> Self {
        let setbacks = input.inventory.setbacks.iter().map(|setback| ((setback.step, &setback.subject), setback));
        Self {
            input,
            held: Held::by(input.active),
            setbacks: setbacks.collect(),
            batches: BTreeMap::new(),
            tasks: Vec::new(),
            waits: Vec::new(),
            wake_at: None,
        }
    }

    pub fn intervals(&self) -> Intervals {
        self.input.intervals
    }

    /// Asks for a step in a task that other subjects may share. Returns whether it was scheduled.
    pub fn want(&mut self, step: Step, subject: Subject) -> bool {
        let free = self.take(step, &subject);
        if free {
            self.batches.entry(step).or_default().push(subject);
        }
        free
    }

    /// Asks for a step in a task of its own.
    pub fn want_alone(&mut self, step: Step, subject: Subject) -> bool {
        let free = self.take(step, &subject);
        if free {
            self.tasks.push(Work { step, subjects: BTreeSet::from([subject]) });
        }
        free
    }

    /// As `want_alone`, for a step whose setbacks do not hold the cluster up.
    pub fn want_quietly(&mut self, step: Step, subject: Subject) {
        let waits = self.waits.len();
        self.want_alone(step, subject);
        self.waits.truncate(waits);
    }

    /// As `want_alone`, for a deletion at a provider whose account may be gone for good.
    pub fn want_deletion(&mut self, step: Step, subject: Subject) {
        let (waits, since) = (self.waits.len(), self.setbacks.get(&(step, &subject)).map(|setback| setback.since));
        self.want_alone(step, subject);
        for (wait, since) in self.waits.iter_mut().skip(waits).zip(since) {
            let request = format!("give-up.keelson.io/{}={since}", self.input.blueprint.id);
            wait.way_out = format!("mend the cause; or leave them behind, by annotating the manifest with {request}");
        }
    }

    /// Whether the step's back-off, if it has one, is over.
    pub fn may_try(&mut self, step: Step, subject: &Subject) -> bool {
        let Some(setback) = self.setbacks.get(&(step, subject)).copied() else { return true };
        self.waits.push(explain(setback));
        self.has_passed(setback.at, self.delay(setback))
    }

    fn take(&mut self, step: Step, subject: &Subject) -> bool {
        let free = self.may_try(step, subject) && !self.held.locks(step.lock(), subject);
        if free {
            self.held.take(step, subject.clone());
        }
        free
    }

    fn delay(&self, setback: &Setback) -> SignedDuration {
        let Some(doublings) = setback.attempts.checked_sub(1) else { return SignedDuration::ZERO };
        let longest = match setback.unreachable_since {
            // These attempts are the proof of a node's death, and what notices its return.
            Some(_) => self.intervals().watch().min(SLOWEST_RETRY),
            None if setback.blocked => self.intervals().recheck,
            None => SLOWEST_RETRY,
        };
        FIRST_RETRY.saturating_mul(1 << doublings.min(16)).min(longest)
    }

    /// Whether `interval` is over. If not, the plan asks to be made again when it is.
    pub fn has_passed(&mut self, since: Timestamp, interval: SignedDuration) -> bool {
        let due = since.checked_add(interval).unwrap_or(Timestamp::MAX);
        if due > self.input.now {
            self.wake_at = Some(self.wake_at.map_or(due, |earlier| earlier.min(due)));
        }
        due <= self.input.now
    }

    pub fn is_running(&self, step: Step, subject: &Subject) -> bool {
        self.held.steps(subject).any(|held| held == step)
    }

    pub fn has_failed(&self, step: Step, subject: &Subject) -> bool {
        self.setbacks.contains_key(&(step, subject))
    }

    pub fn wait(
        &mut self,
        subject: Subject,
        reason: WaitReason,
        blocker: impl Into<String>,
        way_out: impl Into<String>,
    ) {
        self.waits.push(Wait { subject, reason, blocker: blocker.into(), way_out: way_out.into() });
    }

    pub fn is_failing(&self) -> bool {
        self.waits.iter().any(|wait| {
            wait.reason == WaitReason::StepFailed
                && !matches!(wait.subject, Subject::Addon(_) | Subject::Pool(_) | Subject::Records(_))
        })
    }

    pub fn is_waiting(&self) -> bool {
        !self.waits.is_empty()
    }

    pub fn finish(mut self, blueprint: Blueprint, phase: Phase) -> Plan {
        for (step, subjects) in self.batches {
            self.tasks.extend(
                subjects.chunks(LARGEST_TASK).map(|chunk| Work { step, subjects: chunk.iter().cloned().collect() }),
            );
        }
        let obsolete = obsolete(self.input.active, &blueprint);
        Plan { blueprint, tasks: self.tasks, obsolete, waits: self.waits, wake_at: self.wake_at, phase }
    }
}

fn explain(setback: &Setback) -> Wait {
    let (reason, blocker, way_out) = if setback.blocked {
        (WaitReason::StepBlocked, format!("{} waits", setback.step), "remove the blocker, or revert the manifest")
    } else {
        (
            WaitReason::StepFailed,
            format!("{} failed", setback.step),
            "mend the cause or the manifest; Keelson keeps trying",
        )
    };
    Wait {
        subject: setback.subject.clone(),
        reason,
        blocker: format!("{blocker}: {}", setback.message),
        way_out: way_out.to_owned(),
    }
}

fn obsolete(active: &[Work], blueprint: &Blueprint) -> Vec<usize> {
    let fates: BTreeMap<_, _> = blueprint.nodes().map(|(_, node)| (&node.name, (node.fate, node.duty))).collect();
    let is_needed = |step: Step, subject: &Subject| {
        let (fate, duty) = match subject {
            Subject::Node(name) => fates.get(name).copied().unwrap_or((Fate::Remove, Duty::Leaving)),
            _ => (Fate::Keep, Duty::Serving),
        };
        match step {
            Step::Provision | Step::Announce | Step::Reset | Step::Release => true,
            Step::BeforeRemoval => fate != Fate::Keep,
            _ if blueprint.destroying => false,
            Step::Prepare | Step::Prove | Step::BeforeJoin | Step::AfterJoin | Step::Label => fate == Fate::Keep,
            // kubeadm would go on without its worker, and could add a member after the node was judged to be none.
            Step::Init | Step::Join | Step::Upgrade | Step::Certify | Step::Dissolve | Step::Refound => true,
            Step::Connect | Step::Balance => fate != Fate::Remove,
            Step::Drain => fate != Fate::Keep || duty == Duty::Upgrading,
            Step::Deploy | Step::Inspect | Step::Withdraw => {
                matches!(subject, Subject::Addon(name) if blueprint.addons.get(name).is_some_and(|addon| addon.is_leaving == (step == Step::Withdraw)))
            }
            Step::Poll => matches!(subject, Subject::Addon(name) if blueprint.polls.contains_key(name)),
            Step::Snapshot => true,
            Step::Stage => blueprint.restore().is_some(),
            Step::Survey => !blueprint.engines.is_empty(),
            Step::Observe | Step::Authorise | Step::Probe | Step::Publish | Step::LeaveEtcd | Step::Forget => true,
        }
    };
    let unneeded = |work: &Work| {
        let unneeded = work.subjects.iter().filter(|subject| !is_needed(work.step, subject)).count();
        // Other steps do an unwanted node no harm, but a drain must spare a node that is wanted again.
        unneeded > 0 && (unneeded == work.subjects.len() || work.step == Step::Drain)
    };
    active.iter().enumerate().filter(|(_, work)| unneeded(work)).map(|(position, _)| position).collect()
}
