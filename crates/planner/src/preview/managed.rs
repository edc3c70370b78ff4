//! What changes in a managed cluster. Its nodes are the cloud's, so a pool is the smallest thing that is shown.

use std::collections::BTreeSet;

use keelson_manifest::GkePool;
use keelson_model::managed::Managed;
use serde_json::json;

use super::{
    change::{Action, Changes, UNKNOWN_HASH},
    differences::{Fields, between, flatten, withholding},
};

/// GKE makes every node of the pool anew for these.
const REPLACING: [&str; 7] =
    ["version", "imageType", "machineType", "bootDiskType", "imageStreaming", "workloadIdentity", "access"];

pub fn describe(Managed { cluster, .. }: &Managed) -> String {
    format!("GKE {} at {} in {}", cluster.version, cluster.provider, cluster.location.name())
}

pub fn differences(old: &Managed, new: &Managed) -> Vec<String> {
    let fields = |managed: &Managed| {
        let mut fields = flatten(json!(managed.cluster));
        fields.retain(|name, _| !matches!(&**name, "name" | "pools"));
        fields.insert("the Secret of its provider".to_owned(), managed.secret_ref.to_string().into());
        fields
    };
    between(fields(old), fields(new))
}

pub fn compare_pools(old: Option<&Managed>, new: Option<&Managed>, changes: &mut Changes) {
    let (old_pools, new_pools) = (pools(old), pools(new));
    let object = |pool: &GkePool| format!("pool/{}", pool.name);
    for pool in new_pools {
        let (Some(before), Some(old), Some(new)) = (old_pools.iter().find(|before| before.name == pool.name), old, new)
        else {
            let size = match pool.autoscaling() {
                Some(range) => format!("{} to {}", range.min, range.max),
                None => pool.count.unwrap_or_default().to_string(),
            };
            changes.add(Action::Create, object(pool), Some(&pool.name), format!("{size} nodes in each zone"));
            continue;
        };
        let (was, is) = (pool_fields(old, before), pool_fields(new, pool));
        let action = if REPLACING.iter().any(|name| was.get(*name) != is.get(*name)) {
            Action::Replace
        } else if most_nodes(pool) < most_nodes(before) || may_lose_a_zone(zones(old, before), zones(new, pool)) {
            Action::Destroy
        } else {
            Action::Update
        };
        let reason = between(was, is).join(", ");
        match action {
            _ if reason.is_empty() => {}
            Action::Destroy => {
                changes.add(action, format!("node/{}-{UNKNOWN_HASH}", pool.name), Some(&pool.name), reason)
            }
            _ => changes.add(action, object(pool), Some(&pool.name), reason),
        }
    }
    for pool in old_pools.iter().filter(|pool| new_pools.iter().all(|other| other.name != pool.name)) {
        let reason = if new.is_some() { "the cluster no longer lists it" } else { "it goes with the cluster" };
        changes.add(Action::Destroy, object(pool), Some(&pool.name), reason.to_owned());
    }
}

/// With what the pool takes from the cluster.
fn pool_fields(managed: &Managed, pool: &GkePool) -> Fields {
    let cluster = &managed.cluster;
    let mut fields = flatten(withholding(json!(pool.with_defaults(&cluster.network)), &["/metadata"]));
    fields.extend(flatten(json!({
        "imageStreaming": cluster.features.image_streaming,
        "workloadIdentity": cluster.security.workload_identity,
        "access": cluster.network.access,
        "zones": zones(managed, pool),
    })));
    fields
}

fn most_nodes(pool: &GkePool) -> Option<i32> {
    pool.autoscaling().map(|range| range.max).or(pool.count)
}

/// `None` where GKE chooses them.
fn zones<'a>(managed: &'a Managed, pool: &'a GkePool) -> Option<BTreeSet<&'a String>> {
    let location = &managed.cluster.location;
    let choices = [pool.zones.iter().collect(), BTreeSet::from_iter(location.node_zones.iter().chain(&location.zone))];
    choices.into_iter().find(|zones| !zones.is_empty())
}

fn may_lose_a_zone(old: Option<BTreeSet<&String>>, new: Option<BTreeSet<&String>>) -> bool {
    old != new && old.zip(new).is_none_or(|(old, new)| !new.is_superset(&old))
}

fn pools(managed: Option<&Managed>) -> &[GkePool] {
    managed.map_or(&[], |managed| &managed.cluster.pools)
}
