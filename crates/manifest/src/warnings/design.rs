//! Warnings on clusters that work, but survive less than their owner may expect.

use std::collections::{BTreeMap, BTreeSet};

use super::place::{Place, Zone};
use crate::{
    Cluster, FieldPath, Problem, Rule, Storage, capacity,
    catalog::{Catalog, Pool},
    findings::Findings,
};

pub(super) fn find(catalog: &Catalog, findings: &mut Findings) {
    for (path, cluster) in catalog.spec.clusters_with_paths() {
        let pools = path.field("pools");
        let control: Vec<_> = catalog.pools_named(&cluster.pools.control).map(|pool| pool.item).collect();
        let control_path = pools.field("control");
        let (storage_paths, storage): (Vec<_>, Vec<_>) =
            storage_pools(catalog, cluster, pools.field("compute")).into_iter().unzip();
        let problems = [
            single_zone(catalog, &control, control_path.clone(), "control"),
            single_zone(catalog, &storage, pools.field("compute"), "storage"),
            even_etcd(&control, control_path.clone()),
            fragile_quorum(catalog, &control, control_path),
            mixed_profiles(catalog, cluster, pools),
        ];
        let ephemeral = storage.into_iter().zip(storage_paths).map(|(pool, path)| ephemeral_storage(pool, path));
        for problem in problems.into_iter().chain(ephemeral).flatten() {
            findings.add(problem);
        }
        for overflow in capacity::overflows(catalog, cluster, &path, Pool::peak_size) {
            findings.add(Problem::warning(
                Rule::AutoscalerBeyondCapacity,
                overflow.path,
                format!("with every autoscaler at its max, {}", overflow.cause),
                "lower autoscaler.max",
            ));
        }
    }
    for (path, balancer) in catalog.spec.load_balancers_with_paths() {
        if catalog.serves_api(balancer) && catalog.node_count(&balancer.pools) == 1 {
            findings.add(Problem::warning(
                Rule::SingleApiLoadBalancerNode,
                path.field("pools"),
                format!("the API of cluster {} is reached through a single node", balancer.targeted_k8s),
                "give the load balancer two nodes or more",
            ));
        }
    }
}

fn storage_pools<'a>(catalog: &Catalog<'a>, cluster: &Cluster, compute: FieldPath) -> Vec<(FieldPath, Pool<'a>)> {
    if catalog.spec.storage(cluster) != Storage::Longhorn {
        return Vec::new();
    }
    let names = catalog.spec.storage_pools(cluster);
    compute
        .items(&cluster.pools.compute)
        .filter(|(_, name)| names.contains(&name.as_str()))
        .filter_map(|(path, name)| Some((path, catalog.pools.get(name)?.item)))
        .collect()
}

fn single_zone(catalog: &Catalog, pools: &[Pool], path: FieldPath, role: &str) -> Option<Problem> {
    let populated = || pools.iter().filter(|pool| pool.size() > 0);
    let mut places = populated().map(|pool| Place::of(catalog, *pool));
    let first = places.next()?;
    if first.zone == Zone::Spread || places.any(|place| place != first) || populated().all(|pool| pool.is_in_cell()) {
        return None;
    }
    let remedy = match populated().next()? {
        Pool::Dynamic(_) => "add pools in other zones, or set cell on these if other cells give the redundancy",
        Pool::Static(_) => {
            "use pools with different topology.kubernetes.io/zone labels, or set cell on these if other cells give the redundancy"
        }
    };
    Some(Problem::warning(
        Rule::StatefulNodeWithoutZoneRedundancy,
        path,
        format!("every {role} node is in one zone ({})", first.describe_zone()),
        remedy,
    ))
}

fn even_etcd(control: &[Pool], path: FieldPath) -> Option<Problem> {
    let members: usize = control.iter().map(|pool| pool.size()).sum();
    members.is_multiple_of(2).then(|| {
        Problem::warning(
            Rule::EvenEtcdMembers,
            path,
            format!("{members} etcd members survive no more failures than {}", members.saturating_sub(1)),
            "use an odd number of control nodes",
        )
    })
}

fn fragile_quorum(catalog: &Catalog, control: &[Pool], path: FieldPath) -> Option<Problem> {
    if control.iter().all(|pool| pool.is_in_cell() || pool.size() == 0) {
        return None;
    }
    let (mut regions, mut providers) = (BTreeMap::new(), BTreeMap::new());
    for pool in control {
        let place = Place::of(catalog, *pool);
        *regions.entry(place.describe_region()).or_insert(0) += pool.size();
        if let Some(provider) = place.provider {
            *providers.entry(format!("provider {provider}")).or_insert(0) += pool.size();
        }
    }
    let members: usize = regions.values().sum();
    let quorum = members / 2 + 1;
    let (domain, lost) = regions.into_iter().chain(providers).find(|(_, lost)| members - lost < quorum)?;
    Some(Problem::warning(
        Rule::QuorumInOneFailureDomain,
        path,
        format!("{domain} holds {lost} of {members} etcd members, so its outage stops the control plane"),
        "keep fewer than half of the control nodes in any one region or provider",
    ))
}

fn ephemeral_storage(pool: Pool, path: FieldPath) -> Option<Problem> {
    let Pool::Dynamic(pool) = pool else { return None };
    let fate = match pool.autoscaling() {
        _ if pool.spot => "the cloud may reclaim",
        Some(range) if range.min < range.max => "the autoscaler may remove",
        _ => return None,
    };
    let problem = Problem::warning(
        Rule::StorageOnEphemeralNodes,
        path,
        format!("the pool keeps volume replicas on machines that {fate}"),
        "set storageDiskSize: 0 on it, and keep storage on a fixed pool",
    );
    Some(problem.with_value(&pool.name))
}

fn mixed_profiles(catalog: &Catalog, cluster: &Cluster, path: FieldPath) -> Option<Problem> {
    let profiles: BTreeSet<_> = catalog
        .pools_named(&cluster.pools.control)
        .chain(catalog.pools_named(&cluster.pools.compute))
        .filter_map(|pool| match pool.item {
            Pool::Dynamic(pool) => catalog.provider_type(pool).map(|cloud| pool.profile(cloud)),
            Pool::Static(pool) => Some(pool.node_profile.unwrap_or_default()),
        })
        .collect();
    (profiles.len() > 1).then(|| {
        Problem::warning(
            Rule::MixedNodeProfiles,
            path,
            "the cluster mixes machine and container nodes, and cluster-wide settings follow the control nodes",
            "give its pools one nodeProfile",
        )
    })
}
