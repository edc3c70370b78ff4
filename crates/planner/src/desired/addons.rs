//! Which add-ons can be deployed now, and which of them a cluster cannot be ready without.

use std::collections::BTreeSet;

use keelson_model::{
    addon::{Addon, Handling},
    blueprint::Blueprint,
    inventory::Inventory,
    names::AddonName,
    spec::{ClusterSpec, Role},
};

pub const CILIUM: &str = "cilium";
pub const LONGHORN: &str = "longhorn";

pub fn is_blueprint(spec: &ClusterSpec, name: &AddonName) -> bool {
    spec.blueprint.as_ref().is_some_and(|blueprint| blueprint.bundle == name.as_str())
}

pub fn is_required(spec: &ClusterSpec, name: &AddonName, addon: &Addon) -> bool {
    addon.content.bundle.is_none() || is_blueprint(spec, name)
}

pub fn has_nowhere_to_run(blueprint: &Blueprint, inventory: &Inventory, name: &AddonName) -> bool {
    let mut workers = blueprint.pools().iter().filter(|pool| pool.role == Role::Compute).flat_map(|pool| &pool.nodes);
    name.as_str() == LONGHORN && !workers.any(|node| inventory.of(node).is_at_work())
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

/// Whether an add-on that depends on this one is leaving too. Add-ons that depend on each other do not wait.
pub fn outlasts_another(blueprint: &Blueprint, name: &AddonName, addon: &Addon) -> bool {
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
