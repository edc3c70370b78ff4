use std::{collections::BTreeMap, net::Ipv4Addr};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{SecretRef, TemplatesRef, Upgrade, Values, is_default};
use crate::{MachineSize, MachineSpec, ProviderType};

/// A description of machines that Keelson creates.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DynamicPool {
    /// The name by which clusters refer to this pool, and the start of its nodes' names. 63 characters at most.
    pub name: String,
    /// Where the machines are made. Another place replaces them.
    pub provider_spec: ProviderSpec,
    /// The provider's name for the machine size. On `docker`, write `container`. A change replaces the machines.
    pub server_type: String,
    /// The provider's name for the operating system image. A change replaces the machines.
    pub image: String,
    /// The number of machines, from 0 to 1000. Give either this or `autoscaler`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub count: Option<i32>,
    /// The range in which the number of machines follows demand. Give either this or `count`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub autoscaler: Option<Autoscaler>,
    /// The size in GB of each compute node's data disk: 0 for none, or 50 and up. The default is 50, and none on `docker`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub storage_disk_size: Option<i32>,
    /// The size in GB of the disk that the system runs from, where the cloud lets it be chosen. The default is 100, and 50 for a load balancer. A change replaces the machines.
    #[serde(default, skip_serializing_if = "is_default")]
    pub os_disk_size: Option<i32>,
    /// Processors and memory on `oci`, their limits on `docker`, GPUs on `gcp`, and the offer to rent on `vastai`. Elsewhere it only tells an autoscaler what a new node offers.
    #[serde(default, skip_serializing_if = "is_default")]
    pub machine_spec: Option<MachineSpec>,
    /// Use machines that the cloud may reclaim. For aws, azure, gcp, oci and verda, and never for control nodes.
    #[serde(default, skip_serializing_if = "is_default")]
    pub spot: bool,
    /// The most that one machine may cost, in US dollars an hour, on `vastai`. It counts when a machine is rented. The default is no limit.
    #[serde(default, skip_serializing_if = "is_default")]
    pub max_hourly_price: Option<f64>,
    /// What the machines act as at the cloud: an instance profile's name on `aws`, a service account's address on `gcp`, or a user-assigned identity's id on `azure`. The default is none. A change replaces the machines.
    #[serde(default, skip_serializing_if = "is_default")]
    pub instance_identity: Option<String>,
    /// Tags for the machines and their disks at the cloud, where it has tags. They change in place.
    #[serde(default, skip_serializing_if = "is_default")]
    pub tags: BTreeMap<String, String>,
    /// Labels for every node. Keys and values are lower-cased, with `-` for each space, `:` and `_`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub labels: BTreeMap<String, String>,
    /// Annotations for every node.
    #[serde(default, skip_serializing_if = "is_default")]
    pub annotations: BTreeMap<String, String>,
    /// Taints for every node.
    #[serde(default, skip_serializing_if = "is_default")]
    pub taints: Vec<Taint>,
    /// Whether the nodes are a `machine` or a `container`. The default is `container` on `docker`, else `machine`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub node_profile: Option<NodeProfile>,
    /// The cell that this pool belongs to. Other cells give it redundancy, so it may sit in one zone.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cell: Option<String>,
    /// Shell commands that run as root on each node: before anything is installed, and before the kubelet at every boot.
    #[serde(default, skip_serializing_if = "is_default")]
    pub pre_bootstrap_commands: Vec<String>,
    /// Ansible playbooks that run on each node as it joins and leaves.
    #[serde(default, skip_serializing_if = "is_default")]
    pub hooks: Option<Hooks>,
    /// Fields of the KubeletConfiguration, such as `evictionHard`. A change restarts the kubelets, within `upgrade.maxUnavailable`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub kubelet: Option<Values>,
    /// Kernel parameters for every node, such as `vm.max_map_count: "262144"`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub sysctls: BTreeMap<String, String>,
    /// How the nodes get a new Kubernetes version or new machines, where they are compute nodes.
    #[serde(default, skip_serializing_if = "is_default")]
    pub upgrade: Option<Upgrade>,
    /// Install security updates, and reboot the nodes that need it. The default is the cluster's `maintenance.patching`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub patching: Option<bool>,
}

impl DynamicPool {
    /// The autoscaler, unless it is all zeros, which Claudie reads as absent.
    pub fn autoscaling(&self) -> Option<&Autoscaler> {
        self.autoscaler.as_ref().filter(|range| !is_default(*range))
    }

