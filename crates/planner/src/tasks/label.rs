//! Gives a Node its labels, annotations and taints. Until then its startup taint or its cordon keeps pods away.

use std::collections::BTreeMap;

use anyhow::Result;
use keelson_model::{
    WithDigest,
    blueprint::Node,
    inventory::{Inventory, Scheduling},
    job::KuberAction,
    report::{Finding, NodeFinding},
    work::{Step, Subject, Work, Worker},
};

use super::{
    context::{AnyJob, JobContext},
    kind::{Lock, TaskKind, facts_of},
    pass::Pass,
};
use crate::desired::goal::Goal;

pub static TASK: TaskKind = TaskKind {
    job,
    expected,
    is_needed: |need| need.is_wanted_node(),
    on_claim,
    ..TaskKind::new(Step::Label, Worker::Kuber, Lock::KubernetesObject)
};

pub fn keep_current(pass: &mut Pass, goal: &Goal, node: &Node) {
    if pass.api_servers.is_empty() {
        return;
    }
    let facts = pass.inventory.of(node);
    let applied = facts.member.labelled().filter(|_| goal.is_labelled(facts));
    let is_due = applied.is_none_or(|applied| pass.schedule.has_passed(applied.at, pass.input.intervals.refresh));
    // A node that takes no pods can be restarted without waiting for its turn, so that comes first.
    let restarts_first = facts.host.awaits_restart
        && facts.member.labelled().is_none()
        && !pass.inventory.has_failed(Step::Prepare, node);
    if is_due && !restarts_first && facts.health.unregistered_at().is_none() {
        pass.schedule.want(&TASK, node.subject());
    }
}

fn job(context: &JobContext, work: &Work) -> Result<AnyJob> {
    let (nodes, mut metadata) = (context.nodes(work), BTreeMap::new());
    for of_pool in nodes.chunk_by(|(one, _), (other, _)| std::ptr::eq(*one, *other)) {
        let wanted = of_pool.first().map(|(pool, _)| WithDigest::from(pool.node_metadata()));
        metadata.extend(of_pool.iter().filter_map(|(_, node)| Some((node.name.clone(), wanted.clone()?))));
    }
    context.in_cluster(KuberAction::Label(metadata), &nodes)
}

fn expected(job: &AnyJob) -> Vec<Finding> {
    let Some(KuberAction::Label(metadata)) = job.kuber_action() else { return Vec::new() };
    let labelled = |wanted: &WithDigest<_>| NodeFinding::Labelled(wanted.digest.clone());
    metadata.iter().map(|(name, wanted)| Finding::Node(name.clone(), labelled(wanted))).collect()
}

/// It uncordons the node, so whatever was done towards its removal must be done again.
fn on_claim(inventory: &mut Inventory, subject: &Subject) {
    if let Some(facts) = facts_of(inventory, subject) {
        if facts.member.drained_at().is_some() {
            facts.member.scheduling = Scheduling::Unknown;
        }
        facts.host.hooks.remove(&Step::BeforeRemoval);
    }
    inventory.clear_failure(Step::Drain, subject);
}
