//! The manager's loop around the real record, with a queue that loses, doubles and delays.

use jiff::{SignedDuration, Timestamp};
use keelson_cluster_state::{Intent, Receipt, Timing, rest::HealthCheck};
use keelson_manifest::Spec;
use keelson_model::{
    names::ManifestKey,
    policy::Requests,
    report::{TaskRef, TaskResult},
    running::as_running,
    spec::ClusterSpec,
    state::Verdict,
    work::Worker,
};
use keelson_planner::{
    Intervals,
    tasks::{self, NoSecrets},
};

use crate::{Event, Record, Simulation, draft::Draft, workers::Run};

pub const TIMING: Timing = Timing {
    lease: SignedDuration::from_secs(30),
    intervals: Intervals {
        recheck: SignedDuration::from_secs(30),
        refresh: SignedDuration::from_mins(30),
        repair: SignedDuration::from_mins(4),
    },
};

#[derive(Default)]
pub struct Manager {
    pub record: Option<Record>,
    pub down_until: Timestamp,
    /// The database is empty, and the record will come from the bucket.
    pub is_recovering: bool,
    in_force: Option<(Spec, Intent)>,
    /// The copy in the bucket.
    pub snapshot: Option<Record>,
    /// The annotations on the manifest.
    pub requests: Requests,
    /// An `Event::HealthChecks` is to come.
    awaits_checks: bool,
}

impl Manager {
    pub fn is_up(&self, now: Timestamp) -> bool {
        now >= self.down_until && !self.is_recovering
    }

    pub fn due_at(&self) -> Option<Timestamp> {
        Some(self.record.as_ref().filter(|_| !self.is_recovering)?.due_at()?.max(self.down_until))
    }
}

impl Simulation {
    /// Returns whether the manifest is admitted.
    pub(crate) fn submit(&mut self, draft: Draft) -> bool {
        let Some(spec) = draft.spec() else { return false };
        let running = |_: &str| self.manager.record.as_ref().map(|record| (&record.blueprint, &record.inventory));
        let is_refused = |(old, _): &(Spec, _)| {
            keelson_manifest::check_update(&as_running(old, &spec, running), &spec)
                .iter()
                .any(|problem| problem.is_error())
        };
        let Some(mut cluster) =
            ClusterSpec::all(&spec, &[]).pop().filter(|_| !self.manager.in_force.as_ref().is_some_and(is_refused))
        else {
            return false;
        };
        cluster.requests.clone_from(&self.manager.requests);
        self.tell(|| format!("THE USER applies {draft:?}"));
        self.tally.edits += 1;
        self.manager.in_force =
            Some((spec, Intent { revision: self.tally.edits, spec: cluster, removal_requested: draft.is_deleted }));
        self.checker.note_edit(&draft);
        self.draft = draft;
        self.distribute();
        true
    }

    fn distribute(&mut self) {
        let Some((_, intent)) = self.manager.in_force.clone() else { return };
        if self.manager.record.is_none() && !intent.removal_requested {
            let key = ManifestKey { namespace: "team".into(), name: "shop".into() }.cluster("prod");
            self.manager.record = Some(Record::new(key, intent.clone(), self.dice.u64(..)));
        }
        self.update(|record, now| record.adopt(intent, now));
    }

    /// As the manager does it: apply the event, plan, store, publish.
    pub(crate) fn update<T: Default>(&mut self, event: impl FnOnce(&mut Record, Timestamp) -> T) -> T {
        let Some(record) = &mut self.manager.record else { return T::default() };
        let (answer, id) = (event(record, self.now), record.blueprint.id.clone());
        let is_alive = record.replan(TIMING, self.now, self.dice.u64(..));
        self.options.sabotage.into_iter().for_each(|sabotage| sabotage(record));
        let (tickets, is_same) = (record.issue_tickets(TIMING, self.now), record.blueprint.id == id);
        if !is_alive || !is_same {
            self.tell(|| "the cluster is gone".into());
            self.manager.snapshot = None;
            // A request names the id of its cluster.
            self.manager.requests = Requests::default();
            let intents = self.manager.record.iter_mut().map(|record| &mut record.intent);
            for intent in intents.chain(self.manager.in_force.iter_mut().map(|(_, intent)| intent)) {
                intent.spec.requests = Requests::default();
            }
            self.manager.record.take_if(|_| !is_alive);
        }
        tickets.into_iter().for_each(|ticket| self.send(Event::Ticket(ticket.worker, ticket.task)));
        let is_at_rest = self.manager.record.as_ref().is_some_and(|record| !record.health_checks.is_empty());
        if is_at_rest && !std::mem::replace(&mut self.manager.awaits_checks, true) {
            self.after(0..TIMING.intervals.watch().as_secs(), Event::HealthChecks);
        }
        answer
    }

    pub(crate) fn issue_health_checks(&mut self) {
        let Some(record) = self.manager.record.as_ref().filter(|record| !record.health_checks.is_empty()) else {
            self.manager.awaits_checks = false;
            return;
        };
        let steps = record.health_checks.iter().map(|(step, _)| *step).filter(|_| self.manager.is_up(self.now));
        let ticket =
            |step| Event::Ticket(tasks::of(step).worker, HealthCheck { step, due: 0 }.id(&record.blueprint.id));
        Vec::from_iter(steps.map(ticket)).into_iter().for_each(|ticket| self.send(ticket));
        self.at(self.now + TIMING.intervals.watch(), Event::HealthChecks);
    }

