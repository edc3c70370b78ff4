//! The real planner and the manager's real record, against a simulated world. A seed decides everything.
//!
//! One cluster in five is adopted first. A user edits a manifest while faults strike. Then the faults stop, the cluster
//! must come to match the manifest, an outage must cost no machine, and its deletion must leave nothing. The checker
//! looks at the world after every step.

mod checker;
mod draft;
mod faults;
mod inheritance;
mod keys;
mod manager;
mod outage;
mod requests;
#[cfg(test)]
mod stories;
mod takeover;
mod workers;
mod world;

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use jiff::{SignedDuration, Timestamp};
use keelson_model::{report::TaskResult, wait::WaitReason, work::Worker};

use crate::{
    checker::Checker,
    draft::{Draft, Provenance},
    faults::Rates,
    workers::Run,
    world::{HostId, World},
};

pub type Record = keelson_cluster_state::ClusterRecord<()>;

const LONGEST_STORM: SignedDuration = SignedDuration::from_mins(40);
const TIME_TO_CONVERGE: SignedDuration = SignedDuration::from_hours(3);
const MOST_STEPS: u64 = 200_000;

#[derive(Clone, Copy, Default)]
pub struct Options {
    pub narrates: bool,
    /// Spoils each plan, to show that the checker can fail.
    pub sabotage: Option<fn(&mut Record)>,
}

#[derive(Debug, Default, PartialEq)]
pub struct Tally {
    pub steps: u64,
    pub tasks: u64,
    pub edits: u64,
    pub faults: u64,
    pub restores: u64,
    pub resizes: u64,
    /// The requests to drop old keys that found some to drop.
    pub rotations: u64,
    pub reboots: u64,
    pub adoptions: u64,
}

#[derive(Clone)]
enum Event {
    Edit,
    Fault,
    Autoscale,
    Rotate,
    Maintain,
    Ticket(Worker, String),
    Result(TaskResult),
    /// The run with this key makes its next move.
    Work(u64),
    /// The run with this key renews its lease.
    Renew(u64),
    /// The turn of a cluster at rest has come.
    HealthChecks,
    ManagerStart,
    KubeadmEnd(HostId),
    HostStart(HostId),
}

struct Simulation {
    options: Options,
    dice: Rng,
    rates: Rates,
    now: Timestamp,
    events: BTreeMap<(Timestamp, u64), Event>,
    serial: u64,
    draft: Draft,
    edits_left: u32,
    faults_left: u32,
    manager: manager::Manager,
    runs: BTreeMap<u64, Run>,
    world: World,
    checker: Checker,
    tally: Tally,
}

/// The error is the first thing that the checker objects to.
pub fn simulate(seed: u64, options: Options) -> Result<Tally> {
    let mut simulation = Simulation::new(seed, options);
    simulation.play().map(|()| simulation.tally)
}

impl Simulation {
    fn new(seed: u64, options: Options) -> Self {
        let mut dice = Rng::with_seed(seed);
        let draft = Draft {
            defers_hardening: seed % 12 == 2,
            is_patched: seed % 4 == 1,
            has_windows: seed % 8 == 5,
            ..Draft::random(&mut dice)
        };
        let draft = match seed % 10 {
            4 => draft.built_by_claudie(),
            9 => draft.built_with_kubeadm(&mut dice),
            _ => draft,
        };
        Self {
            options,
            rates: Rates::random(seed, &mut dice),
            now: Timestamp::UNIX_EPOCH + SignedDuration::from_hours(1),
            events: BTreeMap::new(),
            serial: 0,
            edits_left: dice.u32(1..8),
            faults_left: dice.u32(0..10),
            manager: manager::Manager::default(),
            runs: BTreeMap::new(),
            world: World::new(),
            checker: Checker::new(&draft),
            tally: Tally::default(),
            draft,
            dice,
        }
    }

    fn play(&mut self) -> Result<()> {
        match self.draft.provenance {
            Provenance::Founded => {
                ensure!(self.submit(self.draft.clone()), "the first manifest is refused: {:?}", self.draft)
            }
            Provenance::BeingAdopted(builder) | Provenance::Adopted(builder) => self.take_over(builder)?,
        }
        self.after(0..60, Event::Edit);
        self.after(0..200, Event::Fault);
        self.after(0..200, Event::Autoscale);
        if self.rates.rotates {
            self.after(0..300, Event::Rotate);
        }
        if self.draft.is_patched {
            self.after(0..300, Event::Maintain);
        }
        let end = self.now + LONGEST_STORM;
        while self.now < end && self.edits_left + self.faults_left > 0 {
            self.step()?;
        }
        self.calm_down();
        self.converge()?;
        if !self.draft.is_deleted {
            if self.chance(30) {
                self.survive_outage()?;
            }
            self.checker.check_empty_plan(self.manager.record.as_ref(), &self.draft)?;
            self.submit(Draft { is_deleted: true, ..self.draft.clone() });
            self.converge()?;
        }
        Ok(())
    }