    /// The number of machines that the pool starts with.
    pub fn initial_size(&self) -> usize {
        let size = self.autoscaling().map(|range| range.min).or(self.count);
        usize::try_from(size.unwrap_or(0)).unwrap_or(0)
    }

    pub fn machine_size(&self, cloud: ProviderType) -> Option<MachineSize> {
        cloud.descriptor().machine_size(&self.server_type, &self.machine_spec.clone().unwrap_or_default())
    }

    /// The node profile, with the default applied.
    pub fn profile(&self, provider_type: ProviderType) -> NodeProfile {
        self.node_profile.unwrap_or(match provider_type {
            ProviderType::Docker => NodeProfile::Container,
            _ => NodeProfile::Machine,
        })
    }
}

/// The place of a dynamic pool.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ProviderSpec {
    /// The name of an entry in `providers`.
    pub name: String,
    /// The provider's region. On `docker` it is only a name.
    pub region: String,
    /// The availability zone. Without one, the nodes are spread over the region. Where the provider has no zones, it is only a label.
    #[serde(default, skip_serializing_if = "is_default")]
    pub zone: Option<String>,
    /// The external network for the router and the floating addresses. Required on `openstack`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub external_network_name: Option<String>,
    /// A network that exists, in place of one that Keelson makes: a VPC's id on `aws`, a name or path on `gcp`, or a virtual network's id on `azure`. Give it together with `subnet`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub network: Option<String>,
    /// The machines' subnet in `network`: its id on `aws`, its name or path on `gcp`, or its name on `azure`. It must reach the internet, and the machines get public addresses.
    #[serde(default, skip_serializing_if = "is_default")]
    pub subnet: Option<String>,
    /// On `docker`, the OCI runtime of the nodes' containers, such as `runc`. The default is the engine's own.
    #[serde(default, skip_serializing_if = "is_default")]
    pub runtime: Option<String>,
}

/// The bounds of an autoscaled pool.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Autoscaler {
    /// The fewest machines, and the number that the pool starts with. The default is 0.
    #[serde(default, skip_serializing_if = "is_default")]
    pub min: i32,
    /// The most machines, 1000 at most.
    #[serde(default, skip_serializing_if = "is_default")]
    pub max: i32,
}

/// Machines that already exist and are reached over SSH.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct StaticPool {
    /// The name by which a cluster refers to this pool, and the start of its nodes' names. 63 characters at most.
    pub name: String,
    /// The machines, 1000 at most.
    #[serde(default, skip_serializing_if = "is_default")]
    pub nodes: Vec<StaticNode>,
    /// The SSH port of every machine. The default is 22.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(with = "Option<i32>", range(min = 1, max = 65535))]
    pub ssh_port: Option<u16>,
    /// Labels for every node. Keys and values are lower-cased, with `-` for each space, `:` and `_`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub labels: BTreeMap<String, String>,
    /// Annotations for every node.
    #[serde(default, skip_serializing_if = "is_default")]
    pub annotations: BTreeMap<String, String>,
    /// Taints for every node.
    #[serde(default, skip_serializing_if = "is_default")]
    pub taints: Vec<Taint>,
    /// Whether the nodes are a `machine` (the default) or a `container`. It cannot change while the pool is in use.
    #[serde(default, skip_serializing_if = "is_default")]
    pub node_profile: Option<NodeProfile>,
    /// The cell that this pool belongs to. Other cells give it redundancy, so it may sit in one zone.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cell: Option<String>,
    /// Shell commands that run as root on each node: before anything is installed, and before the kubelet at every boot.
    #[serde(default, skip_serializing_if = "is_default")]
    pub pre_bootstrap_commands: Vec<String>,
    /// Ansible playbooks that run on each node as it joins and leaves.
    #[serde(default, skip_serializing_if = "is_default")]
    pub hooks: Option<Hooks>,
    /// Fields of the KubeletConfiguration, such as `evictionHard`. A change restarts the kubelets, within `upgrade.maxUnavailable`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub kubelet: Option<Values>,
    /// Kernel parameters for every node, such as `vm.max_map_count: "262144"`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub sysctls: BTreeMap<String, String>,
    /// How the nodes get a new Kubernetes version or new machines, where they are compute nodes.
    #[serde(default, skip_serializing_if = "is_default")]
    pub upgrade: Option<Upgrade>,
    /// Install security updates, and reboot the hosts that need it. The default is false.
    #[serde(default, skip_serializing_if = "is_default")]
    pub patching: Option<bool>,
    /// The host through which SSH reaches the machines.
    #[serde(default, skip_serializing_if = "is_default")]
    pub jump_host: Option<JumpHost>,
    /// Whether nodes elsewhere cannot dial these machines. The default is true with a `jumpHost`, or with a private `endpoint` that is not the machine's own address.
    #[serde(default, skip_serializing_if = "is_default")]
    pub behind_nat: Option<bool>,
    /// Names the machines' private network. Machines of one site use their private addresses. The default is a site for each subnet and router.
    #[serde(default, skip_serializing_if = "is_default")]
    pub site: Option<String>,
}

