//! When a node counts as dead: neither Kubernetes nor SSH has heard from it for the whole time allowed.

use jiff::{SignedDuration, Timestamp};
use keelson_model::{
    blueprint::{KubeadmBlueprint, Node, Pool, RepairHold},
    failure::{Failure, FailureKind},
    inventory::Inventory,
    spec::Role,
    work::{Step, Subject},
};

use crate::input::Input;

/// What an attempt to reach a host may take beyond its back-off: the wait for a worker, and the dialling itself.
const SLOWEST_ATTEMPT: SignedDuration = SignedDuration::from_secs(90);

/// The latest step that found the node's host unreachable, unless the host has answered since.
pub fn unreachable<'a>(node: &Node, inventory: &'a Inventory) -> Option<&'a Failure> {
    let own = inventory.failures.of(&node.subject()).map(|(_, failure)| failure);
    own.filter(|failure| failure.kind == FailureKind::Unreachable).max_by_key(|failure| failure.at)
}

/// Until a node has started, only SSH can tell.
pub fn is_silent(node: &Node, inventory: &Inventory) -> bool {
    let facts = inventory.of(node);
    if facts.has_started() { facts.health.is_silent() } else { unreachable(node, inventory).is_some() }
}

/// Whether something fails that the loss of the node's machine, or a new address, would explain.
pub fn may_be_gone(pool: &Pool, node: &Node, inventory: &Inventory) -> bool {
    let is_of_packages = |step| matches!(step, Step::CheckUpdates | Step::Patch);
    let fails = |subject: &Subject| {
        inventory.failures.of(subject).any(|(step, failure)| !failure.kind.is_wait() && !is_of_packages(step))
    };
    !inventory.failures.is_empty()
        && (fails(&node.subject()) || (pool.role != Role::Compute && fails(&Subject::Cluster)))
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
    let since = attempt.unreachable_since().max(facts.health.silent_since())?.max(not_before);
    let end = since.checked_add(input.intervals.repair).ok()?;
    let last_look = match pool.role {
        _ if !facts.has_started() => Some(attempt.at),
        Role::Balancer => inventory.probed_at,
        _ => inventory.observed_at,
    };
    (attempt.at >= end && last_look >= Some(end)).then_some(end)
}

/// Since when the node has counted as dead.
pub fn dead_since(cluster: &KubeadmBlueprint, pool: &Pool, node: &Node, input: &Input) -> Option<Timestamp> {
    match cluster.repair_holds.get(&node.name) {
        Some(RepairHold::InForce) => None,
        Some(RepairHold::LiftedAt(at)) => overdue_since(pool, node, *at, input),
        None => overdue_since(pool, node, Timestamp::MIN, input),
    }
}

pub fn is_dead(cluster: &KubeadmBlueprint, pool: &Pool, node: &Node, input: &Input) -> bool {
    is_missing(node, input.inventory) || dead_since(cluster, pool, node, input).is_some()
}

/// The provider's word needs no time to confirm it.
pub fn is_missing(node: &Node, inventory: &Inventory) -> bool {
    inventory.of(node).removal.is_missing
}

/// Whether the node may go with no drain: it is dead, and its host has failed to answer just now.
pub fn is_confirmed(cluster: &KubeadmBlueprint, pool: &Pool, node: &Node, input: &Input) -> bool {
    let is_recent = |attempt: &Failure| input.now.duration_since(attempt.at) <= input.intervals.recheck;
    is_missing(node, input.inventory)
        || (is_dead(cluster, pool, node, input) && unreachable(node, input.inventory).is_some_and(is_recent))
}

/// The last check before the machine of a failed node is given up for good.
pub fn may_give_up(cluster: &KubeadmBlueprint, pool: &Pool, node: &Node, input: &Input) -> bool {
    let has_answered = |since| has_provider_answered(pool, node, since, input.inventory);
    is_missing(node, input.inventory)
        || (dead_since(cluster, pool, node, input).is_some_and(has_answered)
            && is_confirmed(cluster, pool, node, input)
            && !may_be_shut_out(cluster, pool, input.inventory))
}

/// Only SSH tells of a load balancer, so a wrong `sshSources` looks like its death until another of its pool answers.
fn may_be_shut_out(cluster: &KubeadmBlueprint, pool: &Pool, inventory: &Inventory) -> bool {
    pool.role == Role::Balancer
        && !cluster.node_settings.ssh_sources.is_empty()
        && pool.wanted_nodes().next().is_some()
        && !pool.wanted_nodes().any(|other| inventory.of(other).health.is_ready())
}

/// A deletion that waited for a provider's outage to end would strike a machine that is back by then.
pub fn has_provider_answered(pool: &Pool, node: &Node, since: Timestamp, inventory: &Inventory) -> bool {
    let mut staying = pool.nodes.iter().filter(|other| other.is_wanted());
    let has_successor = staying.all(|other| inventory.of(other).machine.is_some());
    has_successor || pool.stack_of(node).and_then(|stack| inventory.provisioned_at.get(stack)) >= Some(&since)
}
