//! What a worker gets when it claims a task: all that it needs, credentials included.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::Ipv4Addr,
};

use jiff::{SignedDuration, Timestamp};
use keelson_manifest::{Cni, KubernetesVersion, NodeProfile, PortRange, Ranges, SecretFile};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

pub use crate::keys::{Authorities, Identity, KeyPair};
use crate::{
    Digest, Secret, WithDigest,
    access::{ClusterPolicy, Rewritten},
    addon::{Addon, Poll},
    balancer::Listener,
    bundle::SourceLogin,
    certificates::Certification,
    control_plane::{ControlPlaneConfig, KubeletTrust},
    inventory::{Machine, NodeFinding},
    keys::{AuthorizedKeys, EncryptionKeys, KubeletIdentities, Trust},
    mesh::Mesh,
    metadata::NodeMetadata,
    names::{AddonName, ClusterId, NodeName, PoolId, ServiceName},
    node_config::NodeConfig,
    service::Publication,
    snapshot::Snapshot,
    spec::Role,
};

pub const API_PORT: u16 = keelson_manifest::Role::API_PORT;
pub const API_PROXY_PORT: u16 = keelson_manifest::API_PROXY_PORT;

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
    /// The other key that a machine may have while it is new or inherited. It is tried second.
    pub fallback_key: Option<Secret>,
    /// `None` before first contact.
    pub host_key: Option<String>,
    pub jump: Option<Box<Login>>,
}

impl Login {
    fn keys(&self) -> impl Iterator<Item = &Secret> {
        [&self.private_key].into_iter().chain(&self.fallback_key).chain(self.jump.iter().map(|jump| &jump.private_key))
    }
}

/// A node that a job works on.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Target {
    pub login: Login,
    pub incarnation: String,
    pub pool: PoolId,
    pub joined: bool,
    /// What it should run.
    pub version: KubernetesVersion,
    pub role: Role,
    pub profile: NodeProfile,
    pub mesh_address: Ipv4Addr,
    pub provider_id: Option<String>,
    /// Its host has a kubelet unit and a containerd from before the cluster was adopted.
    pub is_inherited: bool,
    /// Where the device of its data disk may be, as shell patterns.
    pub data_disk: Vec<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct HostJob {
    pub action: HostAction,
    pub targets: Vec<Target>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum HostAction {
    Prepare {
        configs: BTreeMap<PoolId, WithDigest<NodeConfig>>,
        /// On any other target, a change that would restart the kubelet or containerd is left unapplied.
        may_restart: BTreeSet<NodeName>,
        /// The cluster's static nodes by incarnation, so that one host is not taken for two.
        static_nodes: BTreeMap<String, NodeName>,
        /// Their Nodes are missing, and a kubelet registers its Node only when it starts.
        unregistered: BTreeSet<NodeName>,
        /// The cluster's own, as a Docker configuration.
        registry_logins: Option<Secret>,
    },
    Rekey {
        /// Only for dynamic pools. The digest is of the generations, and the worker reports it once a host has them.
        ssh: BTreeMap<PoolId, WithDigest<AuthorizedKeys>>,
        /// These make a next WireGuard key, unless they have one. They take it into use when the mesh lists it as theirs.
        next_wireguard_key: BTreeSet<NodeName>,
    },
    Connect(Mesh),
    CheckMesh(MeshCheckJob),
    RunPlaybooks {
        pools: BTreeMap<PoolId, Playbooks>,
        /// A host that is going anyway may be dead.
        skip_unreachable: bool,
    },
    /// By the pool of the target.
    ConfigureBalancer(BTreeMap<PoolId, Forwarding>),
    ProbeBalancers,
    CheckUpdates {
        /// Keelson patches these. On any other target, nothing of its owner's may change.
        patched: BTreeSet<NodeName>,
    },
    Patch,
    Reboot {
        /// A host reboots once for each token. Any other target is only waited for, since it may be rebooting already.
        begin: BTreeMap<NodeName, Timestamp>,
    },
    Release,
    /// Leaves the host running, and lets its own updates work again.
    HandOver,
    /// Claims a member of a running cluster, if it is what the record says. On a host that is enrolled, it only checks.
    Enrol(Box<Enrolment>),
    /// Undoes all that an adoption has done to the host.
    GiveBack,
}

/// What the hosts of an adopted cluster must have.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Enrolment {
    pub trust: Trust,
    /// The API server's EncryptionConfiguration, as it was imported.
    pub encryption: Option<Secret>,
    pub has_mesh: bool,
    /// The worker reports each back, once it has found the node there.
    pub machines: BTreeMap<NodeName, Machine>,
}

impl Enrolment {
    /// What holds for a target that has passed.
    pub fn findings(&self, target: &Target) -> impl Iterator<Item = NodeFinding> + use<> {
        let version = (target.role != Role::Balancer).then(|| target.version.clone());
        let machine = self.machines.get(&target.login.node).cloned().map(NodeFinding::Machine);
        machine.into_iter().chain([NodeFinding::Enrolled(version)])
    }
}

