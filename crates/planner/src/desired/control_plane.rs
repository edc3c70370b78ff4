//! Which control nodes are in etcd, and which serve the API.

use std::{collections::BTreeSet, net::Ipv4Addr};

use keelson_model::{
    blueprint::{KubeadmBlueprint, Node},
    inventory::Inventory,
};

use super::{balancers, mesh};

/// Whether a control node has a member in etcd.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum InEtcd {
    No,
    /// Its join was planned, and may have worked without a report.
    Possibly,
    Yes,
}

/// The one answer to whether a control node is in etcd.
pub fn in_etcd(node: &Node, inventory: &Inventory) -> InEtcd {
    let facts = inventory.of(node);
    if node.is_removing() || facts.removal.left_etcd {
        InEtcd::No
    } else if facts.member.joined {
        InEtcd::Yes
    } else if node.lifecycle.join_planned() {
        InEtcd::Possibly
    } else {
        InEtcd::No
    }
}

pub fn nodes_that_are<'a>(answer: InEtcd, cluster: &'a KubeadmBlueprint, inventory: &Inventory) -> Vec<&'a Node> {
    cluster.control_nodes().map(|(_, node)| node).filter(|node| in_etcd(node, inventory) == answer).collect()
}

/// The mesh addresses of the members that etcd is known to have.
pub fn member_addresses(cluster: &KubeadmBlueprint, inventory: &Inventory) -> BTreeSet<Ipv4Addr> {
    nodes_that_are(InEtcd::Yes, cluster, inventory).iter().map(|node| node.address).collect()
}

/// The control nodes that serve the API: ready ones first, and of those the ones that stay.
pub fn api_servers<'a>(cluster: &'a KubeadmBlueprint, inventory: &Inventory) -> Vec<&'a Node> {
    let mut servers = nodes_that_are(InEtcd::Yes, cluster, inventory);
    servers.retain(|node| node.is_intact());
    servers.sort_by_key(|node| {
        let health = inventory.of(node).health;
        (health.is_unwell(), !node.is_wanted(), !balancers::takes_traffic(node), health.is_unseen())
    });
    servers
}

/// The members that lack one of the others among their peers. They may hear the leader, and look healthy until it stops.
pub(crate) fn unlinked<'a>(members: &[&'a Node], inventory: &Inventory) -> Vec<&'a Node> {
    let lists_all = |node: &Node| members.iter().all(|peer| mesh::lists(node, peer, inventory));
    members.iter().copied().filter(|node| !lists_all(node)).collect()
}

/// The control node that has unpacked the snapshot of the restore that is under way.
pub(crate) fn restoring_node<'a>(cluster: &'a KubeadmBlueprint, inventory: &Inventory) -> Option<&'a Node> {
    let request = cluster.restore()?.at;
    let mut controls = cluster.control_nodes().map(|(_, node)| node);
    controls.find(|node| node.is_wanted() && inventory.of(node).member.unpacked == Some(request))
}

/// Whether the restore that is under way has yet to stop this control node.
pub(crate) fn awaits_stop(cluster: &KubeadmBlueprint, node: &Node, inventory: &Inventory) -> bool {
    let facts = inventory.of(node);
    in_etcd(node, inventory) != InEtcd::No
        && facts.host.prepared.is_some()
        && cluster.restore().is_some_and(|request| facts.member.stopped != Some(request.at))
}
