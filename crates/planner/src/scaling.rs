//! The target sizes of autoscaled pools, and what an autoscaler may see and change of them.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use keelson_model::{
    blueprint::{Blueprint, Fate, Node, Pool, Retirement},
    inventory::{Dated, Inventory, NodeFacts, claims::Claims},
    metadata::NodeMetadata,
    names::{NodeName, PoolId},
    scaling::{InstanceState, NodeGroup, Resize, TargetSize},
    spec::{ClusterSpec, PoolSpec, Role},
    work::{Step, Subject},
};

use crate::{Input, schedule::Schedule};

const ATTEMPTS: u32 = 3;
/// Longer than the autoscaler keeps its list of instances, so that it sees the refusal and tries another pool.
const PATIENCE: SignedDuration = SignedDuration::from_mins(5);

pub(crate) fn follow_spec(blueprint: &mut Blueprint, input: &Input, schedule: &mut Schedule) {
    let mut earlier = std::mem::take(&mut blueprint.targets);
    let asked = input
        .spec
        .requests
        .scale
        .as_ref()
        .filter(|new| Some(new.at) > blueprint.requests.scale.as_ref().map(|old| old.at));
    for (wanted, range) in input.spec.pools.iter().filter_map(|pool| Some((pool, pool.autoscaling.as_ref()?))) {
        // A pool that had a count keeps its nodes.
        let present = || {
            in_force(blueprint, wanted)
                .map_or(0, |pool| pool.nodes.iter().filter(|node| node.fate == Fate::Keep).count())
        };
        let mut target = match asked.filter(|asked| asked.value.0 == wanted.name) {
            Some(asked) => TargetSize { size: asked.value.1, shortfall: None },
            None => earlier.remove(&wanted.name).unwrap_or_else(|| TargetSize { size: present(), shortfall: None }),
        };
        target.size = target.size.min(range.max).max(range.min);
        // The successors in a replacement are not growth: without them, the nodes that they replace would just go.
        let may_give_up = asked.is_none() && !is_being_replaced(blueprint, input.inventory, wanted);
        if let Some(pool) = blueprint.pools.iter_mut().find(|pool| is_of(pool, wanted)).filter(|_| may_give_up) {
            give_up(pool, &mut target, range.min, input.inventory, schedule);
        }
        blueprint.targets.insert(wanted.name.clone(), target);
    }
    blueprint.requests.scale = asked.cloned().or(blueprint.requests.scale.take());
}

/// `None` for a pool that is not autoscaled.
pub(crate) fn size(targets: &BTreeMap<String, TargetSize>, wanted: &PoolSpec) -> Option<usize> {
    wanted.autoscaling.as_ref().and(targets.get(&wanted.name)).map(|target| target.size)
}

/// Machines that the provider keeps refusing would be asked for without end.
fn give_up(pool: &mut Pool, target: &mut TargetSize, min: usize, inventory: &Inventory, schedule: &mut Schedule) {
    for index in (0..pool.nodes.len()).rev() {
        let node = &pool.nodes[index];
        let refusal = refusal(pool, node, inventory).filter(|_| node.fate == Fate::Keep && target.size > min);
        if let Some(refusal) = refusal.filter(|refusal| refusal.is_firm && schedule.has_passed(refusal.since, PATIENCE))
        {
            pool.nodes[index].fate = Fate::Retire(Retirement::Chosen);
            (target.size, target.shortfall) = (target.size - 1, Some(refusal.message));
        }
    }
}

/// Why a node has no machine.
struct Refusal {
    message: String,
    since: Timestamp,
    /// It is more than a slip.
    is_firm: bool,
}

fn refusal(pool: &Pool, node: &Node, inventory: &Inventory) -> Option<Refusal> {
    if let Some(Dated { value, at }) = node.engines_refusal() {
        return Some(Refusal { message: format!("no engine takes it: {value}"), since: *at, is_firm: true });
    }
    let stack = pool.stack_of(node).filter(|_| inventory.of(node).machine.is_none())?;
    let subjects = [Subject::Pool(pool.id.clone()), Subject::Stack(stack.clone())];
    let setback = subjects.iter().find_map(|subject| inventory.setback(Step::Provision, subject))?;
    Some(Refusal { message: setback.message.clone(), since: setback.since, is_firm: setback.attempts >= ATTEMPTS })
}

fn is_of(pool: &Pool, wanted: &PoolSpec) -> bool {
    pool.is_kin_of(&wanted.name, Role::Compute, None)
}

/// It comes before those that it replaces.
fn in_force<'a>(blueprint: &'a Blueprint, wanted: &PoolSpec) -> Option<&'a Pool> {
    blueprint.pools.iter().find(|pool| is_of(pool, wanted))
}

