//! What the user asked of one pool.

use std::net::Ipv4Addr;

use keelson_manifest::{DynamicPool, NodeProfile, SecretRef, Spec, StaticPool, host_identity, host_key};
use serde::{Deserialize, Serialize};

use super::MachineTemplate;
use crate::{
    metadata::NodeMetadata,
    names::NodeName,
    node_config::Bootstrap,
    policy::Rollout,
    provider::{ProviderAccess, Providers},
    role::Role,
    scaling::{Autoscaling, GPU_LABEL},
};

const DEFAULT_SSH_PORT: u16 = 22;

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

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct StaticHost {
    pub ssh: SshAccess,
    pub jump: Option<Box<SshAccess>>,
    pub behind_nat: Option<bool>,
    pub site: Option<String>,
    pub name: Option<NodeName>,
    /// Only in a cluster without WireGuard.
    pub address: Option<Ipv4Addr>,
    pub provider_id: Option<String>,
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
        let (provider_type, template) = (provider.provider_type, MachineTemplate::of(pool, role, provider));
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
                kubelet: pool.kubelet.clone(),
                sysctls: pool.sysctls.clone(),
                patching: pool.patching,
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
            name: node.name.as_deref().map(NodeName::from),
            address: None,
            provider_id: node.provider_id.clone(),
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
                kubelet: pool.kubelet.clone(),
                sysctls: pool.sysctls.clone(),
                patching: pool.patching,
            },
            machines: Machines::Static(hosts.collect()),
            autoscaling: None,
        }
    }

    /// For a cluster without WireGuard.
    pub(super) fn keep_addresses(&mut self, spec: &Spec) {
        if let (Machines::Static(hosts), Some(pool)) = (&mut self.machines, spec.static_pool(&self.name)) {
            hosts.iter_mut().zip(&pool.nodes).for_each(|(host, node)| host.address = node.own_address());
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
