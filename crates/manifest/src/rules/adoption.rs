//! What a cluster needs in order to do without WireGuard, and to be taken over.

use super::check_secret_ref;
use crate::{
    Cluster, Cni, FieldPath, Problem,
    catalog::{Catalog, Pool},
    findings::Findings,
};

pub(super) fn check(catalog: &Catalog, findings: &mut Findings) {
    for (path, cluster) in catalog.spec.clusters_with_paths() {
        if !cluster.has_wireguard() {
            check_without_wireguard(catalog, cluster, &path, findings);
        }
        let Some(adopt) = &cluster.adopt else { continue };
        check_secret_ref(&adopt.secret_ref, path.field("adopt").field("secretRef"), findings);
        let remedy = "start from the manifest that `keelson adopt inspect` writes";
        if cluster.has_wireguard() {
            findings.add(Problem::error(path.field("wireguard"), "an adopted cluster needs wireguard: false", remedy));
        }
        if !cluster.names_patch() {
            let cause = "an adopted cluster needs the very patch that it runs";
            findings.refuse(path.field("version"), &cluster.version, cause, remedy);
        }
    }
}

fn check_without_wireguard(catalog: &Catalog, cluster: &Cluster, path: &FieldPath, findings: &mut Findings) {
    let mut refuse = |cause: &str, remedy: &str| findings.add(Problem::error(path.field("wireguard"), cause, remedy));
    let mut pools = catalog.pools_named(&cluster.pools.control).chain(catalog.pools_named(&cluster.pools.compute));
    if catalog.spec.cni(cluster) != Cni::External {
        refuse("Keelson's own pod networks run over WireGuard", "set cni: external, or remove this field");
    } else if pools.any(|pool| matches!(pool.item, Pool::Dynamic(_))) {
        refuse("the machines of a dynamic pool reach the others only over WireGuard", "use static pools alone");
    } else if !catalog.balancers_of(cluster).is_empty() {
        refuse("Keelson's load balancers reach the nodes over WireGuard", "run your own, and name it in apiEndpoint");
    }
}
