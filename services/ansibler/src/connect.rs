//! A node's place in the cluster's network: WireGuard, pod routes, and its proxy to the API.

use std::net::Ipv4Addr;

use anyhow::{Context, Result};
use ipnet::Ipv4Net;
use keelson_model::{
    job::{API_PORT, API_PROXY_PORT, Target, host_and_port},
    mesh::{Mesh, Peer, Route, WIREGUARD_PORT},
    report::NodeFinding,
    spec::Role,
};
use keelson_ssh::{CONFIRM_OWNER, Host, Procedure, query, step};
use keelson_worker::Task;
use serde::Serialize;
use serde_json::json;

use crate::{
    host_config::{File, Group, HostConfig, Leftover, Unit},
    rekey::public_key,
    templates::render,
};

const WIREGUARD: Unit = Unit { check: "wireguard_is_up", refresh: "sync_wireguard", ..Unit::restarted("wg-quick@wg0") };
const API_PROXY: Unit = Unit::reloaded("keelson-api-proxy");

pub async fn connect(task: &Task, host: &Host, target: &Target, mesh: &Mesh) -> Result<()> {
    let node = &target.login.node;
    let facts = host.run(task, &node.into(), &procedure(target, mesh)?).await?;
    if !mesh.skips_wireguard {
        task.found_on(node, NodeFinding::WireguardKey(public_key(&facts, "wireguard_key")?));
    }
    task.found_on(node, NodeFinding::Connected(mesh.revision));
    Ok(())
}

pub fn procedure(target: &Target, mesh: &Mesh) -> Result<Procedure> {
    let own = mesh.peer(&target.login.node).context("the node is not on the mesh")?;
    let mut steps = vec![CONFIRM_OWNER];
    if !mesh.skips_wireguard {
        let services = own.pod_range.map(|_| mesh.ranges.services.to_string()).unwrap_or_default();
        let configure = wireguard(own, mesh)?.apply("configure WireGuard");
        steps.extend([
            step!("switch to the next WireGuard key", "switch_wireguard_key.sh").with("LISTED_KEY", &own.public_key),
            configure.with("MTU", mesh.mtu).with("SERVICE_RANGE", services),
            query!("read the WireGuard key in use", "switch_wireguard_key.sh"),
        ]);
    }
    if let Some(range) = own.pod_range {
        steps.push(pod_network(range, mesh.mtu).apply("configure the pod network"));
    }
    if target.role != Role::Balancer {
        steps.push(api_proxy(own, mesh)?.apply("configure the API proxy"));
    }
    Ok(Procedure::on(target, steps))
}

fn wireguard(own: &Peer, mesh: &Mesh) -> Result<HostConfig> {
    let file = File::new("/etc/wireguard/wg0.conf", wireguard_config(own, mesh)?);
    Ok(HostConfig {
        files: vec![file.private().completed_by("complete_wireguard_config").refreshes(WIREGUARD)],
        units: vec![WIREGUARD],
        leftovers: vec![Leftover::Interface("wg0")],
        ..HostConfig::new(Group::Wireguard)
    })
}

fn api_proxy(own: &Peer, mesh: &Mesh) -> Result<HostConfig> {
    let proxy = json!({
        "proxy_port": API_PROXY_PORT,
        "api_port": API_PORT,
        "servers": api_servers(own, mesh),
        // Each check costs an API server a TLS handshake, so in a large cluster they are rarer.
        "check_seconds": if mesh.peers.len() <= 100 { 3 } else { 15 },
    });
    Ok(HostConfig {
        files: vec![
            File::new("/etc/keelson/api-proxy.cfg", render!("api-proxy.cfg", proxy)?).refreshes(API_PROXY),
            API_PROXY.file(include_str!("../templates/keelson-api-proxy.service")),
        ],
        units: vec![API_PROXY],
        ..HostConfig::new(Group::ApiProxy)
    })
}

#[derive(Serialize)]
struct PeerEntry<'a> {
    public_key: &'a str,
    allowed: Vec<Ipv4Net>,
    endpoint: Option<String>,
    keepalive: Option<u8>,
}

