//! Says why nodes, keys and clusters go, from the difference between two blueprints.

mod upkeep;

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use keelson_model::{
    blueprint::{Adoption, Blueprint, Handover, Pool, Retirement},
    inventory::Inventory,
    names::NodeName,
    rotation::KeyState,
    state::event::{Event, EventReason},
    work::name_some,
};

use crate::input::Input;

/// Nodes of one pool that share a reason share an event.
pub fn between(input: &Input, after: &Blueprint) -> Vec<Event> {
    let before = input.blueprint;
    let event = |reason, message| Event { at: input.now, reason, message };
    if let Some(news) = of_adoption(input, after) {
        return vec![news];
    }
    if after.is_released() {
        let begins =
            (!before.is_released()).then_some((EventReason::ReleasingCluster, "nothing new is started for it"));
        let ends = (before.handover != after.handover && after.handover == Some(Handover::Done))
            .then_some((EventReason::ClusterReleased, "its keys and states are saved, and it runs on by itself"));
        let events = begins.into_iter().chain(ends);
        return events.map(|(reason, state)| event(reason, format!("letting go of {}: {state}", after.id))).collect();
    }
    if after.is_destroying() {
        let begins = !before.is_destroying();
        return Vec::from_iter(begins.then(|| event(EventReason::DestroyingCluster, destruction(input))));
    }
    let (left_before, leave_now) = (departures(before), departures(after));
    let mut events = [of_keys(input, after), upkeep::between(input, after)].concat();
    if left_before == leave_now {
        return events;
    }
    for pool in after.pools() {
        let names = || pool.nodes.iter().map(|node| &node.name);
        let is_news = |name: &&NodeName| leave_now.get(*name) != left_before.get(*name);
        for (retirement, nodes) in by_reason(names().filter(is_news), &leave_now) {
            let (reason, verb) = match retirement {
                Retirement::Failed => (EventReason::RepairingNode, "repairing"),
                Retirement::Replaced | Retirement::ReplacedOnRequest => (EventReason::ReplacingNode, "replacing"),
                _ => (EventReason::RemovingNode, "removing"),
            };
            events.push(event(reason, format!("{verb} {}: {}", name_some(nodes), why(retirement, pool, after, input))));
        }
        for (retirement, nodes) in by_reason(pool.wanted_nodes().map(|node| &node.name), &left_before) {
            let cause = if retirement == Retirement::Failed { "the host answers again" } else { "wanted again" };
            events.push(event(EventReason::NodeKept, format!("keeping {} after all: {cause}", name_some(nodes))));
        }
    }
    let present: BTreeSet<&NodeName> = after.nodes().map(|(_, node)| &node.name).collect();
    for pool in before.pools() {
        let gone = pool.nodes.iter().map(|node| &node.name).filter(|name| !present.contains(name));
        for (retirement, nodes) in by_reason(gone, &left_before) {
            let verb = if pool.dynamic.is_some() { "destroyed" } else { "let go of" };
            let message = format!("{verb} {}: {}", name_some(nodes), why(retirement, pool, before, input));
            events.push(event(EventReason::NodeDestroyed, message));
        }
    }
    events
}

fn of_adoption(input: &Input, after: &Blueprint) -> Option<Event> {
    let has_let_go = after.handover == Some(Handover::Done) && !input.blueprint.is_released();
    let (reason, state) = match (input.blueprint.adoption()?, after.adoption()) {
        (Adoption::Converting, Some(Adoption::Trial)) => (EventReason::AdoptionOnTrial, "waits for commit or abort"),
        (Adoption::Committing, None) => (EventReason::AdoptionCommitted, "is committed"),
        (Adoption::Aborting, _) if has_let_go => (EventReason::AdoptionAborted, "is undone"),
        _ => return None,
    };
    Some(Event { at: input.now, reason, message: format!("the adoption of {} {state}", after.id) })
}

fn of_keys(input: &Input, after: &Blueprint) -> Vec<Event> {
    let Some((before, after)) = input.blueprint.kubeadm().zip(after.kubeadm()) else { return Vec::new() };
    let event = |reason, verb: &str, applies: fn(KeyState, KeyState) -> bool| {
        let kinds = after.keys.states.iter().filter(|new| applies(before.keys.of(new.kind), **new));
        let kinds = Vec::from_iter(kinds.map(|state| state.kind.to_string())).join(", ");
        (!kinds.is_empty()).then(|| Event { at: input.now, reason, message: format!("{verb} {kinds}") })
    };
    let begun = event(EventReason::RotatingKeys, "making new keys for", |old, new| old.generation < new.generation);
    let ended = event(EventReason::OldKeysDropped, "only the new keys are accepted for", |old, new| {
        old.phase.is_some() && new.phase.is_none()
    });
    begun.into_iter().chain(ended).collect()
}

/// Why each node that is on its way out goes.
type Departures<'a> = BTreeMap<&'a NodeName, Retirement>;

fn departures(blueprint: &Blueprint) -> Departures<'_> {
    blueprint.nodes().filter_map(|(_, node)| Some((&node.name, node.lifecycle.retirement()?))).collect()
}

pub fn of_vanished(node: &NodeName, at: Timestamp) -> Event {
    let message = format!("the provider no longer has the machine of {node}, so it is made again, with empty disks");
    Event { at, reason: EventReason::MachineVanished, message }
}

fn by_reason<'a>(
    names: impl Iterator<Item = &'a NodeName>,
    departures: &Departures,
) -> BTreeMap<Retirement, Vec<&'a NodeName>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for name in names {
        if let Some(retirement) = departures.get(name) {
            groups.entry(*retirement).or_default().push(name);
        }
    }
    groups
}

fn why(retirement: Retirement, pool: &Pool, blueprint: &Blueprint, input: &Input) -> String {
    let name = &pool.name;
    match retirement {
        Retirement::Failed if blueprint.restore().is_some() => {
            "SSH does not answer, so the restore cannot stop its etcd member".to_owned()
        }
        Retirement::Failed => format!("nothing was heard for {:#}, over SSH or otherwise", input.intervals.repair),
        Retirement::Replaced => {
            // The pool in force comes before those that it replaces.
            let successor = blueprint.pools().iter().find(|other| other.shares_entry_with(pool));
            match successor.filter(|successor| successor.version != pool.version) {
                Some(successor) => format!("pool {name} goes to Kubernetes {} on new machines", successor.version),
                None => format!("the machine fields of pool {name} have changed"),
            }
        }
        Retirement::Surplus if pool.dynamic.is_none() => format!("pool {name} no longer lists the host"),
        Retirement::Surplus => format!("pool {name} has more nodes than are wanted"),
        Retirement::ReplacedOnRequest => "`keelson node replace` has asked for it".to_owned(),
        Retirement::RemovedOnRequest => "`keelson node remove` has asked for it".to_owned(),
        Retirement::PoolDropped => format!("the cluster no longer lists pool {name}"),
        Retirement::ScaledDown => {
            format!("the autoscaler has scaled pool {name} down, or the provider refused the machine")
        }
    }
}

fn destruction(Input { blueprint, inventory, removal_requested, .. }: &Input) -> String {
    let cause = match removal_requested {
        true => "its manifest was deleted, or drops it with consent",
        false => "its name now stands for a cluster of another kind",
    };
    format!("destroying {}: {cause}; {}", blueprint.id, backup(inventory))
}

fn backup(inventory: &Inventory) -> String {
    match inventory.snapshots.last() {
        Some(last) => format!("its last snapshot is {}", last.value.name),
        None => "it has no snapshot".to_owned(),
    }
}
