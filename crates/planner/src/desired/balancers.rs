//! What load balancers forward, and the names by which they serve the API.

use std::{collections::BTreeSet, net::Ipv4Addr};

use keelson_manifest::{Protocol, Role as BalancerRole};
use keelson_model::{
    Digest,
    balancer::{Balancer, Listener},
    blueprint::{KubeadmBlueprint, Node, Pool},
    inventory::Inventory,
    names::NodeName,
    service::{Port, Service},
    spec::Role,
};

use super::control_plane::{is_fallback_server, takes_traffic};

pub(crate) fn api_balancer(cluster: &KubeadmBlueprint) -> Option<(&String, &Balancer)> {
    cluster.balancers.iter().find(|(_, balancer)| balancer.spec.api_role().is_some())
}

/// Whether the control nodes take API connections from the mesh alone.
pub fn is_api_closed(cluster: &KubeadmBlueprint) -> bool {
    api_balancer(cluster).is_some() && cluster.endpoint.as_ref().is_some_and(|endpoint| endpoint.balancer.is_some())
}

/// The names by which the API is reached, other than the control nodes' own addresses: now, or after the move that is due.
pub fn api_names(cluster: &KubeadmBlueprint, inventory: &Inventory) -> BTreeSet<String> {
    let current = cluster.endpoint.iter().filter(|endpoint| endpoint.balancer.is_some() || endpoint.is_users());
    let mut names: BTreeSet<String> = current.map(|endpoint| endpoint.host.clone()).collect();
    names.extend(cluster.api_front.host.iter().chain(&cluster.api_front.names).cloned());
    if let Some((name, balancer)) = api_balancer(cluster) {
        names.extend(balancer.hostname.clone());
        names.extend(cluster.balancer_nodes(name).filter_map(|node| Some(inventory.endpoint(node)?.0.to_owned())));
    }
    names
}

pub fn roles(cluster: &KubeadmBlueprint, name: &str) -> Vec<BalancerRole> {
    let mut roles = cluster.balancers.get(name).map(|balancer| balancer.spec.roles.clone()).unwrap_or_default();
    let is_endpoint = cluster.endpoint.as_ref().is_some_and(|endpoint| endpoint.balancer.as_deref() == Some(name));
    if is_endpoint && !roles.iter().any(BalancerRole::is_api) {
        let (port, protocol) = (BalancerRole::API_PORT, Protocol::Tcp);
        let target_pools = cluster.control_nodes().map(|(pool, _)| pool.name.clone()).collect();
        roles.retain(|role| (role.protocol, role.port) != (protocol, port));
        roles.push(BalancerRole {
            name: String::new(),
            protocol,
            port,
            target_port: port,
            target_pools,
            settings: None,
        });
    }
    roles
}

pub fn listeners(cluster: &KubeadmBlueprint, inventory: &Inventory, name: &str) -> Vec<Listener> {
    let listener = |role: &BalancerRole| {
        Listener::new(role, &cluster.node_settings.authorized_networks, backends(cluster, inventory, role))
    };
    let mut listeners = Vec::from_iter(roles(cluster, name).iter().map(listener));
    if let Some(balancer) = cluster.balancers.get(name).filter(|balancer| !balancer.grants.is_empty()) {
        let targets = service_targets(cluster, inventory, balancer);
        listeners.extend(balancer.service_ports().into_iter().map(|(port, node_port, service)| {
            Listener::for_service(service, port, node_port, service_backends(&targets, inventory, service, port))
        }));
    }
    listeners
}

/// The roles, and one in the same form for each port of a Service. External templates make firewalls from these.
pub fn openings(cluster: &KubeadmBlueprint, name: &str) -> Vec<BalancerRole> {
    let ports = cluster.balancers.get(name).map(Balancer::service_ports).unwrap_or_default();
    let of_services = ports.into_iter().map(|(Port { protocol, number }, node_port, _)| BalancerRole {
        name: format!("service-{protocol}-{number}"),
        protocol,
        port: number,
        target_port: node_port,
        target_pools: Vec::new(),
        settings: None,
    });
    roles(cluster, name).into_iter().chain(of_services).collect()
}

