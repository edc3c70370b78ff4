//! What a cluster needs in order to do without WireGuard, and to be taken over.

use std::{collections::BTreeSet, net::Ipv4Addr};

use ipnet::Ipv4Net;

use super::check_secret_ref;
use crate::{
    Adopt, Cluster, Cni, FieldPath, Problem,
    catalog::{Catalog, Pool},
    findings::Findings,
    grammar,
};

const INSPECT: &str = "start from the manifest that `keelson adopt inspect` writes";

pub(super) fn check(catalog: &Catalog, findings: &mut Findings) {
    for (path, cluster) in catalog.spec.clusters_with_paths() {
        if !cluster.has_wireguard() {
            check_without_wireguard(catalog, cluster, &path, findings);
        }
        let Some(adopt) = &cluster.adopt else { continue };
        check_secret_ref(&adopt.secret_ref, path.field("adopt").field("secretRef"), findings);
        let is_claudies = !adopt.addresses.is_empty() || !adopt.pools.is_empty();
        if cluster.has_wireguard() != is_claudies {
            let cause = "an adopted cluster needs wireguard: false, unless `adopt` lists the nodes of Claudie's mesh";
            findings.add(Problem::error(path.field("wireguard"), cause, INSPECT));
        } else if is_claudies && catalog.spec.cni(cluster) == Cni::Mesh {
            findings.add(Problem::error(path.field("cni"), "an adopted cluster keeps its own pod network", INSPECT));
        } else {
            check_inherited_nodes(cluster, adopt, &path.field("adopt"), findings);
        }
        if !cluster.names_patch() {
            let cause = "an adopted cluster needs the very patch that it runs";
            findings.refuse(path.field("version"), &cluster.version, cause, INSPECT);
        }
    }
}

fn check_inherited_nodes(cluster: &Cluster, adopt: &Adopt, path: &FieldPath, findings: &mut Findings) {
    let mut require = |holds: bool, path: FieldPath, value: &str, cause: &str| {
        if !holds {
            findings.refuse(path, value, cause, INSPECT);
        }
    };
    let (network, mut addresses) = (cluster.network.parse::<Ipv4Net>().ok(), BTreeSet::new());
    let mut is_free = |address: &str| {
        let is_inside = |address: &Ipv4Addr| network.is_none_or(|network| network.contains(address));
        address.parse().is_ok_and(|address| is_inside(&address) && addresses.insert(address))
    };
    let not_free = "this is no address of the cluster's network, or another node has it";
    for (name, address) in &adopt.addresses {
        require(is_free(address), path.field("addresses").field(name), address, not_free);
    }
    let (mut ids, mut names) = (BTreeSet::new(), BTreeSet::from_iter(adopt.addresses.keys().map(String::as_str)));
    for (path, pool) in path.field("pools").items(&adopt.pools) {
        let is_id = grammar::is_dns_label(&pool.id) && pool.id.contains('-') && ids.insert(&pool.id);
        require(is_id, path.field("id"), &pool.id, "this is no pool's name and hash, or is listed twice");
        require(grammar::is_dns_label(&pool.state), path.field("state"), &pool.state, "no state has such a name");
        for (path, machine) in path.field("machines").items(&pool.machines) {
            let is_name = pool.node_name(machine).is_some_and(|name| grammar::is_dns_label(name) && names.insert(name));
            let cause = "a machine's name ends with its pool's id and an index of its own";
            require(
                is_name && grammar::is_dns_subdomain(&machine.name.to_lowercase()),
                path.field("name"),
                &machine.name,
                cause,
            );
            require(is_free(&machine.address), path.field("address"), &machine.address, not_free);
            let is_host = grammar::host_identity(&machine.endpoint).is_some();
            require(is_host, path.field("endpoint"), &machine.endpoint, "this is no address or host name");
            if let Some(key) = &machine.host_key {
                require(grammar::host_key(key).is_some(), path.field("hostKey"), key, "this is no SSH public key");
            }
        }
    }
}

fn check_without_wireguard(catalog: &Catalog, cluster: &Cluster, path: &FieldPath, findings: &mut Findings) {
    let mut refuse = |cause: &str, remedy: &str| findings.add(Problem::error(path.field("wireguard"), cause, remedy));
    let mut pools = catalog.pools_named(&cluster.pools.control).chain(catalog.pools_named(&cluster.pools.compute));
    if catalog.spec.cni(cluster) != Cni::External {
        refuse("Keelson's own pod networks run over WireGuard", "set cni: external, or remove this field");
    } else if pools.any(|pool| matches!(pool.item, Pool::Dynamic(_))) {
        refuse("the machines of a dynamic pool reach the others only over WireGuard", "use static pools alone");
    } else if !catalog.balancers_of(cluster).is_empty() {
        refuse("Keelson's load balancers reach the nodes over WireGuard", "run your own, and name it in apiEndpoint");
    }
}
