//! Removes a control node's member from etcd. The worker checks once more that the others have a quorum.

use keelson_model::{
    impact::Impact,
    job::KubeadmAction,
    report::NodeFinding,
    work::{Step, Worker},
};

use super::{
    kind::{ControlPlaneLock, Lock, TaskKind, on_targets},
    pass::Pass,
};
use crate::desired::{
    control_plane::{self, InEtcd},
    mesh,
};

pub static TASK: TaskKind = TaskKind {
    control_plane: ControlPlaneLock::Always,
    impact: Impact::Replace,
    job: |context, work| context.with_kubeadm(KubeadmAction::LeaveEtcd, &context.nodes(work)),
    expected: |job| on_targets(job, |_| [NodeFinding::LeftEtcd]),
    ..TaskKind::new(Step::LeaveEtcd, Worker::KubeEleven, Lock::Host)
};

pub fn want(pass: &mut Pass) {
    let (cluster, inventory) = (pass.cluster, pass.inventory);
    for (_, node) in cluster.control_nodes().filter(|(_, node)| node.lifecycle.is_leaving_etcd()) {
        let membership = control_plane::in_etcd(node, inventory);
        let mut rest = control_plane::nodes_that_are(InEtcd::Yes, cluster, inventory);
        rest.retain(|member| member.name != node.name);
        if membership == InEtcd::Yes {
            // A join may have worked although its host went down before it could say so.
            let mut doubtful = control_plane::nodes_that_are(InEtcd::Possibly, cluster, inventory);
            doubtful.retain(|other| !rest.iter().all(|member| mesh::lists(other, member, inventory)));
            rest.extend(doubtful);
        }
        if membership != InEtcd::No && !pass.api_servers.is_empty() && pass.would_have_quorum(&rest) {
            pass.schedule.want(&TASK, node.subject());
        }
    }
}
