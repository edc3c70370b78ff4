//! A cluster as its providers, their regions, the nodes there, and each node's link to the mesh.

use std::collections::BTreeMap;

use keelson_crds::{report::ClusterReport, status::ClusterStatus};
use keelson_model::{
    blueprint::{Node, Pool},
    failure::FailureKind,
    inventory::{Inventory, Stage},
    work::name_some,
};
use serde::Serialize;

const NODES_IN_A_REGION: usize = 12;

#[derive(Serialize)]
pub struct Picture {
    network: String,
    providers: BTreeMap<String, BTreeMap<String, Region>>,
}

#[derive(Default, Serialize)]
struct Region {
    /// Those that are broken or changing come first.
    nodes: Vec<Tile>,
    more: usize,
}

#[derive(Serialize)]
struct Tile {
    name: String,
    role: String,
    address: String,
    stage: String,
    link: Link,
    /// What is wrong with it, or else what is being done for it.
    note: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
enum Link {
    Broken,
    /// It is not on the mesh yet.
    Pending,
    Up,
}

pub fn of(report: &ClusterReport, status: &ClusterStatus) -> Picture {
    let network = match report.blueprint.kubeadm() {
        Some(cluster) if cluster.lacks_wireguard => format!("The nodes' own network {}", cluster.network),
        Some(cluster) => format!("WireGuard mesh {}", cluster.network),
        None => "The provider's network".to_owned(),
    };
    let mut providers = BTreeMap::<String, BTreeMap<String, Region>>::new();
    let mut add =
        |(provider, region), tile| providers.entry(provider).or_default().entry(region).or_default().nodes.push(tile);
    for (pool, node) in report.blueprint.nodes().filter(|_| !report.blueprint.is_released()) {
        add(place_of(pool, node), tile(pool, node, &report.inventory, status));
    }
    if let Some(managed) = report.blueprint.managed() {
        for node in status.nodes.iter().cloned() {
            let (name, role, address, stage) = (node.name, node.role, node.address, node.stage);
            let place = (managed.cluster.provider.clone(), "GKE".to_owned());
            add(place, Tile { name, role, address, stage, link: Link::Up, note: None });
        }
    }
    for region in providers.values_mut().flat_map(BTreeMap::values_mut) {
        region.nodes.sort_by_key(|tile| (tile.link, tile.stage == Stage::Ready.to_string()));
        region.more = region.nodes.drain(region.nodes.len().min(NODES_IN_A_REGION)..).count();
    }
    Picture { network, providers }
}

fn place_of(pool: &Pool, node: &Node) -> (String, String) {
    let Some(template) = pool.template() else {
        let site = node.host().and_then(|host| host.site.as_ref());
        return ("Your own hosts".to_owned(), site.unwrap_or(&pool.name).clone());
    };
    let engine = node.assignment().map(|assignment| &assignment.engine);
    (template.provider.clone(), engine.unwrap_or(&template.region).clone())
}

fn tile(pool: &Pool, node: &Node, inventory: &Inventory, status: &ClusterStatus) -> Tile {
    let (facts, subject) = (inventory.of(node), node.subject());
    let failure = inventory.failures.of(&subject).max_by_key(|(_, failure)| failure.at);
    let unreached = name_some(facts.host.mesh_check.iter().flat_map(|check| &check.value.unreached));
    let is_unreachable = failure.is_some_and(|(_, failure)| failure.kind == FailureKind::Unreachable);
    let link = match facts.host.mesh_revision {
        None => Link::Pending,
        Some(_) if is_unreachable || facts.health.is_silent() || !unreached.is_empty() => Link::Broken,
        Some(_) => Link::Up,
    };
    let activity = || status.nodes.iter().find(|shown| shown.name == node.name.as_str())?.activity.clone();
    let note = match failure {
        Some((step, failure)) => Some(format!("{step}: {}", failure.message)),
        None if facts.health.is_silent() => Some("nothing is heard of it".to_owned()),
        None if !unreached.is_empty() => Some(format!("it does not reach {unreached}")),
        None => activity(),
    };
    let (name, role, stage) = (node.name.to_string(), pool.role.to_string(), inventory.stage(node).to_string());
    Tile { name, role, address: node.address.to_string(), stage, link, note }
}
