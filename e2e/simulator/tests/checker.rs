//! The checker can fail: each test spoils the planner's output in one way, and some seed must catch it.
#![cfg(test)]

use keelson_model::{
    blueprint::{Duty, Fate, Retirement},
    spec::Role,
};
use keelson_simulator::{Options, Record, simulate};

fn is_caught(sabotage: fn(&mut Record), as_what: &str) {
    let options = Options { sabotage: Some(sabotage), ..Options::default() };
    let violations = (0..200).filter_map(|seed| simulate(seed, options).err());
    assert!(violations.map(|violation| violation.to_string()).any(|violation| violation.contains(as_what)));
}

#[test]
fn a_seed_replays_exactly() {
    assert_eq!(simulate(1, Options::default()).unwrap(), simulate(1, Options::default()).unwrap());
}

#[test]
fn removing_a_healthy_worker_is_caught() {
    let sabotage = |record: &mut Record| {
        let workers = record
            .blueprint
            .pools
            .iter_mut()
            .filter(|pool| pool.role == Role::Compute)
            .flat_map(|pool| &mut pool.nodes);
        workers
            .filter(|node| record.ready && node.fate == Fate::Keep)
            .take(1)
            .for_each(|node| node.fate = Fate::Retire(Retirement::Chosen));
    };
    is_caught(sabotage, "the wanted node");
}

#[test]
fn replacing_a_node_for_a_short_silence_is_caught() {
    let sabotage = |record: &mut Record| {
        let silences = record.inventory.nodes.values_mut().flat_map(|facts| &mut facts.silent_since);
        let attempts = record.inventory.setbacks.iter_mut().flat_map(|setback| &mut setback.unreachable_since);
        silences.chain(attempts).for_each(|since| *since = jiff::Timestamp::UNIX_EPOCH);
    };
    is_caught(sabotage, "the wanted node");
}

#[test]
fn counting_the_time_of_a_hold_towards_a_nodes_death_is_caught() {
    is_caught(|record| record.blueprint.repair_holds.clear(), "for an outage that has ended");
}

#[test]
fn skipping_the_drain_is_caught() {
    let sabotage = |record: &mut Record| {
        let workers = record
            .blueprint
            .pools
            .iter_mut()
            .filter(|pool| pool.role == Role::Compute)
            .flat_map(|pool| &mut pool.nodes);
        workers.filter(|node| node.duty == Duty::Leaving).for_each(|node| node.fate = Fate::Remove);
    };
    is_caught(sabotage, "with its pods on it");
}

#[test]
fn destroying_a_control_node_that_is_still_in_etcd_is_caught() {
    let sabotage = |record: &mut Record| {
        record
            .blueprint
            .nodes_mut()
            .filter(|node| node.fate == Fate::LeaveEtcd)
            .for_each(|node| node.fate = Fate::Remove);
        record.tasks.retain(|task| task.pending.step != keelson_model::work::Step::LeaveEtcd);
    };
    is_caught(sabotage, "cost etcd its quorum");
}

#[test]
fn giving_an_address_twice_is_caught() {
    let sabotage = |record: &mut Record| {
        let first = record.blueprint.nodes().next().map(|(_, node)| node.address);
        record.blueprint.nodes_mut().skip(4).zip(first).for_each(|(node, address)| node.address = address);
    };
    is_caught(sabotage, "two nodes have one address");
}

#[test]
fn upgrading_a_whole_pool_at_once_is_caught() {
    let sabotage = |record: &mut Record| {
        for pool in record.blueprint.pools.iter_mut().filter(|pool| pool.role == Role::Compute) {
            if pool.nodes.iter().any(|node| node.duty == Duty::Upgrading) {
                pool.nodes.iter_mut().for_each(|node| node.duty = Duty::Upgrading);
            }
        }
    };
    is_caught(sabotage, "the disruption is too great");
}

#[test]
fn forgetting_a_machine_is_caught() {
    let sabotage = |record: &mut Record| {
        record.blueprint.pools.iter_mut().for_each(|pool| pool.nodes.retain(|node| node.fate != Fate::Remove));
    };
    is_caught(sabotage, "has leaked");
}
