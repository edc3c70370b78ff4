//! Hands out hashes, node indexes and addresses.

use std::{collections::BTreeSet, net::Ipv4Addr};

use ipnet::{Ipv4AddrRange, Ipv4Net, Ipv4Subnets};
use keelson_manifest::Cni;
use keelson_model::{
    blueprint::KubeadmBlueprint,
    inventory::Inventory,
    names::{NodeName, PoolId},
    spec::{ClusterSpec, PoolSpec, StaticHost},
};
use sha2::{Digest, Sha256};

/// Seven characters of `[a-z0-9]`. Each purpose draws on its own, so one more pool shifts no other hash.
pub fn hash(seed: u64, purpose: &str) -> String {
    let bytes = Sha256::new().chain_update(seed.to_be_bytes()).chain_update(purpose).finalize();
    bytes.iter().take(7).filter_map(|byte| char::from_digit(u32::from(byte % 36), 36)).collect()
}

pub struct Allocator {
    names: BTreeSet<NodeName>,
    /// The manifest gives these to static nodes.
    given_names: BTreeSet<NodeName>,
    addresses: BTreeSet<Ipv4Addr>,
    pod_ranges: BTreeSet<Ipv4Net>,
    untried_addresses: Ipv4AddrRange,
    untried_pod_ranges: Option<Ipv4Subnets>,
}

impl Allocator {
    pub fn new(cluster: &KubeadmBlueprint, spec: &ClusterSpec, inventory: &Inventory) -> Self {
        let nodes = || cluster.nodes().map(|(_, node)| node);
        let first = cluster.network.addr().to_bits().saturating_add(1);
        let last = cluster.network.broadcast().to_bits().saturating_sub(1);
        Self {
            // A name that the inventory still knows would hand its facts to the new node.
            names: nodes().map(|node| &node.name).chain(inventory.nodes.keys()).cloned().collect(),
            given_names: spec.pools().iter().flat_map(PoolSpec::hosts).filter_map(|host| host.name.clone()).collect(),
            addresses: nodes().map(|node| node.address).collect(),
            pod_ranges: nodes().filter_map(|node| node.pod_range).collect(),
            untried_addresses: Ipv4AddrRange::new(first.into(), last.into()),
            untried_pod_ranges: cluster
                .ranges
                .pods
                .subnets(cluster.ranges.node_prefix)
                .ok()
                .filter(|_| cluster.cni == Cni::Mesh),
        }
    }

    /// The lowest free index above `after`.
    pub fn index(&mut self, pool: &PoolId, after: usize) -> usize {
        let mut index = after + 1;
        while self.given_names.contains(&pool.node(index)) || !self.names.insert(pool.node(index)) {
            index += 1;
        }
        index
    }

    /// Whether another node has the name or the address that the manifest gives this host.
    pub fn is_taken(&self, host: &StaticHost) -> bool {
        host.name.as_ref().is_some_and(|name| self.names.contains(name))
            || host.address.is_some_and(|address| self.addresses.contains(&address))
    }

    /// The lowest free mesh address and pod range, or `None` when either has run out.
    pub fn addresses(&mut self, runs_pods: bool) -> Option<(Ipv4Addr, Option<Ipv4Net>)> {
        let address = self.untried_addresses.find(|address| !self.addresses.contains(address))?;
        let pod_range = match self.untried_pod_ranges.as_mut().filter(|_| runs_pods) {
            Some(untried) => Some(untried.find(|range| !self.pod_ranges.contains(range))?),
            None => None,
        };
        Some((address, pod_range))
    }
}
