//! What may change of static pools that are in use.

use std::{collections::BTreeMap, fmt};

use crate::{FieldPath, Spec, StaticPool, findings::Findings, grammar::host_identity};

/// What the machines of a pool do, and for whom.
#[derive(PartialEq)]
enum Usage {
    Control(String),
    Compute(String),
    LoadBalancer(String),
}

impl fmt::Display for Usage {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Control(cluster) => write!(formatter, "control nodes of cluster {cluster}"),
            Self::Compute(cluster) => write!(formatter, "compute nodes of cluster {cluster}"),
            Self::LoadBalancer(name) => write!(formatter, "nodes of load balancer {name}"),
        }
    }
}

fn static_pools_in_use(spec: &Spec) -> Vec<(FieldPath, &StaticPool, Usage)> {
    let mut usages = BTreeMap::new();
    for cluster in &spec.kubernetes.clusters {
        let name = || cluster.name.to_lowercase();
        usages.extend(cluster.pools.control.iter().map(|pool| (pool, Usage::Control(name()))));
        usages.extend(cluster.pools.compute.iter().map(|pool| (pool, Usage::Compute(name()))));
    }
    for balancer in &spec.load_balancers.clusters {
        usages.extend(balancer.pools.iter().map(|pool| (pool, Usage::LoadBalancer(balancer.name.to_lowercase()))));
    }
    spec.static_pools_with_paths().filter_map(|(path, pool)| Some((path, pool, usages.remove(&pool.name)?))).collect()
}

/// A host must be cleaned before it can join again, so it changes places in two updates.
pub(super) fn check(old: &Spec, new: &Spec, findings: &mut Findings) {
    let old_pools = static_pools_in_use(old);
    let mut old_hosts = BTreeMap::new();
    for (_, pool, usage) in &old_pools {
        old_hosts.extend(pool.nodes.iter().filter_map(|node| Some((host_identity(&node.endpoint)?, (*pool, usage)))));
    }
    for (path, pool, usage) in static_pools_in_use(new) {
        for (node_path, node) in path.field("nodes").items(&pool.nodes) {
            let Some(&(old_pool, old_usage)) = host_identity(&node.endpoint).and_then(|host| old_hosts.get(&host))
            else {
                continue;
            };
            let profile = pool.node_profile.unwrap_or_default();
            if old_pool.name != pool.name {
                findings.refuse(
                    node_path.field("endpoint"),
                    &node.endpoint,
                    format!("the host is in pool {}, and cannot change pools in one step", old_pool.name),
                    "remove it, wait until it has left, then add it here",
                );
            } else if *old_usage != usage {
                findings.refuse(
                    path.field("name"),
                    &pool.name,
                    format!("the pool's hosts are {old_usage}, and cannot become {usage} in one step"),
                    "take the pool out of use, wait until its hosts have left, then list it in its new place",
                );
            } else if old_pool.node_profile.unwrap_or_default() != profile {
                findings.refuse(
                    path.field("nodeProfile"),
                    profile,
                    "the profile of hosts in use cannot change",
                    "restore it, or take the pool out of use first",
                );
            }
        }
    }
}
