//! The WireGuard mesh, and the way that packets take between two of its nodes.

use std::net::{IpAddr, Ipv4Addr};

use ipnet::Ipv4Net;
use keelson_manifest::Ranges;
pub use keelson_manifest::WIREGUARD_PORT;
use serde::{Deserialize, Serialize};

use crate::{Digest, digest::digested, names::NodeName};

/// What WireGuard adds to a packet over IPv6, which is more than over IPv4.
pub const TUNNEL_OVERHEAD: u16 = 80;
/// Paths are measured between these sizes.
pub const NARROWEST_PATH: u16 = 1000;
pub const WIDEST_PATH: u16 = 1500;
/// What to do when two nodes do not reach each other.
pub const REMEDY: &str = "open UDP port 51820 between them, or set `behindNat` or `site` on their pools";
/// Shorter than the 30 s after which many routers forget a UDP flow.
const NAT_KEEPALIVE: u8 = 25;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Mesh {
    pub revision: u64,
    /// The cluster has no WireGuard, or is being adopted. A node then needs the peers only for its proxy to the API.
    pub skips_wireguard: bool,
    pub network: Ipv4Net,
    pub ranges: Ranges,
    pub mtu: u16,
    /// Only while some node is behind NAT.
    pub relay: Option<Peer>,
    pub peers: Vec<Peer>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Peer {
    pub node: NodeName,
    pub serves_api: bool,
    pub public_key: String,
    pub endpoint: String,
    /// At the endpoint.
    pub port: u16,
    /// The host's own address, where that is not its endpoint.
    pub private_address: Option<Ipv4Addr>,
    /// Equal for the nodes of one private network.
    pub site: Digest,
    /// It dials the machines that Keelson makes, and they do not dial it.
    pub is_static: bool,
    pub behind_nat: bool,
    pub address: Ipv4Addr,
    pub pod_range: Option<Ipv4Net>,
}

digested!(Peer {
    v1 {
        "node": node, "serves_api": serves_api, "public_key": public_key, "endpoint": endpoint, "port": port,
        "private_address": private_address, "site": site, "is_static": is_static, "behind_nat": behind_nat,
        "address": address, "pod_range": pod_range,
    }
});

/// How a host is attached to its own network.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Link {
    /// With the prefix of its subnet. `None` on a host that has only IPv6.
    pub address: Option<Ipv4Net>,
    /// The router's hardware address, which tells apart networks that use one range.
    pub router: String,
    pub mtu: u16,
    /// Keelson reached the host at an address that is not its own.
    pub is_translated: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Route {
    /// Without an endpoint, the node waits for its peer to dial.
    Direct {
        endpoint: Option<String>,
        keepalive: Option<u8>,
    },
    Relayed,
}

impl Mesh {
    pub fn peer(&self, node: &NodeName) -> Option<&Peer> {
        self.peers.iter().find(|peer| peer.node == *node)
    }

    pub fn route(&self, own: &Peer, peer: &Peer) -> Route {
        if own.site == peer.site {
            let endpoint = peer.private_address.map_or_else(|| peer.endpoint.clone(), |address| address.to_string());
            return Route::Direct { endpoint: Some(endpoint), keepalive: (!own.is_static).then_some(30) };
        }
        if self.relay.as_ref().is_some_and(|relay| needs(relay, own, peer) || needs(relay, peer, own)) {
            return Route::Relayed;
        }
        let dials = !peer.is_static || (own.is_static && (own.behind_nat || !peer.behind_nat));
        let keepalive = match (own.is_static, peer.is_static) {
            (true, _) if own.behind_nat || own.private_address.is_some() => Some(NAT_KEEPALIVE),
            (true, _) if is_private(&own.endpoint) && !is_private(&peer.endpoint) => Some(NAT_KEEPALIVE),
            (true, false) => Some(60),
            (false, false) => Some(30),
            (_, true) => None,
        };
        Route::Direct { endpoint: dials.then(|| peer.endpoint.clone()), keepalive }
    }
}

/// Whether a node behind NAT cannot dial `other` either. Seen from the internet, a private address is behind NAT too.
fn needs(relay: &Peer, hidden: &Peer, other: &Peer) -> bool {
    hidden.behind_nat && (other.behind_nat || (is_private(&other.endpoint) && !is_private(&relay.endpoint)))
}

/// A host name counts as public.
pub fn is_private(endpoint: &str) -> bool {
    const SHARED_BY_CARRIERS: Ipv4Net = Ipv4Net::new_assert(Ipv4Addr::new(100, 64, 0, 0), 10);
    endpoint.parse().is_ok_and(|address| match address {
        IpAddr::V4(address) => address.is_private() || SHARED_BY_CARRIERS.contains(&address),
        IpAddr::V6(address) => address.is_unique_local(),
    })
}