/// A host that forwards SSH connections.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct JumpHost {
    /// Its IP address or host name.
    pub endpoint: String,
    /// The Secret whose key `privatekey` holds the SSH private key.
    pub secret_ref: SecretRef,
    /// Its SSH port. The default is 22.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(with = "Option<i32>", range(min = 1, max = 65535))]
    pub ssh_port: Option<u16>,
    /// The SSH user, who needs no privileges. The default is `root`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub username: Option<String>,
    /// Its public host key, such as `ssh-ed25519 AAAA...`. The default is the one that it shows at first contact.
    #[serde(default, skip_serializing_if = "is_default")]
    pub host_key: Option<String>,
}

/// Playbooks, each a file under `paths.playbooks` of a TemplateGitReference. They run in order.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Hooks {
    /// The TemplateGitReference.
    pub templates_ref: TemplatesRef,
    /// Run once the node is on the mesh, before kubeadm.
    #[serde(default, skip_serializing_if = "is_default")]
    pub before_join: Vec<String>,
    /// Run once the node has joined, before it takes pods.
    #[serde(default, skip_serializing_if = "is_default")]
    pub after_join: Vec<String>,
    /// Run once the node is drained, and when its cluster is deleted.
    #[serde(default, skip_serializing_if = "is_default")]
    pub before_removal: Vec<String>,
}

/// One machine of a static pool.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct StaticNode {
    /// The machine's IP address or host name. It is the node's identity: a new endpoint is a new node.
    pub endpoint: String,
    /// The Secret whose key `privatekey` holds the SSH private key.
    pub secret_ref: SecretRef,
    /// The SSH user, who must be root or have sudo without a password. The default is `root`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub username: Option<String>,
    /// The machine's public host key, such as `ssh-ed25519 AAAA...`. The default is the one that it shows at first contact.
    #[serde(default, skip_serializing_if = "is_default")]
    pub host_key: Option<String>,
    /// The name of its Node. The default is the pool's name and a number. It cannot change while the host is in use.
    #[serde(default, skip_serializing_if = "is_default")]
    pub name: Option<String>,
    /// With `wireguard: false`, the IPv4 address at which the other nodes reach it. The default is `endpoint`. It cannot change while the host is in use.
    #[serde(default, skip_serializing_if = "is_default")]
    pub address: Option<String>,
    /// The `providerID` of its Node. The default is `claudie://` and its name, and none on an adopted node. It cannot change while the host is in use.
    #[serde(default, skip_serializing_if = "is_default")]
    pub provider_id: Option<String>,
}

impl StaticNode {
    /// Its address in a cluster without WireGuard.
    pub fn own_address(&self) -> Option<Ipv4Addr> {
        self.address.as_ref().unwrap_or(&self.endpoint).parse().ok()
    }
}

/// A Kubernetes taint.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Taint {
    /// The taint's key.
    pub key: String,
    /// The taint's value.
    #[serde(default, skip_serializing_if = "is_default")]
    pub value: Option<String>,
    /// What happens to pods that do not tolerate the taint.
    pub effect: TaintEffect,
    /// Ignored: Kubernetes sets the time itself.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(extend("format" = "date-time"))]
    pub time_added: Option<String>,
}

/// The effect of a taint.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
pub enum TaintEffect {
    NoSchedule,
    PreferNoSchedule,
    NoExecute,
}

/// What a node runs on, which decides how its kubelet and container runtime are set up.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum NodeProfile {
    #[default]
    Machine,
    Container,
}
