//! The rules on managed clusters that do not depend on the cloud.

use std::collections::BTreeSet;

use super::{addons, check_namespace, clusters, gke, node_metadata};
use crate::{ProviderType, catalog::Catalog, findings::Findings};

pub(super) fn check(catalog: &Catalog, findings: &mut Findings) {
    let mut names = BTreeSet::new();
    for (path, cluster) in catalog.spec.managed_clusters_with_paths() {
        let name = cluster.name.to_lowercase();
        clusters::check_name(&cluster.name, path.field("name"), findings);
        if catalog.clusters.get(&name).is_some() || !names.insert(name) {
            let remedy = "give each cluster a name of its own";
            findings.refuse(path.field("name"), &cluster.name, "another cluster has the same name", remedy);
        }
        let provider = catalog.providers.resolve(&cluster.provider, &path.field("provider"), findings);
        if let Some(cloud) = provider.and_then(|provider| provider.item).filter(|cloud| *cloud != ProviderType::Gcp) {
            let cause = format!("this provider is of type {cloud}, and GKE runs on gcp");
            findings.refuse(path.field("provider"), &cluster.provider, cause, "name a gcp provider");
        }
        addons::check_labels(&cluster.labels, path.field("labels"), findings);
        addons::check_blueprint(cluster.blueprint.as_ref(), path.field("blueprint"), findings);
        node_metadata::check_annotations(&cluster.annotations, path.field("annotations"), findings);
        for (path, namespace) in path.field("shareWith").items(&cluster.share_with) {
            check_namespace(namespace, path, findings);
        }
        gke::check(cluster, &path, findings);
    }
}
