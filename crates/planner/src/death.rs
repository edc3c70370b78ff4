//! When a node counts as dead: neither Kubernetes nor SSH has heard from it for the whole time allowed.

use jiff::{SignedDuration, Timestamp};
use keelson_model::{
    blueprint::{Blueprint, Node, Pool, RepairHold},
    inventory::{Inventory, Setback},
    spec::Role,
    work::Subject,
};

use crate::Input;

/// What an attempt to reach a host may take beyond its back-off: the wait for a worker, and the dialling itself.
const SLOWEST_ATTEMPT: SignedDuration = SignedDuration::from_secs(90);

/// The latest step that found the node's host unreachable, unless the host has answered since.
pub fn unreachable<'a>(node: &Node, inventory: &'a Inventory) -> Option<&'a Setback> {
    let is_own = |setback: &&Setback| matches!(&setback.subject, Subject::Node(name) if *name == node.name);
    let unanswered = inventory.setbacks.iter().filter(|setback| setback.unreachable_since.is_some());
    unanswered.filter(is_own).max_by_key(|setback| setback.at)
}

/// Until a node has joined, only SSH can tell.
pub fn is_silent(node: &Node, inventory: &Inventory) -> bool {
    let facts = inventory.of(node);
    if facts.joined { facts.silent_since.is_some() } else { unreachable(node, inventory).is_some() }
}

/// Whether Keelson has left the host untried for a while, as when one of its own services was down.
pub fn went_unwatched(node: &Node, input: &Input) -> bool {
    let longest = input.intervals.watch().saturating_add(SLOWEST_ATTEMPT);
    unreachable(node, input.inventory).is_some_and(|last| {
        input.now.duration_since(last.at) > longest
            || last.previous_at.is_some_and(|previous| last.at.duration_since(previous) > longest)
    })
}

/// The end of the time allowed, if both Kubernetes and SSH have found the node silent after it. Holds are left aside.
pub fn overdue_since(pool: &Pool, node: &Node, not_before: Timestamp, input: &Input) -> Option<Timestamp> {
    let (inventory, facts) = (input.inventory, input.inventory.of(node));
    if !is_silent(node, inventory) {
        return None;
    }
    let attempt = unreachable(node, inventory)?;
    let since = attempt.unreachable_since.max(facts.silent_since)?.max(not_before);
    let end = since.checked_add(input.intervals.repair).ok()?;
    let last_look = match pool.role {
        _ if !facts.joined => Some(attempt.at),
        Role::Balancer => inventory.probed_at,
        _ => inventory.dns_ready.as_ref().map(|look| look.at),
    };
    (attempt.at >= end && last_look >= Some(end)).then_some(end)
}

/// Since when the node has counted as dead.
pub fn dead_since(blueprint: &Blueprint, pool: &Pool, node: &Node, input: &Input) -> Option<Timestamp> {
    match blueprint.repair_holds.get(&node.name) {
        Some(RepairHold::InForce) => None,
        Some(RepairHold::LiftedAt(at)) => overdue_since(pool, node, *at, input),
        None => overdue_since(pool, node, Timestamp::MIN, input),
    }
}

pub fn is_dead(blueprint: &Blueprint, pool: &Pool, node: &Node, input: &Input) -> bool {
    dead_since(blueprint, pool, node, input).is_some()
}

/// Whether the node may go with no drain: it is dead, and its host has failed to answer just now.
pub fn is_confirmed(blueprint: &Blueprint, pool: &Pool, node: &Node, input: &Input) -> bool {
    let is_recent = |attempt: &Setback| input.now.duration_since(attempt.at) <= input.intervals.recheck;
    is_dead(blueprint, pool, node, input) && unreachable(node, input.inventory).is_some_and(is_recent)
}
