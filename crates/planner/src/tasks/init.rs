//! Starts the cluster on its first control node, with `kubeadm init`.

use keelson_model::{
    blueprint::{Node, Pool},
    job::KubeadmAction,
    report::Finding,
    spec::Role,
    work::{Step, Subject, Worker},
};

use super::{
    join,
    kind::{ControlPlaneLock, Lock, TaskKind},
    pass::Pass,
};
use crate::desired::node::TIME_TO_CLEAN;

pub static TASK: TaskKind = TaskKind {
    control_plane: ControlPlaneLock::Always,
    job: |context, work| context.with_kubeadm(KubeadmAction::Init, &context.nodes(work)),
    expected: |job| [join::expected(job), vec![Finding::Initialised]].concat(),
    ..TaskKind::new(Step::Init, Worker::KubeEleven, Lock::Host)
};

/// The first node that is asked stays the only one that may run it.
pub fn want(pass: &mut Pass, pool: &Pool, node: &Node) {
    let may_init = pool.role == Role::Control && pass.init_node.as_ref().is_none_or(|chosen| *chosen == node.name);
    if may_init && !earlier_attempt_may_run(pass) && pass.schedule.want(&TASK, node.subject()) {
        pass.init_node = Some(node.name.clone());
        pass.joining.insert(node.name.clone());
    }
}

/// kubeadm goes on without its worker, so a node that was removed in the middle of it could still found a cluster.
fn earlier_attempt_may_run(pass: &Pass) -> bool {
    let inventory = pass.inventory;
    pass.cluster.control_nodes().any(|(pool, node)| {
        let removal = &inventory.of(node).removal;
        // A provider that is gone for good must not keep the cluster from being built elsewhere.
        let deletion =
            pool.stack_of(node).and_then(|stack| inventory.failure(Step::Provision, &Subject::Stack(stack.clone())));
        let is_hopeless = deletion.is_some_and(|failure| failure.time_failing >= TIME_TO_CLEAN);
        node.is_removing() && node.lifecycle.join_planned() && !removal.reset && !removal.released && !is_hopeless
    })
}