    fn converge(&mut self) -> Result<()> {
        let deadline = self.now + TIME_TO_CONVERGE;
        loop {
            self.replace_outdated_machines();
            let is_at_rest = self.manager.record.as_ref().is_none_or(|record| record.ready && record.tasks.is_empty());
            if is_at_rest && self.mismatch().is_none() && self.manager.record.is_none() == self.draft.is_deleted {
                return Ok(());
            }
            let waits = || self.manager.record.iter().flat_map(|record| &record.waits).map(|aged| &aged.wait);
            if self.now > deadline || self.next_time().is_none() {
                let waits: Vec<_> = waits().map(|wait| format!("{}: {}", wait.subject, wait.blocker)).collect();
                let mismatch = self.mismatch();
                anyhow::bail!(
                    "it does not converge: {}; the waits are {waits:?}",
                    mismatch.map_or("it never rests".into(), |error| error.to_string())
                );
            }
            if waits().any(|wait| wait.reason == WaitReason::RepairHeld) {
                self.delete_dead_machines();
            }
            self.restore_if_lost();
            self.resume_patching().into_iter().for_each(|deed| self.tell(|| deed));
            self.finish_rotation().into_iter().for_each(|deed| self.tell(|| deed));
            self.step()?;
        }
    }

    fn mismatch(&self) -> Option<anyhow::Error> {
        let matches = checker::check_match(&self.world, &self.draft, self.manager.record.as_ref());
        matches
            .and_then(|()| checker::check_mirror(&self.world))
            .and_then(|()| checker::check_patches(&self.world))
            .err()
    }

    fn next_time(&self) -> Option<Timestamp> {
        self.events.keys().next().map(|(time, _)| *time).into_iter().chain(self.manager.due_at()).min()
    }

    fn step(&mut self) -> Result<()> {
        self.now = self.next_time().context("nothing more happens")?.max(self.now);
        self.world.now = self.now;
        self.tally.steps += 1;
        ensure!(self.tally.steps < MOST_STEPS, "it does not converge: it is busy without end");
        let event = self.events.first_entry().filter(|entry| entry.key().0 <= self.now).map(|entry| entry.remove());
        let had_quorum = matches!(event, Some(Event::Work(_) | Event::KubeadmEnd(_))) && self.world.has_quorum();
        match event {
            None => self.update(|_, _| {}),
            Some(Event::Edit) => self.edit(),
            Some(Event::Fault) => self.strike(),
            Some(Event::Autoscale) if self.edits_left + self.faults_left > 0 => {
                self.autoscale().into_iter().for_each(|call| self.tell(|| call));
                self.after(5..150, Event::Autoscale);
            }
            Some(Event::Rotate) if self.edits_left + self.faults_left > 0 => {
                self.rotate().into_iter().for_each(|deed| self.tell(|| deed));
                self.after(5..200, Event::Rotate);
            }
            Some(Event::Maintain) if self.edits_left + self.faults_left > 0 => {
                self.maintain().into_iter().for_each(|deed| self.tell(|| deed));
                self.after(5..200, Event::Maintain);
            }
            Some(Event::Autoscale | Event::Rotate | Event::Maintain) => {}
            Some(Event::Ticket(worker, task)) => self.claim(worker, task),
            Some(Event::Result(result)) => self.receive(result),
            Some(Event::Work(run)) => self.work(run),
            Some(Event::Renew(run)) => self.renew(run),
            Some(Event::HealthChecks) => self.issue_health_checks(),
            Some(Event::ManagerStart) => self.start_manager(),
            Some(Event::KubeadmEnd(host)) => self.world.end_kubeadm(host),
            Some(Event::HostStart(host)) => self.world.start(host),
        }
        self.world.retry_registrations();
        for deed in std::mem::take(&mut self.world.news) {
            self.tell(|| deed);
        }
        self.checker.check(&mut self.world, self.manager.record.as_ref(), had_quorum)
    }

    fn edit(&mut self) {
        if self.edits_left == 0 {
            return;
        }
        let is_settled = self.manager.record.as_ref().is_none_or(|record| record.ready);
        if (is_settled || self.chance(self.rates.haste)) && self.manager.is_up(self.now) {
            let edited = match self.aims_at_control_plane() {
                true => self.draft.with_other_control_nodes(&mut self.dice),
                false => self.draft.edited(&mut self.dice),
            };
            self.edits_left -= u32::from(edited != self.draft && self.submit(edited));
        }
        self.after(1..90, Event::Edit);
    }

    /// `seconds` later, to the millisecond.
    fn after(&mut self, seconds: std::ops::Range<i64>, event: Event) {
        let delay = SignedDuration::from_millis(self.dice.i64(seconds.start * 1000..seconds.end * 1000));
        self.at(self.now + delay, event);
    }

    fn at(&mut self, time: Timestamp, event: Event) {
        self.serial += 1;
        self.events.insert((time, self.serial), event);
    }

    fn chance(&mut self, percent: u8) -> bool {
        self.dice.u8(..100) < percent
    }

    fn tell(&self, line: impl FnOnce() -> String) {
        if self.options.narrates {
            println!("{}  {}", self.now.strftime("%T%.3f"), line());
        }
    }
}
