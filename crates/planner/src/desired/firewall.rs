//! The ports that a pool's machines open to the world.

use std::collections::BTreeSet;

use ipnet::{IpNet, Ipv4Net};
use keelson_manifest::Protocol;
use keelson_model::{
    Digest, WithDigest,
    balancer::{Balancer, HEALTH_PORT},
    blueprint::{KubeadmBlueprint, Pool},
    firewall::Ingress,
    infrastructure::PoolChange,
    inventory::Inventory,
    job::API_PORT,
    names::NodeName,
    service::Port,
    spec::Role,
};
use keelson_providers::Firewall;

use super::balancers;

pub fn service_ports(cluster: &KubeadmBlueprint, pool: &Pool) -> BTreeSet<Port> {
    let balancer = pool.balancer.as_ref().and_then(|name| cluster.balancers.get(name));
    balancer.into_iter().flat_map(Balancer::service_ports).map(|(port, ..)| port).collect()
}

pub fn ingress(cluster: &KubeadmBlueprint, pool: &Pool) -> Vec<Ingress> {
    ingress_with(cluster, pool, &service_ports(cluster, pool))
}

fn ingress_with(cluster: &KubeadmBlueprint, pool: &Pool, service_ports: &BTreeSet<Port>) -> Vec<Ingress> {
    let open = |protocol, port, is_api: bool| {
        let authorized = &cluster.node_settings.authorized_networks;
        // A machine has no public IPv6 address.
        let listed =
            authorized.iter().filter_map(|range| if let IpNet::V4(range) = range { Some(range.trunc()) } else { None });
        let sources = if is_api && !authorized.is_empty() { listed.collect() } else { vec![Ipv4Net::default()] };
        Some(Ingress { protocol, port, sources }).filter(|ingress| !ingress.sources.is_empty())
    };
    match (&pool.balancer, pool.role) {
        (Some(name), _) => {
            let roles = balancers::roles(cluster, name);
            let of_roles = roles.iter().filter_map(|role| open(role.protocol, role.port, role.is_api()));
            // The proxies keep a Service to its source ranges, which here could use up the cloud's quota of rules.
            let of_services = service_ports.iter().filter_map(|port| open(port.protocol, port.number, false));
            of_roles.chain(of_services).chain(open(Protocol::Tcp, HEALTH_PORT, false)).collect()
        }
        (None, Role::Control) if !balancers::is_api_closed(cluster) => {
            Vec::from_iter(open(Protocol::Tcp, API_PORT, true))
        }
        _ => Vec::new(),
    }
}

/// What the host's own firewall lets in, if it needs one.
pub fn on_host(cluster: &KubeadmBlueprint, pool: &Pool) -> Option<Vec<Ingress>> {
    pool.template().filter(|template| template.has_firewall(Firewall::Host)).map(|_| ingress(cluster, pool))
}

/// With a digest of all that changes in place at the cloud: these ports, the sources of SSH, and the tags.
pub fn at_cloud(cluster: &KubeadmBlueprint, pool: &Pool) -> WithDigest<Vec<Ingress>> {
    at_cloud_with(cluster, pool, &service_ports(cluster, pool))
}

fn at_cloud_with(cluster: &KubeadmBlueprint, pool: &Pool, service_ports: &BTreeSet<Port>) -> WithDigest<Vec<Ingress>> {
    let (value, ssh_sources) = (ingress_with(cluster, pool, service_ports), &cluster.node_settings.ssh_sources);
    let tags = pool.template().map(|template| &template.tags).filter(|tags| !tags.is_empty());
    match (ssh_sources.is_empty(), tags) {
        (true, None) => value.into(),
        _ => WithDigest { digest: Digest::of(&(&value, ssh_sources, tags)), value },
    }
}

pub fn change(cluster: &KubeadmBlueprint, inventory: &Inventory, pool: &Pool) -> PoolChange {
    let known = inventory.pools.get(&pool.id).and_then(|facts| Some((facts, facts.ingress.as_ref()?)));
    match known {
        None => PoolChange::None,
        Some((facts, applied)) if *applied != at_cloud_with(cluster, pool, &facts.service_ports).digest => {
            PoolChange::Manifest
        }
        Some((facts, _)) if facts.is_edited => PoolChange::HeldBack,
        Some((facts, _)) if facts.service_ports != service_ports(cluster, pool) => PoolChange::Services,
        Some(_) => PoolChange::None,
    }
}

/// Whether the cloud, if it has a firewall, has the pool's present rules and tags, as far as an edit there allows.
pub fn is_current(cluster: &KubeadmBlueprint, inventory: &Inventory, pool: &Pool) -> bool {
    let is_applied = || {
        inventory.pools.get(&pool.id).is_some_and(|facts| facts.ingress.is_some())
            && matches!(change(cluster, inventory, pool), PoolChange::None | PoolChange::HeldBack)
    };
    pool.template().is_none_or(|template| !template.has_firewall(Firewall::Cloud))
        || !pool.nodes.iter().any(|node| node.is_intact() && !node.is_inherited && inventory.of(node).machine.is_some())
        || is_applied()
}

/// The inherited machines whose firewall, which is Claudie's, lacks what the pool has been given since.
pub fn outdated_machines<'a>(cluster: &KubeadmBlueprint, pool: &'a Pool) -> Vec<&'a NodeName> {
    let mut inherited = pool.wanted_nodes().filter_map(|node| Some((node, node.inherited_machine()?))).peekable();
    if inherited.peek().is_none() || pool.template().is_none_or(|template| template.has_firewall(Firewall::Unneeded)) {
        return Vec::new();
    }
    let wanted = Some(at_cloud(cluster, pool).digest);
    inherited.filter(|(_, machine)| machine.firewall != wanted).map(|(node, _)| &node.name).collect()
}
