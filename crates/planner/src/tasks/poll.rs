//! Asks a git server which commit a revision names. It works even while the cluster's API cannot be reached.

use anyhow::{Context, Result};
use keelson_model::{
    addon::AddonFinding,
    blueprint::Blueprint,
    inventory::Inventory,
    job::KuberAction,
    report::Finding,
    work::{Step, Subject, Work, Worker},
};

use super::{
    context::{AnyJob, JobContext},
    kind::{Lock, TaskKind},
};
use crate::schedule::Schedule;

pub static TASK: TaskKind = TaskKind {
    is_routine: true,
    job,
    expected,
    is_needed: |need| need.subject.addon().is_some_and(|name| need.blueprint.polls.contains_key(name)),
    ..TaskKind::new(Step::Poll, Worker::Kuber, Lock::Repository)
};

pub fn keep_current(blueprint: &Blueprint, inventory: &Inventory, schedule: &mut Schedule) {
    for (name, poll) in &blueprint.polls {
        let facts = inventory.of_addon(name);
        let last = facts.head.as_ref().filter(|_| facts.head_of(poll).is_some());
        if last.is_none_or(|last| schedule.has_passed(last.at, poll.interval)) {
            schedule.want_quietly(&TASK, name.into());
        }
    }
}

fn job(context: &JobContext, work: &Work) -> Result<AnyJob> {
    let name = work.subjects.iter().find_map(Subject::addon).context("the task names no add-on")?.clone();
    let poll = context.blueprint.polls.get(&name).context("the cluster no longer follows the source")?.clone();
    let (login, digest) = (context.keyring.source_login(&poll.url), poll.digest());
    context.in_cluster(KuberAction::Poll { name, poll, digest, login }, &[])
}

fn expected(job: &AnyJob) -> Vec<Finding> {
    let Some(KuberAction::Poll { name, poll, digest, .. }) = job.kuber_action() else { return Vec::new() };
    vec![Finding::Addon(name.clone(), AddonFinding::Head(digest.clone(), poll.revision.clone()))]
}
