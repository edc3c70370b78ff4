//! The two decisions that cannot be undone: that a node goes, and that it is gone.

use jiff::Timestamp;
use keelson_model::{
    blueprint::{Blueprint, Duty, Fate, Node, Pool, Retirement},
    care::Rollout,
    dns::LONGEST_TTL,
    inventory::Inventory,
    spec::Role,
    work::{Lock, Step, Subject},
};

use crate::{Held, Input, balancers, death};

/// A static host that is dead for good must not keep its cluster from shrinking or being deleted.
/// With back-off these attempts take over two minutes, which outlasts a reboot.
const CLEANING_ATTEMPTS: u32 = 7;

pub fn settle(blueprint: &mut Blueprint, input: &Input, held: &Held) {
    let (destroying, inventory) = (blueprint.destroying, input.inventory);
    note_departures(blueprint);
    let mut one_is_leaving =
        blueprint.control_nodes().any(|(_, node)| node.fate == Fate::LeaveEtcd && !inventory.of(node).left_etcd);
    let fate = |(pool, node): (&Pool, &Node)| {
        let fate =
            if destroying { last_fate(pool, node, inventory) } else { next_fate(blueprint, pool, node, input, held) };
        let is_alive = || inventory.of(node).joined && !death::is_dead(blueprint, pool, node, input);
        // One at a time, so that the others still serve the API if the heir fails meanwhile.
        let waits =
            fate == Fate::LeaveEtcd && node.fate != fate && is_alive() && std::mem::replace(&mut one_is_leaving, true);
        if waits { node.fate } else { fate }
    };
    let fates: Vec<Fate> = blueprint.nodes().map(fate).collect();
    blueprint.nodes_mut().zip(fates).for_each(|(node, fate)| node.fate = fate);
    for pool in &mut blueprint.pools {
        pool.nodes.retain(|node| {
            let idle = held.steps(&(&node.name).into()).next().is_none();
            !(node.fate == Fate::Remove && idle && removal_step(node, destroying, inventory).is_none())
        });
    }
    if destroying {
        blueprint.pools.retain(|pool| !pool.nodes.is_empty());
    }
    let founder_stays = blueprint
        .control_nodes()
        .any(|(_, node)| blueprint.founder.as_ref() == Some(&node.name) && node.fate.is_whole());
    if !inventory.initialised && !founder_stays {
        blueprint.founder = None;
    }
}

fn note_departures(blueprint: &mut Blueprint) {
    let reason = |node: &Node| match node.fate {
        Fate::Keep => None,
        Fate::Retire(reason) => Some(reason),
        Fate::LeaveEtcd | Fate::Remove => blueprint.departures.get(&node.name).copied(),
    };
    let departing = blueprint.nodes().filter_map(|(_, node)| Some((node.name.clone(), reason(node)?)));
    blueprint.departures = departing.collect();
}

/// Whether the node has the only copy of a claim, or has run pods and nobody has looked yet.
pub fn may_hold_data(pool: &Pool, node: &Node, inventory: &Inventory) -> bool {
    let facts = inventory.of(node);
    pool.role != Role::Balancer && facts.claims.as_ref().map_or(facts.joined, |claims| !claims.is_empty())
}

/// Whether the pool has playbooks for this moment that the node has not run.
pub fn awaits_hook(step: Step, pool: &Pool, node: &Node, inventory: &Inventory) -> bool {
    let facts = inventory.of(node);
    !pool.playbooks(step).is_empty() && facts.joined == (step != Step::BeforeJoin) && !facts.hooks.contains(&step)
}

/// A deletion gives the hook one attempt, since nothing may hold it up for good.
fn last_fate(pool: &Pool, node: &Node, inventory: &Inventory) -> Fate {
    let subject = Subject::from(&node.name);
    let was_tried = || inventory.setback(Step::BeforeRemoval, &subject).is_some();
    if node.fate.is_whole() && awaits_hook(Step::BeforeRemoval, pool, node, inventory) && !was_tried() {
        Fate::Retire(Retirement::PoolDropped)
    } else {
        Fate::Remove
    }
}