fn is_being_replaced(blueprint: &Blueprint, inventory: &Inventory, wanted: &PoolSpec) -> bool {
    let mut nodes = blueprint.nodes().filter(|(pool, _)| is_of(pool, wanted));
    nodes.any(|(_, node)| node.fate == Fate::Retire(Retirement::Replaced) && inventory.of(node).drained_at.is_none())
}

/// A pool is left out while its nodes are being replaced, since their number then says nothing.
pub fn node_groups(spec: &ClusterSpec, blueprint: &Blueprint, inventory: &Inventory) -> Vec<NodeGroup> {
    let group = |wanted: &PoolSpec| {
        let (range, pool) = (wanted.autoscaling.clone()?, in_force(blueprint, wanted)?);
        let instances = pool.nodes.iter().map(|node| (node.name.clone(), instance_state(pool, node, inventory)));
        (!is_being_replaced(blueprint, inventory, wanted)).then_some(NodeGroup {
            id: pool.id.clone(),
            range,
            target: blueprint.targets.get(&wanted.name)?.size,
            instances: instances.collect(),
            metadata: NodeMetadata::of_pool(pool),
            max_pods: blueprint.tuning.max_pods,
        })
    };
    spec.pools.iter().filter(|_| !spec.paused && !blueprint.destroying).filter_map(group).collect()
}

fn instance_state(pool: &Pool, node: &Node, inventory: &Inventory) -> InstanceState {
    let (facts, subject) = (inventory.of(node), Subject::from(&node.name));
    let broken =
        || inventory.setbacks.iter().find(|setback| setback.subject == subject && setback.attempts > 2 * ATTEMPTS);
    match refusal(pool, node, inventory) {
        _ if node.fate != Fate::Keep => InstanceState::Deleting,
        _ if facts.joined => InstanceState::Running,
        Some(refusal) => InstanceState::Refused(refusal.message),
        None => broken().map_or(InstanceState::Creating, |setback| InstanceState::Broken(setback.message.clone())),
    }
}

/// All of the change is made, or none of it. The error says why not.
pub fn resize(
    spec: &ClusterSpec,
    blueprint: &mut Blueprint,
    inventory: &mut Inventory,
    id: &PoolId,
    change: &Resize,
) -> Result<(), String> {
    let group = node_groups(spec, blueprint, inventory).into_iter().find(|group| group.id == *id);
    let NodeGroup { range, target, instances, .. } =
        group.ok_or_else(|| format!("the cluster has no pool {id} that can be scaled now"))?;
    let staying = || instances.iter().rev().filter(|(_, state)| *state != InstanceState::Deleting);
    let (added, chosen): (usize, Vec<&NodeName>) = match change {
        Resize::Grow(more) => (*more, Vec::new()),
        Resize::CallOff(fewer) => {
            let unjoined: Vec<_> = staying()
                .filter(|(_, state)| *state != InstanceState::Running)
                .map(|(name, _)| name)
                .take(*fewer)
                .collect();
            if unjoined.len() < *fewer {
                return Err(format!(
                    "only {} nodes of pool {id} have yet to join; delete nodes by name",
                    unjoined.len()
                ));
            }
            (0, unjoined)
        }
        Resize::Delete(names) => {
            if let Some(stranger) = names.iter().find(|name| instances.iter().all(|(known, _)| known != *name)) {
                return Err(format!("pool {id} has no node {stranger}"));
            }
            for name in staying().map(|(name, _)| name).filter(|name| names.contains(name)) {
                if let Some(claims) = inventory.nodes.get(name).and_then(NodeFacts::sole_copies) {
                    return Err(format!("node {name} has the only copy of {claims}; {}", Claims::remedy(name)));
                }
            }
            // Asking again for a node that is going lowers nothing.
            (0, staying().map(|(name, _)| name).filter(|name| names.contains(name)).collect())
        }
    };
    let size = target.saturating_add(added).saturating_sub(chosen.len());
    if !(range.min..=range.max).contains(&size) {
        return Err(format!("pool {id} would have {size} nodes, and its range is {} to {}", range.min, range.max));
    }
    for stack in blueprint.pools.iter().filter(|pool| pool.id == *id).flat_map(Pool::stacks) {
        let is_awaited = |(pool, node): (&Pool, &Node)| {
            pool.stack_of(node) == Some(stack)
                && node.fate == Fate::Keep
                && inventory.of(node).machine.is_none()
                && !chosen.contains(&&node.name)
        };
        // The provider's last refusal was of machines that nobody wants any more.
        if !blueprint.nodes().any(is_awaited) {
            inventory.setbacks.retain(|setback| setback.subject != Subject::Stack(stack.clone()));
        }
    }
    for pool in blueprint.pools.iter_mut().filter(|pool| pool.id == *id) {
        pool.nodes
            .iter_mut()
            .filter(|node| chosen.contains(&&node.name))
            .for_each(|node| node.fate = Fate::Retire(Retirement::Chosen));
        blueprint.targets.insert(pool.name.clone(), TargetSize { size, shortfall: None });
    }
    Ok(())
}
