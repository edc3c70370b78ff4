//! Which nodes DNS records should list.
//!
//! An old name stays for as long as the kubeconfig has it. A wanted name is without an address only while it
//! passes from one set of templates to another.

use std::collections::BTreeMap;

use keelson_model::{
    Digest,
    blueprint::KubeadmBlueprint,
    dns::Records,
    inventory::Inventory,
    names::{NodeName, StackId},
};

/// The address of each node.
pub type Listing<'a> = BTreeMap<&'a NodeName, &'a str>;

/// What the records should list. Empty means that they are to be deleted, and `None` that they stay as they are.
pub fn listing<'a>(cluster: &'a KubeadmBlueprint, inventory: &'a Inventory, id: &StackId) -> Option<Listing<'a>> {
    let records = cluster.records.get(id)?;
    let has_twin =
        cluster.records.values().any(|other| other.is_leaving != records.is_leaving && other.has_name_of(records));
    let is_endpoint =
        cluster.endpoint.as_ref().is_some_and(|endpoint| Some(&endpoint.host) == inventory.published_name(id));
    if cluster.is_destroying() || (records.is_leaving && (has_twin || !is_endpoint)) {
        return Some(Listing::new());
    }
    let healthy = inventory.healthy_addresses(cluster, &records.balancer);
    let serving: Listing = healthy
        .filter(|(node, _)| !node.lifecycle.is_draining())
        .map(|(node, address)| (&node.name, address))
        .collect();
    let is_abandoned = !is_endpoint && cluster.balancer_nodes(&records.balancer).all(|node| !node.is_wanted());
    (!has_twin && (!serving.is_empty() || is_abandoned)).then_some(serving)
}

pub fn digest(records: &Records, listing: &Listing) -> Digest {
    Digest::of(&(&records.alternative_names, listing))
}

pub fn is_current(cluster: &KubeadmBlueprint, inventory: &Inventory, id: &StackId, records: &Records) -> bool {
    let published = inventory.records.get(id).map(|published| &published.value.digest);
    listing(cluster, inventory, id).is_some_and(|listing| published == Some(&digest(records, &listing)))
}

pub fn is_settled(cluster: &KubeadmBlueprint, inventory: &Inventory) -> bool {
    cluster.records.iter().all(|(id, records)| !records.is_leaving && is_current(cluster, inventory, id, records))
}

/// Whether the load balancer's name leads to it, as far as that is up to Keelson.
pub fn resolves(cluster: &KubeadmBlueprint, inventory: &Inventory, balancer: &str) -> bool {
    let mut own = cluster.records.iter().filter(|(_, records)| !records.is_leaving && records.balancer == balancer);
    own.all(|(id, _)| inventory.published_name(id).is_some())
}
