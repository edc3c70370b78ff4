//! What a worker gets when it claims a task: all that it needs, credentials included.

use std::{collections::BTreeMap, net::Ipv4Addr};

use ipnet::Ipv4Net;
use keelson_manifest::{Cni, KubernetesVersion, NodeProfile, ProviderType};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{
    Digest, Secret,
    metadata::NodeMetadata,
    names::{ClusterId, NodeName, PoolId, StackId},
    spec::{MachineTemplate, Role},
};

pub const API_PORT: u16 = 6443;
/// Every node reaches the API through its own proxy on this loopback port.
pub const API_PROXY_PORT: u16 = 7443;

pub trait Job: DeserializeOwned + Send + Sync + 'static {
    /// The values to scrub from whatever the worker reports.
    fn secrets(&self) -> Vec<&Secret>;
}

/// How to reach a node over SSH.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Login {
    pub node: NodeName,
    pub address: String,
    pub port: u16,
    pub username: String,
    pub private_key: Secret,
    /// `None` before first contact.
    pub host_key: Option<String>,
}

/// A node that a job works on.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Target {
    pub login: Login,
    pub incarnation: String,
    pub role: Role,
    pub profile: NodeProfile,
    pub mesh_address: Ipv4Addr,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ProvisionJob {
    pub stack: StackId,
    pub provider_type: ProviderType,
    pub region: String,
    pub credentials: BTreeMap<String, Secret>,
    pub state_passphrase: Secret,
    pub pools: BTreeMap<PoolId, MachinePool>,
    /// The machines that must exist afterwards, by full name. With none, the stack is destroyed.
    pub machines: BTreeMap<String, WantedMachine>,
    /// The machines that must not, by full name.
    pub remove: BTreeMap<String, NodeName>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct MachinePool {
    pub template: MachineTemplate,
    pub public_key: String,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct WantedMachine {
    pub node: NodeName,
    pub pool: PoolId,
    /// It has been reported to exist, so it may hold data and must never be replaced.
    pub established: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct HostJob {
    pub action: HostAction,
    pub targets: Vec<Target>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum HostAction {
    Prepare(Software),
    Connect(Mesh),
    Release,
}

/// What a prepared host has.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Software {
    pub version: KubernetesVersion,
    pub cni: Cni,
}

impl Software {
    pub fn digest(&self, profile: NodeProfile) -> Digest {
        Digest::of(&(self, profile))
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Mesh {
    pub revision: u64,
    pub network: Ipv4Net,
    pub peers: Vec<Peer>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Peer {
    pub node: NodeName,
    pub serves_api: bool,
    pub public_key: String,
    pub endpoint: String,
    /// Static hosts may sit behind NAT, so dynamic nodes wait for them to dial.
    pub is_static: bool,
    pub address: Ipv4Addr,
    pub pod_range: Option<Ipv4Net>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct KubeadmJob {
    pub action: KubeadmAction,
    pub targets: Vec<Target>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum KubeadmAction {
    Init(ClusterSetup),
    Join {
        setup: ClusterSetup,
        /// Control nodes that can issue a token, the most promising first.
        gateways: Vec<Login>,
    },
    LeaveEtcd {
        /// Control nodes that stay.
        gateways: Vec<Login>,
    },
    Reset,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ClusterSetup {
    pub id: ClusterId,
    pub version: KubernetesVersion,
    pub cni: Cni,
    pub profile: NodeProfile,
    pub ca_certificate: String,
    /// Only in a job for a control node.
    pub authorities: Option<Box<Authorities>>,
}

/// The keys that all control nodes of a cluster share.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Authorities {
    pub kubernetes: Identity,
    pub front_proxy: Identity,
    pub etcd: Identity,
    pub service_account: KeyPair,
}

/// A certificate and its key, in PEM.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Identity {
    pub certificate: String,
    pub key: Secret,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct KeyPair {
    pub public: String,
    pub private: Secret,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct KuberJob {
    /// Control nodes through which to reach the API, the most promising first.
    pub gateways: Vec<Login>,
    pub ca_certificate: String,
    pub client: Identity,
    pub action: KuberAction,
    pub nodes: Vec<NodeName>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum KuberAction {
    Label(BTreeMap<NodeName, NodeMetadata>),
    /// `patient` gives nodes that have just joined a moment to become ready.
    Observe {
        patient: bool,
    },
    Drain,
    Forget,
}

impl Job for ProvisionJob {
    fn secrets(&self) -> Vec<&Secret> {
        self.credentials.values().chain([&self.state_passphrase]).collect()
    }
}

impl Job for HostJob {
    fn secrets(&self) -> Vec<&Secret> {
        self.targets.iter().map(|target| &target.login.private_key).collect()
    }
}

impl Job for KubeadmJob {
    fn secrets(&self) -> Vec<&Secret> {
        let (setup, gateways) = match &self.action {
            KubeadmAction::Init(setup) => (Some(setup), &[][..]),
            KubeadmAction::Join { setup, gateways } => (Some(setup), &gateways[..]),
            KubeadmAction::LeaveEtcd { gateways } => (None, &gateways[..]),
            KubeadmAction::Reset => (None, &[][..]),
        };
        let authorities = setup.and_then(|setup| setup.authorities.as_ref()).into_iter().flat_map(|keys| {
            [&keys.kubernetes.key, &keys.front_proxy.key, &keys.etcd.key, &keys.service_account.private]
        });
        let logins = self.targets.iter().map(|target| &target.login).chain(gateways);
        logins.map(|login| &login.private_key).chain(authorities).collect()
    }
}

impl Job for KuberJob {
    fn secrets(&self) -> Vec<&Secret> {
        self.gateways.iter().map(|login| &login.private_key).chain([&self.client.key]).collect()
    }
}

/// `host:port`, with the brackets that an IPv6 address needs.
pub fn host_and_port(host: &str, port: u16) -> String {
    if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") }
}
