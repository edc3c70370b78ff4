//! Adds nodes to pools, and marks the surplus.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use ipnet::Ipv4Net;
use keelson_model::{
    blueprint::{
        KubeadmBlueprint, Node, Origin, Pool, Retirement,
        lifecycle::{Event, Lifecycle, Progress},
    },
    inventory::Inventory,
    names::{ClusterId, PoolId, machine_name},
    spec::{Role, StaticHost},
    wait::{Wait, WaitReason},
    work::Subject,
};

use super::allocation::{self, Allocator};
use crate::{input::Input, schedule::Schedule};

/// The nodes that the manifest can still keep or retire.
pub fn revocable_nodes(pool: &mut Pool) -> impl Iterator<Item = &mut Node> {
    pool.nodes.iter_mut().filter(|node| node.is_wanted() || node.retiring().is_some_and(Retirement::follows_manifest))
}

pub struct Staffing<'a> {
    seed: u64,
    inventory: &'a Inventory,
    allocator: Allocator,
    hosts_in_use: BTreeSet<String>,
    is_exhausted: bool,
    understaffed: BTreeSet<PoolId>,
}

impl<'a> Staffing<'a> {
    pub fn new(cluster: &KubeadmBlueprint, input: &Input<'a>) -> Self {
        Self {
            seed: input.seed,
            inventory: input.inventory,
            allocator: Allocator::new(cluster, input.spec, input.inventory),
            hosts_in_use: cluster.nodes().filter_map(|(_, node)| node.host_endpoint().map(str::to_owned)).collect(),
            is_exhausted: false,
            understaffed: BTreeSet::new(),
        }
    }

    /// The pool grows to no more than `room` for now.
    pub fn fill_dynamic(&mut self, pool: &mut Pool, count: usize, room: usize, owner: &ClusterId) -> Result<()> {
        let mut nodes = Vec::from_iter(revocable_nodes(pool));
        let present = nodes.len();
        if present > count {
            // The newest go, but one with data only after all that have none. One that is going stays the choice.
            nodes
                .sort_by_cached_key(|node| (self.inventory.of(node).member.sole_copies().is_none(), !node.is_wanted()));
        }
        for (position, node) in nodes.into_iter().enumerate() {
            self.keep_or_retire(node, position < count)?;
        }
        let name = pool.name.clone();
        let hash = pool.dynamic.as_ref().map(|origin| origin.hash.clone()).unwrap_or_default();
        let mut last_index = 0;
        for _ in present..count.min(room) {
            self.add(pool, &mut last_index, None, |index| Origin::Machine(machine_name(owner, &name, &hash, index)));
        }
        Ok(())
    }

    pub fn fill_static(&mut self, pool: &mut Pool, hosts: &[&StaticHost], schedule: &mut Schedule) -> Result<()> {
        let mut missing: BTreeMap<&str, &StaticHost> = hosts.iter().map(|host| (&*host.ssh.endpoint, *host)).collect();
        for node in revocable_nodes(pool) {
            let is_listed = node.host_endpoint().and_then(|endpoint| missing.remove(endpoint)).is_some();
            self.keep_or_retire(node, is_listed)?;
        }
        let mut last_index = 0;
        for host in hosts.iter().filter(|host| missing.contains_key(&*host.ssh.endpoint)) {
            if self.hosts_in_use.contains(&host.ssh.endpoint) {
                // A compute pool does not count as understaffed: the host's old node may be among those that would wait.
                self.understaffed.extend((pool.role == Role::Control).then(|| pool.id.clone()));
                let blocker = format!("host {} has not finished leaving the cluster", host.ssh.endpoint);
                let remedy = "it joins again once it is clean";
                schedule.wait(Wait::new(Subject::Cluster, WaitReason::HostStillLeaving, blocker, remedy));
            } else if self.allocator.is_taken(host) {
                self.understaffed.extend((pool.role == Role::Control).then(|| pool.id.clone()));
                let blocker = format!("another node has the name or the address of host {}", host.ssh.endpoint);
                let remedy = "it joins once that node has left; or give it another name";
                schedule.wait(Wait::new(Subject::Cluster, WaitReason::HostStillLeaving, blocker, remedy));
            } else {
                self.add(pool, &mut last_index, Some(host), |_| Origin::Host(Box::new((*host).clone())));
            }
        }
        Ok(())
    }

    /// Returns the pools that lack nodes.
    pub fn finish(self, network: Ipv4Net, schedule: &mut Schedule) -> BTreeSet<PoolId> {
        if self.is_exhausted {
            let blocker = format!("{network} or the pod range has no address left for a new node");
            let remedy = "lower a pool's count to free one";
            schedule.wait(Wait::new(Subject::Cluster, WaitReason::AddressesExhausted, blocker, remedy));
        }
        self.understaffed
    }

    fn keep_or_retire(&self, node: &mut Node, is_wanted: bool) -> Result<()> {
        match is_wanted {
            true if node.is_wanted() => {}
            true => node.transition(Event::Keep(self.inventory.progress(node)))?,
            false => node.transition(Event::Retire(Retirement::Surplus))?,
        }
        Ok(())
    }

    fn add(
        &mut self,
        pool: &mut Pool,
        last_index: &mut usize,
        host: Option<&StaticHost>,
        origin: impl FnOnce(usize) -> Origin,
    ) {
        let own = host.and_then(|host| host.address).map(|address| (address, None));
        let Some((address, pod_range)) = own.or_else(|| self.allocator.addresses(pool.role != Role::Balancer)) else {
            self.is_exhausted = true;
            self.understaffed.insert(pool.id.clone());
            return;
        };
        let name = host.and_then(|host| host.name.clone()).unwrap_or_else(|| {
            *last_index = self.allocator.index(&pool.id, *last_index);
            pool.id.node(*last_index)
        });
        let progress = if pool.dynamic.is_some() { Progress::NoMachine } else { Progress::HasMachine };
        pool.nodes.push(Node {
            name,
            incarnation: allocation::hash(self.seed, &address.to_string()),
            origin: origin(*last_index),
            is_inherited: false,
            address,
            pod_range,
            lifecycle: Lifecycle::new(pool.role, progress),
            meshed_at: None,
            placement: None,
        });
    }
}
