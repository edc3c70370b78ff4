//! Undoes an adoption on a host: its files are put back, and its own kubelet runs again.

use keelson_model::{
    blueprint::{Adoption, Node},
    impact::Impact,
    inventory::AdoptionProgress,
    job::HostAction,
    report::NodeFinding,
    spec::Role,
    work::{Step, Worker},
};

use super::{
    kind::{ControlPlaneLock, Lock, TaskKind, on_targets},
    pass::Pass,
};
use crate::input::Input;

pub static TASK: TaskKind = TaskKind {
    control_plane: ControlPlaneLock::Always,
    // The kubelet's restart needs no turn at the gate, since the step reaches one node at a time and halts at a failure.
    impact: Impact::Reload,
    job: |context, work| context.on_hosts(HostAction::GiveBack, &context.nodes(work)),
    expected: |job| on_targets(job, |_| [NodeFinding::GivenBack]),
    ..TaskKind::new(Step::GiveBack, Worker::Ansibler, Lock::Host)
};

/// Compute nodes come first: their proxies need the name that a control node's own certificate lacks.
fn next<'a>(input: &Input<'a>) -> Option<&'a Node> {
    let inventory = input.inventory;
    let is_left = |node: &Node| {
        let (host, failure) = (&inventory.of(node).host, inventory.failure_of(TASK.step, node));
        let is_given_up = failure.is_some_and(|failure| input.spec.requests.give_up >= Some(failure.since));
        host.may_be_touched() && host.adoption != Some(AdoptionProgress::GivenBack) && !is_given_up
    };
    let left = input.blueprint.nodes().filter(|(_, node)| is_left(node));
    left.min_by_key(|(pool, _)| pool.role == Role::Control).map(|(_, node)| node)
}

/// It waits for every other task, which could undo this one.
pub fn want(pass: &mut Pass) {
    if let Some(node) = next(pass.input).filter(|_| pass.input.active.iter().all(|work| work.step == TASK.step)) {
        pass.schedule.want_deletion(&TASK, node.subject());
    }
}

pub fn has_ended(input: &Input) -> bool {
    input.blueprint.adoption() == Some(Adoption::Aborting) && input.active.is_empty() && next(input).is_none()
}
