//! Refuses an update that looks like a file that was cut off inside its last section.
//!
//! Such a file still defines its pools, which come first, and lacks the list that used them. An empty list is the
//! user's word, and so is a pool's definition that is taken out too.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::{FieldPath, Spec, findings::Findings};

/// `written` is what `new` was read from.
pub(crate) fn check(old: &Spec, new: &Spec, written: &Value, findings: &mut Findings) {
    let in_clusters = new.kubernetes.clusters.iter().flat_map(|cluster| cluster.pools.names());
    let in_balancers = new.load_balancers.clusters.iter().flat_map(|balancer| &balancer.pools);
    let used: BTreeSet<&str> = in_clusters.chain(in_balancers.map(String::as_str)).collect();
    let mut refuse = |path: FieldPath, list: &str, earlier: Vec<&String>| {
        let is_defined = |name: &str| new.dynamic_pool(name).is_some() || new.static_pool(name).is_some();
        let left = earlier.into_iter().filter(|name| !used.contains(name.as_str()) && is_defined(name));
        let left = Vec::from_iter(left.map(String::as_str)).join(", ");
        if !left.is_empty() {
            let cause = "this list is missing, as in a file that was cut off, and the nodes of these pools would go";
            findings.refuse(path, left, cause, format!("restore it; to remove those nodes, write {list}: []"));
        }
    };
    for (index, (path, after)) in new.clusters_with_paths().enumerate() {
        let before = old.kubernetes.clusters.iter().find(|before| before.name.eq_ignore_ascii_case(&after.name));
        if let Some(before) = before.filter(|_| written["kubernetes"]["clusters"][index]["pools"]["compute"].is_null())
        {
            refuse(path.field("pools").field("compute"), "compute", before.pools.compute.iter().collect());
        }
    }
    let section = &written["loadBalancers"];
    if section["clusters"].is_null() && !section.as_object().is_some_and(|fields| fields.is_empty()) {
        // A load balancer goes with its cluster, for which the user is asked to consent.
        let stays = |target: &str| new.kubernetes.clusters.iter().any(|kept| kept.name.eq_ignore_ascii_case(target));
        let balancers = old.load_balancers.clusters.iter().filter(|balancer| stays(&balancer.targeted_k8s));
        let path = FieldPath::spec().field("loadBalancers").field("clusters");
        refuse(path, "clusters", balancers.flat_map(|balancer| &balancer.pools).collect());
    }
}
