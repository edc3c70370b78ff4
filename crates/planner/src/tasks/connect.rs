//! Gives a host its peers on the mesh, its routes, and its proxy for the API.

use std::collections::BTreeMap;

use anyhow::Result;
use keelson_model::{
    blueprint::Node,
    impact::Impact,
    job::HostAction,
    report::{Finding, NodeFinding},
    work::{Step, Work, Worker},
};

use super::{
    context::{AnyJob, JobContext},
    kind::{Lock, TaskKind, note_answer, on_targets},
    pass::Pass,
};
use crate::desired::{death, mesh};

pub static TASK: TaskKind = TaskKind {
    impact: Impact::Reload,
    job,
    expected,
    is_needed: |need| need.is_present_node(),
    on_outcome: note_answer,
    ..TaskKind::new(Step::Connect, Worker::Ansibler, Lock::Host)
};

/// Whether the node has the current list of peers. It asks for the step when that is due.
pub fn is_done(pass: &mut Pass, node: &Node) -> bool {
    let host = &pass.inventory.of(node).host;
    let applied = host.mesh_revision.as_ref().filter(|applied| applied.value == pass.cluster.mesh.revision);
    // A silent node's host is tried again and again, since only that can show that it is dead, or back.
    let mut is_due = |at| {
        pass.is_stale(node, at)
            || (death::is_silent(node, pass.inventory) && pass.schedule.has_passed(at, pass.input.intervals.watch()))
    };
    if host.prepared.is_some() && applied.is_none_or(|applied| is_due(applied.at)) {
        pass.schedule.want(&TASK, node.subject());
    }
    applied.is_some()
}

fn job(context: &JobContext, work: &Work) -> Result<AnyJob> {
    context.on_hosts(HostAction::Connect(mesh::mesh(context.cluster()?, context.inventory)), &context.nodes(work))
}

fn expected(job: &AnyJob) -> Vec<Finding> {
    let Some(HostAction::Connect(mesh)) = job.host_action() else { return Vec::new() };
    let keys = BTreeMap::from_iter(mesh.peers.iter().map(|peer| (&peer.node, &peer.public_key)));
    on_targets(job, |target| {
        let key = keys.get(&target.login.node).filter(|_| !mesh.skips_wireguard);
        let key = key.map(|key| NodeFinding::WireguardKey((*key).clone()));
        key.into_iter().chain([NodeFinding::Connected(mesh.revision)])
    })
}
