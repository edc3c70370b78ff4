//! Whose turn it is to be restarted, upgraded or let go. This file finds the candidates, and the gate admits them.

mod departure;
pub mod gate;

use std::collections::BTreeSet;

use anyhow::Result;
use keelson_model::{
    blueprint::{
        KubeadmBlueprint, Node, Pool,
        lifecycle::{Event, Maintenance},
    },
    inventory::Inventory,
    names::PoolId,
    spec::Role,
    work::Step,
};

use self::gate::{Disruption, Gate, Turn};
use crate::{
    desired::node::{is_outdated, may_restart},
    input::Input,
    schedule::Schedule,
};

pub fn take_turns(
    cluster: &mut KubeadmBlueprint,
    input: &Input,
    understaffed: &BTreeSet<PoolId>,
    schedule: &mut Schedule,
) -> Result<()> {
    let inventory = input.inventory;
    let under_way =
        cluster.nodes().filter_map(|(pool, node)| Some((node, turn_under_way(pool, node, inventory, schedule)?)));
    let mut gate = Gate::new(cluster, input, understaffed, under_way);
    for pool in &cluster.pools {
        let leaving = pool.nodes.iter().filter(|node| node.retiring().is_some());
        gate.admit(pool, Disruption::Departure, leaving.collect(), schedule);
    }
    for pool in cluster.pools_of(Role::Control).chain(cluster.pools_of(Role::Compute)) {
        for work in [Maintenance::Upgrade, Maintenance::Restart] {
            let due = pool.nodes.iter().filter(|node| is_due(work, pool, node, inventory));
            gate.admit(pool, Disruption::Maintenance(work), due.collect(), schedule);
        }
    }
    let mut turns = gate.into_turns();
    for node in cluster.nodes_mut() {
        let event = match turns.remove(&node.name) {
            Some(Turn::Working(work)) => Event::BeginMaintenance(work),
            Some(Turn::Returning(_)) => Event::AwaitReturn,
            Some(Turn::Leaving) => Event::Admit,
            None if node.maintenance().is_some() => Event::EndMaintenance,
            None if node.lifecycle.is_draining() => Event::Defer,
            None => continue,
        };
        node.transition(event)?;
    }
    Ok(())
}

fn is_due(work: Maintenance, pool: &Pool, node: &Node, inventory: &Inventory) -> bool {
    let facts = inventory.of(node);
    node.lifecycle.has_arrived()
        && match work {
            Maintenance::Upgrade => is_outdated(facts, &pool.version),
            Maintenance::Restart => facts.host.awaits_restart && !may_restart(node, facts),
        }
}

/// Maintenance that has begun is carried on until the node is at work again.
fn turn_under_way(pool: &Pool, node: &Node, inventory: &Inventory, schedule: &Schedule) -> Option<Turn> {
    let is_outdated = || is_outdated(inventory.of(node), &pool.version);
    // It was to be replaced after a failed upgrade, and is now kept after all.
    if node.lifecycle.has_arrived() && inventory.has_failed(Step::Upgrade, node) && is_outdated() {
        return Some(Turn::Working(Maintenance::Upgrade));
    }
    let ((work, _), facts) = (node.maintenance()?, inventory.of(node));
    let (is_due, step) = match work {
        Maintenance::Upgrade => (is_outdated(), Step::Upgrade),
        Maintenance::Restart => (facts.host.awaits_restart, Step::Prepare),
    };
    // A failure halts the rollout until an attempt succeeds, even if the node seems to have the change.
    if is_due || schedule.is_running(step, &node.subject()) || inventory.has_failed(step, node) {
        Some(Turn::Working(work))
    } else {
        (!facts.is_at_work()).then_some(Turn::Returning(work))
    }
}
