//! A node's place in the cluster's network: WireGuard, pod routes, and its proxy to the API.

use std::net::Ipv4Addr;

use anyhow::{Context, Result};
use base64::{Engine, prelude::BASE64_STANDARD};
use ipnet::Ipv4Net;
use keelson_host::{CONFIRM_OWNER, Procedure, step};
use keelson_manifest::{POD_RANGE, SERVICE_RANGE};
use keelson_model::{
    job::{API_PORT, API_PROXY_PORT, Mesh, Peer, host_and_port},
    names::NodeName,
};
use serde::Serialize;
use serde_json::json;

use crate::templates::render;

const WIREGUARD_PORT: u16 = 51820;
const MTU: u16 = 1380;

/// One host's key goes into every other host's configuration, so it must be a key and nothing more.
pub fn is_public_key(text: &str) -> bool {
    BASE64_STANDARD.decode(text).is_ok_and(|key| key.len() == 32)
}

pub fn procedure(node: &NodeName, mesh: &Mesh) -> Result<Procedure> {
    let own = mesh.peers.iter().find(|peer| peer.node == *node).context("the node is not on the mesh")?;
    let steps = [
        Some(CONFIRM_OWNER),
        Some(step!("configure WireGuard", "configure_wireguard.sh")),
        own.pod_range.map(|_| step!("configure the pod network", "configure_pod_network.sh")),
        Some(step!("configure the API proxy", "configure_api_proxy.sh")),
    ];
    let proxy = json!({"proxy_port": API_PROXY_PORT, "api_port": API_PORT, "servers": api_servers(own, mesh)});
    Ok(Procedure::fenced(steps.into_iter().flatten())
        .with("WIREGUARD_CONFIG", wireguard_config(own, mesh)?)
        .with("CNI_CONFIG", own.pod_range.map(pod_network).unwrap_or_default())
        .with("API_PROXY_CONFIG", render!("api-proxy.cfg", proxy)?)
        .with("API_PROXY_UNIT", include_str!("../templates/keelson-api-proxy.service")))
}

#[derive(Serialize)]
struct PeerEntry<'a> {
    public_key: &'a str,
    allowed: Vec<Ipv4Net>,
    endpoint: Option<String>,
    keepalive: Option<u8>,
}

fn wireguard_config(own: &Peer, mesh: &Mesh) -> Result<String> {
    let others = mesh.peers.iter().filter(|peer| peer.node != own.node);
    let entries = others.map(|peer| {
        let (dials, keepalive) = match (own.is_static, peer.is_static) {
            (false, false) => (true, Some(30)),
            (true, false) => (true, Some(60)),
            (true, true) => (true, None),
            (false, true) => (false, None),
        };
        PeerEntry {
            public_key: &peer.public_key,
            allowed: [Ipv4Net::from(peer.address)].into_iter().chain(peer.pod_range).collect(),
            endpoint: dials.then(|| host_and_port(&peer.endpoint, WIREGUARD_PORT)),
            keepalive,
        }
    });
    let values = json!({
        "address": own.address,
        "prefix": mesh.network.prefix_len(),
        "port": WIREGUARD_PORT,
        "mtu": MTU,
        "routes_pods": own.pod_range.is_some(),
        "pod_range": POD_RANGE,
        "service_range": SERVICE_RANGE,
        "peers": entries.collect::<Vec<_>>(),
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

fn pod_network(range: Ipv4Net) -> String {
    let bridge = json!({
        "type": "bridge",
        "bridge": "cni0",
        "isDefaultGateway": true,
        "hairpinMode": true,
        "mtu": MTU,
        "ipam": {"type": "host-local", "ranges": [[{"subnet": range}]]},
    });
    let portmap = json!({"type": "portmap", "capabilities": {"portMappings": true}});
    json!({"cniVersion": "1.0.0", "name": "keelson-mesh", "plugins": [bridge, portmap]}).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn mesh() -> Mesh {
        let peer = |index: u8, endpoint: &str, is_static| Peer {
            node: format!("node-0{index}").as_str().into(),
            serves_api: index < 3,
            public_key: format!("key{index}="),
            endpoint: endpoint.into(),
            is_static,
            address: [192, 168, 2, index].into(),
            pod_range: format!("10.244.{index}.0/24").parse().ok(),
        };
        let peers = vec![
            peer(1, "192.0.2.1", false),
            peer(2, "192.0.2.2", false),
            peer(3, "2001:db8::3", true),
            peer(4, "rack.example", true),
        ];
        Mesh { revision: 1, network: "192.168.0.0/20".parse().unwrap(), peers }
    }

    #[test]
    fn a_dynamic_node_waits_for_static_hosts_to_dial() {
        insta::assert_snapshot!(procedure(&"node-02".into(), &mesh()).unwrap().expose());
    }

    #[test]
    fn a_static_host_dials_everyone() {
        let mesh = mesh();
        insta::assert_snapshot!(wireguard_config(&mesh.peers[3], &mesh).unwrap());
    }

    #[test]
    fn a_key_with_anything_after_it_is_no_key() {
        let key = BASE64_STANDARD.encode([7; 32]);
        assert!(is_public_key(&key));
        assert!(!is_public_key(&format!("{key} PostUp = true")));
    }
}
