use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Addons, Adopt, Audit, BlueprintRef, ControlPlane, EtcdSnapshots, MaintenanceSettings, Oidc, Repair, SecretRef,
    UnenforcedPolicies, is_default,
};

/// A Kubernetes cluster.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Cluster {
    /// The cluster's name, 28 characters at most. It is lower-cased. Renaming destroys the cluster and builds a new one.
    pub name: String,
    /// The Kubernetes version, such as `v1.34.3`. A quoted `"1.34"` means the patch that Keelson pins. A change upgrades the cluster.
    pub version: String,
    /// The IPv4 range of the WireGuard mesh, such as `192.168.2.0/24`. Nodes get the addresses after the one written. With `wireguard: false`, it is the nodes' own network. It cannot change.
    #[schemars(length(max = 50), extend("x-kubernetes-validations" = [{"rule": "self == oldSelf", "message": "a cluster's network cannot change; restore it, or build a new cluster under another name"}]))]
    pub network: String,
    /// The pools that give the cluster its nodes.
    pub pools: ClusterPools,
    /// An HTTP proxy through which the nodes download packages and images.
    #[serde(default, skip_serializing_if = "is_default")]
    pub installation_proxy: Option<InstallationProxy>,
    /// The pod network: `cilium`, `mesh`, which enforces no NetworkPolicy, or `external`, which you install and run. The default is `mesh` with a `docker` pool, else `cilium`. It cannot change.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cni: Option<Cni>,
    /// Set it to false for hosts that reach each other already. They keep their own addresses, and their firewalls stay yours. It needs `cni: external` and static pools, and cannot change.
    #[serde(default, skip_serializing_if = "is_default")]
    pub wireguard: Option<bool>,
    /// A load balancer or a virtual address that you run in front of the API, as `HOST` or `HOST:PORT`. Kubeconfigs name it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub api_endpoint: Option<String>,
    /// More host names and IP addresses for the API server's certificate.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(max = 100))]
    pub api_names: Vec<String>,
    /// Take over the kubeadm cluster that runs on these hosts, and build none. `keelson adopt inspect` writes it. Remove it after the commit.
    #[serde(default, skip_serializing_if = "is_default")]
    pub adopt: Option<Adopt>,
    /// The storage system: `longhorn`, `local` (folders on each node, for trying things out) or `none`. The default is `none` with a `docker` pool, else `longhorn`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub storage: Option<Storage>,
    /// Your say in the charts that Keelson installs.
    #[serde(default, skip_serializing_if = "is_default")]
    pub addons: Addons,
    /// What Bundles select the cluster by. `skip.keelson.io/NAME`, with any value, keeps that Bundle away, and `keelson.io/skip-bundles` all.
    #[serde(default, skip_serializing_if = "is_default")]
    pub labels: BTreeMap<String, String>,
    /// A Bundle that the cluster gets whatever its labels, and without which it is not ready.
    #[serde(default, skip_serializing_if = "is_default")]
    pub blueprint: Option<BlueprintRef>,
    /// The IPv4 range of pods. The default is `10.244.0.0/16`. It cannot change.
    #[serde(default, skip_serializing_if = "is_default")]
    pub pod_cidr: Option<String>,
    /// The IPv4 range of Services, from /12 to /27. The default is `10.96.0.0/12`. It cannot change.
    #[serde(default, skip_serializing_if = "is_default")]
    pub service_cidr: Option<String>,
    /// The most pods on one node. The default is 110. It decides each node's share of `podCidr`, which cannot change: a /24 for 65 to 250 pods.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(with = "Option<i32>", range(min = 9, max = 1000))]
    pub max_pods_per_node: Option<u16>,
    /// The ranges from which the Kubernetes API may be reached, beside the cluster's own. The default is everywhere.
    #[serde(default, skip_serializing_if = "is_default")]
    pub authorized_networks: Vec<String>,
    /// The IPv4 ranges from which SSH may reach the cloud machines of the cluster and its load balancers. They must include the address from which Keelson connects. The default is everywhere.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(max = 20))]
    pub ssh_sources: Vec<String>,
    /// Let NodePorts answer on the nodes' own addresses too, as far as their firewalls allow. By default they answer only on the mesh, to load balancers.
    #[serde(default, skip_serializing_if = "is_default")]
    pub expose_node_ports: bool,
    /// The MTU of the mesh and of pods. The default is the narrowest path that the nodes measure, less 80.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(with = "Option<i32>", range(min = 920, max = 8920))]
    pub mtu: Option<u16>,
    /// Move to the patch that Keelson pins for this minor, whenever that is newer.
    #[serde(default, skip_serializing_if = "is_default")]
    pub auto_upgrade: bool,
    /// Security updates of the nodes' operating system, and the times at which disruptions may start.
    #[serde(default, skip_serializing_if = "is_default")]
    pub maintenance: MaintenanceSettings,
    /// The replacement of dynamic nodes that stay unreachable.
    #[serde(default, skip_serializing_if = "is_default")]
    pub repair: Option<Repair>,
    /// After a drain has been blocked for this long, such as `30m`, pods are deleted whatever their disruption budgets say. The default is never.
    #[serde(default, skip_serializing_if = "is_default")]
    pub force_drain_after: Option<String>,
    /// The lifetime of the control plane's certificates and of the kubeconfig, which are renewed at half of it. The default is `365d`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub certificate_lifetime: Option<String>,
    /// Encrypted snapshots of etcd in Keelson's bucket.
    #[serde(default, skip_serializing_if = "is_default")]
    pub etcd_snapshots: Option<EtcdSnapshots>,
    /// Flags, feature gates and files for the API server, the controller manager, the scheduler and etcd.
    #[serde(default, skip_serializing_if = "is_default")]
    pub control_plane: ControlPlane,
    /// Another policy for the audit log, or a webhook beside it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub audit: Audit,
    /// Single sign-on, and what its groups may do.
    #[serde(default, skip_serializing_if = "is_default")]
    pub oidc: Option<Oidc>,
    /// With `cni: mesh`, whether the cluster should `refuse` a NetworkPolicy or take it and `warn` that it has no effect. The default is `refuse`, and `warn` for a cluster that is older than this field.
    #[serde(default, skip_serializing_if = "is_default")]
    pub unenforced_network_policies: Option<UnenforcedPolicies>,
    /// A Secret whose key `.dockerconfigjson` holds logins for image registries. Only this cluster's nodes get them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub registry_logins: Option<SecretRef>,
    /// Do without the audit log, the encryption of Secrets and the CIS settings for now. Encryption that is in force stays.
    #[serde(default, skip_serializing_if = "is_default")]
    pub defer_hardening: bool,
    /// Refuse to delete the manifest, and to drop or rename this cluster. Other updates go on.
    #[serde(default, skip_serializing_if = "is_default")]
    pub deletion_protection: bool,
    /// Start no new work on this cluster.
    #[serde(default, skip_serializing_if = "is_default")]
    pub paused: bool,
}

