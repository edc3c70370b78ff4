//! What may become of a node from one blueprint to the next.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, ensure};
use keelson_model::{
    blueprint::{KubeadmBlueprint, Node, Pool, Retirement, lifecycle::Maintenance, upkeep::Order},
    failure::FailureKind,
    inventory::Inventory,
    policy::Rollout,
    spec::{Machines, Role},
    window::Window,
    work::Step,
};

use crate::input::Input;

pub fn check(input: &Input, before: &KubeadmBlueprint, after: &KubeadmBlueprint) -> Result<()> {
    let later = BTreeMap::from_iter(after.nodes().map(|(pool, node)| (&node.name, (pool, node))));
    let mut causes = Causes { input, after, known: BTreeSet::new() };
    for (pool, old) in before.nodes() {
        let new = later.get(&old.name).filter(|(_, new)| new.incarnation == old.incarnation);
        let change = Change { inventory: input.inventory, before, after, pool, old, new: new.map(|(_, new)| *new) };
        let of_node = || format!("node {}", old.name);
        change.check().with_context(of_node)?;
        if let Some((pool, new)) = new.filter(|(_, new)| old.is_wanted() && !new.is_wanted()) {
            causes.check(pool, new).with_context(of_node)?;
        }
        if let Some((pool, new)) = new.filter(|(_, new)| new.maintenance() != old.maintenance()) {
            check_host_work(input, after, pool, old, new).with_context(of_node)?;
        }
    }
    check_budgets(input.inventory, before, after)
}

/// A patch or a reboot begins only on the user's word, or inside a window in a pool that Keelson patches.
fn check_host_work(input: &Input, after: &KubeadmBlueprint, pool: &Pool, old: &Node, new: &Node) -> Result<()> {
    let work = |node: &Node| node.maintenance().map(|(work, _)| work);
    let Some(begun) = work(new).filter(|begun| begun.is_of_host() && work(old) != Some(*begun)) else { return Ok(()) };
    let is_asked_for = begun == Maintenance::Reboot
        && (after.upkeep.order_for(&new.name) == Some(Order::Reboot) || input.inventory.has_failed(Step::Reboot, new));
    let is_allowed = || after.is_patched(pool) && !Window::at(input.now, after.policy.maintenance()).is_closed();
    ensure!(is_asked_for || is_allowed(), "it would be patched or rebooted unasked, or outside a maintenance window");
    Ok(())
}

fn is_unreachable(node: &Node, inventory: &Inventory) -> bool {
    inventory.of(node).removal.is_missing
        || inventory.failures.of(&node.subject()).any(|(_, failure)| failure.kind == FailureKind::Unreachable)
}

struct Change<'a> {
    inventory: &'a Inventory,
    before: &'a KubeadmBlueprint,
    after: &'a KubeadmBlueprint,
    pool: &'a Pool,
    old: &'a Node,
    /// `None` if the later blueprint no longer has it.
    new: Option<&'a Node>,
}

impl Change<'_> {
    fn check(&self) -> Result<()> {
        let old = self.old;
        match self.new {
            Some(new) if new == old => return Ok(()),
            Some(new) => self.check_identity(new)?,
            None => self.check_nothing_is_left()?,
        }
        let (is_intact, is_removing) = self.new.map_or((false, true), |new| (new.is_intact(), new.is_removing()));
        ensure!(is_removing || !old.is_removing(), "it would be kept after its removal has begun");
        let is_last_member = || !self.inventory.of(old).removal.left_etcd && self.other_members().next().is_none();
        ensure!(!is_intact || old.is_intact() || is_last_member(), "it would be kept after it has begun to leave etcd");
        let has_work = self.inventory.of(old).has_started() && self.inventory.is_initialised();
        if has_work && !self.after.is_destroying() {
            if old.is_intact() && !is_intact {
                self.check_it_is_empty()?;
            }
            if is_removing && !old.is_removing() {
                self.check_it_may_go()?;
            }
        }
        Ok(())
    }

    fn check_identity(&self, new: &Node) -> Result<()> {
        let identity = |node: &Node| {
            (node.address, node.pod_range, node.full_name().to_owned(), node.host_endpoint().map(str::to_owned))
        };
        ensure!(identity(self.old) == identity(new), "it would get another address, machine or host");
        let stack = |node: &Node| node.assignment().map(|assignment| assignment.stack.clone());
        ensure!(stack(self.old).is_none() || stack(self.old) == stack(new), "it would move to another engine");
        Ok(())
    }

    fn check_nothing_is_left(&self) -> Result<()> {
        let (old, facts) = (self.old, self.inventory.of(self.old));
        let has_nothing = match old.host() {
            None => old.awaits_engine(),
            Some(_) => {
                let has_failed = |step| self.inventory.has_failed(step, old);
                !facts.host.may_be_touched() || has_failed(Step::Reset) || has_failed(Step::Release)
            }
        };
        ensure!(facts.removal.released || has_nothing, "it would be forgotten while its machine or its files remain");
        Ok(())
    }

    fn is_control_node_in_restore(&self) -> bool {
        self.pool.role == Role::Control && (self.before.restore().is_some() || self.after.restore().is_some())
    }

    fn other_members(&self) -> impl Iterator<Item = &Node> {
        self.after.control_nodes().map(|(_, other)| other).filter(|other| {
            let facts = self.inventory.of(other);
            other.name != self.old.name && facts.member.joined && !facts.removal.left_etcd && !other.is_removing()
        })
    }

    fn check_it_is_empty(&self) -> Result<()> {
        let (old, inventory) = (self.old, self.inventory);
        let is_empty = match self.pool.role {
            Role::Balancer => !inventory.is_listed(&old.name),
            Role::Control | Role::Compute => inventory.of(old).member.drained_at().is_some(),
        };
        ensure!(
            is_empty || is_unreachable(old, inventory) || self.is_control_node_in_restore(),
            "it would go with its pods or its traffic, although its host answers"
        );
        let stays =
            |other: &Node| other.is_wanted() || (is_unreachable(old, inventory) && !is_unreachable(other, inventory));
        ensure!(
            self.pool.role != Role::Control || self.is_control_node_in_restore() || self.other_members().any(stays),
            "it would leave etcd with no member that stays"
        );
        Ok(())
    }

    fn check_it_may_go(&self) -> Result<()> {
        let (facts, is_restoring) = (self.inventory.of(self.old), self.is_control_node_in_restore());
        // A static host keeps its disks, and those of a missing control machine are gone already.
        let loses_nothing = is_restoring && (self.old.host().is_some() || facts.removal.is_missing);
        ensure!(facts.member.sole_copies().is_none() || loses_nothing, "it would go with the only copy of a claim");
        ensure!(
            self.pool.role != Role::Control || facts.removal.left_etcd || is_restoring,
            "it would go while it is a member of etcd"
        );
        Ok(())
    }
}

