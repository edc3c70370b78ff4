//! The rules on static nodes that have names, addresses and provider ids of their own.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::Ipv4Addr,
};

use ipnet::IpNet;

use crate::{Cluster, FieldPath, Problem, StaticNode, catalog::Catalog, findings::Findings, grammar};

/// A Node's name is also the value of its label `kubernetes.io/hostname`.
const LONGEST_NAME: usize = 63;

pub(super) fn check(catalog: &Catalog, findings: &mut Findings) {
    let pools = catalog.spec.static_pools_with_paths();
    let pools = BTreeMap::from_iter(pools.map(|(path, pool)| (pool.name.as_str(), (path, pool))));
    for (_, cluster) in catalog.spec.clusters_with_paths() {
        let of_balancers = catalog.balancers_of(cluster).iter().flat_map(|balancer| &balancer.pools);
        // A pool that is listed twice has been refused for that.
        let used = BTreeSet::from_iter(cluster.pools.names().chain(of_balancers.map(String::as_str)));
        let (mut names, mut addresses) = (BTreeMap::new(), BTreeMap::new());
        for (path, pool) in used.into_iter().filter_map(|name| pools.get(name)) {
            for (path, node) in path.field("nodes").items(&pool.nodes) {
                check_name(node, &path, &mut names, findings);
                check_address(cluster, node, &path, &mut addresses, findings);
                check_provider_id(node, &path, findings);
            }
        }
    }
}

fn check_name<'a>(
    node: &'a StaticNode,
    path: &FieldPath,
    seen: &mut BTreeMap<&'a str, FieldPath>,
    findings: &mut Findings,
) {
    let Some(name) = &node.name else { return };
    let first = seen.entry(name).or_insert_with(|| path.clone());
    if name.len() > LONGEST_NAME || !grammar::is_dns_subdomain(name) {
        let remedy = "use up to 63 lower-case letters, digits, '-' and '.', with a letter or digit at each end";
        findings.refuse(path.field("name"), name, "no Node can have this name", remedy);
    } else if first != path {
        findings.refuse(path.field("name"), name, format!("{first} has this name too"), "give each node its own");
    }
}

fn check_address(
    cluster: &Cluster,
    node: &StaticNode,
    path: &FieldPath,
    seen: &mut BTreeMap<Ipv4Addr, FieldPath>,
    findings: &mut Findings,
) {
    let field = path.field("address");
    if cluster.has_wireguard() {
        if let Some(address) = &node.address {
            let remedy = "remove it, or set wireguard: false on the cluster";
            findings.refuse(field, address, "Keelson gives each node its address on the mesh", remedy);
        }
        return;
    }
    let is_of_a_host = |address: &Ipv4Addr| !address.is_loopback() && !address.is_unspecified();
    let Some(address) = node.own_address().filter(is_of_a_host) else {
        let (cause, remedy) = ("without WireGuard a node needs its own IPv4 address", "write it like 192.168.1.20");
        return findings.add(Problem::error(field, cause, remedy));
    };
    let first = seen.entry(address).or_insert_with(|| path.clone());
    let mut allowed = cluster.authorized_networks.iter().chain([&cluster.network]);
    let is_allowed = allowed
        .any(|range| matches!(grammar::address_range(range), Some(IpNet::V4(range)) if range.contains(&address)));
    if first != path {
        findings.refuse(field, address, format!("{first} has this address too"), "give each node its own");
    } else if !is_allowed && !cluster.authorized_networks.is_empty() {
        let cause = "the node could not reach the API, since it is outside network and authorizedNetworks";
        findings.refuse(field, address, cause, "add its range to authorizedNetworks");
    }
}

/// It goes into a file of the kubelet's flags, which systemd splits at spaces.
fn check_provider_id(node: &StaticNode, path: &FieldPath, findings: &mut Findings) {
    let is_plain = |id: &str| id.chars().all(|c| c.is_ascii_graphic() && !"\"'`\\$".contains(c));
    if let Some(id) = node.provider_id.as_ref().filter(|id| !is_plain(id)) {
        let remedy = "copy spec.providerID from the Node, with no spaces or quotes";
        findings.refuse(path.field("providerId"), id, "this is not a provider id", remedy);
    }
}
