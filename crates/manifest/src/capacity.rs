//! Whether a cluster's nodes fit its limits and its address ranges.

use ipnet::Ipv4Net;

use crate::{
    Cluster, Cni, FieldPath, POD_RANGE, Problem,
    catalog::{Catalog, Pool},
    limits::{NODES_PER_CLUSTER, NODES_PER_MESH},
};

/// An error for each bound that the cluster passes when its pools have the given sizes.
pub(crate) fn overflows<'a>(
    catalog: &Catalog<'a>,
    cluster: &Cluster,
    path: &FieldPath,
    size: impl Fn(Pool<'a>) -> usize,
) -> Vec<Problem> {
    let count = |names: &[String]| catalog.pools_named(names).map(|pool| size(pool.item)).sum::<usize>();
    let nodes = count(&cluster.pools.control) + count(&cluster.pools.compute);
    let balancer_nodes: usize = catalog.balancers_of(cluster).iter().map(|balancer| count(&balancer.pools)).sum();

    let mut problems = Vec::new();
    if nodes > NODES_PER_CLUSTER {
        problems.push(Problem::error(
            path.field("pools"),
            format!("the cluster has {nodes} nodes, and the limit is {NODES_PER_CLUSTER}"),
            "use fewer nodes, or split the cluster",
        ));
    } else if nodes > NODES_PER_MESH && catalog.spec.cni(cluster) == Cni::Mesh {
        problems.push(Problem::error(path.field("cni"), format!("the cluster has {nodes} nodes, and mesh holds {NODES_PER_MESH} because each takes a /24 of {POD_RANGE}"), "use fewer nodes, or cni: cilium").with_value(Cni::Mesh));
    }
    if let Ok(network) = cluster.network.parse::<Ipv4Net>() {
        let (free, needed) = (node_addresses(network), nodes + balancer_nodes);
        if needed > free {
            problems.push(
                Problem::error(
                    path.field("network"),
                    format!(
                        "the cluster and its load balancers need {needed} addresses, and the range has {free} after {}",
                        network.addr()
                    ),
                    "use a larger range, or fewer nodes",
                )
                .with_value(&cluster.network),
            );
        }
    }
    problems
}

/// The addresses after the one written, less the broadcast address.
fn node_addresses(network: Ipv4Net) -> usize {
    (network.broadcast().to_bits() - network.addr().to_bits()).saturating_sub(1) as usize
}
