//! Undoes kubeadm on a static host that leaves. `desired::node::removal_step` says when.

use keelson_model::{
    impact::Impact,
    job::KubeadmAction,
    report::NodeFinding,
    work::{Step, Worker},
};

use super::kind::{Lock, TaskKind, on_targets};

pub static TASK: TaskKind = TaskKind {
    impact: Impact::Replace,
    job: |context, work| context.with_kubeadm(KubeadmAction::Reset, &context.nodes(work)),
    expected: |job| on_targets(job, |_| [NodeFinding::Reset]),
    outlasts_deletion: true,
    ..TaskKind::new(Step::Reset, Worker::KubeEleven, Lock::Host)
};
