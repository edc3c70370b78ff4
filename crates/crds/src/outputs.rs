//! The names and labels of what Keelson publishes about each cluster, in its own namespace.

use std::collections::BTreeMap;

use keelson_model::names::{ClusterId, ClusterKey, ManifestKey};

/// Unlike `claudie.io/project`, its value belongs to one manifest alone.
pub const MANIFEST_LABEL: &str = "keelson.io/manifest";
/// What a copy in another namespace has in its place.
pub const SHARED_LABEL: &str = "keelson.io/shared-by";
/// What an output's second Secret, under the name without a hash, has in its place.
pub const ALIAS_LABEL: &str = "keelson.io/alias-of";
const PART_OF: &str = "app.kubernetes.io/part-of";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Output {
    /// A Secret.
    Kubeconfig,
    /// A Secret.
    Metadata,
    /// A ConfigMap, which the CLI reads.
    Report,
}

impl Output {
    /// The key of its content, and the end of its name.
    pub fn key(self) -> &'static str {
        match self {
            Self::Kubeconfig => "kubeconfig",
            Self::Metadata => "metadata",
            Self::Report => "report",
        }
    }

    pub fn name(self, cluster: &ClusterId) -> String {
        format!("{cluster}-{}", self.key())
    }

    /// The name that Claudie 0.16 gives it.
    pub fn alias(self, cluster: &ClusterKey) -> String {
        format!("{}-{}", cluster.joined(), self.key())
    }

    pub fn labels(self, cluster: &ClusterKey, id: &ClusterId) -> BTreeMap<String, String> {
        let labels = [
            (PART_OF, "claudie".to_owned()),
            ("claudie.io/project", cluster.manifest.project()),
            ("claudie.io/cluster", cluster.name.clone()),
            ("claudie.io/cluster-id", id.to_string()),
            ("claudie.io/output", self.key().to_owned()),
            (MANIFEST_LABEL, cluster.manifest.label()),
        ];
        labels.into_iter().map(|(key, value)| (key.to_owned(), value)).collect()
    }
}

/// A copy may outlive its cluster, so it lacks the labels that are a sign of a living one.
pub fn labels_of_copy(cluster: &ClusterKey, id: &ClusterId) -> BTreeMap<String, String> {
    let mut labels = Output::Kubeconfig.labels(cluster, id);
    labels.retain(|key, _| key.starts_with("claudie.io/cluster"));
    labels.insert(SHARED_LABEL.to_owned(), cluster.manifest.label());
    labels
}

/// It lacks the others, so that a selector finds each output once.
pub fn labels_of_alias(manifest: &ManifestKey) -> BTreeMap<String, String> {
    [(ALIAS_LABEL.to_owned(), manifest.label())].into()
}

/// Others may add labels to an output.
pub fn is_own_label(key: &str) -> bool {
    key == PART_OF || key.starts_with("claudie.io/") || key.starts_with("keelson.io/")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_label_that_keelson_sets_counts_as_its_own() {
        let cluster = ManifestKey { namespace: "team".into(), name: "shop".into() }.cluster("prod");
        let labels = Output::Kubeconfig.labels(&cluster, &"prod-abcdefg".into());
        assert!(labels.keys().all(|key| is_own_label(key)) && !is_own_label("app.kubernetes.io/instance"));
    }
}
