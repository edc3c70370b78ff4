//! The nodes that a cluster of Claudie's comes with.

use std::{collections::BTreeMap, net::Ipv4Addr};

use keelson_manifest::{Adopt, AdoptedMachine, AdoptedPool, host_key};
use serde::{Deserialize, Serialize};

use crate::{
    Digest,
    inventory::Machine,
    names::{NodeName, PoolId, StackId},
    role::Role,
};

/// No stack of Keelson's own starts so, since those have no dot.
const STACK_PREFIX: &str = "claudie.";

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct InheritedNodes {
    /// The static nodes' addresses on the mesh.
    pub addresses: BTreeMap<NodeName, Ipv4Addr>,
    pub pools: Vec<InheritedPool>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct InheritedPool {
    pub id: PoolId,
    pub role: Role,
    pub balancer: Option<String>,
    pub nodes: Vec<InheritedNode>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct InheritedNode {
    pub name: NodeName,
    /// On the mesh.
    pub address: Ipv4Addr,
    pub origin: InheritedMachine,
}

/// A machine that Claudie has made. Keelson destroys it when its node leaves, and never makes or changes it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct InheritedMachine {
    /// Its id is its name.
    pub machine: Machine,
    pub host_key: Option<String>,
    /// The copy of Claudie's state that has it.
    pub stack: StackId,
    /// The digest of the ports, sources and tags that its pool had at the adoption.
    pub firewall: Option<Digest>,
}

impl InheritedNodes {
    pub(crate) fn of(adopt: &Adopt) -> Option<Self> {
        let address = |(name, address): (&String, &String)| Some((name.as_str().into(), address.parse().ok()?));
        Some(Self {
            addresses: adopt.addresses.iter().map(address).collect::<Option<_>>()?,
            pools: adopt.pools.iter().map(InheritedPool::of).collect::<Option<_>>()?,
        })
    }
}

impl InheritedPool {
    fn of(pool: &AdoptedPool) -> Option<Self> {
        let node = |given: &AdoptedMachine| {
            let machine = Machine {
                id: given.name.clone(),
                address: given.endpoint.clone(),
                ssh_port: given.ssh_port,
                wireguard_port: given.wireguard_port,
                data_disk: None,
            };
            let (stack, host_key) =
                (format!("{STACK_PREFIX}{}", pool.state), given.host_key.as_deref().and_then(host_key));
            let origin = InheritedMachine { machine, host_key, stack: stack.as_str().into(), firewall: None };
            Some(InheritedNode { name: pool.node_name(given)?.into(), address: given.address.parse().ok()?, origin })
        };
        Some(Self {
            id: pool.id.as_str().into(),
            role: match (&pool.load_balancer, pool.control) {
                (Some(_), _) => Role::Balancer,
                (None, true) => Role::Control,
                (None, false) => Role::Compute,
            },
            balancer: pool.load_balancer.as_deref().map(str::to_lowercase),
            nodes: pool.machines.iter().map(node).collect::<Option<_>>()?,
        })
    }

    pub fn name_and_hash(&self) -> (&str, &str) {
        self.id.as_str().rsplit_once('-').unwrap_or_default()
    }
}

impl StackId {
    /// The state's name in the manifest, if it is a copy of one of Claudie's.
    pub fn inherited_state(&self) -> Option<&str> {
        self.as_str().strip_prefix(STACK_PREFIX)
    }

    pub fn is_inherited(&self) -> bool {
        self.inherited_state().is_some()
    }
}
