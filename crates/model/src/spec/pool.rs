//! What the user asked of one pool.

use keelson_manifest::{
    DynamicPool, Firewall, MachineSpec, NodeProfile, ProviderType, SecretRef, Spec, StaticPool, host_identity, host_key,
};
use serde::{Deserialize, Serialize};

use crate::{
    Digest,
    digest::digested,
    metadata::NodeMetadata,
    names::{ClusterId, StackId},
    node_config::Bootstrap,
    policy::Rollout,
    provider::{self, ProviderAccess, Providers, TemplateSource},
    role::Role,
    scaling::{Autoscaling, GPU_LABEL},
};

const DEFAULT_DISK_GB: i32 = 50;
const DEFAULT_SSH_PORT: u16 = 22;
/// The series whose GPUs the module for gcp leaves to the type.
const GCP_SERIES_WITH_GPUS: [&str; 6] = ["a2", "a3", "a4", "a4x", "g2", "g4"];

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct PoolSpec {
    pub name: String,
    pub role: Role,
    /// The load balancer that the nodes make up.
    pub balancer: Option<String>,
    pub rollout: Rollout,
    pub profile: NodeProfile,
    pub metadata: NodeMetadata,
    pub bootstrap: Bootstrap,
    pub machines: Machines,
    /// Only of a compute pool. Its `count` is then the least.
    pub autoscaling: Option<Autoscaling>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Machines {
    Dynamic { template: Box<MachineTemplate>, count: usize },
    Static(Vec<StaticHost>),
}

/// What a dynamic node is made from. Its machine is replaced unless the new one [`Self::makes_same_machines`].
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct MachineTemplate {
    pub provider: String,
    pub provider_type: ProviderType,
    pub region: String,
    pub zone: Option<String>,
    pub external_network: Option<String>,
    pub server_type: String,
    pub image: String,
    pub storage_disk_gb: i32,
    pub machine_spec: Option<MachineSpec>,
    pub spot: bool,
    pub templates: Option<TemplateSource>,
    pub runtime: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct StaticHost {
    pub ssh: SshAccess,
    pub jump: Option<Box<SshAccess>>,
    pub behind_nat: Option<bool>,
    pub site: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct SshAccess {
    pub endpoint: String,
    pub ssh_port: u16,
    pub username: String,
    pub secret_ref: SecretRef,
    /// From the manifest. It wins over a key that was pinned.
    pub host_key: Option<String>,
}

digested!(MachineTemplate {
    v1 {
        "provider": provider, "provider_type": provider_type, "region": region, "zone": zone,
        "external_network": external_network, "server_type": server_type, "image": image,
        "storage_disk_gb": storage_disk_gb, "machine_spec": machine_spec, "spot": spot, "templates": templates,
    }
    added { "runtime": runtime }
});

impl SshAccess {
    fn new(endpoint: &str, port: Option<u16>, user: Option<&str>, secret: &SecretRef, key: Option<&str>) -> Self {
        Self {
            // The endpoint is a host's identity, so spelling it another way must not replace the node.
            endpoint: host_identity(endpoint).unwrap_or_else(|| endpoint.to_owned()),
            ssh_port: port.unwrap_or(DEFAULT_SSH_PORT),
            username: user.filter(|name| !name.is_empty()).unwrap_or("root").to_owned(),
            secret_ref: secret.clone(),
            host_key: key.and_then(host_key),
        }
    }
}

impl PoolSpec {
    /// The dynamic ones first.
    pub(super) fn all<'a>(
        spec: &Spec,
        providers: &Providers,
        names: impl Iterator<Item = (&'a String, Role)>,
    ) -> Option<Vec<Self>> {
        let resolve = |(name, role): (&String, Role)| match spec.dynamic_pool(name) {
            Some(pool) => Some(Self::from_dynamic(pool, role, providers.get(&pool.provider_spec.name)?)),
            None => Some(Self::from_static(spec.static_pool(name)?, role)),
        };
        let mut pools: Vec<Self> = names.map(resolve).collect::<Option<_>>()?;
        pools.sort_by_key(|pool| pool.template().is_none());
        Some(pools)
    }

    fn from_dynamic(pool: &DynamicPool, role: Role, provider: &ProviderAccess) -> Self {
        let (provider_type, is_external) = (provider.provider_type, provider.templates.is_some());
        let filled = |text: &Option<String>| text.clone().filter(|text| !text.is_empty());
        // Only what shapes a machine goes in, or tidying a field that has no effect would replace the nodes.
        let is_container = !is_external && provider_type == ProviderType::Docker;
        let default_disk = if is_container { 0 } else { DEFAULT_DISK_GB };
        let has_disk = role == Role::Compute && (is_external || provider_type.traits().has_data_disks);
        let given = pool.machine_spec.clone().unwrap_or_default();
        let mut machine_spec = MachineSpec { nvidia_gpu_count: given.gpu_count(), nvidia_gpu: 0, ..given };
        // Elsewhere these only tell an autoscaler what to expect.
        if !is_external && !provider_type.traits().has_custom_sizes {
            (machine_spec.cpu_count, machine_spec.memory) = (0, 0);
        }
        if !is_external && !provider_type.traits().attaches_gpus {
            (machine_spec.nvidia_gpu_count, machine_spec.nvidia_gpu_type) = (0, None);
        }
        let template = MachineTemplate {
            provider: pool.provider_spec.name.clone(),
            provider_type,
            region: pool.provider_spec.region.clone(),
            zone: filled(&pool.provider_spec.zone),
            external_network: filled(&pool.provider_spec.external_network_name)
                .filter(|_| provider_type == ProviderType::Openstack),
            server_type: if is_container { "container".to_owned() } else { pool.server_type.clone() },
            image: pool.image.clone(),
            storage_disk_gb: if has_disk { pool.storage_disk_size.unwrap_or(default_disk) } else { 0 },
            machine_spec: Some(machine_spec).filter(|spec| *spec != MachineSpec::default()),
            spot: pool.spot,
            templates: provider.templates.clone(),
            runtime: pool.provider_spec.runtime.clone().filter(|_| is_container),
        };
        let autoscaling = pool.autoscaling().filter(|_| role == Role::Compute).map(|range| Autoscaling {
            min: pool.initial_size(),
            max: range.max.try_into().unwrap_or_default(),
            machine: pool.machine_size(provider_type),
        });
        let mut metadata = NodeMetadata::from_manifest(&pool.labels, &pool.annotations, &pool.taints);
        if autoscaling.as_ref().and_then(|range| range.machine.as_ref()).is_some_and(|machine| machine.gpus > 0) {
            metadata.labels.entry(GPU_LABEL.to_owned()).or_insert_with(|| "nvidia".to_owned());
        }
        Self {
            name: pool.name.clone(),
            role,
            balancer: None,
            rollout: Rollout::of(pool.upgrade.as_ref().filter(|_| role == Role::Compute)),
            profile: pool.profile(provider_type),
            metadata,
            autoscaling,
            bootstrap: Bootstrap {
                pre_bootstrap_commands: pool.pre_bootstrap_commands.clone(),
                hooks: pool.hooks.clone(),
            },
            machines: Machines::Dynamic { template: Box::new(template), count: pool.initial_size() },
        }
    }

    fn from_static(pool: &StaticPool, role: Role) -> Self {
        let jump = pool.jump_host.as_ref().map(|jump| {
            let (user, key) = (jump.username.as_deref(), jump.host_key.as_deref());
            Box::new(SshAccess::new(&jump.endpoint, jump.ssh_port, user, &jump.secret_ref, key))
        });
        let hosts = pool.nodes.iter().map(|node| StaticHost {
            ssh: SshAccess::new(
                &node.endpoint,
                pool.ssh_port,
                node.username.as_deref(),
                &node.secret_ref,
                node.host_key.as_deref(),
            ),
            jump: jump.clone(),
            behind_nat: pool.behind_nat,
            site: pool.site.clone(),
        });
        Self {
            name: pool.name.clone(),
            role,
            balancer: None,
            rollout: Rollout::of(pool.upgrade.as_ref().filter(|_| role == Role::Compute)),
            profile: pool.node_profile.unwrap_or_default(),
            metadata: NodeMetadata::from_manifest(&pool.labels, &pool.annotations, &pool.taints),
            bootstrap: Bootstrap {
                pre_bootstrap_commands: pool.pre_bootstrap_commands.clone(),
                hooks: pool.hooks.clone(),
            },
            machines: Machines::Static(hosts.collect()),
            autoscaling: None,
        }
    }

    pub fn hosts(&self) -> &[StaticHost] {
        match &self.machines {
            Machines::Dynamic { .. } => &[],
            Machines::Static(hosts) => hosts,
        }
    }

    pub fn template(&self) -> Option<&MachineTemplate> {
        match &self.machines {
            Machines::Dynamic { template, .. } => Some(template),
            Machines::Static(_) => None,
        }
    }
}

impl MachineTemplate {
    /// External templates have one state for all pools of their owner, a cluster or a load balancer.
    pub fn stack(&self, owner: &ClusterId) -> StackId {
        match self.templates {
            Some(_) => owner.as_str().into(),
            None => StackId::new(&self.provider_type.to_string(), &self.provider, &self.region),
        }
    }

    /// Whether the two differ only in spelling, or in what no module reads.
    pub fn makes_same_machines(&self, other: &Self) -> bool {
        self == other || Digest::of(&self.canonical()) == Digest::of(&other.canonical())
    }

    /// Takes what is only a label from a template that makes the same machines.
    pub fn relabel(&mut self, wanted: &Self) {
        if self.provider_type.canonical_zone(&wanted.region, wanted.zone.as_deref()).is_none() {
            self.zone.clone_from(&wanted.zone);
        }
    }

    fn canonical(&self) -> Self {
        let cloud = self.provider_type;
        match &self.templates {
            // They may read any field, in any way.
            Some(source) => Self { templates: Some(source.canonical()), ..self.clone() },
            None => Self {
                region: cloud.canonical_region(&self.region),
                zone: cloud.canonical_zone(&self.region, self.zone.as_deref()),
                server_type: cloud.canonical_server_type(&self.server_type),
                image: cloud.canonical_image(&self.image),
                machine_spec: self.machine_spec.clone().filter(|size| self.is_shaped_by(size)),
                ..self.clone()
            },
        }
    }

    fn is_shaped_by(&self, size: &MachineSpec) -> bool {
        match self.provider_type {
            ProviderType::Gcp => {
                let series = self.server_type.split('-').next().unwrap_or_default();
                size.gpu_count() > 0 && !GCP_SERIES_WITH_GPUS.contains(&series)
            }
            ProviderType::Oci => self.server_type.ends_with(".Flex") || self.server_type.ends_with(".Generic"),
            _ => true,
        }
    }

    pub fn has_firewall(&self, kind: Firewall) -> bool {
        provider::firewall(self.provider_type, self.templates.as_ref()) == Some(kind)
    }
}