fn wireguard_config(own: &Peer, mesh: &Mesh) -> Result<String> {
    let ranges = |peer: &Peer| [Ipv4Net::from(peer.address)].into_iter().chain(peer.pod_range);
    let (mut entries, mut relayed) = (Vec::new(), Vec::new());
    for peer in mesh.peers.iter().filter(|peer| peer.node != own.node) {
        match mesh.route(own, peer) {
            Route::Relayed => relayed.extend(ranges(peer)),
            Route::Direct { endpoint, keepalive } => entries.push(PeerEntry {
                public_key: &peer.public_key,
                allowed: ranges(peer).collect(),
                endpoint: endpoint
                    .map(|host| host_and_port(&host, if host == peer.endpoint { peer.port } else { WIREGUARD_PORT })),
                keepalive,
            }),
        }
    }
    let is_relay =
        |entry: &&mut PeerEntry| mesh.relay.as_ref().is_some_and(|relay| relay.public_key == entry.public_key);
    entries.iter_mut().filter(is_relay).for_each(|relay| relay.allowed.append(&mut relayed));
    let values = json!({
        "address": own.address,
        "prefix": mesh.network.prefix_len(),
        "port": WIREGUARD_PORT,
        "mtu": mesh.mtu,
        "routes_pods": own.pod_range.is_some(),
        "relays_pods": own.pod_range.is_none() && mesh.peers.iter().any(|peer| peer.pod_range.is_some()),
        "pod_range": mesh.ranges.pods,
        "service_range": mesh.ranges.services,
        "peers": entries,
    });
    render!("wg0.conf", values)
}

/// In order of preference. A control node starts with itself, and the others spread out by address.
fn api_servers(own: &Peer, mesh: &Mesh) -> Vec<Ipv4Addr> {
    let mut servers: Vec<Ipv4Addr> =
        mesh.peers.iter().filter(|peer| peer.serves_api).map(|peer| peer.address).collect();
    let spread = usize::from(own.address.octets()[3]).checked_rem(servers.len()).unwrap_or_default();
    let first = servers.iter().position(|server| *server == own.address).unwrap_or(spread);
    servers.rotate_left(first);
    servers
}

fn pod_network(range: Ipv4Net, mtu: u16) -> HostConfig {
    let bridge = json!({
        "type": "bridge",
        "bridge": "cni0",
        "isDefaultGateway": true,
        "hairpinMode": true,
        "mtu": mtu,
        "ipam": {"type": "host-local", "ranges": [[{"subnet": range}]]},
    });
    let portmap = json!({"type": "portmap", "capabilities": {"portMappings": true}});
    // The newest format that Ubuntu 22.04's own plugins read.
    let network = json!({"cniVersion": "0.4.0", "name": "keelson-mesh", "plugins": [bridge, portmap]});
    HostConfig {
        files: vec![File::new("/etc/cni/net.d/10-keelson-mesh.conflist", network.to_string())],
        leftovers: vec![Leftover::Interface("cni0"), Leftover::Path("/var/lib/cni/networks/keelson-mesh")],
        ..HostConfig::new(Group::PodNetwork)
    }
}

#[cfg(test)]
mod tests {
    use keelson_model::Digest;

    use super::*;

    fn mesh() -> Mesh {
        let peer = |index: u8, endpoint: &str, is_static| Peer {
            node: format!("node-0{index}").as_str().into(),
            serves_api: index < 3,
            public_key: format!("key{index}="),
            endpoint: endpoint.into(),
            port: WIREGUARD_PORT,
            private_address: None,
            site: Digest::of_any(&index),
            is_static,
            behind_nat: false,
            address: [192, 168, 2, index].into(),
            pod_range: format!("10.244.{index}.0/24").parse().ok(),
        };
        let peers = vec![
            peer(1, "192.0.2.1", false),
            peer(2, "192.0.2.2", false),
            peer(3, "2001:db8::3", true),
            peer(4, "rack.example", true),
        ];
        Mesh {
            skips_wireguard: false,
            revision: 1,
            network: "192.168.0.0/20".parse().unwrap(),
            ranges: Default::default(),
            mtu: 1420,
            relay: None,
            peers,
        }
    }

    #[test]
    fn a_dynamic_node_waits_for_static_hosts_to_dial() {
        let mesh = mesh();
        assert_eq!(api_servers(&mesh.peers[1], &mesh), [mesh.peers[1].address, mesh.peers[0].address]);
        insta::assert_snapshot!(wireguard_config(&mesh.peers[1], &mesh).unwrap());
    }

    #[test]
    fn a_static_host_dials_everyone() {
        let mesh = mesh();
        insta::assert_snapshot!(wireguard_config(&mesh.peers[3], &mesh).unwrap());
    }

    #[test]
    fn the_relay_carries_the_ranges_of_a_node_behind_another_nat() {
        let mut mesh = mesh();
        mesh.peers[2..].iter_mut().for_each(|peer| peer.behind_nat = true);
        mesh.relay = Some(mesh.peers[0].clone());
        let config = wireguard_config(&mesh.peers[3], &mesh).unwrap();
        assert!(config.contains("= 192.168.2.1/32, 10.244.1.0/24, 192.168.2.3/32, 10.244.3.0/24\n"), "{config}");
        assert!(!config.contains("key3"), "{config}");
    }
}
