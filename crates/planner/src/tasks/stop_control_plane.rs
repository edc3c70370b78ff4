//! The second step of a restore: every control node stops its member of the old etcd.

use keelson_model::{
    blueprint::{Operation, RestorePhase},
    impact::Impact,
    job::KubeadmAction,
    report::{Finding, NodeFinding},
    work::{Step, Worker},
};

use super::{
    context::AnyJob,
    kind::{Lock, TaskKind, note_answer, on_targets},
    pass::Pass,
};
use crate::desired::control_plane;

pub static TASK: TaskKind = TaskKind {
    impact: Impact::Restart,
    job: |context, work| {
        context.with_kubeadm(KubeadmAction::StopControlPlane(context.restore_request()?), &context.nodes(work))
    },
    expected,
    on_outcome: note_answer,
    ..TaskKind::new(Step::StopControlPlane, Worker::KubeEleven, Lock::Host)
};

pub fn want(pass: &mut Pass) {
    let Some(Operation::Restore { phase: RestorePhase::Stopping, .. }) = pass.cluster.operation else { return };
    for (_, node) in pass.cluster.control_nodes() {
        if control_plane::awaits_stop(pass.cluster, node, pass.inventory) {
            pass.schedule.want(&TASK, node.subject());
        }
    }
    // Nothing else may start on a control plane that is being taken apart.
    pass.schedule.lock_control_plane();
}

fn expected(job: &AnyJob) -> Vec<Finding> {
    let Some(KubeadmAction::StopControlPlane(request)) = job.kubeadm_action() else { return Vec::new() };
    on_targets(job, |_| [NodeFinding::ControlPlaneStopped(*request)])
}