/// What a load balancer's node is configured with.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Forwarding {
    pub listeners: WithDigest<Vec<Listener>>,
    /// The ports that Services may take. The host says which of them other programs have.
    pub service_ports: Vec<PortRange>,
}

/// What a node must reach over the mesh.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct MeshCheckJob {
    pub mesh: Mesh,
    pub mtu_is_fixed: bool,
    /// The mesh revision that each peer has. Only those that list the node are tried.
    pub applied: BTreeMap<NodeName, u64>,
    /// For each target, the first revision that lists it.
    pub listed_from: BTreeMap<NodeName, u64>,
    /// The peers without which a node must not join.
    pub vital: BTreeSet<NodeName>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Playbooks {
    pub repository: Repository,
    pub folder: String,
    pub files: Vec<String>,
    /// The pool's name in the manifest.
    pub group: String,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Repository {
    pub url: String,
    /// A hash, a tag or a branch.
    pub revision: String,
    pub login: Option<SourceLogin>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct KubeadmJob {
    pub action: KubeadmAction,
    pub targets: Vec<Target>,
    pub setup: ClusterSetup,
    /// Control nodes that serve the API, the most promising first.
    pub api_servers: Vec<Login>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum KubeadmAction {
    Init,
    Join {
        /// The mesh addresses at which etcd may have a member.
        members: BTreeSet<Ipv4Addr>,
        /// For making the token.
        client: Identity,
    },
    LeaveEtcd,
    Reset,
    RenewCertificates {
        /// Half of the lifetime is over.
        is_due: bool,
    },
    Configure {
        /// As in `Join`.
        members: BTreeSet<Ipv4Addr>,
    },
    CertifyKubelets(BTreeMap<NodeName, KubeletIdentities>),
    Upgrade {
        /// No control node has the version yet.
        is_first: bool,
        /// As in `Join`.
        members: BTreeSet<Ipv4Addr>,
    },
    Snapshot {
        key: Secret,
        /// Its size is not known yet.
        new: Snapshot,
        keep: Vec<String>,
    },
    UnpackSnapshot {
        key: Secret,
        snapshot: String,
        request: Timestamp,
    },
    StopControlPlane(Timestamp),
    RestoreEtcd(Timestamp),
    /// Adds the names that Keelson needs to an inherited API server's certificate. Nothing restarts.
    ExtendCertificate {
        /// As in `Join`. etcd must have these and no others.
        members: BTreeSet<Ipv4Addr>,
    },
    /// Ends the way back on a host, and makes kubeadm's objects in the cluster Keelson's.
    CommitAdoption,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ClusterSetup {
    pub id: ClusterId,
    /// It was adopted.
    pub is_inherited: bool,
    pub is_from_claudie: bool,
    pub version: KubernetesVersion,
    pub cni: Cni,
    pub profile: NodeProfile,
    pub ranges: Ranges,
    pub certification: WithDigest<Certification>,
    pub trust: Trust,
    pub kubelet_trust: WithDigest<KubeletTrust>,
    /// Only in a job that makes or configures a control node.
    pub control_plane: Option<Box<ControlPlaneSetup>>,
}

/// What a control node is configured with.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ControlPlaneSetup {
    pub config: WithDigest<ControlPlaneConfig>,
    /// The ones in use.
    pub authorities: Authorities,
    pub encryption: EncryptionKeys,
    /// The contents of the files that `config` names.
    pub files: Vec<(SecretFile, Secret)>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct KuberJob {
    /// `None` while a managed cluster does not exist, when only a source is polled.
    pub access: Option<ApiAccess>,
    pub action: KuberAction,
    pub nodes: Vec<NodeName>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum ApiAccess {
    ThroughSsh {
        /// Control nodes, the most promising first.
        api_servers: Vec<Login>,
        ca_certificate: String,
        client: Identity,
    },
    Gke {
        endpoint: String,
        ca_certificate: String,
        /// A Google service account's, as JSON.
        key: Secret,
    },
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum KuberAction {
    /// Counts the nodes of a managed cluster.
    TakeCensus,
    /// Has a managed cluster sign the certificate of its kubeconfig.
    Authorise {
        /// A certificate signing request, in PEM.
        request: String,
        lifetime: SignedDuration,
        occasion: Digest,
    },
    Label(BTreeMap<NodeName, WithDigest<NodeMetadata>>),
    /// `patient` gives nodes that have just joined a moment to become ready.
    Observe {
        patient: bool,
        /// Every node of the cluster, with its address. A silent Node of Keelson's that is not among them is deleted.
        known: BTreeMap<NodeName, Ipv4Addr>,
        /// The names and addresses at which the API is reached, each with the node whose own it is.
        api_names: BTreeMap<String, Option<NodeName>>,
        /// Their Nodes are known to have been labelled.
        labelled: BTreeSet<NodeName>,
        /// Their kubelets were just restarted. Kubernetes goes on calling a dead one ready for most of a minute.
        restarted: BTreeSet<NodeName>,
        /// The cluster is being adopted, so nothing in it may change, and it may have no other nodes than the known.
        is_read_only: bool,
        /// Not all of Keelson's Nodes have its provider id, so the pool's label tells them too.
        has_foreign_ids: bool,
    },
    /// The targets for Prometheus: each load balancer node's full name and mesh address.
    PublishScrapeConfig(WithDigest<Vec<(String, Ipv4Addr)>>),
    /// Reports the Services whenever they change. These are known, and keep their places in a full listing.
    WatchServices(BTreeSet<ServiceName>),
    PublishServices(Publication),
    /// Takes back every status that Keelson has given a Service.
    ReleaseServices,
    Secure {
        policy: WithDigest<ClusterPolicy>,
        trust: Trust,
        /// What to report once every Secret has been written again. `None` if that is not due.
        rewrite: Option<Rewritten>,
    },
    Drain {
        /// Disruption budgets have blocked their drains for as long as the user allows.
        forced: BTreeSet<NodeName>,
        /// They will not come back, so their volumes need copies elsewhere.
        leaving: BTreeSet<NodeName>,
        /// They will be away for a while, so the volumes that are in use need copies elsewhere.
        rebooting: BTreeSet<NodeName>,
    },
    Addon(Box<AddonJob>),
    Poll {
        name: AddonName,
        poll: Poll,
        digest: Digest,
        login: Option<SourceLogin>,
    },
    DeleteNode {
        /// Their machines were destroyed with pods still on them.
        undrained: BTreeSet<NodeName>,
    },
}

/// Deploys an add-on, inspects it or withdraws it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct AddonJob {
    pub name: AddonName,
    pub addon: Addon,
    /// Of its content.
    pub digest: Digest,
    /// Its content is known to have been applied, and healthy.
    pub is_deployed: bool,
    /// The last try at this step failed.
    pub is_failing: bool,
    pub login: Option<SourceLogin>,
    /// The cluster's other add-ons, whose objects it must not take.
    pub others: BTreeSet<AddonName>,
}

impl Job for HostJob {
    fn secrets(&self) -> Vec<&Secret> {
        let mut secrets: Vec<_> = self.targets.iter().flat_map(|target| target.login.keys()).collect();
        if let HostAction::RunPlaybooks { pools, .. } = &self.action {
            secrets.extend(pools.values().filter_map(|pool| pool.repository.login.as_ref()).map(|login| &login.token));
        }
        if let HostAction::Prepare { registry_logins, .. } = &self.action {
            secrets.extend(registry_logins);
        }
        if let HostAction::Enrol(enrolment) = &self.action {
            secrets.extend(&enrolment.encryption);
        }
        secrets
    }
}

impl Job for KubeadmJob {
    fn secrets(&self) -> Vec<&Secret> {
        let of_control_plane = self.setup.control_plane.iter().flat_map(|setup| {
            let Authorities { kubernetes, front_proxy, etcd, service_account } = &setup.authorities;
            let keys = [&kubernetes.key, &front_proxy.key, &etcd.key, &service_account.private];
            keys.into_iter().chain(setup.encryption.secrets()).chain(setup.files.iter().map(|(_, text)| text))
        });
        let logins = self.targets.iter().map(|target| &target.login).chain(&self.api_servers);
        let own = match &self.action {
            KubeadmAction::Join { client, .. } => vec![&client.key],
            KubeadmAction::Snapshot { key, .. } | KubeadmAction::UnpackSnapshot { key, .. } => vec![key],
            KubeadmAction::CertifyKubelets(all) => {
                all.values().flat_map(|one| [&one.client.key, &one.server.key]).collect()
            }
            _ => Vec::new(),
        };
        logins.flat_map(Login::keys).chain(of_control_plane).chain(own).collect()
    }
}

impl Job for KuberJob {
    fn secrets(&self) -> Vec<&Secret> {
        let login = match &self.action {
            KuberAction::Addon(job) => job.login.as_ref(),
            KuberAction::Poll { login, .. } => login.as_ref(),
            _ => None,
        };
        let keys = match &self.access {
            Some(ApiAccess::ThroughSsh { api_servers, client, .. }) => {
                api_servers.iter().flat_map(Login::keys).chain([&client.key]).collect()
            }
            Some(ApiAccess::Gke { key, .. }) => vec![key],
            None => Vec::new(),
        };
        keys.into_iter().chain(login.map(|login| &login.token)).collect()
    }
}

/// `host:port`, with the brackets that an IPv6 address needs.
pub fn host_and_port(host: &str, port: u16) -> String {
    if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") }
}
