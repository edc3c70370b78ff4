//! Gives a host its `NodeConfig`.
//!
//! On a node at work, a change that needs a restart is left unapplied and reported. The node is prepared once more when
//! the gate has admitted it.

use anyhow::Result;
use jiff::SignedDuration;
use keelson_manifest::Cluster;
use keelson_model::{
    Digest,
    blueprint::Node,
    impact::Impact,
    inventory::Inventory,
    job::HostAction,
    mesh::{Link, WIDEST_PATH},
    report::{Finding, NodeFinding, Outcome},
    spec::Role,
    work::{Step, Subject, Work, Worker},
};

use super::{
    context::{AnyJob, JobContext, names_of},
    kind::{ControlPlaneLock, Lock, TaskKind, facts_of, note_answer, on_targets},
    pass::Pass,
};
use crate::desired::{
    goal::Goal,
    node::{self, may_restart},
};

pub static TASK: TaskKind = TaskKind {
    control_plane: ControlPlaneLock::OnceJoined,
    impact: Impact::Reload,
    job,
    expected,
    is_needed: |need| need.is_wanted_node(),
    on_claim,
    on_outcome,
    ..TaskKind::new(Step::Prepare, Worker::Ansibler, Lock::Host)
};

/// A kubelet that was restarted to register its Node is left alone for this long.
const TIME_TO_REGISTER: SignedDuration = SignedDuration::from_mins(1);

/// For a node that is arriving. It asks for the step if the answer is no.
pub fn is_done(pass: &mut Pass, goal: &Goal, node: &Node) -> bool {
    let is_due = is_due(pass.inventory, goal, node);
    if is_due {
        pass.schedule.want(&TASK, node.subject());
    }
    !is_due
}

/// For a node at work.
pub fn keep_current(pass: &mut Pass, goal: &Goal, node: &Node) {
    let (facts, is_due) = (pass.inventory.of(node), is_due(pass.inventory, goal, node));
    let is_still_unregistered =
        |at| facts.health.unregistered_at().is_some_and(|look| look.duration_since(at) >= TIME_TO_REGISTER);
    let is_outdated = |at| is_due || is_still_unregistered(at) || pass.is_stale(node, at);
    if !facts.host.prepared.as_ref().map(|prepared| prepared.at).is_none_or(is_outdated) {
        return;
    }
    if goal.pool.role == Role::Control && !goal.is_prepared(facts) {
        pass.want_if_others_are_well(&TASK, node);
    } else {
        pass.schedule.want(&TASK, node.subject());
    }
}

fn is_due(inventory: &Inventory, goal: &Goal, node: &Node) -> bool {
    let facts = inventory.of(node);
    // An attempt that failed may have done half of a change that has since been reverted.
    !goal.is_prepared(facts)
        || inventory.has_failed(Step::Prepare, node)
        || (facts.host.awaits_restart && may_restart(node, facts))
}

fn job(context: &JobContext, work: &Work) -> Result<AnyJob> {
    let (cluster, inventory, nodes) = (context.cluster()?, context.inventory, context.nodes(work));
    // Not by id: a static pool that changes its role shares one with the pool that it replaces.
    let pools = cluster.pools.iter().filter(|pool| nodes.iter().any(|(own, _)| std::ptr::eq(*own, *pool)));
    let hosts = cluster.nodes().filter(|(_, node)| node.host().is_some());
    let logins = cluster.node_settings.registry_logins.as_ref();
    let action = HostAction::Prepare {
        configs: pools.map(|pool| (pool.id.clone(), node::config(cluster, inventory, pool).into())).collect(),
        may_restart: names_of(&nodes, |node| may_restart(node, inventory.of(node))),
        static_nodes: hosts.map(|(_, node)| (node.incarnation.clone(), node.name.clone())).collect(),
        unregistered: names_of(&nodes, |node| inventory.of(node).health.unregistered_at().is_some()),
        registry_logins: logins
            .map(|logins| context.keyring.secret(&logins.secret_ref, Cluster::REGISTRY_LOGINS_KEY))
            .transpose()?,
    };
    context.on_hosts(action, &nodes)
}

fn expected(job: &AnyJob) -> Vec<Finding> {
    let Some(HostAction::Prepare { configs, may_restart: allowed, .. }) = job.host_action() else { return Vec::new() };
    on_targets(job, |target| {
        let made_up = Digest::of(&target.login.node).to_string();
        let has_wireguard = configs.get(&target.pool).is_none_or(|config| !config.lacks_wireguard);
        let link = Link { address: None, router: String::new(), mtu: WIDEST_PATH, is_translated: false };
        let seen = [
            // The two keys have their real lengths, so that a record of stand-ins has its real size.
            Some(NodeFinding::HostKey(format!("ssh-ed25519 {made_up:A>68}"))),
            has_wireguard.then(|| NodeFinding::WireguardKey(format!("{made_up:A>43}="))),
            Some(NodeFinding::Link(link)),
        ];
        let restarted = allowed.contains(&target.login.node).then_some(NodeFinding::AwaitsRestart(false));
        let prepared = configs.get(&target.pool).map(|config| NodeFinding::Prepared(config.digest.clone()));
        seen.into_iter().flatten().chain(restarted).chain(prepared)
    })
}

pub(super) fn on_claim(inventory: &mut Inventory, subject: &Subject) {
    if let Some(facts) = facts_of(inventory, subject) {
        facts.host.open_attempts = facts.host.open_attempts.saturating_add(1);
    }
}

pub(super) fn on_outcome(inventory: &mut Inventory, subject: &Subject, outcome: &Outcome) {
    if let Some(facts) = facts_of(inventory, subject) {
        facts.host.open_attempts = facts.host.open_attempts.saturating_sub(1);
    }
    note_answer(inventory, subject, outcome);
}
