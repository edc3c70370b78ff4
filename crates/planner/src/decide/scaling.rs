//! The target sizes of autoscaled pools.

use anyhow::Result;
use jiff::SignedDuration;
use keelson_model::{
    blueprint::{KubeadmBlueprint, Pool, Retirement, lifecycle::Event},
    inventory::Inventory,
    names::{NodeName, PoolId},
    scaling::TargetSize,
};

use crate::{
    desired::scaling::{Refusal, in_force, is_being_replaced, refusal},
    input::Input,
    schedule::Schedule,
};

/// Longer than the autoscaler keeps its list of instances, so that it sees the refusal and tries another pool.
const GIVE_UP_AFTER: SignedDuration = SignedDuration::from_mins(5);

pub fn resize(cluster: &mut KubeadmBlueprint, id: &PoolId, size: usize, leaving: &[NodeName]) -> Result<()> {
    for pool in cluster.pools.iter_mut().filter(|pool| pool.id == *id) {
        for node in pool.nodes.iter_mut().filter(|node| leaving.contains(&node.name)) {
            node.transition(Event::Retire(Retirement::ScaledDown))?;
        }
        cluster.targets.insert(pool.name.clone(), TargetSize { size, shortfall: None });
    }
    Ok(())
}

pub fn follow_spec(cluster: &mut KubeadmBlueprint, input: &Input, schedule: &mut Schedule) -> Result<()> {
    let mut earlier = std::mem::take(&mut cluster.targets);
    let taken_up = cluster.requests.scale.as_ref().map(|old| old.at);
    let asked = input.spec.requests.scale.as_ref().filter(|new| Some(new.at) > taken_up);
    for (wanted, range) in input.spec.pools().iter().filter_map(|pool| Some((pool, pool.autoscaling.as_ref()?))) {
        // A pool that had a count keeps its nodes.
        let present = || in_force(cluster, wanted).map_or(0, |pool| pool.wanted_nodes().count());
        let mut target = match asked.filter(|asked| asked.value.0 == wanted.name) {
            Some(asked) => TargetSize { size: asked.value.1, shortfall: None },
            None => earlier.remove(&wanted.name).unwrap_or_else(|| TargetSize { size: present(), shortfall: None }),
        };
        target.size = target.size.min(range.max).max(range.min);
        // The successors in a replacement are not growth: without them, the nodes that they replace would just go.
        let may_give_up = asked.is_none() && !is_being_replaced(cluster, input.inventory, wanted);
        if let Some(pool) = cluster.pools.iter_mut().find(|pool| pool.stands_for(wanted)).filter(|_| may_give_up) {
            give_up(pool, &mut target, range.min, input.inventory, schedule)?;
        }
        cluster.targets.insert(wanted.name.clone(), target);
    }
    cluster.requests.scale = asked.cloned().or(cluster.requests.scale.take());
    Ok(())
}

/// Machines that the provider keeps refusing would be asked for without end.
fn give_up(
    pool: &mut Pool,
    target: &mut TargetSize,
    min: usize,
    inventory: &Inventory,
    schedule: &mut Schedule,
) -> Result<()> {
    for index in (0..pool.nodes.len()).rev() {
        let node = &pool.nodes[index];
        let is_lasting = |refusal: &Refusal| {
            node.is_wanted()
                && target.size > min
                && refusal.is_firm
                && schedule.has_passed(refusal.since, GIVE_UP_AFTER)
        };
        if let Some(refusal) = refusal(pool, node, inventory).filter(is_lasting) {
            pool.nodes[index].transition(Event::Retire(Retirement::ScaledDown))?;
            *target = TargetSize { size: target.size - 1, shortfall: Some(refusal.message) };
        }
    }
    Ok(())
}
