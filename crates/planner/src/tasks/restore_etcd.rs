//! The last step of a restore: the node that has the snapshot starts a new etcd from it. The others then join again.

use anyhow::{Result, ensure};
use keelson_model::{
    blueprint::{Operation, RestorePhase},
    impact::Impact,
    job::KubeadmAction,
    report::Finding,
    work::{Step, Work, Worker},
};

use super::{
    connect,
    context::{AnyJob, JobContext},
    join,
    kind::{ControlPlaneLock, Lock, TaskKind},
    pass::Pass,
};
use crate::desired::{control_plane, goal::Goal};

pub static TASK: TaskKind = TaskKind {
    control_plane: ControlPlaneLock::Always,
    impact: Impact::Restart,
    job,
    expected,
    ..TaskKind::new(Step::RestoreEtcd, Worker::KubeEleven, Lock::Host)
};

pub fn want(pass: &mut Pass) {
    let (cluster, inventory) = (pass.cluster, pass.inventory);
    let Some(Operation::Restore { phase: RestorePhase::Starting, .. }) = cluster.operation else { return };
    let chosen = control_plane::restoring_node(cluster, inventory).map(|node| &node.name);
    if let Some((pool, node)) = cluster.control_nodes().find(|(_, node)| Some(&node.name) == chosen)
        && Goal::of(cluster, inventory, pool).is_prepared(inventory.of(node))
        && connect::is_done(pass, node)
        && pass.schedule.want(&TASK, node.subject())
    {
        pass.joining.insert(node.name.clone());
    }
    // Nothing else may start on a control plane that has been taken apart.
    pass.schedule.lock_control_plane();
}

fn job(context: &JobContext, work: &Work) -> Result<AnyJob> {
    let (request, nodes) = (context.restore_request()?, context.nodes(work));
    let has_snapshot = nodes.iter().all(|(_, node)| context.inventory.of(node).member.unpacked == Some(request));
    ensure!(has_snapshot, "a later restore has taken this one's place");
    context.with_kubeadm(KubeadmAction::RestoreEtcd(request), &nodes)
}

fn expected(job: &AnyJob) -> Vec<Finding> {
    let Some(KubeadmAction::RestoreEtcd(request)) = job.kubeadm_action() else { return Vec::new() };
    [join::expected(job), vec![Finding::Restored(*request)]].concat()
}
