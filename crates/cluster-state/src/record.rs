//! A cluster's record, and what a plan, a claim and a result do to it.

use std::collections::BTreeMap;

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use keelson_model::{
    blueprint::Blueprint,
    failure::FailureKind,
    inventory::Inventory,
    names::ClusterKey,
    patching::Updates,
    report::{Finding, Outcome, PoolFinding, Report, TaskRef, TaskResult},
    spec::ClusterSpec,
    state::{AgedWait, FinishedTask, Progress, Verdict, event::Event},
    timeline::Timeline,
    wait::{Wait, WaitReason},
    work::{Step, Subject, Work, Worker},
};
use keelson_planner::{
    Input, Intervals, Pace, Phase, Request, events,
    tasks::{self, AnyJob, JobContext, Keyring},
};

use crate::{
    history,
    rest::{SLOTS, slot_of},
    safekeeping::{Checkpoint, Obstacle},
    stored::Stored,
    task::{Lease, Task, Ticket},
    waits,
};

const KEPT_EVENTS: usize = 20;

#[derive(Debug, Clone, Copy)]
pub struct Timing {
    pub lease: SignedDuration,
    pub intervals: Intervals,
}

/// What a manifest wants of one cluster.
#[derive(Debug, Clone, PartialEq)]
pub struct Intent {
    /// The manifest record's revision, which keeps a slow replica from bringing back an older spec.
    pub revision: u64,
    pub spec: ClusterSpec,
    pub removal_requested: bool,
}