fn next_fate(blueprint: &Blueprint, pool: &Pool, node: &Node, input: &Input, held: &Held) -> Fate {
    let (inventory, facts, subject) = (input.inventory, input.inventory.of(node), Subject::from(&node.name));
    let has_heir = || blueprint.control_nodes().any(|(_, node)| node.fate == Fate::Keep && inventory.of(node).joined);
    let is_dead = || death::is_confirmed(blueprint, pool, node, input);
    let may_hold_data = may_hold_data(pool, node, inventory);
    let may_go = || {
        let is_empty = match pool.role {
            Role::Balancer => !inventory.is_in_dns(&node.name),
            _ => facts.drained_at.is_some(),
        };
        let has_soaked = soak_end(pool, node, inventory).is_none_or(|end| end <= input.now);
        let has_left = is_empty && has_soaked && !awaits_hook(Step::BeforeRemoval, pool, node, inventory);
        node.duty == Duty::Leaving && (is_dead() || (has_left && !may_hold_data))
    };
    match (node.fate, pool.role) {
        // A dead member must leave etcd before its successor can join, so its data holds up only the machine's end.
        (Fate::LeaveEtcd, _) if facts.left_etcd && !may_hold_data => Fate::Remove,
        (Fate::Keep | Fate::LeaveEtcd | Fate::Remove, _) => node.fate,
        (_, Role::Balancer)
            if facts.joined && !is_dead() && balancers::carries_endpoint(blueprint, inventory, pool, node) =>
        {
            node.fate
        }
        (_, Role::Balancer) if facts.joined && !may_go() => node.fate,
        _ if !node.join_planned => Fate::Remove,
        // A running task may be about to make it a member, or to uncordon it.
        _ if held.steps(&subject).any(|step| matches!(step, Step::Init | Step::Join | Step::Upgrade)) => node.fate,
        _ if held.locks(Lock::KubernetesObject, &subject) => node.fate,
        _ if !inventory.initialised => Fate::Remove,
        (_, Role::Control) if may_go() && has_heir() => Fate::LeaveEtcd,
        (_, Role::Compute) if may_go() && !may_hold_data => Fate::Remove,
        _ => node.fate,
    }
}

/// Until when a drained node stays: one of a `BlueGreen` pool, or one that resolvers may still have.
pub fn soak_end(pool: &Pool, node: &Node, inventory: &Inventory) -> Option<Timestamp> {
    let soak = match (pool.rollout, node.fate) {
        _ if pool.role == Role::Balancer => LONGEST_TTL,
        (Rollout::BlueGreen { soak }, Fate::Retire(Retirement::Replaced)) => soak,
        _ => return None,
    };
    inventory.of(node).drained_at?.checked_add(soak).ok()
}

/// What is still to be done for a node whose fate is `Remove`.
pub fn removal_step(node: &Node, destroying: bool, inventory: &Inventory) -> Option<Step> {
    let facts = inventory.of(node);
    if node.host().is_none() {
        if !facts.released && !node.awaits_engine() {
            return Some(Step::Provision);
        }
    } else if facts.may_be_touched() && !facts.released && !given_up_on(node, inventory) {
        return Some(if node.join_planned && !facts.reset { Step::Reset } else { Step::Release });
    }
    // Last, because a kubelet that still runs would register the Node again.
    (node.join_planned && inventory.initialised && !destroying && !facts.forgotten).then_some(Step::Forget)
}

fn given_up_on(node: &Node, inventory: &Inventory) -> bool {
    inventory.setbacks.iter().any(|setback| {
        matches!(setback.step, Step::Reset | Step::Release)
            && matches!(&setback.subject, Subject::Node(name) if *name == node.name)
            && setback.attempts >= CLEANING_ATTEMPTS
    })
}
