//! The gate's rules for nodes that leave: they keep their work until others can take it over.

use std::collections::{BTreeMap, BTreeSet};

use keelson_model::{
    balancer::Naming,
    blueprint::{KubeadmBlueprint, Node, Pool, Retirement},
    names::PoolId,
    policy::Rollout,
    spec::Role,
    wait::{Wait, WaitReason},
    work::name_some,
};

use crate::{
    desired::{death, scaling},
    input::{Input, Pace},
    schedule::Schedule,
};

pub struct Departures<'a> {
    pub cluster: &'a KubeadmBlueprint,
    pub input: &'a Input<'a>,
    pub understaffed: &'a BTreeSet<PoolId>,
}

impl<'a> Departures<'a> {
    /// `is_leaving` tells the nodes of other pools that have been admitted.
    pub fn admit(
        &self,
        pool: &Pool,
        mut candidates: Vec<&'a Node>,
        is_leaving: &dyn Fn(&Node) -> bool,
        schedule: &mut Schedule,
    ) -> Vec<&'a Node> {
        let (cluster, input) = (self.cluster, self.input);
        // A node that has begun to drain keeps its turn.
        candidates.sort_by_key(|node| !node.lifecycle.is_draining());
        let mut spare = self.spare_in_surge(pool, is_leaving);
        let mut unready_for = BTreeMap::new();
        let mut removals_left = self.room_for_removals(pool, is_leaving);
        candidates.retain(|node| {
            let (Some(reason), facts) = (node.retiring(), input.inventory.of(node)) else { return false };
            let unready = unready_for.entry(reason).or_insert_with(|| self.unready_successors(pool, reason));
            // A load balancer's node is also unlisted once its DNS is taken away, and then it still serves.
            let is_empty = facts.member.drained_at().is_some()
                || (facts.balancer.unlisted_at.is_some() && node.lifecycle.is_draining());
            if let Some(wait) = self.awaits_records(pool, node) {
                schedule.wait(wait);
                return false;
            }
            let may_leave = match &mut spare {
                _ if !facts.has_started() => true,
                _ if reason == Retirement::Failed => death::may_give_up(cluster, pool, node, input),
                _ if is_empty => true,
                // Its etcd member may be what its successors wait for.
                _ if pool.role == Role::Control && death::is_dead(cluster, pool, node, input) => true,
                _ if reason.is_requested() && facts.health.is_unwell() => true,
                Some(_) if reason == Retirement::Replaced && facts.health.is_unwell() => true,
                Some(spare) if reason == Retirement::Replaced => {
                    spare.checked_sub(1).map(|left| *spare = left).is_some()
                }
                _ if reason == Retirement::RemovedOnRequest && unready.is_empty() => {
                    removals_left.checked_sub(1).map(|left| removals_left = left).is_some()
                }
                _ => unready.is_empty(),
            };
            if !may_leave && !unready.is_empty() {
                let blocker = format!("it keeps its work until these nodes are ready: {}", name_some(&*unready));
                let remedy = match reason.is_requested() {
                    true => "wait, or run `keelson node cancel`",
                    false => "wait, or revert the manifest",
                };
                schedule.wait(Wait::new(node.subject(), WaitReason::SuccessorsNotReady, blocker, remedy));
            }
            may_leave
        });
        candidates
    }

    /// Nobody has kept the DNS records of Claudie's load balancer since the adoption, so they still list its old nodes.
    fn awaits_records(&self, pool: &Pool, node: &Node) -> Option<Wait> {
        let (name, inventory) = (pool.balancer.as_ref()?, self.input.inventory);
        let Naming::Given(hostname) = &self.input.spec.kubeadm()?.balancers.get(name)?.naming else { return None };
        let reason = node.retiring().filter(|_| node.is_inherited && !inventory.of(node).health.is_unwell())?;
        let configured = |node: &Node| Some(inventory.of(node).balancer.configured.as_ref()?.at);
        let latest = self.cluster.balancer_nodes(name).filter_map(configured).max()?;
        if Some(latest) <= self.input.spec.requests.checked {
            return None;
        }
        let address = |node: &Node| inventory.endpoint(node).map(|(address, _)| address.to_owned());
        let staying = self.cluster.balancer_nodes(name).filter(|other| other.is_wanted()).filter_map(address);
        let (staying, id) = (Vec::from_iter(staying).join(", "), &self.input.blueprint.id);
        let remedy = match self.unready_successors(pool, reason).is_empty() {
            true => format!(
                "point that name at {staying} and wait for its TTL, then annotate the manifest with checked.keelson.io/{id}={latest}"
            ),
            false => "wait for its successors".to_owned(),
        };
        let blocker = format!("it stays while {hostname} may still name {}", address(node)?);
        Some(Wait::new(node.subject(), WaitReason::SuccessorsNotReady, blocker, remedy))
    }

    /// How many of the nodes that the user has named may be drained at once.
    fn room_for_removals(&self, pool: &Pool, is_leaving: &dyn Fn(&Node) -> bool) -> usize {
        let is_going = |(other, node): (&Pool, &Node)| {
            node.lifecycle.is_leaving_etcd() || (other.id != pool.id && is_leaving(node))
        };
        match pool.role {
            Role::Control => usize::from(!self.cluster.control_nodes().any(is_going)),
            Role::Compute | Role::Balancer => pool.rollout.most_unavailable(),
        }
    }

    /// With `Surge`, how many of the pool's old nodes the ready ones can stand in for.
    fn spare_in_surge(&self, pool: &Pool, is_leaving: &dyn Fn(&Node) -> bool) -> Option<usize> {
        let Rollout::Surge { max_unavailable, .. } = pool.rollout else { return None };
        let wanted = self.input.spec.pools().iter().find(|wanted| pool.stands_for(wanted))?;
        let count = wanted.template().map(|_| scaling::count(self.cluster, wanted))?;
        let is_available = |node: &&Node| {
            let facts = self.input.inventory.of(node);
            match node.retiring() {
                None => node.is_wanted() && facts.is_at_work() && node.maintenance().is_none(),
                // Even one that was never labelled, or two old pools of those would wait for each other.
                Some(Retirement::Replaced) => {
                    facts.member.joined
                        && !facts.health.is_unwell()
                        && facts.member.drained_at().is_none()
                        && !is_leaving(node)
                }
                Some(_) => false,
            }
        };
        let of_entry = self.cluster.pools.iter().filter(|other| other.shares_entry_with(pool));
        let available = of_entry.flat_map(|other| &other.nodes).filter(is_available).count();
        let spare = available.saturating_sub(count.saturating_sub(max_unavailable));
        // Once one node can go, its address serves the next successor, and so on to the end.
        Some(if spare > 0 && self.input.pace == Pace::Unlimited { usize::MAX } else { spare })
    }

    /// The nodes that must be ready before those of `pool` give up their work.
    fn unready_successors(&self, pool: &Pool, reason: Retirement) -> Vec<String> {
        let is_dropped = || !self.input.spec.pools().iter().any(|wanted| pool.stands_for(wanted));
        let takes_over = |other: &Pool| {
            (other.role, &other.balancer) == (pool.role, &pool.balancer)
                && match reason {
                    Retirement::Surplus | Retirement::RemovedOnRequest => {
                        pool.role == Role::Control || (pool.dynamic.is_none() && other.id == pool.id)
                    }
                    Retirement::Replaced => other.name == pool.name,
                    Retirement::ReplacedOnRequest => {
                        other.name == pool.name || pool.role == Role::Control || is_dropped()
                    }
                    Retirement::PoolDropped => true,
                    Retirement::Failed | Retirement::ScaledDown => false,
                }
        };
        // A node that was ready once and is broken now is no successor, and must not hold up a removal.
        let is_arriving = |node: &&Node| {
            let facts = self.input.inventory.of(node);
            let waits_until_ready =
                matches!(reason, Retirement::Replaced | Retirement::ReplacedOnRequest) || pool.role == Role::Control;
            !facts.is_at_work() && (waits_until_ready || !facts.health.is_unwell())
        };
        let mut unready = Vec::new();
        for other in self.cluster.pools.iter().filter(|other| takes_over(other)) {
            unready.extend(other.wanted_nodes().filter(is_arriving).map(|node| node.name.to_string()));
            let makes_room = match reason {
                // A pool's own surplus is what frees addresses, so it never waits for them.
                Retirement::Surplus | Retirement::RemovedOnRequest => pool.role != Role::Control,
                // A host is its own successor, but not that of a broken one which left before it.
                Retirement::ReplacedOnRequest => {
                    let has_left = |node: &Node| !node.is_intact() || self.input.inventory.of(node).health.is_unwell();
                    pool.dynamic.is_none()
                        && other.id == pool.id
                        && !pool.nodes.iter().any(|node| !node.is_wanted() && has_left(node))
                }
                _ => false,
            };
            if self.understaffed.contains(&other.id) && !makes_room {
                unready.push(format!("the missing nodes of pool {}", other.name));
            }
        }
        unready
    }
}
