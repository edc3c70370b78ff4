//! Runs a pool's playbooks on a node, at one of three moments of its life.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use keelson_model::{
    blueprint::{Node, Pool},
    inventory::Inventory,
    job::{HostAction, Playbooks},
    report::Outcome,
    work::{Step, Subject, Work, Worker},
};

use super::{
    context::{AnyJob, JobContext},
    kind::{Lock, TaskKind, facts_of},
    pass::Pass,
};
use crate::desired::node::awaits_hook;

pub static BEFORE_JOIN: TaskKind = TaskKind {
    is_needed: |need| need.is_wanted_node(),
    on_outcome: |inventory, subject, outcome| note_run(Step::BeforeJoin, inventory, subject, outcome),
    ..hook(Step::BeforeJoin)
};

pub static AFTER_JOIN: TaskKind = TaskKind {
    is_needed: |need| need.is_wanted_node(),
    on_outcome: |inventory, subject, outcome| note_run(Step::AfterJoin, inventory, subject, outcome),
    ..hook(Step::AfterJoin)
};

pub static BEFORE_REMOVAL: TaskKind = TaskKind {
    is_needed: |need| !need.is_wanted_node(),
    outlasts_deletion: true,
    on_outcome: |inventory, subject, outcome| note_run(Step::BeforeRemoval, inventory, subject, outcome),
    ..hook(Step::BeforeRemoval)
};

const fn hook(step: Step) -> TaskKind {
    TaskKind { job, ..TaskKind::new(step, Worker::Ansibler, Lock::Host) }
}

/// Whether the node is past the hook. It asks for the step if the answer is no.
pub fn is_done(pass: &mut Pass, hook: &'static TaskKind, pool: &Pool, node: &Node) -> bool {
    let is_due = awaits_hook(hook.step, pool, pass.inventory.of(node));
    if is_due {
        pass.schedule.want(hook, node.subject());
    }
    !is_due
}

fn job(context: &JobContext, work: &Work) -> Result<AnyJob> {
    let (nodes, mut pools) = (context.nodes(work), BTreeMap::new());
    for (pool, _) in &nodes {
        let hooks = pool.bootstrap.hooks.as_ref().context("the pool has no hooks any more")?;
        let (repository, folder) = context.keyring.playbooks(&hooks.templates_ref)?;
        let files = pool.playbooks(work.step).to_vec();
        pools.insert(pool.id.clone(), Playbooks { repository, folder, files, group: pool.name.clone() });
    }
    context.on_hosts(HostAction::RunPlaybooks { pools, skip_unreachable: work.step == Step::BeforeRemoval }, &nodes)
}

fn note_run(step: Step, inventory: &mut Inventory, subject: &Subject, outcome: &Outcome) {
    if let Some(facts) = facts_of(inventory, subject).filter(|_| *outcome == Outcome::Done) {
        facts.host.hooks.insert(step);
    }
}
