//! Replaces dynamic nodes that are dead, a few at a time, and keeps those that come back in time.

use anyhow::Result;
use jiff::Timestamp;
use keelson_model::{
    blueprint::{KubeadmBlueprint, Node, Pool, RepairHold, Retirement, lifecycle::Event},
    failure::FailureKind,
    inventory::Inventory,
    wait::{Wait, WaitReason},
    work::{Step, Subject},
};

use crate::{
    desired::{death, node::has_failed_in_service},
    input::Input,
    schedule::Schedule,
};

/// Why no node is replaced, and the remedy.
type Obstacle = (String, &'static str);

pub fn follow_health(cluster: &mut KubeadmBlueprint, input: &Input, schedule: &mut Schedule) -> Result<()> {
    let inventory = input.inventory;
    for node in cluster.nodes_mut() {
        if death::is_missing(node, inventory) {
            // No hold or cap applies, as none does to a machine of Keelson's own, which is made again.
            if node.is_wanted() {
                node.transition(Event::Retire(Retirement::Failed))?;
            }
        } else if has_failed_in_service(node, inventory) && is_back(node, input) {
            node.transition(Event::Keep(inventory.progress(node)))?;
        }
    }
    for pool in cluster.pools.iter_mut().filter(|pool| pool.under_repair > 0) {
        pool.under_repair = pool.under_repair.min(unfinished_repairs(pool, inventory));
    }
    let common = common_obstacle(cluster, inventory);
    let under_way: usize = cluster.pools.iter().map(|pool| pool.under_repair).sum();
    let mut allowed = cluster.policy.repairs_at_once.saturating_sub(under_way);
    let earlier_holds = std::mem::take(&mut cluster.repair_holds);
    for (pool_index, node_index) in silent_nodes(cluster, inventory) {
        let (pool, node) = (&cluster.pools[pool_index], &cluster.pools[pool_index].nodes[node_index]);
        let is_candidate = pool.dynamic.is_some() && node.is_wanted();
        let obstacle = match &common {
            Some(obstacle) if is_candidate || node.retiring() == Some(Retirement::Failed) => Some(obstacle.clone()),
            None if is_candidate && allowed == 0 => Some((
                format!("`repair.maxAtOnce` is {}", cluster.policy.repairs_at_once),
                "wait for other repairs, or raise it",
            )),
            _ => None,
        };
        let hold = match earlier_holds.get(&node.name) {
            _ if obstacle.is_some() || death::went_unwatched(node, input) => Some(RepairHold::InForce),
            Some(RepairHold::InForce) => Some(RepairHold::LiftedAt(input.now)),
            earlier => earlier.copied(),
        };
        cluster.repair_holds.extend(hold.map(|hold| (node.name.clone(), hold)));
        if let Some((cause, remedy)) = obstacle {
            if death::overdue_since(pool, node, Timestamp::MIN, input).is_some() {
                let blocker = format!("it is not replaced, since {cause}");
                schedule.wait(Wait::new(node.subject(), WaitReason::RepairHeld, blocker, remedy));
            }
        } else if is_candidate && death::is_dead(cluster, pool, node, input) {
            let pool = &mut cluster.pools[pool_index];
            pool.nodes[node_index].transition(Event::Retire(Retirement::Failed))?;
            pool.under_repair += 1;
            allowed -= 1;
        } else if has_failed_in_service(node, inventory)
            && death::dead_since(cluster, pool, node, input)
                .is_some_and(|since| !death::has_provider_answered(pool, node, since, inventory))
        {
            let blocker = "its machine stays until its provider answers, since both may be in one outage";
            let remedy = "wait, or mend the provider's Secret; if the provider is gone for good, drop the pool";
            schedule.wait(Wait::new(node.subject(), WaitReason::RepairHeld, blocker, remedy));
        }
    }
    Ok(())
}

/// Keeping a node costs its successor, so a failure that may never have reached the host is a sign of life only if it lasts.
fn is_back(node: &Node, input: &Input) -> bool {
    let inventory = input.inventory;
    let is_unclear = inventory.failure(Step::Connect, &node.subject()).is_some_and(|failure| {
        failure.kind == FailureKind::Other && failure.at.duration_since(failure.kind_since) < input.intervals.repair
    });
    !death::is_silent(node, inventory) || (death::unreachable(node, inventory).is_none() && !is_unclear)
}

/// While a cluster is paused, no silence counts.
pub fn hold_all(cluster: &mut KubeadmBlueprint, inventory: &Inventory) {
    let silent = cluster.nodes().filter(|(_, node)| death::is_silent(node, inventory));
    cluster.repair_holds = silent.map(|(_, node)| (node.name.clone(), RepairHold::InForce)).collect();
}

/// By the positions of their pools, and their own.
fn silent_nodes(cluster: &KubeadmBlueprint, inventory: &Inventory) -> Vec<(usize, usize)> {
    let mut silent = Vec::new();
    for (pool_index, pool) in cluster.pools.iter().enumerate() {
        for (node_index, node) in pool.nodes.iter().enumerate() {
            if !node.is_removing() && !death::is_missing(node, inventory) && death::is_silent(node, inventory) {
                silent.push((pool_index, node_index));
            }
        }
    }
    silent
}

fn common_obstacle(cluster: &KubeadmBlueprint, inventory: &Inventory) -> Option<Obstacle> {
    let kept = || cluster.nodes().filter(|(pool, node)| pool.dynamic.is_some() && node.is_wanted());
    let (silent, all) = (kept().filter(|(_, node)| death::is_silent(node, inventory)).count(), kept().count());
    if inventory.failure(Step::Observe, &Subject::Cluster).is_some() || cluster.restore().is_some() {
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
    let is_arriving =
        |node: &&Node| node.is_wanted() && !inventory.of(node).is_at_work() && !death::is_silent(node, inventory);
    // A machine that is kept for its data may stay for weeks, and must not use up the cap meanwhile.
    let is_going = |node: &&Node| !node.is_wanted() && inventory.of(node).member.sole_copies().is_none();
    pool.nodes.iter().filter(is_arriving).count().max(pool.nodes.iter().filter(is_going).count())
}
