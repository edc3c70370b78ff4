//! Changes which of Keelson's SSH keys a machine accepts, and has a host make its next WireGuard key.

use std::collections::BTreeMap;

use anyhow::Result;
use keelson_model::{
    Digest, WithDigest,
    blueprint::Node,
    impact::Impact,
    job::HostAction,
    report::{Finding, NodeFinding},
    work::{Step, Work, Worker},
};

use super::{
    context::{AnyJob, JobContext, names_of},
    kind::{Lock, TaskKind, note_answer, on_targets},
    pass::Pass,
};
use crate::desired::{goal::Goal, security};

pub static TASK: TaskKind = TaskKind {
    impact: Impact::Reload,
    job,
    expected,
    is_needed: |need| need.is_present_node(),
    on_outcome: note_answer,
    ..TaskKind::new(Step::Rekey, Worker::Ansibler, Lock::Host)
};

/// It asks for the step if the answer is no.
pub fn is_done(pass: &mut Pass, goal: &Goal, node: &Node) -> bool {
    let is_done = goal.has_host_keys(node);
    if !is_done && pass.inventory.of(node).host.prepared.is_some() {
        pass.schedule.want(&TASK, node.subject());
    }
    is_done
}

fn job(context: &JobContext, work: &Work) -> Result<AnyJob> {
    let (cluster, nodes, mut ssh) = (context.cluster()?, context.nodes(work), BTreeMap::new());
    let wanted = security::authorized(cluster);
    for (pool, _) in
        nodes.iter().filter(|(pool, node)| pool.dynamic.is_some() && (wanted.is_some() || node.is_inherited))
    {
        let value = context.keyring.authorized_keys(&pool.id)?;
        ssh.insert(pool.id.clone(), WithDigest { value, digest: wanted.clone().unwrap_or_default() });
    }
    let next_wireguard_key =
        names_of(&nodes, |node| security::lacks_next_wireguard_key(cluster, context.inventory.of(node)));
    context.on_hosts(HostAction::Rekey { ssh, next_wireguard_key }, &nodes)
}

fn expected(job: &AnyJob) -> Vec<Finding> {
    let Some(HostAction::Rekey { ssh, next_wireguard_key }) = job.host_action() else { return Vec::new() };
    on_targets(job, |target| {
        let node = &target.login.node;
        let made_up = || NodeFinding::NextWireguardKey(format!("{:B>43}=", Digest::of(node).to_string()));
        let authorized = ssh.get(&target.pool).map(|keys| NodeFinding::Authorized(keys.digest.clone()));
        authorized.into_iter().chain(next_wireguard_key.contains(node).then(made_up))
    })
}
