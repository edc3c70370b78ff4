//! Deploys an add-on, inspects it for drift, or withdraws it.
//!
//! The three share a job, which has whatever the add-on is when it is claimed.

use anyhow::{Context, Result};
use keelson_model::{
    addon::AddonFinding,
    blueprint::Blueprint,
    inventory::Inventory,
    job::{AddonJob, KuberAction},
    names::AddonName,
    report::{Finding, Outcome},
    wait::{Wait, WaitReason},
    work::{Step, Subject, Work, Worker},
};

use super::{
    context::{AnyJob, JobContext},
    kind::{Lock, Need, TaskKind},
};
use crate::{desired::addons, input::Input, schedule::Schedule};

pub static DEPLOY: TaskKind =
    TaskKind { is_needed: |need| is_leaving(need) == Some(false), on_outcome, ..addon(Step::Deploy) };

pub static INSPECT: TaskKind = TaskKind {
    is_routine: true,
    is_needed: |need| is_leaving(need) == Some(false),
    on_outcome,
    ..addon(Step::Inspect)
};

pub static WITHDRAW: TaskKind = TaskKind { is_needed: |need| is_leaving(need) == Some(true), ..addon(Step::Withdraw) };

const fn addon(step: Step) -> TaskKind {
    TaskKind { job, expected, ..TaskKind::new(step, Worker::Kuber, Lock::KubernetesObject) }
}

pub fn keep_current(blueprint: &Blueprint, input: &Input, schedule: &mut Schedule) {
    let inventory = input.inventory;
    for (name, addon) in &blueprint.addons {
        let facts = inventory.of_addon(name);
        let next = match &facts.deployed {
            _ if addon.is_leaving => (!addons::outlasts_another(blueprint, name, addon)).then_some(&WITHDRAW),
            _ if addons::has_nowhere_to_run(blueprint, inventory, name) => None,
            Some(deployed) if facts.has(addon) => {
                let interval = addon.handling.interval.unwrap_or(input.intervals.refresh);
                schedule.has_passed(deployed.at, interval).then_some(&INSPECT)
            }
            _ => addons::missing_dependency(blueprint, inventory, name, &addon.handling).is_none().then_some(&DEPLOY),
        };
        match next {
            Some(kind) if addons::is_required(input.spec, name, addon) => _ = schedule.want(kind, name.into()),
            // A Bundle's troubles are in its own status, and do not make the cluster unready.
            Some(kind) => schedule.want_quietly(kind, name.into()),
            None => {}
        }
    }
}

/// A cluster is not ready without the Bundle that its field `blueprint` names.
pub fn await_blueprint(blueprint: &Blueprint, input: &Input, schedule: &mut Schedule) {
    let is_running = input.inventory.is_initialised() && !blueprint.is_destroying();
    let Some(wanted) = input.spec.blueprint.as_ref().filter(|_| is_running) else { return };
    let name = AddonName::from(wanted.bundle.as_str());
    let facts = input.inventory.of_addon(&name);
    let given = blueprint.addons.get(&name).filter(|addon| !addon.is_leaving && addon.pinned == wanted.version);
    let blocker = match given {
        None => "the cluster has not been given this version of its blueprint",
        Some(addon) if !facts.has(addon) => "the blueprint is not applied and healthy yet",
        Some(addon) if addon.handling.keeps_drift && !facts.drifted.is_empty() => {
            "the blueprint's objects were modified"
        }
        Some(_) => return,
    };
    let remedy = format!("create Bundle {name} beside the manifest, or see its status");
    schedule.wait(Wait::new(Subject::Addon(name), WaitReason::BlueprintNotReady, blocker, remedy));
}

/// `None` if the cluster no longer has the add-on.
fn is_leaving(need: &Need) -> Option<bool> {
    Some(need.blueprint.addons.get(need.subject.addon()?)?.is_leaving)
}

fn job(context: &JobContext, work: &Work) -> Result<AnyJob> {
    let JobContext { blueprint, inventory, keyring, .. } = context;
    let name = work.subjects.iter().find_map(Subject::addon).context("the task names no add-on")?;
    let addon = blueprint.addons.get(name).context("the cluster no longer has the add-on")?;
    let job = AddonJob {
        name: name.clone(),
        addon: addon.clone(),
        digest: addon.content.digest(),
        is_deployed: inventory.of_addon(name).has(addon),
        is_failing: inventory.failure(work.step, &name.into()).is_some_and(|failure| !failure.kind.is_wait()),
        login: addon.content.source.url().and_then(|url| keyring.source_login(url)),
        others: blueprint.addons.keys().filter(|other| *other != name).cloned().collect(),
    };
    context.in_cluster(KuberAction::Addon(Box::new(job)), &[])
}

fn expected(job: &AnyJob) -> Vec<Finding> {
    let Some(KuberAction::Addon(job)) = job.kuber_action() else { return Vec::new() };
    let findings = match job.addon.is_leaving {
        true => vec![AddonFinding::Withdrawn],
        false => vec![AddonFinding::Tried(job.digest.clone()), AddonFinding::Deployed(job.digest.clone())],
    };
    findings.into_iter().map(|finding| Finding::Addon(job.name.clone(), finding)).collect()
}

/// A success of either step shows that the add-on is as it should be.
fn on_outcome(inventory: &mut Inventory, subject: &Subject, outcome: &Outcome) {
    if *outcome == Outcome::Done {
        [Step::Deploy, Step::Inspect, Step::Withdraw]
            .into_iter()
            .for_each(|step| inventory.clear_failure(step, subject));
    }
}
