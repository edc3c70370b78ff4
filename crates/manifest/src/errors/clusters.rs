//! The rules on Kubernetes clusters.

use std::net::Ipv4Addr;

use ipnet::Ipv4Net;

use super::pools::StaticPoolUsers;
use crate::{
    Cluster, FieldPath, KubernetesVersion, POD_RANGE, Problem, SERVICE_RANGE, capacity,
    catalog::{Catalog, Pool},
    findings::Findings,
    grammar,
    limits::CLUSTER_NAME_CHARS,
};

const RESERVED_RANGES: [(Ipv4Net, &str); 6] = [
    (POD_RANGE, "pods"),
    (SERVICE_RANGE, "services"),
    (Ipv4Net::new_assert(Ipv4Addr::UNSPECIFIED, 8), "hosts without an address"),
    (Ipv4Net::new_assert(Ipv4Addr::new(127, 0, 0, 0), 8), "loopback"),
    (Ipv4Net::new_assert(Ipv4Addr::new(169, 254, 0, 0), 16), "link-local addresses"),
    (Ipv4Net::new_assert(Ipv4Addr::new(224, 0, 0, 0), 4), "multicast"),
];

pub(super) fn check(catalog: &Catalog, static_pools: &mut StaticPoolUsers, findings: &mut Findings) {
    for (path, cluster) in catalog.spec.clusters_with_paths() {
        check_name(&cluster.name, path.field("name"), findings);
        check_version(&cluster.version, path.field("version"), findings);
        check_network(&cluster.network, path.field("network"), findings);
        check_pools(catalog, cluster, path.field("pools"), static_pools, findings);
        check_hosts_are_outside(catalog, cluster, path.field("network"), findings);
        let endpoint = cluster.installation_proxy.as_ref().and_then(|proxy| proxy.endpoint.as_ref());
        if let Some(endpoint) =
            endpoint.filter(|url| url.contains(|c: char| !c.is_ascii_graphic() || "<>\"".contains(c)))
        {
            findings.refuse(
                path.field("installationProxy").field("endpoint"),
                endpoint,
                "this is not a URL",
                "write it like http://proxy.example.com:3128",
            );
        }
    }
}

/// For Kubernetes clusters and load balancers alike.
pub(super) fn check_name(name: &str, path: FieldPath, findings: &mut Findings) {
    if name.len() > CLUSTER_NAME_CHARS || !grammar::is_dns_label(&name.to_ascii_lowercase()) {
        findings.refuse(
            path,
            name,
            "the name cannot be part of a host name",
            format!("use up to {CLUSTER_NAME_CHARS} letters, digits and '-', with a letter or digit at each end"),
        );
    }
}

fn check_version(version: &str, path: FieldPath, findings: &mut Findings) {
    if let Err(error) = version.parse::<KubernetesVersion>() {
        let pinned: Vec<_> = KubernetesVersion::pinned().map(String::from).collect();
        findings.refuse(
            path,
            version,
            error.to_string(),
            format!("use one of {}, or another patch of those minors", pinned.join(", ")),
        );
    }
}

fn check_network(written: &str, path: FieldPath, findings: &mut Findings) {
    let remedy = "use a private range such as 192.168.2.0/24";
    let Ok(network) = written.parse::<Ipv4Net>() else {
        return findings.refuse(path, written, "this is not an IPv4 range in CIDR form", remedy);
    };
    if let Some((range, user)) =
        RESERVED_RANGES.iter().find(|(range, _)| range.contains(&network) || network.contains(range))
    {
        findings.refuse(path, written, format!("the range overlaps {range}, which is for {user}"), remedy);
    }
}

/// The route into the mesh would swallow the packets that carry the mesh.
fn check_hosts_are_outside(catalog: &Catalog, cluster: &Cluster, path: FieldPath, findings: &mut Findings) {
    let Ok(network) = cluster.network.parse::<Ipv4Net>() else { return };
    let pools = catalog.pools_named(&cluster.pools.control).chain(catalog.pools_named(&cluster.pools.compute));
    let mut hosts = pools.flat_map(|pool| match pool.item {
        Pool::Static(pool) => &pool.nodes[..],
        Pool::Dynamic(_) => &[],
    });
    if let Some(host) =
        hosts.find(|host| host.endpoint.parse::<Ipv4Addr>().is_ok_and(|address| network.contains(&address)))
    {
        let cause = format!("the range is for the WireGuard mesh, but the host {} is in it", host.endpoint);
        findings.refuse(path, &cluster.network, cause, "use a private range that none of your networks has");
    }
}

fn check_pools(
    catalog: &Catalog,
    cluster: &Cluster,
    path: FieldPath,
    static_pools: &mut StaticPoolUsers,
    findings: &mut Findings,
) {
    let control = &cluster.pools.control;
    for reference in catalog.pools.resolve_list(control, path.field("control"), findings) {
        static_pools.claim(&reference, findings);
        if let Pool::Dynamic(pool) = reference.target.item
            && pool.spot
        {
            findings.refuse(
                reference.path,
                &pool.name,
                "the cloud may reclaim a spot machine, so it cannot hold etcd",
                "use a pool without spot for the control plane",
            );
        }
    }
    for reference in catalog.pools.resolve_list(&cluster.pools.compute, path.field("compute"), findings) {
        static_pools.claim(&reference, findings);
    }
    if catalog.node_count(control) == 0 && catalog.knows_node_count(control, findings) {
        findings.add(Problem::error(
            path.field("control"),
            "the cluster has no control node",
            "list a pool that has one node or more",
        ));
    }
}

pub(super) fn check_capacity(catalog: &Catalog, findings: &mut Findings) {
    for (path, cluster) in catalog.spec.clusters_with_paths() {
        let balancers = catalog.balancers_of(cluster).iter().map(|balancer| &balancer.pools);
        let mut lists = [&cluster.pools.control, &cluster.pools.compute].into_iter().chain(balancers);
        if findings.trusts(&path.field("name")) && lists.all(|pools| catalog.knows_node_count(pools, findings)) {
            for problem in capacity::overflows(catalog, cluster, &path, Pool::size) {
                findings.add(problem);
            }
        }
    }
}