/// A node that was wanted leaves only for a reason that the spec or the inventory bears out.
struct Causes<'a> {
    input: &'a Input<'a>,
    after: &'a KubeadmBlueprint,
    /// The pools in which a reason has been found to hold for any node.
    known: BTreeSet<(&'a str, Retirement)>,
}

impl<'a> Causes<'a> {
    fn check(&mut self, pool: &'a Pool, node: &Node) -> Result<()> {
        let (inventory, after) = (self.input.inventory, self.after);
        if after.is_destroying() || !inventory.of(node).has_started() {
            return Ok(());
        }
        let reason = node.lifecycle.retirement().context("it would go for no reason")?;
        if self.known.contains(&(pool.id.as_str(), reason)) {
            return Ok(());
        }
        let entry = self.input.spec.pools().iter().find(|entry| pool.stands_for(entry));
        let is_other = |other: &Pool| {
            (other.template(), other.profile, &other.version) != (pool.template(), pool.profile, &pool.version)
        };
        let holds = match (reason, entry.map(|entry| (entry, &entry.machines))) {
            (Retirement::Failed, _) => pool.dynamic.is_some() && is_unreachable(node, inventory),
            (Retirement::ReplacedOnRequest, _) => after.upkeep.order_for(&node.name) == Some(Order::Replace),
            (Retirement::RemovedOnRequest, _) => after.upkeep.order_for(&node.name) == Some(Order::Remove),
            (Retirement::PoolDropped, entry) => entry.is_none(),
            (_, None) => false,
            (Retirement::Replaced, _) => {
                after.pools.iter().any(|other| other.shares_entry_with(pool) && is_other(other))
            }
            (Retirement::ScaledDown, Some((entry, _))) => entry.autoscaling.is_some(),
            (Retirement::Surplus, Some((_, Machines::Static(hosts)))) => {
                hosts.iter().all(|host| node.host_endpoint() != Some(&host.ssh.endpoint))
            }
            (Retirement::Surplus, Some((entry, Machines::Dynamic { count, .. }))) => {
                let target = after.targets.get(&pool.name).filter(|_| entry.autoscaling.is_some());
                pool.wanted_nodes().count() + after.upkeep.removals_from(entry).count()
                    >= target.map_or(*count, |target| target.size)
            }
        };
        ensure!(holds, "it would go as {reason:?}, which neither the manifest nor the inventory bears out");
        if reason != Retirement::Failed
            && !reason.is_requested()
            && (pool.dynamic.is_some() || reason != Retirement::Surplus)
        {
            self.known.insert((pool.id.as_str(), reason));
        }
        Ok(())
    }
}

/// No node goes into maintenance while as many as are allowed are in it.
fn check_budgets(inventory: &Inventory, before: &KubeadmBlueprint, after: &KubeadmBlueprint) -> Result<()> {
    let earlier = before.nodes().filter(|(_, node)| node.maintenance().is_some());
    let earlier = BTreeSet::from_iter(earlier.map(|(_, node)| &node.name));
    let is_within = |nodes: &mut dyn Iterator<Item = &Node>, budget: usize| {
        let (old, mut new): (Vec<_>, Vec<_>) =
            nodes.filter(|node| node.maintenance().is_some()).partition(|node| earlier.contains(&node.name));
        // One whose upgrade or reboot has failed was out of service already, as is one that reboots since it is unwell.
        new.retain(|node| !inventory.has_failed(Step::Upgrade, node) && !inventory.has_failed(Step::Reboot, node));
        new.retain(|node| !(node.is_rebooting() && inventory.of(node).health.is_unwell()));
        new.is_empty() || old.len() + new.len() <= budget
    };
    let mut controls = after.control_nodes().map(|(_, node)| node);
    ensure!(is_within(&mut controls, 1), "it would take two control nodes out of service at once");
    for pool in after.pools.iter().filter(|pool| pool.role != Role::Control) {
        let budget = if let Rollout::InPlace { max_unavailable } = pool.rollout { max_unavailable } else { 1 };
        let begins_upgrade = pool.nodes.iter().any(|node| node.is_upgrading() && !earlier.contains(&node.name));
        // A node whose drain is blocked still runs its pods, so another may restart beside it.
        let mut counted = pool.nodes.iter().filter(|node| begins_upgrade || !inventory.has_failed(Step::Drain, node));
        ensure!(
            is_within(&mut counted, budget),
            "it would take more than {budget} nodes of pool {} out of service",
            pool.name
        );
    }
    Ok(())
}
