use keelson_manifest::{KubernetesVersion, NodeProfile};
use keelson_versions::{
    AUTOSCALER_TAGS, COREDNS_TAGS, ETCD_TAG_BEFORE_3_6, ETCD_TAGS, LOCAL_COREDNS, LOCAL_ETCD, PAUSE_TAGS,
};

/// Where kubeadm looks for its images.
pub const KUBERNETES_REGISTRY: &str = "registry.k8s.io";

#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display, strum::VariantArray)]
#[strum(serialize_all = "kebab-case")]
pub enum Image {
    KubeApiserver,
    KubeControllerManager,
    KubeScheduler,
    Etcd,
    KubeProxy,
    Coredns,
    Pause,
}

impl Image {
    pub fn is_for_control_nodes(self) -> bool {
        !matches!(self, Self::KubeProxy | Self::Coredns | Self::Pause)
    }
}

/// The images of one cluster.
#[derive(Debug, Clone, Copy)]
pub struct Images<'a> {
    pub version: &'a KubernetesVersion,
    /// A cluster of containers runs the etcd and CoreDNS of the node image.
    pub profile: NodeProfile,
}

impl Images<'_> {
    pub fn tag(self, image: Image) -> String {
        match (image, self.profile) {
            (Image::Etcd, NodeProfile::Container) => format!("{LOCAL_ETCD}-0"),
            (Image::Coredns, NodeProfile::Container) => format!("v{LOCAL_COREDNS}"),
            (Image::Etcd, _) => self.for_minor(ETCD_TAGS),
            (Image::Coredns, _) => self.for_minor(COREDNS_TAGS),
            (Image::Pause, _) => self.for_minor(PAUSE_TAGS),
            // As kubeadm spells a version with build metadata.
            _ => self.version.to_string().replace('+', "_"),
        }
    }

    pub fn pinned(self, image: Image) -> String {
        let folder = if image == Image::Coredns { "coredns/" } else { "" };
        format!("{KUBERNETES_REGISTRY}/{folder}{image}:{}", self.tag(image))
    }

    /// The etcd that a cluster may pass through on its upgrade to this version, if this is the first with 3.6.
    pub fn etcd_on_the_way(self) -> Option<String> {
        let first = ETCD_TAGS.split(',').find(|tag| tag.starts_with("3.6."))?;
        (self.tag(Image::Etcd) == first).then(|| format!("{KUBERNETES_REGISTRY}/etcd:{ETCD_TAG_BEFORE_3_6}"))
    }

    /// It runs in the management cluster.
    pub fn autoscaler(self) -> String {
        format!("{KUBERNETES_REGISTRY}/autoscaling/cluster-autoscaler:{}", self.for_minor(AUTOSCALER_TAGS))
    }

    /// A minor that has lost its support gets the oldest tag.
    fn for_minor(self, tags: &str) -> String {
        let position = KubernetesVersion::pinned().position(|pinned| pinned.minor() == self.version.minor());
        tags.split(',').nth(position.unwrap_or(0)).unwrap_or_default().to_owned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_machines_on_1_34_need_an_etcd_on_the_way() {
        let needs = |profile| {
            let on_the_way = |version: &KubernetesVersion| Images { version, profile }.etcd_on_the_way().is_some();
            Vec::from_iter(KubernetesVersion::pinned().filter(on_the_way).map(|version| version.minor()))
        };
        assert_eq!((needs(NodeProfile::Machine), needs(NodeProfile::Container)), (vec![34], vec![]));
    }

    #[test]
    fn every_supported_minor_has_its_tags() {
        for tags in [AUTOSCALER_TAGS, ETCD_TAGS, COREDNS_TAGS, PAUSE_TAGS] {
            assert_eq!(tags.split(',').count(), KubernetesVersion::pinned().count(), "{tags}");
        }
    }
}
