//! Replaces dynamic nodes that are dead, a few at a time, and keeps those that come back in time.

use jiff::Timestamp;
use keelson_model::{
    blueprint::{Blueprint, Fate, Node, Pool, RepairHold, Retirement},
    inventory::Inventory,
    work::{Step, Subject, WaitReason},
};

use crate::{Input, death, goal, schedule::Schedule};

const FAILED: Fate = Fate::Retire(Retirement::Failed);

/// Why no node is replaced, and the way out.
type Obstacle = (String, &'static str);

pub fn follow_health(blueprint: &mut Blueprint, input: &Input, schedule: &mut Schedule) {
    let inventory = input.inventory;
    for node in blueprint.nodes_mut().filter(|node| is_failed_member(node, inventory)) {
        if !death::is_silent(node, inventory) || death::unreachable(node, inventory).is_none() {
            node.fate = Fate::Keep;
        }
    }
    for pool in blueprint.pools.iter_mut().filter(|pool| pool.under_repair > 0) {
        pool.under_repair = pool.under_repair.min(unfinished_repairs(pool, inventory));
    }
    let common = common_obstacle(blueprint, inventory);
    let under_way: usize = blueprint.pools.iter().map(|pool| pool.under_repair).sum();
    let mut allowed = blueprint.care.repairs_at_once.saturating_sub(under_way);
    let earlier_holds = std::mem::take(&mut blueprint.repair_holds);
    for (pool_index, node_index) in silent_nodes(blueprint, inventory) {
        let (pool, node) = (&blueprint.pools[pool_index], &blueprint.pools[pool_index].nodes[node_index]);
        let is_candidate = pool.dynamic.is_some() && node.fate == Fate::Keep;
        let obstacle = match &common {
            Some(obstacle) if is_candidate || node.fate == FAILED => Some(obstacle.clone()),
            None if is_candidate && allowed == 0 => Some((
                format!("`repair.maxAtOnce` is {}", blueprint.care.repairs_at_once),
                "wait for other repairs, or raise it",
            )),
            _ => None,
        };
        let hold = match earlier_holds.get(&node.name) {
            _ if obstacle.is_some() || death::went_unwatched(node, input) => Some(RepairHold::InForce),
            Some(RepairHold::InForce) => Some(RepairHold::LiftedAt(input.now)),
            earlier => earlier.copied(),
        };
        blueprint.repair_holds.extend(hold.map(|hold| (node.name.clone(), hold)));
        if let Some((cause, way_out)) = obstacle {
            if death::overdue_since(pool, node, Timestamp::MIN, input).is_some() {
                let blocker = format!("it is not replaced, since {cause}");
                schedule.wait((&node.name).into(), WaitReason::RepairHeld, blocker, way_out);
            }
        } else if is_candidate && death::is_dead(blueprint, pool, node, input) {
            let pool = &mut blueprint.pools[pool_index];
            pool.nodes[node_index].fate = FAILED;
            pool.under_repair += 1;
            allowed -= 1;
        } else if is_failed_member(node, inventory)
            && death::dead_since(blueprint, pool, node, input)
                .is_some_and(|since| !has_provider_answered(pool, node, since, inventory))
        {
            let blocker = "its machine stays until its provider answers, since both may be in one outage";
            let way_out = "wait, or mend the provider's Secret; if the provider is gone for good, drop the pool";
            schedule.wait((&node.name).into(), WaitReason::RepairHeld, blocker, way_out);
        }
    }
}

/// While a cluster is paused, no silence counts.
pub fn hold_all(blueprint: &mut Blueprint, inventory: &Inventory) {
    let silent = blueprint.nodes().filter(|(_, node)| death::is_silent(node, inventory));
    blueprint.repair_holds = silent.map(|(_, node)| (node.name.clone(), RepairHold::InForce)).collect();
}

/// Such a node is never drained, so that it can carry on if it comes back.
pub fn is_failed_member(node: &Node, inventory: &Inventory) -> bool {
    node.fate == FAILED && inventory.of(node).joined
}

/// The last check before the machine of a failed member is given up for good.
pub fn may_give_up(blueprint: &Blueprint, pool: &Pool, node: &Node, input: &Input) -> bool {
    death::dead_since(blueprint, pool, node, input)
        .is_some_and(|since| has_provider_answered(pool, node, since, input.inventory))
        && death::is_confirmed(blueprint, pool, node, input)
}

/// A deletion that waited for a provider's outage to end would strike a machine that is back by then.
fn has_provider_answered(pool: &Pool, node: &Node, since: Timestamp, inventory: &Inventory) -> bool {
    let mut staying = pool.nodes.iter().filter(|other| other.fate == Fate::Keep);
    let has_successor = staying.all(|other| inventory.of(other).machine.is_some());
    has_successor || pool.stack_of(node).and_then(|stack| inventory.provisioned_at.get(stack)) >= Some(&since)
}

/// By the positions of their pools, and their own.
fn silent_nodes(blueprint: &Blueprint, inventory: &Inventory) -> Vec<(usize, usize)> {
    let mut silent = Vec::new();
    for (pool_index, pool) in blueprint.pools.iter().enumerate() {
        for (node_index, node) in pool.nodes.iter().enumerate() {
            if node.fate != Fate::Remove && death::is_silent(node, inventory) {
                silent.push((pool_index, node_index));
            }
        }
    }
    silent
}

fn common_obstacle(blueprint: &Blueprint, inventory: &Inventory) -> Option<Obstacle> {
    let kept = || blueprint.nodes().filter(|(pool, node)| pool.dynamic.is_some() && node.fate == Fate::Keep);
    let (silent, all) = (kept().filter(|(_, node)| death::is_silent(node, inventory)).count(), kept().count());
    if inventory.setback(Step::Observe, &Subject::Cluster).is_some() || blueprint.restore().is_some() {
        Some(("the cluster's API cannot be read".to_owned(), "mend the control plane, or restore it"))
    } else if inventory.etcd_alarm.is_some() {
        Some(("etcd takes no writes, so no kubelet can report".to_owned(), "clear etcd's alarm"))
    } else if silent >= 2 && 3 * silent >= all {
        let cause = format!("{silent} of {all} dynamic nodes are silent together");
        Some((cause, "find the common cause, or delete the machines"))
    } else {
        None
    }
}

/// No more can be under way than there are successors still arriving, or failed nodes still going.
fn unfinished_repairs(pool: &Pool, inventory: &Inventory) -> usize {
    let is_arriving = |node: &&Node| {
        node.fate == Fate::Keep && !goal::is_in_service(inventory.of(node)) && !death::is_silent(node, inventory)
    };
    // A machine that is kept for its data may stay for weeks, and must not use up the cap meanwhile.
    let is_going = |node: &&Node| node.fate != Fate::Keep && inventory.of(node).sole_copies().is_none();
    pool.nodes.iter().filter(is_arriving).count().max(pool.nodes.iter().filter(is_going).count())
}
