//! What `keelson init` leaves for the user to fill in.

use crate::{DynamicPool, FieldPath, Problem, Spec, findings::Findings, precedent::Precedent};

pub(crate) const PLACEHOLDER: &str = "REPLACE";

pub(crate) fn unfilled(path: FieldPath, remedy: &str) -> Problem {
    Problem::error(path, format!("{PLACEHOLDER} has not been filled in"), remedy)
}

pub(super) fn check(spec: &Spec, precedent: Precedent, findings: &mut Findings) {
    for (path, pool) in spec.dynamic_pools_with_paths() {
        if is_placeholder(&pool.image) && !precedent.has_in_pool(pool, |pool: &DynamicPool| &pool.image) {
            findings.add(unfilled(path.field("image"), "name an image that the provider has in this region"));
        }
        if pool.provider_spec.external_network_name.as_deref().is_some_and(is_placeholder)
            && !precedent.has_in_pool(pool, |pool: &DynamicPool| &pool.provider_spec.external_network_name)
        {
            let path = path.field("providerSpec").field("externalNetworkName");
            findings.add(unfilled(path, "name the network that gives public addresses"));
        }
    }
    for (path, pool) in spec.static_pools_with_paths() {
        for (path, node) in path.field("nodes").items(&pool.nodes) {
            if is_placeholder(&node.endpoint) && !precedent.has_host(node) {
                findings.add(unfilled(path.field("endpoint"), "write the host's IP address or name"));
            }
        }
    }
}

fn is_placeholder(text: &str) -> bool {
    text.split(|letter: char| !letter.is_alphanumeric()).any(|word| word == PLACEHOLDER)
}
