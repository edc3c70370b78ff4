//! Whether a cluster's nodes fit its limits and its address ranges.

use ipnet::Ipv4Net;

use crate::{
    Cluster, Cni, FieldPath, Problem,
    catalog::{Catalog, Pool},
    limits::NODES_PER_CLUSTER,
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

    let (ranges, mut problems) = (cluster.ranges(), Vec::new());
    if nodes > NODES_PER_CLUSTER {
        problems.push(Problem::error(
            path.field("pools"),
            format!("the cluster has {nodes} nodes, and the limit is {NODES_PER_CLUSTER}"),
            "use fewer nodes, or split the cluster",
        ));
    } else if nodes > ranges.shares() && (catalog.spec.cni(cluster) == Cni::Mesh || cluster.pod_cidr.is_some()) {
        let cause = format!(
            "the cluster has {nodes} nodes, and {} holds {} because each takes a /{}",
            ranges.pods,
            ranges.shares(),
            ranges.node_prefix
        );
        problems.push(Problem::error(
            path.field("podCidr"),
            cause,
            "use a larger range, fewer nodes, or a lower maxPodsPerNode",
        ));
    }
    if let Ok(network) = cluster.network.parse::<Ipv4Net>()
        && cluster.has_wireguard()
    {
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
