//! What the user asked of one cluster, with references followed and defaults filled in.

mod machine;
mod pool;

use std::collections::BTreeMap;

use ipnet::Ipv4Net;
use keelson_manifest::{
    Addons, BlueprintRef, Cluster, Cni, KubernetesVersion, ManagedCluster, NodeProfile, Provider, Ranges, SecretRef,
    Spec, Storage, labels::LONGHORN_DISK,
};
use serde::{Deserialize, Serialize};

pub use self::machine::MachineTemplate;
pub use self::pool::{Machines, PoolSpec, SshAccess, StaticHost};
pub use crate::role::Role;
use crate::{
    Digest,
    api_front::ApiFront,
    balancer::BalancerSpec,
    control_plane::ControlPlaneSettings,
    inheritance::InheritedNodes,
    managed::Managed,
    node_config::NodeSettings,
    policy::{Policy, Requests},
    provider::{ProviderAccess, Providers, Reference},
};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ClusterSpec {
    pub name: String,
    pub labels: BTreeMap<String, String>,
    pub blueprint: Option<BlueprintRef>,
    /// From the manifest's annotations.
    pub requests: Requests,
    pub deletion_protection: bool,
    pub paused: bool,
    pub providers: Providers,
    pub kind: SpecKind,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum SpecKind {
    Kubeadm(Box<KubeadmSpec>),
    Managed(Box<Managed>),
}

/// Of a cluster whose nodes Keelson makes and runs.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct KubeadmSpec {
    pub version: KubernetesVersion,
    /// The manifest names only the minor, so a running cluster keeps whichever patch it has.
    pub any_patch: bool,
    pub auto_upgrade: bool,
    pub network: Ipv4Net,
    pub cni: Cni,
    pub lacks_wireguard: bool,
    pub api_front: ApiFront,
    /// The Secret with the keys of a running cluster that is to be taken over.
    pub adopt: Option<SecretRef>,
    pub inherited: InheritedNodes,
    pub ranges: Ranges,
    pub node_settings: NodeSettings,
    pub control_plane: ControlPlaneSettings,
    pub defers_hardening: bool,
    pub policy: Policy,
    pub addons: Addons,
    /// In the order in which they get addresses: dynamic before static, control before compute, then load balancers.
    pub pools: Vec<PoolSpec>,
    /// By lower-cased name.
    pub balancers: BTreeMap<String, BalancerSpec>,
}

impl ClusterSpec {
    /// The clusters of a spec that passed validation.
    pub fn all(spec: &Spec, templates: &[Reference]) -> Vec<Self> {
        let access = |provider: &Provider| (provider.name.clone(), ProviderAccess::resolve(provider, templates));
        let providers = spec.providers.iter().map(access).collect();
        let own = spec.kubernetes.clusters.iter().filter_map(|cluster| Self::of_kubeadm(spec, cluster, &providers));
        own.chain(spec.managed_clusters.iter().filter_map(|cluster| Self::of_managed(cluster, &providers))).collect()
    }

    pub fn kubeadm(&self) -> Option<&KubeadmSpec> {
        match &self.kind {
            SpecKind::Kubeadm(spec) => Some(spec),
            SpecKind::Managed(_) => None,
        }
    }

    pub fn managed(&self) -> Option<&Managed> {
        match &self.kind {
            SpecKind::Kubeadm(_) => None,
            SpecKind::Managed(managed) => Some(managed),
        }
    }

    /// A managed cluster has none of Keelson's.
    pub fn pools(&self) -> &[PoolSpec] {
        self.kubeadm().map_or(&[], |spec| &spec.pools)
    }

    /// Notes the contents of the Secrets that reach the nodes, so that an edit of one is a change of the spec.
    ///
    /// `fingerprint` is of one key of one Secret.
    pub fn note_secrets(&mut self, fingerprint: impl Fn(&SecretRef, &str) -> Digest) {
        let SpecKind::Kubeadm(spec) = &mut self.kind else { return };
        let of_files = Vec::from_iter(spec.control_plane.files().map(|file| fingerprint(&file.secret_ref, &file.key)));
        spec.control_plane.files_revision = (!of_files.is_empty()).then(|| Digest::of(&of_files));
        if let Some(logins) = &mut spec.node_settings.registry_logins {
            logins.revision = Some(fingerprint(&logins.secret_ref, Cluster::REGISTRY_LOGINS_KEY));
        }
    }

    /// For a preview, which reads no Secret and takes their contents to be as they were.
    pub fn assume_secrets_of(&mut self, earlier: &Self) {
        let (SpecKind::Kubeadm(spec), Some(earlier)) = (&mut self.kind, earlier.kubeadm()) else { return };
        if spec.control_plane.files().eq(earlier.control_plane.files()) {
            spec.control_plane.files_revision.clone_from(&earlier.control_plane.files_revision);
        }
        if let Some((own, earlier)) =
            spec.node_settings.registry_logins.as_mut().zip(earlier.node_settings.registry_logins.as_ref())
        {
            own.revision.clone_from(&earlier.revision);
        }
    }

