//! Stand-ins for the four workers. Each does to the world what the real one does, a little at a time.

mod cloud;
mod etcd;
mod hosts;
mod kubeadm;
mod kubernetes;
mod maintenance;

use std::collections::BTreeMap;

use jiff::Timestamp;
use keelson_model::{
    failure::FailureKind,
    job::Login,
    names::{ClusterId, NodeName},
    report::{Finding, Outcome, Report, TaskRef, TaskResult},
    spec::Role,
    work::{Step, Subject, Work},
};
use keelson_planner::tasks::{self, AnyJob, Lock};

pub use self::cloud::address_of;
use crate::{
    Event, Simulation,
    world::{HostId, Place, World},
};

/// From this kind of fault on, a step does its work and then reports a failure.
const AFTER_THE_EFFECT: u8 = 2;

/// One worker's hold on one task. Like a real worker, it knows nothing of the cluster but its job.
pub struct Run {
    pub task: TaskRef,
    pub epoch: u64,
    pub lease_ends_at: Timestamp,
    pub frozen_until: Timestamp,
    pub is_cancelled: bool,
    cluster: ClusterId,
    step: Step,
    /// With how many moves have been made for each.
    pending: BTreeMap<Subject, usize>,
    job: AnyJob,
    /// What the task's own module says that a success finds.
    expected: Vec<Finding>,
    sequence: u32,
}

enum Move {
    Waits,
    GoesOn(Vec<Finding>),
    /// The host's kubeadm has started.
    Starts(HostId),
    Reboots(HostId),
    Ends(Vec<Finding>),
}

type Attempt = Result<Move, Outcome>;

fn failure(text: &str) -> Outcome {
    Outcome::Failed(FailureKind::Other, text.to_owned())
}

/// The simulated pools have no hyphen in their names.
pub fn pool_name(id: &impl AsRef<str>) -> String {
    id.as_ref().split('-').next().unwrap_or_default().to_owned()
}

/// A machine that was made anew has another address, so an old job does not reach it.
fn host_of(world: &World, login: &Login) -> Option<HostId> {
    let is_it = |id: HostId, place: &Place| match place {
        Place::Rack(endpoint) => *endpoint == login.address,
        Place::Cloud { .. } => login.address.parse() == Ok(address_of(id)),
    };
    world.hosts.iter().find(|(id, host)| is_it(**id, &host.place)).map(|(id, _)| *id)
}

fn reach(world: &World, login: &Login) -> Result<HostId, Outcome> {
    let is_up = |id: &HostId| world.hosts.get(id).is_some_and(|host| host.is_up);
    let silence = || Outcome::Failed(FailureKind::Unreachable, "no route to the host".into());
    host_of(world, login).filter(is_up).ok_or_else(silence)
}

impl Run {
    pub fn new(
        task: TaskRef,
        cluster: ClusterId,
        epoch: u64,
        work: Work,
        job: AnyJob,
        lease_ends_at: Timestamp,
    ) -> Self {
        Self {
            task,
            epoch,
            lease_ends_at,
            frozen_until: Timestamp::MIN,
            is_cancelled: false,
            cluster,
            step: work.step,
            expected: (tasks::of(work.step).expected)(&job),
            pending: work.subjects.into_iter().map(|subject| (subject, 0)).collect(),
            job,
            sequence: 0,
        }
    }

    fn attempt(&self, world: &mut World, subject: &Subject, moves: usize, is_refused: bool) -> Attempt {
        let target = || {
            let mut targets = self.job.targets().iter();
            targets
                .find(|target| Some(&target.login.node) == subject.node())
                .ok_or_else(|| failure("the job lacks the node"))
        };
        match &self.job {
            AnyJob::Tofu(job) => self.with_tofu(world, job, moves, is_refused),
            AnyJob::Kuber(job) => self.in_cluster(world, job, subject),
            AnyJob::Host(job) if *subject == Subject::Cluster => Ok(Move::Ends(self.probe(world, job))),
            AnyJob::Host(job) => self.on_host(world, job, target()?, moves),
            AnyJob::Kubeadm(job) if *subject == Subject::Cluster => self.snapshot(world, job),
            AnyJob::Kubeadm(job) => self.with_kubeadm(world, job, target()?, moves),
        }
    }

    /// What is expected of this node, and of the cluster as a whole.
    fn expected_of(&self, node: &NodeName) -> Vec<Finding> {
        let is_other = |finding: &&Finding| matches!(finding, Finding::Node(name, _) if name != node);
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
        let is_in_flight = run.frozen_until == self.now && tasks::of(run.step).lock == Lock::Host;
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
        let joins_etcd = run.step == Step::Join && run.job.targets().iter().any(|target| target.role == Role::Control);
        let (fails, kind) = match run.step {
            Step::Join if joins_etcd && self.aims_at_control_plane() => (true, AFTER_THE_EFFECT),
            Step::LeaveEtcd if self.aims_at_control_plane() => (true, 0),
            _ => (self.chance(self.rates.failure), self.dice.u8(..4)),
        };
        self.tally.faults += u64::from(fails);
        let attempt = match kind {
            0 if fails => Err(failure("a fault")),
            1 if fails && run.step == Step::Drain => {
                Err(Outcome::Failed(FailureKind::Budget, "a disruption budget".into()))
            }
            _ => run.attempt(&mut self.world, &subject, moves, fails),
        };
        let (findings, outcome) = match attempt {
            Ok(Move::Waits) => return Vec::new(),
            Ok(Move::Starts(host)) => {
                self.after(1..25, Event::KubeadmEnd(host));
                (Vec::new(), (fails && kind >= AFTER_THE_EFFECT).then(|| failure("the connection is cut")))
            }
            Ok(Move::Reboots(host)) => {
                self.world.stop(host);
                self.world.rebooting.insert(host);
                self.tally.reboots += 1;
                self.after(5..60, Event::HostStart(host));
                (Vec::new(), (fails && kind >= AFTER_THE_EFFECT).then(|| failure("the connection is cut")))
            }
            Ok(_) if fails && kind >= AFTER_THE_EFFECT => (Vec::new(), Some(failure("a fault, after the effect"))),
            Ok(Move::GoesOn(findings)) => (findings, None),
            Ok(Move::Ends(findings)) => (findings, Some(Outcome::Done)),
            Err(outcome) => (Vec::new(), Some(outcome)),
        };
        match &outcome {
            Some(outcome) => {
                run.note_failed_cleaning(&mut self.world, &subject, outcome);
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
