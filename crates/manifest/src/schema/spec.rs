use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Cluster, Cni, DynamicPool, LoadBalancers, Provider, ProviderType, StaticPool, Storage,
    is_default,
};

/// The clusters to build, and the machines and load balancers that they use.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Spec {
    /// The accounts in which machines and DNS records are made.
    #[serde(default, skip_serializing_if = "is_default")]
    pub providers: Vec<Provider>,
    /// The groups of machines that clusters and load balancers refer to by name.
    #[serde(default, skip_serializing_if = "is_default")]
    pub node_pools: NodePools,
    /// The Kubernetes clusters.
    #[serde(default, skip_serializing_if = "is_default")]
    pub kubernetes: Kubernetes,
    /// The load balancers in front of the Kubernetes clusters.
    #[serde(default, skip_serializing_if = "is_default")]
    pub load_balancers: LoadBalancers,
}

/// Every pool of a manifest. A name is unique across both kinds.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NodePools {
    /// Pools whose machines Keelson creates. Each reference to one gets machines of its own.
    #[serde(default, skip_serializing_if = "is_default")]
    pub dynamic: Vec<DynamicPool>,
    /// Pools of machines that already exist.
    #[serde(default, skip_serializing_if = "is_default")]
    pub r#static: Vec<StaticPool>,
}

/// The Kubernetes clusters of a manifest.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Kubernetes {
    /// The clusters, 100 at most. Removing or renaming one destroys it.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(max = 100), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub clusters: Vec<Cluster>,
}

impl Spec {
    pub fn provider(&self, name: &str) -> Option<&Provider> {
        self.providers.iter().find(|provider| provider.name == name)
    }

    pub fn dynamic_pool(&self, name: &str) -> Option<&DynamicPool> {
        self.node_pools
            .dynamic
            .iter()
            .find(|pool| pool.name == name)
    }

    pub fn static_pool(&self, name: &str) -> Option<&StaticPool> {
        self.node_pools
            .r#static
            .iter()
            .find(|pool| pool.name == name)
    }

    /// The cluster's pod network, with the default applied.
    pub fn cni(&self, cluster: &Cluster) -> Cni {
        cluster
            .cni
            .unwrap_or_else(|| Cni::default_for(self.has_docker_pool(cluster)))
    }

    /// The cluster's storage, with the default applied.
    pub fn storage(&self, cluster: &Cluster) -> Storage {
        cluster
            .storage
            .unwrap_or_else(|| Storage::default_for(self.has_docker_pool(cluster)))
    }

    fn has_docker_pool(&self, cluster: &Cluster) -> bool {
        cluster
            .pools
            .names()
            .filter_map(|name| self.dynamic_pool(name))
            .filter_map(|pool| self.provider(&pool.provider_spec.name))
            .any(|provider| provider.provider_type == ProviderType::Docker)
    }
}
