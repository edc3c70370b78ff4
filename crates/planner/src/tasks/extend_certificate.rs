//! Adds the names that Keelson needs to an inherited API server's certificate, which the server reads as it runs.

use anyhow::Result;
use keelson_model::{
    blueprint::Node,
    impact::Impact,
    job::KubeadmAction,
    work::{Step, Work, Worker},
};

use super::{
    context::{AnyJob, JobContext},
    kind::{ControlPlaneLock, Lock, TaskKind, on_targets},
    pass::Pass,
    renew_certificates::certified,
};
use crate::desired::{control_plane, goal::Goal};

pub static TASK: TaskKind = TaskKind {
    control_plane: ControlPlaneLock::Always,
    impact: Impact::Reload,
    job,
    expected: |job| on_targets(job, |_| job.kubeadm().map(certified)),
    ..TaskKind::new(Step::ExtendCertificate, Worker::KubeEleven, Lock::Host)
};

pub fn keep_current(pass: &mut Pass, goal: &Goal, node: &Node) {
    if !goal.is_certified(pass.inventory.of(node)) || pass.inventory.has_failed(TASK.step, node) {
        pass.want_if_others_are_well(&TASK, node);
    }
}

fn job(context: &JobContext, work: &Work) -> Result<AnyJob> {
    let members = control_plane::member_addresses(context.cluster()?, context.inventory);
    context.with_kubeadm(KubeadmAction::ExtendCertificate { members }, &context.nodes(work))
}
