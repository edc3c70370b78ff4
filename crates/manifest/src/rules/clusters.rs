//! The rules on Kubernetes clusters.

use super::{networks, pools::StaticPoolUsers};
use crate::{
    Cluster, FieldPath, KubernetesVersion, Problem, VersionError, capacity,
    catalog::{Catalog, Pool},
    findings::Findings,
    grammar,
    limits::CLUSTER_NAME_CHARS,
};

pub(super) fn check(
    catalog: &Catalog,
    may_be_unsupported: impl Fn(&Cluster) -> bool,
    static_pools: &mut StaticPoolUsers,
    findings: &mut Findings,
) {
    for (path, cluster) in catalog.spec.clusters_with_paths() {
        check_name(&cluster.name, path.field("name"), findings);
        check_version(&cluster.version, may_be_unsupported(cluster), path.field("version"), findings);
        check_pools(catalog, cluster, path.field("pools"), static_pools, findings);
        networks::check(catalog, cluster, &path, findings);
    }
}

/// For Kubernetes clusters and load balancers alike.
pub(super) fn check_name(name: &str, path: FieldPath, findings: &mut Findings) {
    if name.len() > CLUSTER_NAME_CHARS || !grammar::is_dns_label(&name.to_ascii_lowercase()) {
        findings.refuse(
            path,
            name,
            "the name cannot be part of a host name",
            format!("use up to {CLUSTER_NAME_CHARS} letters, digits and '-', with a letter or digit at each end"),
        );
    }
}

fn check_version(version: &str, may_be_unsupported: bool, path: FieldPath, findings: &mut Findings) {
    if let Err(error) = version.parse::<KubernetesVersion>()
        && (error == VersionError::Malformed || !may_be_unsupported)
    {
        let pinned: Vec<_> = KubernetesVersion::pinned().map(String::from).collect();
        findings.refuse(
            path,
            version,
            error.to_string(),
            format!("use one of {}, or another patch of those minors", pinned.join(", ")),
        );
    }
}

fn check_pools(
    catalog: &Catalog,
    cluster: &Cluster,
    path: FieldPath,
    static_pools: &mut StaticPoolUsers,
    findings: &mut Findings,
) {
    let control = &cluster.pools.control;
    for reference in catalog.pools.resolve_list(control, path.field("control"), findings) {
        static_pools.claim(&reference, findings);
        if let Pool::Dynamic(pool) = reference.target.item
            && pool.spot
        {
            findings.refuse(
                reference.path,
                &pool.name,
                "the cloud may reclaim a spot machine, so it cannot hold etcd",
                "use a pool without spot for the control plane",
            );
        }
    }
    for reference in catalog.pools.resolve_list(&cluster.pools.compute, path.field("compute"), findings) {
        static_pools.claim(&reference, findings);
    }
    if catalog.node_count(control) == 0 && catalog.knows_node_count(control, findings) {
        findings.add(Problem::error(
            path.field("control"),
            "the cluster has no control node",
            "list a pool that has one node or more",
        ));
    }
}

pub(super) fn check_capacity(catalog: &Catalog, findings: &mut Findings) {
    for (path, cluster) in catalog.spec.clusters_with_paths() {
        let balancers = catalog.balancers_of(cluster).iter().map(|balancer| &balancer.pools);
        let mut lists = [&cluster.pools.control, &cluster.pools.compute].into_iter().chain(balancers);
        if findings.trusts(&path.field("name")) && lists.all(|pools| catalog.knows_node_count(pools, findings)) {
            for problem in capacity::overflows(catalog, cluster, &path, Pool::size) {
                findings.add(problem);
            }
        }
    }
}
