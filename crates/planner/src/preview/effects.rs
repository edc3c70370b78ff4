//! What the lines of a plan mean for pods and their data.

use std::collections::{BTreeMap, BTreeSet};

use keelson_manifest::Storage;
use keelson_model::{
    blueprint::{Blueprint, Node, Pool},
    spec::Role,
};

use super::{change::Change, existing::Existing};
use crate::desired::node::{is_outdated, may_hold_data};

pub fn note(changes: &mut [Change], before: &Existing, after: &Blueprint) {
    let Some(cluster) = before.blueprint.kubeadm().filter(|_| !after.is_destroying()) else { return };
    let facts = |node: &Node| before.inventory.of(node);
    let members = BTreeMap::from_iter(cluster.members().map(|(_, node)| (node.name.as_str(), node)));
    let is_compute = |name: &String| cluster.pools_of(Role::Compute).any(|pool| pool.name == *name);
    let has_members =
        |name: &String| cluster.pools.iter().any(|pool| pool.name == *name && pool.role != Role::Balancer);
    let upgraded = |pool: &Pool| pool.wanted_nodes().filter(|node| is_outdated(facts(node), &pool.version)).count();
    let earlier = BTreeSet::from_iter(cluster.pools.iter().map(|pool| &pool.id));
    // A file does not say where the volumes are. Local ones stay on their nodes, and Longhorn moves its own in a drain.
    let (storage, later) = (cluster.node_settings.storage, after.kubeadm().unwrap_or(cluster));
    let has_workers = later.pools_of(Role::Compute).any(|pool| pool.wanted_nodes().next().is_some());
    let strands_volumes = storage == Storage::Local || (storage == Storage::Longhorn && !has_workers);
    for change in changes {
        if change.object.starts_with("cluster/") {
            // Later files would no longer tell that nodes have volumes.
            change.loses_data |= storage != Storage::None && later.node_settings.storage != storage;
        }
        let Some(pool) = change.pool.as_ref().filter(|pool| has_members(pool)) else { continue };
        let node = change.object.strip_prefix("node/");
        if !change.destructive {
            let same =
                after.pools().iter().filter(|new| node.is_none() && new.name == *pool && earlier.contains(&new.id));
            change.drains = same.map(upgraded).sum();
        } else if before.is_live {
            let facts = node.and_then(|name| members.get(name)).map(|node| facts(node));
            change.drains = facts.is_some_and(|facts| facts.member.joined).into();
            change.loses_data = facts.is_some_and(may_hold_data);
        } else {
            change.drains = node.is_some().into();
            change.loses_data = strands_volumes && is_compute(pool);
        }
    }
}
