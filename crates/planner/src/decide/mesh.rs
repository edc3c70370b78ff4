//! Gives the mesh a new revision whenever its peers change.

use keelson_model::{Digest, blueprint::KubeadmBlueprint, inventory::Inventory, mesh::Mesh};

use crate::desired::mesh::{is_peer, mesh};

pub fn revise(cluster: &mut KubeadmBlueprint, inventory: &Inventory) {
    let revision = cluster.mesh.revision + 1;
    // First, because the choice of a relay depends on it.
    let lacks_wireguard = cluster.lacks_wireguard;
    for node in cluster.nodes_mut() {
        node.meshed_at = is_peer(node, inventory, lacks_wireguard).then(|| node.meshed_at.unwrap_or(revision));
    }
    let Mesh { peers, mtu, relay, .. } = mesh(cluster, inventory);
    let digest = Digest::of(&(peers, mtu, relay));
    // Claudie's WireGuard is taken over only after the commit, so that needs a revision of its own.
    let digest = if cluster.is_from_claudie() && cluster.adoption.is_some() { Digest::of(&digest) } else { digest };
    if digest != cluster.mesh.digest {
        cluster.mesh.digest = digest;
        cluster.mesh.revision = revision;
    }
}
