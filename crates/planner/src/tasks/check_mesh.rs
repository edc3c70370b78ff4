//! Measures a node's paths, and tries its peers.

use anyhow::Result;
use keelson_model::{
    blueprint::Node,
    inventory::MeshCheck,
    job::HostAction,
    mesh::REMEDY,
    report::{Finding, NodeFinding},
    wait::{Wait, WaitReason},
    work::{Step, Work, Worker, name_some},
};

use super::{
    context::{AnyJob, JobContext},
    kind::{Lock, TaskKind, on_targets},
    pass::Pass,
};
use crate::desired::mesh;

pub static TASK: TaskKind = TaskKind {
    is_routine: true,
    job,
    expected,
    is_needed: |need| need.is_wanted_node(),
    ..TaskKind::new(Step::CheckMesh, Worker::Ansibler, Lock::Host)
};

/// Whether the node is known to reach the control plane. It asks for the step when that is due.
pub fn is_done(pass: &mut Pass, node: &Node) -> bool {
    // The user's own network may drop the pings with which it is tried.
    if pass.cluster.lacks_wireguard {
        return true;
    }
    let facts = pass.inventory.of(node);
    let Some(check) = &facts.host.mesh_check else {
        if pass.control_plane_lists(node) {
            pass.schedule.want(&TASK, node.subject());
        }
        return false;
    };
    let unreached = Vec::from_iter(check.value.unreached.iter().filter(|name| pass.inventory.nodes.contains_key(name)));
    let is_due = if unreached.is_empty() {
        // The peers that were left out are tried after the node's join, so that they do not delay it.
        !check.value.is_complete && node.meshed_at <= Some(pass.oldest_applied) && facts.has_started()
    } else {
        let blocker = format!("{} does not reach {} over the mesh", node.name, name_some(unreached));
        pass.schedule.wait(Wait::new(node.subject(), WaitReason::MeshBroken, blocker, REMEDY));
        pass.schedule.has_passed(check.at, pass.input.intervals.recheck)
    };
    if is_due {
        pass.schedule.want(&TASK, node.subject());
    }
    true
}

fn job(context: &JobContext, work: &Work) -> Result<AnyJob> {
    let nodes = context.nodes(work);
    let check = mesh::check_of(context.cluster()?, context.inventory, nodes.iter().map(|(_, node)| *node));
    context.on_hosts(HostAction::CheckMesh(check), &nodes)
}

fn expected(job: &AnyJob) -> Vec<Finding> {
    let Some(HostAction::CheckMesh(check)) = job.host_action() else { return Vec::new() };
    let oldest_applied = check.applied.values().min();
    on_targets(job, |target| {
        let is_complete = check.listed_from.get(&target.login.node) <= oldest_applied;
        [NodeFinding::MeshChecked(MeshCheck { is_complete, unreached: Vec::new() })]
    })
}
