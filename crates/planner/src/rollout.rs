//! Whose turn it is to give up its work: to leave, or to be upgraded.

use std::collections::{BTreeMap, BTreeSet};

use keelson_model::{
    blueprint::{Blueprint, Duty, Fate, Node, Pool, Retirement},
    care::Rollout,
    inventory::Inventory,
    names::{NodeName, PoolId},
    spec::{Machines, Role},
    work::{Step, Subject, WaitReason, name_some},
};

use crate::{
    Input, death,
    goal::{self, Goal},
    repair,
    schedule::Schedule,
};

pub fn assign_duties(
    blueprint: &mut Blueprint,
    input: &Input,
    understaffed: &BTreeSet<PoolId>,
    schedule: &mut Schedule,
) {
    let mut turns =
        Turns { blueprint, input, inventory: input.inventory, understaffed, schedule, duties: BTreeMap::new() };
    for pool in &blueprint.pools {
        turns.follow_upgrades(pool);
        turns.choose_leavers(pool);
    }
    if blueprint.restore().is_none() {
        turns.choose_control_node();
        blueprint.pools.iter().filter(|pool| pool.role == Role::Compute).for_each(|pool| turns.choose_workers(pool));
    }
    let mut duties = turns.duties;
    for node in blueprint.nodes_mut().filter(|node| node.fate.is_whole()) {
        node.duty = duties.remove(&node.name).unwrap_or(Duty::Serving);
    }
}

struct Turns<'a, 's> {
    blueprint: &'a Blueprint,
    input: &'a Input<'a>,
    inventory: &'a Inventory,
    understaffed: &'a BTreeSet<PoolId>,
    schedule: &'a mut Schedule<'s>,
    /// Of the nodes that do not simply serve.
    duties: BTreeMap<NodeName, Duty>,
}