    pub fn is_autoscaled(&self) -> bool {
        self.pools().iter().any(|pool| pool.autoscaling.is_some())
    }

    fn of_kubeadm(spec: &Spec, cluster: &Cluster, providers: &Providers) -> Option<Self> {
        Some(Self {
            name: cluster.name.to_lowercase(),
            labels: cluster.labels.clone(),
            blueprint: cluster.blueprint.clone(),
            requests: Requests::default(),
            deletion_protection: cluster.deletion_protection,
            paused: cluster.paused,
            providers: providers.clone(),
            kind: SpecKind::Kubeadm(Box::new(KubeadmSpec::resolve(spec, cluster, providers)?)),
        })
    }

    fn of_managed(cluster: &ManagedCluster, providers: &Providers) -> Option<Self> {
        let provider = providers.get(&cluster.provider)?;
        // A managed cluster is always made by the built-in module.
        let built_in = ProviderAccess { templates: None, reference: None, ..provider.clone() };
        let managed = Managed { cluster: cluster.clone(), secret_ref: provider.secret_ref.clone() };
        Some(Self {
            name: cluster.name.to_lowercase(),
            labels: cluster.labels.clone(),
            blueprint: cluster.blueprint.clone(),
            requests: Requests::default(),
            deletion_protection: cluster.deletion_protection,
            paused: cluster.paused,
            providers: [(cluster.provider.clone(), built_in)].into(),
            kind: SpecKind::Managed(Box::new(managed)),
        })
    }
}

impl KubeadmSpec {
    /// That of the first control pool, which decides the settings that are cluster-wide.
    pub fn profile(&self) -> NodeProfile {
        self.pools.iter().find(|pool| pool.role == Role::Control).map(|pool| pool.profile).unwrap_or_default()
    }

    /// The version that a cluster on `running` should have.
    pub fn target(&self, running: &KubernetesVersion) -> KubernetesVersion {
        let is_same_minor = self.version.minor() == running.minor();
        let version = match (self.any_patch && is_same_minor, self.auto_upgrade && is_same_minor) {
            (true, _) => running,
            // An older release of Keelson pins an older patch, and must not take the cluster back to it.
            (false, true) => running.max(&self.version),
            (false, false) => &self.version,
        };
        version.pin(self.profile()).filter(|pin| self.auto_upgrade && pin > version).unwrap_or_else(|| version.clone())
    }

    fn resolve(spec: &Spec, cluster: &Cluster, providers: &Providers) -> Option<Self> {
        let control = cluster.pools.control.iter().map(|name| (name, Role::Control));
        let compute = cluster.pools.compute.iter().map(|name| (name, Role::Compute));
        let mut pools = PoolSpec::all(spec, providers, control.chain(compute))?;
        if spec.storage(cluster) == Storage::Longhorn {
            let storage_pools = spec.storage_pools(cluster);
            for pool in pools.iter_mut().filter(|pool| pool.role == Role::Compute) {
                let keeps_replicas = storage_pools.contains(&pool.name.as_str());
                pool.metadata.labels.entry(LONGHORN_DISK.to_owned()).or_insert_with(|| keeps_replicas.to_string());
            }
        }
        let mut balancers = BTreeMap::new();
        let all_balancers = spec.load_balancers.clusters.iter();
        for balancer in all_balancers.filter(|balancer| balancer.targeted_k8s.eq_ignore_ascii_case(&cluster.name)) {
            let name = balancer.name.to_lowercase();
            let own = PoolSpec::all(spec, providers, balancer.pools.iter().map(|name| (name, Role::Balancer)))?;
            pools.extend(own.into_iter().map(|pool| PoolSpec { balancer: Some(name.clone()), ..pool }));
            balancers.insert(name, BalancerSpec::resolve(spec, balancer));
        }
        if !cluster.has_wireguard() {
            pools.iter_mut().for_each(|pool| pool.keep_addresses(spec));
        }
        let mut resolved = Self {
            // Not `parse`: a minor that has lost its support since it was admitted still names a running cluster.
            version: cluster.version.clone().try_into().ok()?,
            any_patch: !cluster.names_patch(),
            auto_upgrade: cluster.auto_upgrade,
            network: cluster.network.parse().ok()?,
            cni: spec.cni(cluster),
            lacks_wireguard: !cluster.has_wireguard(),
            api_front: ApiFront::of(cluster),
            adopt: cluster.adopt.as_ref().map(|adopt| adopt.secret_ref.clone()),
            inherited: cluster.adopt.as_ref().map_or(Some(InheritedNodes::default()), InheritedNodes::of)?,
            ranges: cluster.ranges(),
            node_settings: NodeSettings::of(spec, cluster),
            control_plane: ControlPlaneSettings::of(cluster),
            defers_hardening: cluster.defer_hardening,
            policy: Policy::of(cluster),
            addons: cluster.addons.clone(),
            pools,
            balancers,
        };
        if let Some(pin) = resolved.version.pin(resolved.profile()).filter(|_| resolved.any_patch) {
            resolved.version = pin;
        }
        Some(resolved)
    }
}
