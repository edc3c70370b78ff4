//! What may change of static pools that are in use.

use std::{collections::BTreeMap, fmt};

use crate::{FieldPath, Problem, Spec, StaticNode, StaticPool, findings::Findings, grammar::host_identity};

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
        let hosts = pool.nodes.iter().filter_map(|node| Some((host_identity(&node.endpoint)?, node)));
        old_hosts.extend(hosts.map(|(host, node)| (host, (*pool, usage, node))));
    }
    for (path, pool, usage) in static_pools_in_use(new) {
        for (node_path, node) in path.field("nodes").items(&pool.nodes) {
            let Some(&(old_pool, old_usage, old_node)) =
                host_identity(&node.endpoint).and_then(|host| old_hosts.get(&host))
            else {
                check_other_endpoint(old, pool, node, &node_path, findings);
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
            check_identity(old_node, node, &node_path, findings);
        }
    }
}

/// The endpoint is a host's identity, so the node would be reset in order to join as another.
fn check_other_endpoint(old: &Spec, pool: &StaticPool, node: &StaticNode, path: &FieldPath, findings: &mut Findings) {
    let mut earlier = old.static_pool(&pool.name).into_iter().flat_map(|pool| &pool.nodes);
    let is_same_host = |other: &&StaticNode| {
        other.own_address() == node.own_address() && (other.address.is_some() || node.address.is_some())
    };
    if let Some(other) = earlier.find(is_same_host) {
        let remedy =
            format!("restore {}; or remove the host, wait until it has left, and add it again", other.endpoint);
        findings.refuse(path.field("endpoint"), &node.endpoint, "a host in use has this node's address", remedy);
    }
}

fn check_identity(old: &StaticNode, new: &StaticNode, path: &FieldPath, findings: &mut Findings) {
    let fields = [
        ("name", &old.name, old.name != new.name),
        ("address", &old.address, old.own_address() != new.own_address()),
        ("providerId", &old.provider_id, old.provider_id != new.provider_id),
    ];
    for (field, before, _) in fields.into_iter().filter(|(.., has_changed)| *has_changed) {
        let remedy = before.as_ref().map_or("remove the field".to_owned(), |before| format!("restore {before}"));
        let remedy = format!("{remedy}; or remove the host, wait until it has left, and add it again");
        findings.add(Problem::error(path.field(field), "this cannot change while the host is in use", remedy));
    }
}
