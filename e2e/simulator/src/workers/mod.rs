//! Stand-ins for the four workers. Each does to the world what the real one does, a little at a time.

mod cloud;
mod etcd;
mod hosts;
mod kubernetes;

use std::collections::BTreeMap;

use jiff::Timestamp;
use keelson_model::{
    blueprint::{Node, Pool},
    report::{Finding, Outcome, Report, TaskRef, TaskResult},
    work::{Lock, Step, Subject, Work, Worker},
};
use keelson_planner::rehearsal::success_of;

use crate::{
    Event, Record, Simulation,
    world::{HostId, Place, World},
};

/// One worker's hold on one task.
pub struct Run {
    pub task: TaskRef,
    pub epoch: u64,
    pub lease_ends_at: Timestamp,
    pub frozen_until: Timestamp,
    pub is_cancelled: bool,
    step: Step,
    /// With how many moves have been made for each.
    pending: BTreeMap<Subject, usize>,
    /// As it was at the claim, which is when a job is built.
    basis: Record,
    /// The digests and revisions that a worker works out from its job.
    expected: Vec<Finding>,
    sequence: u32,
}

enum Move {
    Waits,
    GoesOn(Vec<Finding>),
    /// The host's kubeadm has started.
    Starts(HostId),
    Ends(Vec<Finding>),
}

type Attempt = Result<Move, Outcome>;

fn failure(text: &str) -> Outcome {
    Outcome::Failed(text.to_owned())
}

impl Run {
    pub fn new(task: TaskRef, epoch: u64, work: Work, basis: Record, lease_ends_at: Timestamp) -> Self {
        Self {
            task,
            epoch,
            lease_ends_at,
            frozen_until: Timestamp::MIN,
            is_cancelled: false,
            step: work.step,
            expected: success_of(&work, &basis.blueprint, &basis.inventory),
            pending: work.subjects.into_iter().map(|subject| (subject, 0)).collect(),
            basis,
            sequence: 0,
        }
    }

    fn attempt(&self, world: &mut World, subject: &Subject, moves: usize, is_refused: bool) -> Attempt {
        match (self.step.worker(), subject) {
            (_, Subject::Stack(stack)) => self.provision(world, stack, moves, is_refused),
            (_, Subject::Records(stack)) => self.announce(world, stack),
            (Worker::Kuber, _) => self.in_cluster(world, subject),
            (_, Subject::Node(name)) => {
                let found = self.basis.blueprint.nodes().find(|(_, node)| node.name == *name);
                let (pool, node) = found.ok_or_else(|| failure("the job lacks the node"))?;
                self.on_host(world, pool, node, moves)
            }
            _ if self.step == Step::Probe => Ok(Move::Ends(self.probe(world))),
            _ => self.reach_etcd(world, None).map(|()| Move::Ends(self.expected.clone())),
        }
    }

    /// A machine that was made anew shows another host key, so an old job does not reach it.
    fn host_of(&self, world: &World, node: &Node) -> Option<HostId> {
        match node.host_endpoint() {
            Some(endpoint) => world
                .hosts
                .iter()
                .find(|(_, host)| matches!(&host.place, Place::Rack(own) if own == endpoint))
                .map(|(id, _)| *id),
            None => self.basis.inventory.of(node).machine.as_ref()?.id.parse().ok(),
        }
    }

    fn reach(&self, world: &World, node: &Node) -> Result<HostId, Outcome> {
        let is_up = |id: &HostId| world.hosts.get(id).is_some_and(|host| host.is_up);
        self.host_of(world, node).filter(is_up).ok_or_else(|| Outcome::Unreachable("no route to the host".into()))
    }

    fn gateways(&self) -> Vec<(&Pool, &Node)> {
        keelson_planner::gateways(&self.basis.blueprint, &self.basis.inventory)
    }

    fn expected_of(&self, node: &Node) -> Vec<Finding> {
        let is_other = |finding: &&Finding| matches!(finding, Finding::Node(name, _) if *name != node.name);
        self.expected.iter().filter(|finding| !is_other(finding)).cloned().collect()
    }
}

impl Simulation {
    pub(crate) fn work(&mut self, holder: u64) {
        let Some(mut run) = self.runs.remove(&holder) else { return };
        if self.now < run.frozen_until {
            self.at(run.frozen_until, Event::Work(holder));
            self.runs.insert(holder, run);
            return;
        }
        let is_stopped = run.is_cancelled || self.now >= run.lease_ends_at;
        // A worker that thaws sends the script that it was about to send. Only the host's fence stands in its way.
        let is_in_flight = run.frozen_until == self.now && run.step.lock() == Lock::Host;
        let mut reports = if is_stopped && !is_in_flight { Vec::new() } else { self.make_move(&mut run) };
        let is_over = is_stopped || run.pending.is_empty();
        while is_over || !reports.is_empty() {
            let length = if self.chance(15) { self.dice.usize(..=reports.len()) } else { reports.len() };
            let part: Vec<Report> = reports.drain(..length).collect();
            let last = is_over && reports.is_empty();
            self.send(Event::Result(TaskResult {
                task: run.task.clone(),
                epoch: run.epoch,
                sequence: run.sequence,
                reports: part,
                last,
            }));
            run.sequence += 1;
            if last {
                return;
            }
        }
        self.runs.insert(holder, run);
        self.after(0..3, Event::Work(holder));
    }

    fn make_move(&mut self, run: &mut Run) -> Vec<Report> {
        let Some((subject, moves)) = self.dice.choice(&run.pending).map(|(subject, moves)| (subject.clone(), *moves))
        else {
            return Vec::new();
        };
        let (fails, kind) = (self.chance(self.rates.failure), self.dice.u8(..4));
        self.tally.faults += u64::from(fails);
        let attempt = match kind {
            0 if fails => Err(failure("a fault")),
            1 if fails && run.step == Step::Drain => Err(Outcome::OverBudget("a disruption budget".into())),
            _ => run.attempt(&mut self.world, &subject, moves, fails),
        };
        let (findings, outcome) = match attempt {
            Ok(Move::Waits) => return Vec::new(),
            Ok(Move::Starts(host)) => {
                self.after(1..25, Event::KubeadmEnd(host));
                (Vec::new(), (fails && kind > 1).then(|| failure("the connection is cut")))
            }
            Ok(_) if fails && kind > 1 => (Vec::new(), Some(failure("a fault, after the effect"))),
            Ok(Move::GoesOn(findings)) => (findings, None),
            Ok(Move::Ends(findings)) => (findings, Some(Outcome::Done)),
            Err(outcome) => (Vec::new(), Some(outcome)),
        };
        match &outcome {
            Some(outcome) => {
                run.count_failed_cleaning(&mut self.world, &subject, outcome);
                run.pending.remove(&subject)
            }
            None => run.pending.insert(subject.clone(), moves + 1),
        };
        findings
            .into_iter()
            .map(Report::Found)
            .chain(outcome.map(|outcome| Report::Concluded(subject, outcome)))
            .collect()
    }
}