impl Intent {
    fn differs_from(&self, other: &Self) -> bool {
        (&self.spec, self.removal_requested) != (&other.spec, other.removal_requested)
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct ClusterRecord<Keys> {
    pub key: ClusterKey,
    pub intent: Intent,
    pub blueprint: Blueprint,
    pub inventory: Inventory,
    pub keys: Option<Keys>,
    /// Of the certificates among the keys, so that metrics need not open the seal.
    pub expiries: BTreeMap<String, Timestamp>,
    /// The span of the change that is under way. Its tasks become part of that trace.
    pub trace: Option<String>,
    /// Rises with every claim. Hosts and tofu states refuse a lower one than they have seen.
    pub epoch: u64,
    pub checkpoint: Checkpoint,
    /// A task has run since the cluster was founded, so the bucket's copy of this record knows of the founding.
    ///
    /// Until then a lost database may have the cluster founded anew, so users get no kubeconfig.
    pub is_founding_saved: bool,
    pub(crate) tasks_made: u64,
    /// Also the outbox: a task stays here until its result is stored.
    pub tasks: Vec<Task>,
    pub waits: Vec<AgedWait>,
    pub obstacle: Option<Obstacle>,
    pub ready: bool,
    pub(crate) wake_at: Option<Timestamp>,
    /// While it is [at rest](crate::rest): the step of each health check, and the time of its stored findings.
    pub health_checks: Vec<(Step, Timestamp)>,
    pub history: Vec<FinishedTask>,
    /// Of the last change.
    pub timeline: Option<Timeline>,
    /// The latest, oldest first.
    pub events: Vec<Event>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Receipt {
    Stored,
    /// From an old epoch, or seen before.
    Stale,
    /// An earlier message of the same result has not arrived yet.
    Early,
}

impl<Keys: Stored> ClusterRecord<Keys> {
    pub fn new(key: ClusterKey, intent: Intent, seed: u64) -> Self {
        Self {
            key,
            blueprint: keelson_planner::empty_blueprint(&intent.spec, seed),
            intent,
            inventory: Inventory::default(),
            keys: None,
            expiries: BTreeMap::new(),
            trace: None,
            epoch: 0,
            checkpoint: Checkpoint::default(),
            is_founding_saved: false,
            tasks_made: 0,
            tasks: Vec::new(),
            waits: Vec::new(),
            obstacle: None,
            ready: false,
            wake_at: None,
            health_checks: Vec::new(),
            history: Vec::new(),
            timeline: None,
            events: Vec::new(),
        }
    }

    /// When time alone will change it.
    pub fn due_at(&self) -> Option<Timestamp> {
        self.tasks.iter().map(|task| task.due_at).chain(self.wake_at).min()
    }

    pub fn adopt(&mut self, intent: Intent, now: Timestamp) {
        if intent.revision > self.intent.revision {
            // A change that is still under way ends here, and the next plan starts another.
            self.timeline.take_if(|timeline| timeline.finished_at.is_none() && self.intent.differs_from(&intent));
            self.intent = intent;
            self.inventory.retry_now();
            // They were planned for the old spec. The planner asks again for those that are still needed.
            self.tasks.retain(|task| task.is_held(now));
        }
    }

    /// Plans, and turns the plan into tasks. Returns false once nothing of the cluster is left.
    pub fn replan(&mut self, timing: Timing, now: Timestamp, seed: u64) -> bool {
        self.plan_with(None, timing, now, seed)
    }

    /// Hands the planner a request. Returns false if its plan was refused, and the request with it.
    pub fn ask(&mut self, request: &Request, timing: Timing, now: Timestamp, seed: u64) -> bool {
        request.forget_outdated(&self.blueprint, &mut self.inventory);
        self.plan_with(Some(request), timing, now, seed);
        self.waits.iter().all(|aged| aged.wait.reason != WaitReason::PlanRefused)
    }

    fn plan_with(&mut self, request: Option<&Request>, timing: Timing, now: Timestamp, seed: u64) -> bool {
        self.tasks.iter_mut().filter(|task| !task.is_held(now)).for_each(Task::drop_outdated);
        self.inventory.backoff.drop_ended_repeats(now);
        let active: Vec<Work> = self.tasks.iter().map(|task| task.pending.clone()).collect();
        let input = Input {
            spec: &self.intent.spec,
            removal_requested: self.intent.removal_requested,
            blueprint: &self.blueprint,
            inventory: &self.inventory,
            active: &active,
            request,
            intervals: self.own_intervals(timing.intervals),
            pace: Pace::Budgeted,
            now,
            seed,
        };
        let plan = keelson_planner::plan(&input);
        let was_refused = plan.waits.iter().any(|wait| wait.reason == WaitReason::PlanRefused);
        self.note_events(events::between(&input, &plan.blueprint));
        for (position, task) in self.tasks.iter_mut().enumerate() {
            task.cancelled |= plan.obsolete.contains(&position);
        }
        self.tasks.retain(|task| !task.cancelled || task.is_held(now));
        let locks_were_freed = self.tasks.len() < active.len();
        let has_let_go = plan.blueprint.handover != self.blueprint.handover;
        if plan.blueprint != self.blueprint {
            // A step that is wanted for another blueprint is no repetition.
            self.inventory.backoff.repeated.clear();
            self.blueprint = plan.blueprint;
        }
        plan.tasks.into_iter().for_each(|work| self.add_task(work, now));
        self.inventory.prune(&self.blueprint);
        // No claim may follow, and a scheduled backup falls due by the checkpoint.
        if has_let_go {
            self.note_checkpoint();
        }
        self.note_state(plan.phase, plan.waits, timing, now);
        let delay = if self.ready { self.share_of(timing.intervals.recheck) } else { SignedDuration::ZERO };
        self.wake_at = self.rest(plan.health_checks, plan.wake_at).map(|at| at.checked_add(delay).unwrap_or(at));
        if locks_were_freed && !was_refused {
            return self.replan(timing, now, seed);
        }
        if plan.phase == Phase::Gone && !self.intent.removal_requested {
            // It came back into the manifest while it was being destroyed.
            *self = Self::new(self.key.clone(), self.intent.clone(), seed);
            return self.replan(timing, now, seed);
        }
        plan.phase != Phase::Gone
    }

    pub(crate) fn add_task(&mut self, work: Work, now: Timestamp) {
        self.tasks_made += 1;
        self.tasks.push(Task::new(format!("{}-{}", self.blueprint.id, self.tasks_made), work, now));
    }

    /// What the status shows after a plan.
    fn note_state(&mut self, phase: Phase, waits: Vec<Wait>, timing: Timing, now: Timestamp) {
        let obstacle = self.obstacle.as_ref().map(|obstacle| obstacle.explain(&self.key, &self.blueprint.id));
        self.ready = phase == Phase::Ready && obstacle.is_none();
        match self.timeline.as_mut().filter(|timeline| timeline.finished_at.is_none()) {
            Some(timeline) => timeline.finished_at = self.ready.then_some(now),
            None if self.ready => {}
            None => self.timeline = Some(Timeline::starting_at(now)),
        }
        self.waits = waits::aged(obstacle.into_iter().chain(waits), &self.waits, now);
        // Behind an obstacle no task is handed out, and its own wait says why.
        if self.obstacle.is_none() {
            self.waits.extend(waits::for_unclaimed(&self.tasks, timing.lease, now));
        }
    }

    fn note_events(&mut self, events: impl IntoIterator<Item = Event>) {
        self.events.extend(events);
        self.events.drain(..self.events.len().saturating_sub(KEPT_EVENTS));
    }

    /// Each cluster takes a share of its own, so those that fall due together drift apart.
    fn share_of(&self, span: SignedDuration) -> SignedDuration {
        (span / SLOTS).saturating_mul(slot_of(&self.blueprint.id))
    }

    /// A drift check takes a terraformer's slot for long, so the checks of many clusters must not come in one wave.
    fn own_intervals(&self, intervals: Intervals) -> Intervals {
        Intervals { refresh: intervals.refresh.saturating_sub(self.share_of(intervals.refresh / 4)), ..intervals }
    }

    /// Whether all that has happened since `before` is a look at a cluster that was and is ready.
    pub fn is_routine_since(&self, before: &Self) -> bool
    where
        Keys: PartialEq,
    {
        self.ready
            && before.ready
            && (&self.intent, &self.blueprint, &self.keys) == (&before.intent, &before.blueprint, &before.keys)
            && (&self.waits, &self.history, &self.timeline) == (&before.waits, &before.history, &before.timeline)
            && (&self.inventory.addons, &self.inventory.failures)
                == (&before.inventory.addons, &before.inventory.failures)
            && self.inventory.managed.census() == before.inventory.managed.census()
            && self.updates().eq(before.updates())
    }

    fn updates(&self) -> impl Iterator<Item = Option<&Updates>> {
        self.inventory.nodes.values().map(|facts| facts.host.updates.as_ref().map(|known| &known.value))
    }

    /// The tickets that are due: for new tasks, unclaimed ones and those whose lease ran out.
    pub fn issue_tickets(&mut self, timing: Timing, now: Timestamp) -> Vec<Ticket> {
        self.tasks
            .iter_mut()
            .filter(|task| task.due_at <= now)
            .map(|task| task.issue_ticket(timing.lease, now))
            .collect()
    }

    /// Makes the ticket of every unheld task due, after the queue may have lost them.
    pub fn doubt_tickets(&mut self, now: Timestamp) {
        self.tasks.iter_mut().filter(|task| !task.is_held(now)).for_each(|task| task.due_at = now);
    }

    /// Returns the epoch and the work, unless the task is gone, held, or another worker's kind.
    pub fn claim(
        &mut self,
        id: &str,
        worker: Worker,
        holder: &str,
        timing: Timing,
        now: Timestamp,
    ) -> Option<(u64, Work)> {
        if matches!(self.obstacle, Some(Obstacle::Behind { .. })) {
            return None;
        }
        let task = self.tasks.iter_mut().find(|task| task.id == id && task.worker() == worker && !task.cancelled)?;
        let repeated = task.lease.as_ref().is_some_and(|lease| lease.holder == holder);
        if !repeated {
            if task.is_held(now) {
                return None;
            }
            task.drop_outdated();
            if task.cancelled {
                return None;
            }
            self.epoch += 1;
            task.lease = Some(Lease::new(self.epoch, holder, now));
        }
        task.extend(timing.lease, now);
        tasks::begin(&mut self.inventory, &task.pending);
        for subject in &task.pending.subjects {
            self.inventory.backoff.note_claim(task.pending.step, subject, now);
        }
        let claimed = (task.lease.as_ref()?.epoch, task.pending.clone());
        self.note_checkpoint();
        Some(claimed)
    }

    /// The job of a task that was just claimed. If none can be built, the task fails here and shows in the status.
    pub fn job(
        &mut self,
        id: &str,
        epoch: u64,
        work: &Work,
        keyring: Result<&dyn Keyring>,
        now: Timestamp,
    ) -> Option<AnyJob> {
        let Self { intent, blueprint, inventory, .. } = &*self;
        let build = |keyring| {
            (tasks::of(work.step).job)(&JobContext { spec: &intent.spec, blueprint, inventory, keyring, now }, work)
        };
        let error = match keyring.and_then(build) {
            Ok(job) => return Some(job),
            Err(error) => format!("{error:#}"),
        };
        let fail =
            |subject: &Subject| Report::Concluded(subject.clone(), Outcome::Failed(FailureKind::Other, error.clone()));
        let (task, reports) =
            (TaskRef { cluster: self.key.clone(), id: id.to_owned() }, work.subjects.iter().map(fail).collect());
        self.receive(&TaskResult { task, epoch, sequence: 0, reports, last: true }, now);
        None
    }

    /// A lease that ran out is still good as long as nobody else has claimed the task.
    pub fn renew(&mut self, id: &str, epoch: u64, progress: &[Progress], timing: Timing, now: Timestamp) -> Verdict {
        let Some(task) = self.tasks.iter_mut().find(|task| task.is_leased_as(id, epoch)) else { return Verdict::Lost };
        task.extend(timing.lease, now);
        if let Some(lease) = &mut task.lease {
            lease.progress = progress.to_vec();
        }
        if task.cancelled { Verdict::Cancel } else { Verdict::Continue }
    }

    pub fn receive(&mut self, result: &TaskResult, now: Timestamp) -> Receipt {
        let Some(position) = self.tasks.iter().position(|task| task.is_leased_as(&result.task.id, result.epoch)) else {
            return Receipt::Stale;
        };
        let Some(lease) = &mut self.tasks[position].lease else { return Receipt::Stale };
        if result.sequence != lease.next_sequence {
            return if result.sequence < lease.next_sequence { Receipt::Stale } else { Receipt::Early };
        }
        lease.next_sequence += 1;
        self.is_founding_saved |= self.inventory.initialised_at.is_some_and(|at| at < lease.started_at);
        result.reports.iter().cloned().for_each(|report| self.take_report(position, report, now));
        if result.last {
            let task = self.tasks.remove(position);
            let timed = task.timed(now).filter(|_| !task.is_standing());
            if let Some((timeline, timed)) = self.timeline.as_mut().zip(timed) {
                timeline.add(timed);
            }
            task.finish(now).into_iter().for_each(|finished| history::remember(&mut self.history, finished));
        }
        Receipt::Stored
    }

    fn take_report(&mut self, position: usize, report: Report, now: Timestamp) {
        let task = &mut self.tasks[position];
        let is_believed = match &report {
            Report::Found(finding) => {
                let is_overtaken = |lease: &Lease| self.inventory.is_overtaken(finding, lease.started_at);
                task.believes(finding) && !task.lease.as_ref().is_some_and(is_overtaken)
            }
            Report::Concluded(subject, _) | Report::Output(subject, _) => !task.is_outdated(subject),
            Report::Worked(_) => true,
        };
        let Task { pending, lease: Some(lease), .. } = task else { return };
        match report {
            Report::Found(finding) if is_believed => {
                if let Finding::Pool(pool, PoolFinding::Refused(_, message)) = &finding {
                    lease.error.get_or_insert_with(|| format!("pool {pool}: {message}"));
                }
                if let Some(vanished) = self.inventory.tells_of_loss(&finding) {
                    let others = self.tasks.iter_mut().enumerate().filter(|(other, _)| *other != position);
                    others.for_each(|(_, task)| _ = task.outdated.insert(vanished.clone()));
                    self.note_events([events::of_vanished(vanished, now)]);
                }
                self.inventory.learn(finding, now)
            }
            Report::Worked(effort) => lease.effort = Some(effort),
            Report::Output(subject, text) => lease.keep_output(subject, text),
            Report::Concluded(subject, outcome) if pending.subjects.remove(&subject) && is_believed => {
                match &outcome {
                    Outcome::Done => self.inventory.backoff.note_success(pending.step, &subject, now),
                    Outcome::Failed(kind, _) if kind.is_wait() => lease.was_blocked = true,
                    Outcome::Failed(_, message) => {
                        _ = lease.error.get_or_insert_with(|| format!("{subject}: {message}"))
                    }
                }
                tasks::conclude(&mut self.inventory, pending.step, subject, outcome, now);
            }
            Report::Found(_) | Report::Concluded(..) => {}
        }
    }
}