/// The pools of a cluster, by name.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClusterPools {
    /// The pools that run the control plane and etcd. Together they need one node or more.
    #[serde(default, skip_serializing_if = "is_default")]
    pub control: Vec<String>,
    /// The pools that run workloads.
    #[serde(default, skip_serializing_if = "is_default")]
    pub compute: Vec<String>,
}

impl ClusterPools {
    /// The control pools, then the compute pools.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.control.iter().chain(&self.compute).map(String::as_str)
    }
}

/// The HTTP proxy of a cluster's nodes.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct InstallationProxy {
    /// `"on"`, `"off"`, or `default`, which is on while the cluster has a Hetzner pool and an `endpoint`. Quote the first two.
    pub mode: ProxyMode,
    /// The URL of the proxy. With mode `"on"` the default is `http://proxy.claudie.io:8880`, which a third party runs.
    #[serde(default, skip_serializing_if = "is_default")]
    pub endpoint: Option<String>,
    /// More hosts and ranges to reach without the proxy, separated by commas.
    #[serde(default, skip_serializing_if = "is_default")]
    pub no_proxy: Option<String>,
}

impl InstallationProxy {
    /// What `mode: "on"` means to Claudie's users when they name no endpoint.
    pub const CLAUDIE_ENDPOINT: &str = "http://proxy.claudie.io:8880";

    pub fn exceptions(&self) -> impl Iterator<Item = &str> {
        self.no_proxy.iter().flat_map(|list| list.split(',')).map(str::trim).filter(|entry| !entry.is_empty())
    }
}

/// When the proxy is used.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ProxyMode {
    On,
    Off,
    Default,
}

/// The pod network.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Cni {
    Cilium,
    Mesh,
    External,
}

impl Cni {
    pub(crate) fn default_for(has_docker_pool: bool) -> Self {
        if has_docker_pool { Self::Mesh } else { Self::Cilium }
    }
}

/// The storage system.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Storage {
    Longhorn,
    Local,
    None,
}

impl Storage {
    pub(crate) fn default_for(has_docker_pool: bool) -> Self {
        if has_docker_pool { Self::None } else { Self::Longhorn }
    }
}

impl Cluster {
    /// The key of `registryLogins`, as `kubectl create secret docker-registry` writes it.
    pub const REGISTRY_LOGINS_KEY: &str = ".dockerconfigjson";

    pub fn has_wireguard(&self) -> bool {
        self.wireguard != Some(false)
    }

    /// Without a patch number, a running cluster keeps whichever patch of the minor it has.
    pub fn names_patch(&self) -> bool {
        self.version.split('.').nth(2).is_some()
    }
}
