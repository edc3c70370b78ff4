//! The next step of each add-on, and which of them it cannot be ready without.

use std::collections::BTreeSet;

use keelson_manifest::TaintEffect;
use keelson_model::{
    addon::{Addon, Handling},
    blueprint::{Blueprint, Pool},
    inventory::Inventory,
    metadata::NodeMetadata,
    names::AddonName,
    spec::{ClusterSpec, Role},
    work::{Step, Subject, WaitReason},
};

use crate::{
    built_in::{CILIUM, LONGHORN},
    goal,
    schedule::Schedule,
};

/// Sources are polled even while the cluster's API cannot be reached.
pub fn tend(
    spec: &ClusterSpec,
    blueprint: &Blueprint,
    inventory: &Inventory,
    is_reachable: bool,
    schedule: &mut Schedule,
) {
    for (name, poll) in &blueprint.polls {
        let facts = inventory.of_addon(name);
        let last = facts.head.as_ref().filter(|_| facts.head_of(poll).is_some());
        if last.is_none_or(|last| schedule.has_passed(last.at, poll.interval)) {
            schedule.want_quietly(Step::Poll, name.into());
        }
    }
    for (name, addon) in blueprint.addons.iter().filter(|_| is_reachable) {
        let facts = inventory.of_addon(name);
        let next = match &facts.deployed {
            _ if addon.is_leaving => (!outlasts_another(blueprint, name, addon)).then_some(Step::Withdraw),
            _ if has_nowhere_to_run(blueprint, inventory, name) => None,
            Some(deployed) if facts.has(addon) => {
                let interval = addon.handling.interval.unwrap_or(schedule.intervals().refresh);
                schedule.has_passed(deployed.at, interval).then_some(Step::Inspect)
            }
            _ => missing_dependency(blueprint, inventory, name, &addon.handling).is_none().then_some(Step::Deploy),
        };
        match next {
            Some(step) if is_required(spec, name, addon) => drop(schedule.want_alone(step, name.into())),
            // A Bundle's troubles are in its own status, and do not make the cluster unready.
            Some(step) => schedule.want_quietly(step, name.into()),
            None => {}
        }
    }
}

pub fn drop_withdrawn(blueprint: &mut Blueprint, inventory: &Inventory) {
    blueprint.addons.retain(|name, addon| {
        !(addon.is_leaving && (addon.handling.keeps_objects || inventory.of_addon(name).withdrawn))
    });
}

pub fn is_blueprint(spec: &ClusterSpec, name: &AddonName) -> bool {
    spec.blueprint.as_ref().is_some_and(|blueprint| blueprint.bundle == name.as_str())
}

fn is_required(spec: &ClusterSpec, name: &AddonName, addon: &Addon) -> bool {
    addon.content.bundle.is_none() || is_blueprint(spec, name)
}

fn has_nowhere_to_run(blueprint: &Blueprint, inventory: &Inventory, name: &AddonName) -> bool {
    let is_open = |pool: &&Pool| {
        pool.role == Role::Compute
            && NodeMetadata::of_pool(pool).taints.iter().all(|taint| taint.effect == TaintEffect::PreferNoSchedule)
    };
    let mut workers = blueprint.pools.iter().filter(is_open).flat_map(|pool| &pool.nodes);
    name.as_str() == LONGHORN && !workers.any(|node| goal::is_in_service(inventory.of(node)))
}

pub fn missing_dependency(
    blueprint: &Blueprint,
    inventory: &Inventory,
    name: &AddonName,
    handling: &Handling,
) -> Option<AddonName> {
    // Not its health: its pods run on every host, and one that is dead must hold up nothing.
    let network = Some(AddonName::from(CILIUM)).filter(|cilium| {
        cilium != name && blueprint.addons.contains_key(cilium) && !inventory.of_addon(cilium).was_ever_applied()
    });
    let is_deployed =
        |other: &AddonName| blueprint.addons.get(other).is_some_and(|addon| inventory.of_addon(other).has(addon));
    network.or_else(|| handling.after.iter().find(|other| !is_deployed(other)).cloned())
}

/// Whether an add-on that depends on this one is leaving too. Those in a circle wait for none of it.
fn outlasts_another(blueprint: &Blueprint, name: &AddonName, addon: &Addon) -> bool {
    let (mut needed, mut unvisited) = (BTreeSet::new(), Vec::from_iter(&addon.handling.after));
    while let Some(next) = unvisited.pop() {
        if needed.insert(next) {
            unvisited.extend(blueprint.addons.get(next).into_iter().flat_map(|addon| &addon.handling.after));
        }
    }
    let mut leaving = blueprint.addons.iter().filter(|(_, other)| other.is_leaving);
    leaving.any(|(other, addon)| addon.handling.after.contains(name) && !needed.contains(other))
}

pub fn built_ins_are_ready(blueprint: &Blueprint, inventory: &Inventory) -> bool {
    let mut own = blueprint.addons.iter().filter(|(_, addon)| addon.content.bundle.is_none());
    own.all(|(name, addon)| inventory.of_addon(name).has(addon) || has_nowhere_to_run(blueprint, inventory, name))
}

pub fn await_blueprint(spec: &ClusterSpec, blueprint: &Blueprint, inventory: &Inventory, schedule: &mut Schedule) {
    let Some(wanted) = spec.blueprint.as_ref().filter(|_| inventory.initialised && !blueprint.destroying) else {
        return;
    };
    let name = AddonName::from(wanted.bundle.as_str());
    let facts = inventory.of_addon(&name);
    let blocker = match blueprint.addons.get(&name).filter(|addon| !addon.is_leaving && addon.pinned == wanted.version)
    {
        None => "the cluster has not been given this version of its blueprint",
        Some(addon) if !facts.has(addon) => "the blueprint is not applied and healthy yet",
        Some(addon) if addon.handling.keeps_drift && !facts.drifted.is_empty() => {
            "the blueprint's objects were modified"
        }
        Some(_) => return,
    };
    let way_out = format!("create Bundle {name} beside the manifest, or see its status");
    schedule.wait(Subject::Addon(name), WaitReason::BlueprintNotReady, blocker, way_out);
}
