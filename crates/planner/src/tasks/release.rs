//! Takes all that is Keelson's off a static host that leaves. `desired::node::removal_step` says when.

use keelson_model::{
    impact::Impact,
    job::HostAction,
    report::NodeFinding,
    work::{Step, Worker},
};

use super::kind::{Lock, TaskKind, on_targets};

pub static TASK: TaskKind = TaskKind {
    impact: Impact::Replace,
    job: |context, work| context.on_hosts(HostAction::Release, &context.nodes(work)),
    expected: |job| on_targets(job, |_| [NodeFinding::Released]),
    outlasts_deletion: true,
    ..TaskKind::new(Step::Release, Worker::Ansibler, Lock::Host)
};
