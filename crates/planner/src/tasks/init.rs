//! Starts the cluster on its first control node, with `kubeadm init`.

use keelson_model::{
    blueprint::{Node, Pool},
    job::KubeadmAction,
    report::Finding,
    spec::Role,
    work::{Step, Worker},
};

use super::{
    join,
    kind::{ControlPlaneLock, Lock, TaskKind},
    pass::Pass,
};

pub static TASK: TaskKind = TaskKind {
    control_plane: ControlPlaneLock::Always,
    job: |context, work| context.with_kubeadm(KubeadmAction::Init, &context.nodes(work)),
    expected: |job| [join::expected(job), vec![Finding::Initialised]].concat(),
    ..TaskKind::new(Step::Init, Worker::KubeEleven, Lock::Host)
};

/// The first node that is asked stays the only one that may run it.
pub fn want(pass: &mut Pass, pool: &Pool, node: &Node) {
    let may_init = pool.role == Role::Control && pass.init_node.as_ref().is_none_or(|chosen| *chosen == node.name);
    if may_init && pass.schedule.want(&TASK, node.subject()) {
        pass.init_node = Some(node.name.clone());
        pass.joining.insert(node.name.clone());
    }
}
