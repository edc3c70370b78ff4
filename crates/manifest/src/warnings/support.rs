//! The warning that depends on the date.

use jiff::civil::Date;

use crate::{Cluster, FieldPath, KubernetesVersion, Problem, ProviderType, Rule, Spec};

/// A warning for each cluster whose minor of Kubernetes gets no more fixes.
pub fn check_support(spec: &Spec, today: Date) -> Vec<Problem> {
    let warning = |(path, cluster): (FieldPath, &Cluster)| {
        let version: KubernetesVersion = cluster.version.parse().ok()?;
        let end = version.end_of_support().filter(|end| *end < today)?;
        let is_supported = |pinned: &KubernetesVersion| pinned.end_of_support() >= Some(today);
        let remedy = match KubernetesVersion::pinned().find(is_supported) {
            Some(oldest) => format!("use 1.{} or later; a running cluster goes one minor at a time", oldest.minor()),
            None => "upgrade Keelson, which knows no minor that is still supported".to_owned(),
        };
        let cause = format!("Kubernetes 1.{} has had no security fixes since {end}", version.minor());
        Some(Problem::warning(Rule::EndOfSupport, path.field("version"), cause, remedy).with_value(&cluster.version))
    };
    // The node image comes with one version, which its user cannot choose.
    let clusters = spec.clusters_with_paths().filter(|(_, cluster)| !spec.has_pool_on(cluster, ProviderType::Docker));
    clusters.filter_map(warning).collect()
}
