//! Takes a drained node to its pool's version, with `kubeadm upgrade`.

use anyhow::Result;
use keelson_model::{
    blueprint::Node,
    impact::Impact,
    job::KubeadmAction,
    report::NodeFinding,
    spec::Role,
    work::{Step, Work, Worker},
};

use super::{
    context::{AnyJob, JobContext},
    kind::{ControlPlaneLock, Lock, TaskKind, on_targets},
    pass::Pass,
};
use crate::desired::{
    control_plane::{self, InEtcd},
    goal::Goal,
    mesh,
};

pub static TASK: TaskKind = TaskKind {
    control_plane: ControlPlaneLock::Always,
    impact: Impact::Drain,
    job,
    expected: |job| on_targets(job, |target| [NodeFinding::Version(target.version.clone())]),
    ..TaskKind::new(Step::Upgrade, Worker::KubeEleven, Lock::Host)
};

pub fn want(pass: &mut Pass, goal: &Goal, node: &Node) {
    let facts = pass.inventory.of(node);
    let is_prepared = goal.is_prepared(facts) && !facts.host.awaits_restart;
    if is_prepared && !pass.api_servers.is_empty() && (goal.pool.role != Role::Control || members_list_each_other(pass))
    {
        pass.schedule.want(&TASK, node.subject());
    }
}

/// While one member restarts, the others must reach each other. A node whose join was never reported may be one.
fn members_list_each_other(pass: &Pass) -> bool {
    let [members, possible] = [InEtcd::Yes, InEtcd::Possibly]
        .map(|answer| control_plane::nodes_that_are(answer, pass.cluster, pass.inventory));
    let is_listed = |peer: &&Node| members.iter().all(|member| mesh::lists(member, peer, pass.inventory));
    members.iter().all(is_listed) && possible.iter().filter(|node| node.meshed_at.is_some()).all(is_listed)
}

fn job(context: &JobContext, work: &Work) -> Result<AnyJob> {
    let (cluster, inventory) = (context.cluster()?, context.inventory);
    let has_version = |node: &Node| inventory.of(node).member.version.as_ref() == Some(&cluster.version);
    let action = KubeadmAction::Upgrade {
        members: control_plane::member_addresses(cluster, inventory),
        is_first: !cluster.control_nodes().any(|(_, node)| has_version(node)),
    };
    context.with_kubeadm(action, &context.nodes(work))
}
