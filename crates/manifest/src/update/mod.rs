//! The rules on going from one spec to the next.

mod managed;
mod renames;
mod static_pools;
pub(crate) mod truncation;

use std::collections::BTreeMap;

use crate::{Cluster, FieldPath, KubernetesVersion, Problem, Spec, findings::Findings};

/// Checks the step between two specs that are each valid.
pub fn check_update(old: &Spec, new: &Spec) -> Vec<Problem> {
    let mut findings = Findings::default();
    let mut dropped: BTreeMap<_, _> =
        old.kubernetes.clusters.iter().map(|cluster| (cluster.name.to_lowercase(), cluster)).collect();
    for (path, after) in new.clusters_with_paths() {
        let Some(before) = dropped.remove(&after.name.to_lowercase()) else { continue };
        if before.network != after.network {
            findings.refuse(
                path.field("network"),
                &after.network,
                "a cluster's network cannot change",
                format!("restore {}, or build a new cluster under another name", before.network),
            );
        }
        let (old_cni, new_cni) = (old.cni(before), new.cni(after));
        if old_cni != new_cni {
            findings.refuse(
                path.field("cni"),
                new_cni,
                "a cluster's pod network cannot change",
                format!("set cni: {old_cni}, or build a new cluster under another name"),
            );
        }
        if before.has_wireguard() != after.has_wireguard() {
            findings.refuse(
                path.field("wireguard"),
                after.has_wireguard(),
                "the nodes of a cluster cannot get other addresses",
                format!("set wireguard: {}, or build a new cluster under another name", before.has_wireguard()),
            );
        }
        check_ranges(before, after, &path, &mut findings);
        check_version(before, after, path.field("version"), &mut findings);
    }
    static_pools::check(old, new, &mut findings);
    renames::check(old, new, &mut findings);
    managed::check(old, new, &mut findings);
    let protected = dropped.values().filter(|cluster| cluster.deletion_protection).map(|cluster| &*cluster.name);
    refuse_dropping(protected.collect(), FieldPath::spec().field("kubernetes").field("clusters"), &mut findings);
    findings.into_problems()
}

fn refuse_dropping(protected: Vec<&str>, list: FieldPath, findings: &mut Findings) {
    if !protected.is_empty() {
        findings.refuse(
            list,
            protected.join(", "),
            "dropping or renaming a cluster destroys it, and deletionProtection forbids that",
            "restore the cluster, or first apply it with deletionProtection: false",
        );
    }
}

fn check_ranges(before: &Cluster, after: &Cluster, path: &FieldPath, findings: &mut Findings) {
    let (old, new) = (before.ranges(), after.ranges());
    for (field, old, new) in [("podCidr", old.pods, new.pods), ("serviceCidr", old.services, new.services)] {
        if old != new {
            let remedy = format!("set it to {old}, or build a new cluster under another name");
            findings.refuse(path.field(field), new, "this range cannot change", remedy);
        }
    }
    if old.node_prefix != new.node_prefix {
        findings.refuse(
            path.field("maxPodsPerNode"),
            after.max_pods(),
            format!(
                "that takes a /{} of podCidr for each node, and the nodes have a /{}",
                new.node_prefix, old.node_prefix
            ),
            format!("stay closer to {}, or build a new cluster under another name", before.max_pods()),
        );
    }
}

/// Not with `parse`: a minor may have lost its support since it was admitted.
fn versions(before: &Cluster, after: &Cluster) -> Option<(KubernetesVersion, KubernetesVersion)> {
    Some((before.version.clone().try_into().ok()?, after.version.clone().try_into().ok()?))
}

pub(crate) fn keeps_minor(old: &Spec, after: &Cluster) -> bool {
    let before = old.kubernetes.clusters.iter().find(|before| before.name.eq_ignore_ascii_case(&after.name));
    before.and_then(|before| versions(before, after)).is_some_and(|(old, new)| old.has_minor_of(&new))
}

fn check_version(before: &Cluster, after: &Cluster, path: FieldPath, findings: &mut Findings) {
    let Some((old, new)) = versions(before, after) else { return };
    if new.minor() < old.minor() {
        findings.refuse(
            path,
            &after.version,
            format!("Kubernetes cannot go back to an earlier minor from {old}"),
            format!("restore {}, or build a new cluster under another name", before.version),
        );
    } else if new.minor() - old.minor() > 1 {
        findings.refuse(
            path,
            &after.version,
            format!("Kubernetes upgrades one minor at a time, and the cluster is at {old}"),
            format!("go to 1.{} first", old.minor() + 1),
        );
    }
}