    fn claim_check(&mut self, check: HealthCheck, id: String) {
        let (holder, now) = (self.serial, self.now);
        let Some(record) = self.manager.record.as_ref().filter(|record| record.has_check(check)) else { return };
        let mut planned = record.clone();
        planned.replan(TIMING, now, self.dice.u64(..));
        let job = record.job_of_check(check, &NoSecrets::default(), now);
        let Some(job) = job.ok().filter(|_| record.needs_only_checks(&planned)) else {
            return self.update(|record, now| record.repeat_as_task(check, now));
        };
        let task = TaskRef { cluster: record.key.clone(), id };
        let run = Run::new(task, record.blueprint.id.clone(), record.epoch, check.work(), job, now + TIMING.lease);
        self.runs.insert(holder, run);
        self.after(0..2, Event::Work(holder));
    }

    pub(crate) fn send(&mut self, message: Event) {
        let is_troubled = self.chance(self.rates.message);
        self.tally.faults += u64::from(is_troubled);
        match self.dice.u8(..3) {
            _ if !is_troubled => self.after(0..1, message),
            0 => self.tell(|| "FAULT a message is lost".into()),
            1 => self.after(0..70, message),
            _ => [0..1, 0..70].into_iter().for_each(|delay| self.after(delay, message.clone())),
        }
    }

    pub(crate) fn claim(&mut self, worker: Worker, id: String) {
        if !self.manager.is_up(self.now) {
            return self.after(1..20, Event::Ticket(worker, id));
        }
        self.serial += 1;
        if let Some(check) = HealthCheck::from_id(&id) {
            return self.claim_check(check, id);
        }
        let (holder, now) = (self.serial, self.now);
        let saved = self.manager.snapshot.as_ref().map(|saved| saved.checkpoint.clone());
        let claim = |record: &mut Record, now| {
            let (epoch, work) = record.claim(&id, worker, &holder.to_string(), TIMING, now)?;
            let job = record.job(&id, epoch, &work, Ok(&NoSecrets::default()), now)?;
            let copy = (saved.as_ref() != Some(&record.checkpoint)).then(|| record.clone());
            let task = TaskRef { cluster: record.key.clone(), id: id.clone() };
            Some((
                Run::new(task, record.blueprint.id.clone(), epoch, work.clone(), job, now + TIMING.lease),
                work,
                copy,
            ))
        };
        let Some((run, work, copy)) = self.update(claim) else { return };
        self.manager.snapshot = copy.or(self.manager.snapshot.take());
        self.tell(|| format!("{}: {work}", run.epoch));
        self.tally.tasks += 1;
        self.runs.insert(holder, run);
        self.after(0..2, Event::Work(holder));
        self.at(now + TIMING.lease / 3, Event::Renew(holder));
    }

    pub(crate) fn renew(&mut self, holder: u64) {
        let (now, is_up) = (self.now, self.manager.is_up(self.now));
        let Some(run) = self.runs.get_mut(&holder).filter(|run| now < run.lease_ends_at) else { return };
        if is_up && now >= run.frozen_until {
            let renew = |record: &mut Record| record.renew(&run.task.id, run.epoch, &[], TIMING, now);
            let verdict = self.manager.record.as_mut().map_or(Verdict::Lost, renew);
            run.is_cancelled |= verdict == Verdict::Cancel;
            run.lease_ends_at = if verdict == Verdict::Lost { now } else { now + TIMING.lease };
        }
        self.at(now + TIMING.lease / 3, Event::Renew(holder));
    }

    pub(crate) fn receive(&mut self, result: TaskResult) {
        let is_up = self.manager.is_up(self.now);
        if let Some(check) = HealthCheck::from_id(&result.task.id).filter(|_| is_up) {
            if self.manager.record.as_ref().is_some_and(|record| record.is_news(check, &result.reports)) {
                self.tell(|| format!("    a health check has news: {:?}", result.reports));
                self.update(|record, now| record.repeat_as_task(check, now));
            }
            return;
        }
        let receipt = self.manager.record.as_mut().filter(|_| is_up).map(|record| record.receive(&result, self.now));
        match receipt {
            Some(Receipt::Stored) => {
                self.tell(|| format!("    stored of {}: {:?}", result.epoch, result.reports));
                self.update(|_, _| {});
            }
            Some(Receipt::Early) => self.after(1..10, Event::Result(result)),
            None if !is_up => self.after(1..20, Event::Result(result)),
            Some(Receipt::Stale) | None => {}
        }
    }

    pub(crate) fn start_manager(&mut self) {
        if self.now < self.manager.down_until {
            return;
        }
        if std::mem::take(&mut self.manager.is_recovering) {
            self.manager.record = self.manager.snapshot.clone();
            self.manager.record.iter_mut().for_each(|record| record.resume(self.now));
            self.distribute();
        }
        self.update(Record::doubt_tickets);
    }
}
