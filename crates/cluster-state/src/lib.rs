//! A cluster's stored state, and what each event does to it.
//!
//! Like the planner it does no I/O, so the simulator runs the very code that the manager does.

mod history;
mod renewal;
mod safekeeping;
mod task;

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use keelson_model::{
    Digest,
    blueprint::Blueprint,
    inventory::Inventory,
    names::ClusterKey,
    report::{Finding, Outcome, PoolFinding, Report, TaskResult},
    spec::ClusterSpec,
    state::{AgedWait, FinishedTask, Progress, Verdict, event::Event},
    timeline::Timeline,
    work::{Wait, Work, Worker},
};
use keelson_planner::{Input, Intervals, Phase, events};
use serde::{Deserialize, Serialize};

pub use safekeeping::{Milestone, Obstacle};
pub use task::{Lease, Task};

const KEPT_EVENTS: usize = 20;

#[derive(Debug, Clone, Copy)]
pub struct Timing {
    pub lease: SignedDuration,
    pub intervals: Intervals,
}

/// What a manifest wants of one cluster.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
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

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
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
    #[serde(default)]
    pub milestone: Milestone,
    tasks_made: u64,
    /// Also the outbox: a task stays here until its result is stored.
    pub tasks: Vec<Task>,
    pub waits: Vec<AgedWait>,
    pub obstacle: Option<Obstacle>,
    pub ready: bool,
    wake_at: Option<Timestamp>,
    pub history: Vec<FinishedTask>,
    /// Of the last change.
    pub timeline: Option<Timeline>,
    /// The latest, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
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

pub struct Ticket {
    pub worker: Worker,
    pub task: String,
    pub issue: u32,
}

impl<Keys: Serialize> ClusterRecord<Keys> {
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
            milestone: Milestone::default(),
            tasks_made: 0,
            tasks: Vec::new(),
            waits: Vec::new(),
            obstacle: None,
            ready: false,
            wake_at: None,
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
        self.tasks.iter_mut().filter(|task| !task.is_held(now)).for_each(Task::drop_outdated);
        let active: Vec<Work> = self.tasks.iter().map(|task| task.pending.clone()).collect();
        let input = Input {
            spec: &self.intent.spec,
            removal_requested: self.intent.removal_requested,
            blueprint: &self.blueprint,
            inventory: &self.inventory,
            active: &active,
            intervals: timing.intervals,
            now,
            seed,
        };
        let plan = keelson_planner::plan(&input);
        self.note_events(events::between(&input, &plan.blueprint));
        for (position, task) in self.tasks.iter_mut().enumerate() {
            task.cancelled |= plan.obsolete.contains(&position);
        }
        self.tasks.retain(|task| !task.cancelled || task.is_held(now));
        let locks_were_freed = self.tasks.len() < active.len();
        for work in plan.tasks {
            self.tasks_made += 1;
            self.tasks.push(Task::new(format!("{}-{}", plan.blueprint.id, self.tasks_made), work, now));
        }
        self.blueprint = plan.blueprint;
        self.inventory.prune(&self.blueprint);
        let obstacle = self.obstacle.as_ref().map(|obstacle| obstacle.explain(&self.key, &self.blueprint.id));
        self.ready = plan.phase == Phase::Ready && obstacle.is_none();
        let delay = if self.ready { self.stagger(timing) } else { SignedDuration::ZERO };
        self.wake_at = plan.wake_at.map(|at| at.checked_add(delay).unwrap_or(at));
        match self.timeline.as_mut().filter(|timeline| timeline.finished_at.is_none()) {
            Some(timeline) => timeline.finished_at = self.ready.then_some(now),
            None if self.ready => {}
            None => self.timeline = Some(Timeline::starting_at(now)),
        }
        self.age_waits(obstacle.into_iter().chain(plan.waits).collect(), now);
        if locks_were_freed {
            return self.replan(timing, now, seed);
        }
        if plan.phase == Phase::Gone && !self.intent.removal_requested {
            // It came back into the manifest while it was being destroyed.
            *self = Self::new(self.key.clone(), self.intent.clone(), seed);
            return self.replan(timing, now, seed);
        }
        plan.phase != Phase::Gone
    }

    fn note_events(&mut self, events: impl IntoIterator<Item = Event>) {
        self.events.extend(events);
        self.events.drain(..self.events.len().saturating_sub(KEPT_EVENTS));
    }

    /// Each ready cluster is late by an amount of its own, so those that fall due together drift apart.
    fn stagger(&self, timing: Timing) -> SignedDuration {
        let thousandths = i32::from_str_radix(Digest::of(&self.blueprint.id).short(), 16).unwrap_or_default() % 1000;
        (timing.intervals.recheck / 1000).saturating_mul(thousandths)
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
            && (&self.inventory.addons, &self.inventory.setbacks)
                == (&before.inventory.addons, &before.inventory.setbacks)
            && self.inventory.managed.census() == before.inventory.managed.census()
    }

    fn age_waits(&mut self, waits: Vec<Wait>, now: Timestamp) {
        let earlier: BTreeMap<_, _> =
            self.waits.drain(..).map(|aged| ((aged.wait.subject, aged.wait.reason), aged.since)).collect();
        let age = |wait: Wait| AgedWait {
            since: earlier.get(&(wait.subject.clone(), wait.reason)).copied().unwrap_or(now),
            wait,
        };
        self.waits = waits.into_iter().map(age).collect();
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
        let task = self
            .tasks
            .iter_mut()
            .find(|task| task.id == id && task.pending.step.worker() == worker && !task.cancelled)?;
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
        for subject in &task.pending.subjects {
            self.inventory.begin(task.pending.step, subject);
        }
        let claimed = (task.lease.as_ref()?.epoch, task.pending.clone());
        self.note_milestone();
        Some(claimed)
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
        result.reports.iter().cloned().for_each(|report| self.take_report(position, report, now));
        if result.last {
            let task = self.tasks.remove(position);
            if let Some((timeline, timed)) = self.timeline.as_mut().zip(task.timed(now)) {
                timeline.add(timed);
            }
            task.finish(now).into_iter().for_each(|finished| history::remember(&mut self.history, finished));
        }
        Receipt::Stored
    }

    fn take_report(&mut self, position: usize, report: Report, now: Timestamp) {
        let task = &mut self.tasks[position];
        let is_believed = match &report {
            Report::Found(finding) => task.believes(finding),
            Report::Concluded(subject, _) | Report::Output(subject, _) => !task.is_outdated(subject),
            Report::Worked(_) => true,
        };
        let Task { pending, lease: Some(lease), .. } = task else { return };
        match report {
            Report::Found(finding) if is_believed => {
                if let Finding::Pool(pool, PoolFinding::Refused(message)) = &finding {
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
                if let Outcome::Failed(message) | Outcome::Unreachable(message) = &outcome {
                    lease.error.get_or_insert_with(|| format!("{subject}: {message}"));
                }
                lease.was_blocked |= matches!(outcome, Outcome::Blocked(_) | Outcome::OverBudget(_));
                self.inventory.conclude(pending.step, subject, outcome, now);
            }
            Report::Found(_) | Report::Concluded(..) => {}
        }
    }
}
