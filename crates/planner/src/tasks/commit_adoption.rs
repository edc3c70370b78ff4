//! Points an inherited control node's kubeconfigs, and kubeadm's objects in the cluster, at the nodes' own API proxies.

use keelson_model::{
    blueprint::Node,
    inventory::{AdoptionProgress, Inventory},
    job::KubeadmAction,
    report::NodeFinding,
    work::{Step, Worker},
};

use super::kind::{ControlPlaneLock, Lock, TaskKind, on_targets};

pub static TASK: TaskKind = TaskKind {
    control_plane: ControlPlaneLock::Always,
    job: |context, work| context.with_kubeadm(KubeadmAction::CommitAdoption, &context.nodes(work)),
    expected: |job| on_targets(job, |_| [NodeFinding::AdoptionCommitted]),
    ..TaskKind::new(Step::CommitAdoption, Worker::KubeEleven, Lock::Host)
};

pub fn is_done(node: &Node, inventory: &Inventory) -> bool {
    inventory.of(node).host.adoption == Some(AdoptionProgress::Committed)
}