impl<'a> Turns<'a, '_> {
    /// Carries on with the nodes whose upgrade has begun.
    fn follow_upgrades(&mut self, pool: &Pool) {
        for node in kept(pool) {
            let facts = self.inventory.of(node);
            let subject = Subject::from(&node.name);
            // It was to be replaced after a failed upgrade, and is now kept after all.
            let is_back = goal::is_outdated(facts, &pool.version) && self.schedule.has_failed(Step::Upgrade, &subject);
            if !is_back && !matches!(node.duty, Duty::Upgrading | Duty::Returning) {
                continue;
            }
            // A failure halts the rollout until an attempt succeeds, even if the node has the version.
            let is_unfinished =
                self.schedule.is_running(Step::Upgrade, &subject) || self.schedule.has_failed(Step::Upgrade, &subject);
            if goal::is_outdated(facts, &pool.version) || is_unfinished {
                self.duties.insert(node.name.clone(), Duty::Upgrading);
            } else if facts.joined && !goal::is_in_service(facts) {
                self.duties.insert(node.name.clone(), Duty::Returning);
            }
        }
    }

    fn choose_control_node(&mut self) {
        let controls = goal::gateways(self.blueprint, self.inventory);
        let staying = || controls.iter().filter(|(_, node)| node.fate == Fate::Keep);
        let Some((pool, next)) =
            staying().find(|(pool, node)| goal::is_outdated(self.inventory.of(node), &pool.version))
        else {
            return;
        };
        let nodes = || controls.iter().map(|(_, node)| *node);
        if let Some(unwell) = nodes().find(|node| self.is_unwell(node)) {
            self.halt(pool, unwell);
        } else if nodes().all(|node| !self.duties.contains_key(&node.name))
            && self.may_start(&Goal::of(self.blueprint, self.inventory, pool), next)
        {
            self.duties.insert(next.name.clone(), Duty::Upgrading);
        }
    }

    fn choose_workers(&mut self, pool: &Pool) {
        let is_outdated = |node: &&Node| goal::is_outdated(self.inventory.of(node), &pool.version);
        let waiting: Vec<&Node> =
            kept(pool).filter(is_outdated).filter(|node| !self.duties.contains_key(&node.name)).collect();
        if waiting.is_empty() {
            return;
        }
        let busy = kept(pool).filter(|node| self.duties.contains_key(&node.name)).count();
        // A node that was down before the upgrade says nothing about the new version.
        let mut touched = kept(pool).filter(|node| !is_outdated(node) || self.duties.contains_key(&node.name));
        if let Some(unwell) = touched.find(|node| self.is_unwell(node)) {
            return self.halt(pool, unwell);
        }
        let allowed = match pool.rollout {
            Rollout::InPlace { max_unavailable } => max_unavailable,
            _ => 1,
        };
        let goal = Goal::of(self.blueprint, self.inventory, pool);
        let next: Vec<&Node> =
            waiting.into_iter().filter(|node| self.may_start(&goal, node)).take(allowed.saturating_sub(busy)).collect();
        self.duties.extend(next.into_iter().map(|node| (node.name.clone(), Duty::Upgrading)));
    }

    /// The new binaries come first, so that a failed download takes no node out of service.
    fn may_start(&self, goal: &Goal, node: &Node) -> bool {
        let facts = self.inventory.of(node);
        facts.silent_since.is_none() && goal.is_prepared(facts)
    }

    fn is_unwell(&self, node: &Node) -> bool {
        self.inventory.of(node).ready == Some(false) || self.schedule.has_failed(Step::Upgrade, &(&node.name).into())
    }

    fn halt(&mut self, pool: &Pool, unwell: &Node) {
        let blocker =
            format!("the upgrade of pool {} to {} is halted, since {} is unwell", pool.name, pool.version, unwell.name);
        self.schedule.wait(
            Subject::Cluster,
            WaitReason::RolloutHalted,
            blocker,
            "mend or remove that node, and it goes on",
        );
    }

    fn choose_leavers(&mut self, pool: &'a Pool) {
        let mut retiring: Vec<(&Node, Retirement)> = Vec::new();
        for node in &pool.nodes {
            if let Fate::Retire(reason) = node.fate {
                retiring.push((node, reason));
            }
        }
        retiring.sort_by_key(|(node, _)| node.duty != Duty::Leaving);
        let mut spare = retiring.first().and_then(|_| self.spare_in_surge(pool));
        let mut unready_for = BTreeMap::new();
        for (node, reason) in retiring {
            let facts = self.inventory.of(node);
            let unready = unready_for.entry(reason).or_insert_with(|| self.unready_successors(pool, reason));
            let may_leave = match &mut spare {
                _ if !facts.joined => true,
                _ if reason == Retirement::Failed => repair::may_give_up(self.blueprint, pool, node, self.input),
                // A load balancer's node is also unlisted once its DNS is taken away, and then it still serves.
                _ if facts.drained_at.is_some() && (pool.role != Role::Balancer || node.duty == Duty::Leaving) => true,
                // Its etcd member may be what its successors wait for.
                _ if pool.role == Role::Control && death::is_dead(self.blueprint, pool, node, self.input) => true,
                Some(_) if reason == Retirement::Replaced && facts.ready == Some(false) => true,
                Some(spare) if reason == Retirement::Replaced => {
                    spare.checked_sub(1).map(|left| *spare = left).is_some()
                }
                _ => unready.is_empty(),
            };
            if may_leave {
                self.duties.insert(node.name.clone(), Duty::Leaving);
            } else if !unready.is_empty() {
                let blocker = format!("it keeps its work until these nodes are ready: {}", name_some(&*unready));
                self.schedule.wait(
                    (&node.name).into(),
                    WaitReason::SuccessorsNotReady,
                    blocker,
                    "wait, or revert the manifest",
                );
            }
        }
    }

    /// With `Surge`, how many of the pool's old nodes the ready ones can stand in for.
    fn spare_in_surge(&self, pool: &Pool) -> Option<usize> {
        let Rollout::Surge { max_unavailable, .. } = pool.rollout else { return None };
        let wanted = self.input.spec.pools.iter().find(|wanted| pool.is_kin_of(&wanted.name, wanted.role, None))?;
        let Machines::Dynamic { count, .. } = wanted.machines else { return None };
        let count = crate::scaling::size(&self.blueprint.targets, wanted).unwrap_or(count);
        let is_available = |(other, node): &(&Pool, &Node)| {
            let facts = self.inventory.of(node);
            match node.fate {
                Fate::Keep => other.is_kin(pool) && goal::is_in_service(facts),
                // Even one that was never labelled, or two old pools of those would wait for each other.
                Fate::Retire(Retirement::Replaced) => {
                    let is_left = facts.joined && facts.ready != Some(false) && facts.drained_at.is_none();
                    is_left && other.is_kin(pool) && !self.duties.contains_key(&node.name)
                }
                _ => false,
            }
        };
        Some(self.blueprint.nodes().filter(is_available).count().saturating_sub(count.saturating_sub(max_unavailable)))
    }

    /// The nodes that must be ready before those of `pool` give up their work.
    fn unready_successors(&self, pool: &Pool, reason: Retirement) -> Vec<String> {
        let takes_over = |other: &Pool| {
            (other.role, &other.balancer) == (pool.role, &pool.balancer)
                && match reason {
                    Retirement::Surplus => {
                        pool.role == Role::Control || (pool.dynamic.is_none() && other.id == pool.id)
                    }
                    Retirement::Replaced => other.name == pool.name,
                    Retirement::PoolDropped => true,
                    Retirement::Failed | Retirement::Chosen => false,
                }
        };
        // A node that was ready once and is broken now is no successor, and must not hold up a removal.
        let is_arriving = |node: &Node| {
            let facts = self.inventory.of(node);
            let waits_until_ready = reason == Retirement::Replaced || pool.role == Role::Control;
            !goal::is_in_service(facts) && (waits_until_ready || facts.ready != Some(false))
        };
        let mut unready = Vec::new();
        for other in self.blueprint.pools.iter().filter(|other| takes_over(other)) {
            unready.extend(kept(other).filter(|node| is_arriving(node)).map(|node| node.name.to_string()));
            // A pool's own surplus is what frees addresses, so it never waits for them.
            if self.understaffed.contains(&other.id) && (reason != Retirement::Surplus || pool.role == Role::Control) {
                unready.push(format!("the missing nodes of pool {}", other.name));
            }
        }
        unready
    }
}

fn kept(pool: &Pool) -> impl Iterator<Item = &Node> {
    pool.nodes.iter().filter(|node| node.fate == Fate::Keep)
}
