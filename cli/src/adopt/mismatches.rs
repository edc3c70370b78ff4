//! What a cluster would lose or be refused for, if it were adopted with another manifest than its inspection gives.

use std::collections::{BTreeMap, BTreeSet};

use keelson_manifest::{Cluster, Spec};
use serde_json::{Value, json};

pub fn mismatches(given: &Spec, found: &Spec) -> Vec<String> {
    let (given, found) = (facts(given), facts(found));
    let names = BTreeSet::from_iter(given.keys().chain(found.keys()));
    names.into_iter().filter(|name| given.get(*name) != found.get(*name)).cloned().collect()
}

fn facts(spec: &Spec) -> BTreeMap<String, Value> {
    let mut facts = BTreeMap::new();
    for cluster in &spec.kubernetes.clusters {
        let prefix = if spec.kubernetes.clusters.len() > 1 { format!("{}'s ", cluster.name) } else { String::new() };
        let own = of_any_cluster(spec, cluster)
            .chain(cluster.has_wireguard().then(|| of_claudies(spec, cluster)).into_iter().flatten());
        facts.extend(own.map(|(name, value)| (format!("{prefix}{name}"), value)));
    }
    facts
}

fn of_any_cluster(spec: &Spec, cluster: &Cluster) -> impl Iterator<Item = (String, Value)> {
    let fields = [
        ("version", json!(cluster.version.trim_start_matches('v'))),
        ("podCidr or serviceCidr", json!(cluster.ranges())),
        ("maxPodsPerNode", json!(cluster.max_pods())),
        ("controlPlane", json!(cluster.control_plane)),
        ("audit", json!(cluster.audit)),
        ("adopt", json!(cluster.adopt)),
    ];
    let nodes = cluster.pools.names().filter_map(|name| spec.static_pool(name)).flat_map(|pool| {
        let (is_control, profile) = (cluster.pools.control.contains(&pool.name), pool.node_profile.unwrap_or_default());
        pool.nodes.iter().map(move |node| {
            let name = format!("node {}", node.name.as_ref().unwrap_or(&node.endpoint));
            (name, json!((is_control, profile, node.own_address(), &node.provider_id)))
        })
    });
    fields.into_iter().map(|(name, value)| (name.to_owned(), value)).chain(nodes)
}

/// Keelson takes the manifest's word for what Claudie's machines are, and for what its load balancers forward.
fn of_claudies(spec: &Spec, cluster: &Cluster) -> impl Iterator<Item = (String, Value)> {
    let providers = Vec::from_iter(spec.providers.iter().map(|provider| (&provider.name, provider.provider_type)));
    let fields = [
        ("network", json!(cluster.network)),
        ("mtu", json!(cluster.mtu)),
        ("cni, storage or addons", json!((spec.cni(cluster), spec.storage(cluster), &cluster.addons))),
        ("pools", json!((&cluster.pools, &spec.node_pools))),
        ("providers", json!(providers)),
        ("loadBalancers", json!(spec.load_balancers)),
    ];
    fields.into_iter().map(|(name, value)| (name.to_owned(), value))
}
