//! Checks that a host is a member of the cluster that is being adopted, and claims it as one that has joined.

use anyhow::Result;
use jiff::Timestamp;
use keelson_model::{
    blueprint::Node,
    inventory::{AdoptionProgress, Inventory},
    job::{Enrolment, HostAction},
    report::Finding,
    work::{Step, Work, Worker},
};

use super::{
    context::{AnyJob, JobContext},
    kind::{Lock, TaskKind, on_targets},
    pass::Pass,
    prepare,
};

pub static TASK: TaskKind = TaskKind {
    job,
    expected,
    on_claim: prepare::on_claim,
    on_outcome: prepare::on_outcome,
    ..TaskKind::new(Step::Enrol, Worker::Ansibler, Lock::Host)
};

/// With no `since`, at any time.
pub fn has_run_since(node: &Node, inventory: &Inventory, since: Option<Timestamp>) -> bool {
    matches!(inventory.of(node).host.adoption, Some(AdoptionProgress::Enrolled(at)) if Some(at) >= since)
}

/// It asks for the step if the answer is no.
pub fn is_done(pass: &mut Pass, node: &Node, since: Option<Timestamp>) -> bool {
    let is_done = has_run_since(node, pass.inventory, since) && pass.inventory.is_initialised();
    if !is_done {
        pass.schedule.want(&TASK, node.subject());
    }
    is_done
}

fn job(context: &JobContext, work: &Work) -> Result<AnyJob> {
    let nodes = context.nodes(work);
    let machine = |node: &Node| Some((node.name.clone(), node.inherited_machine()?.machine.clone()));
    let enrolment = Enrolment {
        trust: context.keyring.trust(),
        encryption: context.keyring.inherited_encryption(),
        has_mesh: context.cluster()?.is_from_claudie(),
        machines: nodes.iter().filter_map(|(_, node)| machine(node)).collect(),
    };
    context.on_hosts(HostAction::Enrol(Box::new(enrolment)), &nodes)
}

fn expected(job: &AnyJob) -> Vec<Finding> {
    let Some(HostAction::Enrol(enrolment)) = job.host_action() else { return Vec::new() };
    [vec![Finding::Initialised], on_targets(job, |target| enrolment.findings(target))].concat()
}
