//! Who is on the WireGuard mesh, and what a check of it must reach.

use keelson_model::{
    Digest,
    blueprint::{KubeadmBlueprint, Node, Pool},
    inventory::Inventory,
    job::MeshCheckJob,
    mesh::{Mesh, NARROWEST_PATH, Peer, TUNNEL_OVERHEAD, WIDEST_PATH, WIREGUARD_PORT, is_private},
    spec::Role,
    work::Step,
};

use super::control_plane::is_fallback_server;

/// The mesh as every node should see it.
pub fn mesh(cluster: &KubeadmBlueprint, inventory: &Inventory) -> Mesh {
    let mut members: Vec<(&Node, Peer)> =
        cluster.nodes().filter_map(|(pool, node)| Some((node, peer(cluster, pool, node, inventory)?))).collect();
    // Reordering pools in the manifest must not count as a change.
    members.sort_by_key(|(_, peer)| peer.address);
    Mesh {
        revision: cluster.mesh.revision,
        skips_wireguard: cluster.lacks_wireguard || cluster.adoption.is_some(),
        network: cluster.network,
        ranges: cluster.ranges,
        mtu: mtu(cluster, inventory),
        relay: relay(&members, inventory).filter(|_| !cluster.lacks_wireguard),
        peers: members.into_iter().map(|(_, peer)| peer).collect(),
    }
}

pub fn mtu(cluster: &KubeadmBlueprint, inventory: &Inventory) -> u16 {
    let peers = cluster.nodes().filter(|(_, node)| is_peer(node, inventory, cluster.lacks_wireguard));
    let sizes = peers.map(|(_, node)| inventory.of(node));
    let narrowest =
        sizes.flat_map(|facts| facts.host.link.iter().map(|link| link.mtu).chain(facts.host.path_mtu)).min();
    let measured = narrowest.unwrap_or(WIDEST_PATH).clamp(NARROWEST_PATH, WIDEST_PATH) - TUNNEL_OVERHEAD;
    cluster.node_settings.mtu.unwrap_or(measured)
}

fn peer(cluster: &KubeadmBlueprint, pool: &Pool, node: &Node, inventory: &Inventory) -> Option<Peer> {
    let (facts, host) = (inventory.of(node), node.host());
    let link = facts.host.link.as_ref().filter(|_| is_peer(node, inventory, cluster.lacks_wireguard));
    let (link, (endpoint, _)) = link.zip(inventory.endpoint(node))?;
    // As in Claudie, a host can be dialled at a public endpoint even if that is not its own address.
    let seems_hidden = host.is_some_and(|host| host.jump.is_some() || (link.is_translated && is_private(endpoint)));
    let port = facts.machine.as_ref().and_then(|machine| machine.wireguard_port).unwrap_or(WIREGUARD_PORT);
    let can_only_dial = port == 0;
    let next_key = facts.host.next_wireguard_key.as_ref().filter(|_| cluster.keys.switching_nodes.contains(&node.name));
    let network =
        pool.dynamic.as_ref().map(|origin| (pool.stack_of(node), &origin.template.provider, &origin.template.region));
    Some(Peer {
        node: node.name.clone(),
        serves_api: pool.role == Role::Control && (node.is_intact() || is_fallback_server(cluster, node, inventory)),
        public_key: next_key.or(facts.host.wireguard_key.as_ref()).cloned().unwrap_or_default(),
        endpoint: endpoint.to_owned(),
        port: if can_only_dial { WIREGUARD_PORT } else { port },
        private_address: link.address.filter(|_| link.is_translated).map(|address| address.addr()),
        site: match (host.and_then(|host| host.site.as_ref()), link.address) {
            (Some(name), _) => Digest::of(name),
            // Google Cloud gives each machine a subnet of its own address alone.
            (None, Some(address)) if address.prefix_len() == 32 && host.is_none() => {
                Digest::of(&(network, &link.router))
            }
            (None, Some(address)) => Digest::of(&(network, address.trunc(), &link.router)),
            (None, None) => Digest::of(&node.address),
        },
        is_static: host.is_some() || can_only_dial,
        behind_nat: host.and_then(|host| host.behind_nat).unwrap_or(seems_hidden || can_only_dial),
        address: node.address,
        pod_range: node.pod_range,
    })
}

/// A node that everyone can dial: a healthy one, with a public address, that is going to stay.
fn relay(members: &[(&Node, Peer)], inventory: &Inventory) -> Option<Peer> {
    if !members.iter().any(|(_, peer)| peer.behind_nat) {
        return None;
    }
    let candidates =
        members.iter().filter(|(node, peer)| !peer.behind_nat && inventory.of(node).host.prepared.is_some());
    let best = candidates.min_by_key(|(node, peer)| {
        let facts = inventory.of(node);
        let is_sick = facts.health.is_unwell() || inventory.has_failed(Step::Connect, node);
        (is_sick, is_private(&peer.endpoint), !node.is_wanted(), node.meshed_at.unwrap_or(u64::MAX))
    });
    best.map(|(_, peer)| peer.clone())
}

pub(crate) fn is_peer(node: &Node, inventory: &Inventory, lacks_wireguard: bool) -> bool {
    let facts = inventory.of(node);
    !node.is_removing() && (facts.host.wireguard_key.is_some() || lacks_wireguard) && facts.host.link.is_some()
}

pub(crate) fn applied(node: &Node, inventory: &Inventory) -> u64 {
    inventory.of(node).host.mesh_revision.as_ref().map_or(0, |applied| applied.value)
}

/// Whether `node` has `peer` in its list.
pub fn lists(node: &Node, peer: &Node, inventory: &Inventory) -> bool {
    peer.meshed_at.is_some_and(|meshed_at| applied(node, inventory) >= meshed_at)
}

/// The members of etcd that lack one of the others among their peers. They may hear the leader, and look healthy until it stops.
pub(crate) fn unlinked<'a>(members: &[&'a Node], inventory: &Inventory) -> Vec<&'a Node> {
    let lists_all = |node: &Node| members.iter().all(|peer| lists(node, peer, inventory));
    members.iter().copied().filter(|node| !lists_all(node)).collect()
}

/// Every peer lists the nodes that were on the mesh by this revision.
pub fn oldest_applied(cluster: &KubeadmBlueprint, inventory: &Inventory) -> u64 {
    let peers = cluster.nodes().filter(|(_, node)| node.meshed_at.is_some());
    peers.map(|(_, node)| applied(node, inventory)).min().unwrap_or_default()
}

pub fn check_of<'a>(
    cluster: &KubeadmBlueprint,
    inventory: &Inventory,
    targets: impl IntoIterator<Item = &'a Node>,
) -> MeshCheckJob {
    let peers = cluster.nodes().filter(|(_, node)| node.meshed_at.is_some());
    // A control node that has yet to join a running cluster holds up nobody but itself.
    let is_vital = |node: &Node| {
        let facts = inventory.of(node);
        node.is_intact() && (facts.member.joined || !inventory.is_initialised()) && !facts.health.is_unwell()
    };
    MeshCheckJob {
        mesh: mesh(cluster, inventory),
        mtu_is_fixed: cluster.node_settings.mtu.is_some(),
        applied: peers.map(|(_, node)| (node.name.clone(), applied(node, inventory))).collect(),
        listed_from: targets.into_iter().filter_map(|node| Some((node.name.clone(), node.meshed_at?))).collect(),
        vital: cluster.control_nodes().filter(|(_, node)| is_vital(node)).map(|(_, node)| node.name.clone()).collect(),
    }
}