/// The nodes that may get the traffic of Services, in the order of their addresses.
fn service_targets<'a>(cluster: &'a KubeadmBlueprint, inventory: &Inventory, balancer: &Balancer) -> Vec<&'a Node> {
    let named = balancer.spec.services.as_ref().map_or(&[][..], |policy| &policy.target_pools);
    let mut members = Vec::from_iter(cluster.members());
    members.retain(|(_, node)| node.is_intact() && inventory.of(node).member.joined);
    let has_workers = members.iter().any(|(pool, _)| pool.role == Role::Compute);
    members.retain(|(pool, _)| match named {
        [] => pool.role == Role::Compute || !has_workers,
        named => named.contains(&pool.name),
    });
    members.sort_by_key(|(_, node)| node.address);
    members.into_iter().map(|(_, node)| node).collect()
}

fn service_backends(
    targets: &[&Node],
    inventory: &Inventory,
    service: &Service,
    port: Port,
) -> Vec<(NodeName, Ipv4Addr)> {
    let (is_local, is_tcp) = (service.health_port.is_some(), port.protocol == Protocol::Tcp);
    let mut nodes = targets.to_vec();
    nodes.retain(|node| !is_local || is_tcp || service.local_nodes.contains(&node.name));
    let is_fit = |node: &&Node| match is_tcp {
        // Its pods can be reached through no other node, so it stays until its health check says that they are gone.
        true => is_local || takes_traffic(node),
        false => takes_traffic(node) && !inventory.of(node).health.is_unwell(),
    };
    if nodes.iter().any(is_fit) {
        nodes.retain(is_fit);
    }
    nodes.into_iter().map(|node| (node.name.clone(), node.address)).collect()
}

fn backends(cluster: &KubeadmBlueprint, inventory: &Inventory, role: &BalancerRole) -> Vec<(NodeName, Ipv4Addr)> {
    let has_joined = |(pool, node): &(&Pool, &Node)| {
        let is_present = node.is_intact() || (role.is_api() && is_fallback_server(cluster, node, inventory));
        is_present && inventory.of(node).member.joined && (pool.role == Role::Control || !role.is_api())
    };
    let members = || cluster.members().filter(has_joined);
    let targets = || members().filter(|(pool, _)| role.target_pools.contains(&pool.name)).map(|(_, node)| node);
    // HAProxy checks TCP backends itself. For UDP there is no such check.
    let is_fit = |node: &&Node| {
        takes_traffic(node) && (role.protocol == Protocol::Tcp || !inventory.of(node).health.is_unwell())
    };
    let mut nodes: Vec<&Node> = targets().filter(is_fit).collect();
    if nodes.is_empty() {
        nodes = if role.is_api() { members().map(|(_, node)| node).collect() } else { targets().collect() };
    }
    nodes.sort_by_key(|node| node.address);
    nodes.into_iter().map(|node| (node.name.clone(), node.address)).collect()
}

/// Whether users would lose the API with this node.
pub fn carries_endpoint(cluster: &KubeadmBlueprint, inventory: &Inventory, pool: &Pool, node: &Node) -> bool {
    let Some(endpoint) = cluster.endpoint.as_ref().filter(|endpoint| endpoint.balancer == pool.balancer) else {
        return false;
    };
    let has_successor = |name: &String| inventory.healthy_addresses(cluster, name).any(|(other, _)| other.is_wanted());
    endpoint.node.as_ref() == Some(&node.name) || pool.balancer.as_ref().is_some_and(|name| !has_successor(name))
}

/// Each load balancer node's full name and mesh address.
pub fn scrape_targets(cluster: &KubeadmBlueprint) -> Vec<(String, Ipv4Addr)> {
    let nodes = cluster.nodes().filter(|(pool, node)| pool.role == Role::Balancer && node.is_intact());
    nodes.map(|(_, node)| (node.full_name().to_owned(), node.address)).collect()
}

pub fn is_scrape_config_current(cluster: &KubeadmBlueprint, inventory: &Inventory) -> bool {
    let targets = scrape_targets(cluster);
    inventory.scrape_config.as_ref().map_or(targets.is_empty(), |published| *published == Digest::of(&targets))
}
