//! Deletes a Node, once no kubelet can register it again. `desired::node::removal_step` says when.

use anyhow::Result;
use keelson_model::{
    blueprint::Node,
    impact::Impact,
    job::KuberAction,
    report::NodeFinding,
    work::{Step, Work, Worker},
};

use super::{
    context::{AnyJob, JobContext, names_of},
    kind::{Lock, TaskKind, on_nodes},
};

pub static TASK: TaskKind = TaskKind {
    impact: Impact::Replace,
    job,
    expected: |job| on_nodes(job.kubernetes_nodes(), |_| [NodeFinding::NodeDeleted]),
    ..TaskKind::new(Step::DeleteNode, Worker::Kuber, Lock::KubernetesObject)
};

fn job(context: &JobContext, work: &Work) -> Result<AnyJob> {
    let nodes = context.nodes(work);
    let is_undrained = |node: &Node| node.host().is_none() && context.inventory.of(node).member.drained_at().is_none();
    context.in_cluster(KuberAction::DeleteNode { undrained: names_of(&nodes, is_undrained) }, &nodes)
}
