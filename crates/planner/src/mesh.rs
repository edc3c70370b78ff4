//! Who is on the WireGuard mesh.

use keelson_model::{
    Digest,
    blueprint::{Blueprint, Fate, Node},
    inventory::Inventory,
    job::{Mesh, Peer},
    spec::Role,
};

/// The mesh as every node should see it.
pub fn mesh(blueprint: &Blueprint, inventory: &Inventory) -> Mesh {
    let peers = blueprint.nodes().filter(|(_, node)| is_peer(node, inventory)).filter_map(|(pool, node)| {
        Some(Peer {
            node: node.name.clone(),
            serves_api: pool.role == Role::Control && node.fate.is_whole(),
            public_key: inventory.of(node).wireguard_key.clone()?,
            endpoint: inventory.endpoint(node)?.0.to_owned(),
            is_static: node.host().is_some(),
            address: node.address,
            pod_range: node.pod_range,
        })
    });
    let mut peers: Vec<Peer> = peers.collect();
    // Reordering pools in the manifest must not count as a change.
    peers.sort_by_key(|peer| peer.address);
    Mesh { revision: blueprint.mesh.revision, network: blueprint.network, peers }
}

fn is_peer(node: &Node, inventory: &Inventory) -> bool {
    node.fate != Fate::Remove && inventory.of(node).wireguard_key.is_some()
}

pub fn revise(blueprint: &mut Blueprint, inventory: &Inventory) {
    let digest = Digest::of(&mesh(blueprint, inventory).peers);
    if digest == blueprint.mesh.digest {
        return;
    }
    let revision = blueprint.mesh.revision + 1;
    (blueprint.mesh.digest, blueprint.mesh.revision) = (digest, revision);
    for node in blueprint.nodes_mut() {
        node.meshed_at = is_peer(node, inventory).then(|| node.meshed_at.unwrap_or(revision));
    }
}

/// Whether `node` has `peer` in its list.
pub fn lists(node: &Node, peer: &Node, inventory: &Inventory) -> bool {
    let applied = inventory.of(node).mesh_revision.as_ref();
    applied.zip(peer.meshed_at).is_some_and(|(applied, meshed_at)| applied.value >= meshed_at)
}
