//! Every name, address and deletion choice of a cluster. It is stored before any side effect.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::Ipv4Addr,
};

use ipnet::Ipv4Net;
use jiff::Timestamp;
use keelson_manifest::{Cni, KubernetesVersion, NodeProfile, Ranges, SecretRef, TemplatesRef};
use serde::{Deserialize, Serialize};

use crate::{
    Digest,
    addon::{Addon, Poll},
    balancer::{Balancer, Endpoint},
    care::{Care, Requests, Rollout},
    dns::Records,
    inventory::Dated,
    managed::Managed,
    metadata::NodeMetadata,
    names::{AddonName, ClusterId, NodeName, PoolId, StackId},
    placement::{Berth, Engine, Placement},
    provider::Secrets,
    scaling::TargetSize,
    spec::{MachineTemplate, Role, Setup, StaticHost, Tuning},
    work::Step,
};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Blueprint {
    pub id: ClusterId,
    /// What the control plane runs, or is being upgraded to.
    pub version: KubernetesVersion,
    /// Since when an upgrade has been waiting for its snapshot.
    pub upgrade_asked_at: Option<Timestamp>,
    pub network: Ipv4Net,
    pub cni: Cni,
    pub ranges: Ranges,
    pub tuning: Tuning,
    pub care: Care,
    /// The latest that were taken up.
    pub requests: Requests,
    /// Since when the restore among them has been under way.
    pub restoring_since: Option<Timestamp>,
    pub balancers: BTreeMap<String, Balancer>,
    pub endpoint: Option<Endpoint>,
    /// The profile of the first control pool, which decides the settings that are cluster-wide.
    pub profile: NodeProfile,
    pub pools: Vec<Pool>,
    /// By the name of an autoscaled pool.
    pub targets: BTreeMap<String, TargetSize>,
    pub records: BTreeMap<StackId, Records>,
    pub addons: BTreeMap<AddonName, Addon>,
    pub polls: BTreeMap<AddonName, Poll>,
    /// The one node that may run `kubeadm init`.
    pub founder: Option<NodeName>,
    pub mesh: MeshVersion,
    /// Set once and never cleared: a half-destroyed cluster cannot be brought back.
    pub destroying: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub managed: Option<Box<Managed>>,
    /// By the name of each provider that has nodes to place.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub engines: BTreeMap<String, Vec<Engine>>,
    /// Since when a deletion has been waiting for its snapshot.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_snapshot_asked_at: Option<Timestamp>,
    /// Of the silent nodes whose silence has not counted at some time.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub repair_holds: BTreeMap<NodeName, RepairHold>,
    /// Why each node that is on its way out goes. Its fate no longer says so once the decision is final.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub departures: BTreeMap<NodeName, Retirement>,
}

/// A node's silence counts towards its death only from when the last hold lifted.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RepairHold {
    InForce,
    LiftedAt(Timestamp),
}

/// The revision rises whenever the peers change, so a node can tell how old its list is.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct MeshVersion {
    pub revision: u64,
    pub digest: Digest,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Pool {
    pub id: PoolId,
    pub name: String,
    pub role: Role,
    pub balancer: Option<String>,
    /// What its nodes should run.
    pub version: KubernetesVersion,
    pub rollout: Rollout,
    /// How many of its nodes have failed and have no ready successor yet.
    pub under_repair: usize,
    pub profile: NodeProfile,
    pub metadata: NodeMetadata,
    pub setup: Setup,
    /// `None` for a static pool.
    pub dynamic: Option<DynamicOrigin>,
    /// In the order in which they were added.
    pub nodes: Vec<Node>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct DynamicOrigin {
    pub hash: String,
    pub stack: StackId,
    pub template: MachineTemplate,
    pub secrets: Secrets,
    /// Only for external templates.
    pub subnet: Option<Ipv4Net>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Node {
    pub name: NodeName,
    /// Tells this node from an earlier one that had its name or its host.
    pub incarnation: String,
    pub origin: Origin,
    /// On the WireGuard mesh; also the Node's InternalIP.
    pub address: Ipv4Addr,
    /// Only with `cni: mesh`.
    pub pod_range: Option<Ipv4Net>,
    pub fate: Fate,
    pub duty: Duty,
    /// The first mesh revision that lists this node.
    pub meshed_at: Option<u64>,
    /// Kubernetes may know the node from now on, even if no success is ever reported.
    pub join_planned: bool,
    /// Only if its provider had engines when it was added.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub placement: Option<Placement>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    /// The name of a machine that Keelson makes.
    Machine(String),
    Host(Box<StaticHost>),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Fate {
    Keep,
    /// No longer wanted, but whole: reverting the manifest keeps it.
    Retire(Retirement),
    /// A drained control node. It stays on the mesh until it has left etcd, or quorum could go with it.
    LeaveEtcd,
    /// Holds no work any more, and goes whatever the manifest says next.
    Remove,
}

/// Whether a whole node takes traffic and pods.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Duty {
    Serving,
    /// It is retiring, and its turn has come.
    Leaving,
    Upgrading,
    /// It is upgraded, and has yet to be seen ready.
    Returning,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Retirement {
    /// The pool's count was lowered, or the host left its list.
    Surplus,
    /// The pool's machine fields or version changed, and a new pool of the same name takes over.
    Replaced,
    /// The cluster no longer lists the pool.
    PoolDropped,
    /// It stayed unreachable. No manifest brings it back, but an answer from its host does.
    Failed,
    /// The autoscaler named it, or its machine could not be had. That is final too.
    Chosen,
}

impl Blueprint {
    pub fn nodes(&self) -> impl Iterator<Item = (&Pool, &Node)> {
        self.pools.iter().flat_map(|pool| pool.nodes.iter().map(move |node| (pool, node)))
    }

    pub fn nodes_mut(&mut self) -> impl Iterator<Item = &mut Node> {
        self.pools.iter_mut().flat_map(|pool| &mut pool.nodes)
    }

    pub fn control_nodes(&self) -> impl Iterator<Item = (&Pool, &Node)> {
        self.pools
            .iter()
            .filter(|pool| pool.role == Role::Control)
            .flat_map(|pool| pool.nodes.iter().map(move |node| (pool, node)))
    }

    /// Those of Kubernetes, which a load balancer's are not.
    pub fn members(&self) -> impl Iterator<Item = (&Pool, &Node)> {
        self.nodes().filter(|(pool, _)| pool.role != Role::Balancer)
    }

    pub fn balancer_nodes<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a Node> {
        self.pools.iter().filter(move |pool| pool.balancer.as_deref() == Some(name)).flat_map(|pool| &pool.nodes)
    }

    /// The request, and the snapshot that it names.
    pub fn restore(&self) -> Option<&Dated<String>> {
        self.restoring_since.and(self.requests.restore.as_ref())
    }

    /// The Secrets without which some machine could not be reached or destroyed.
    pub fn secret_refs(&self) -> BTreeSet<SecretRef> {
        let hosts = self.nodes().filter_map(|(_, node)| node.host());
        let hosts =
            hosts.flat_map(|host| [&host.ssh].into_iter().chain(host.jump.as_deref())).map(|ssh| &ssh.secret_ref);
        let of_pools = self.pools.iter().flat_map(|pool| &pool.dynamic).map(|origin| &origin.secrets);
        let of_records = self.records.values().map(|records| &records.secrets);
        let of_engines = self.nodes().filter_map(|(_, node)| Some(&node.berth()?.secret_ref));
        let others = hosts.chain(of_engines).chain(self.managed.iter().map(|managed| &managed.secret_ref));
        of_pools.chain(of_records).flat_map(Secrets::all).chain(others).cloned().collect()
    }

    /// Those that have machines.
    pub fn stacks(&self) -> BTreeSet<&StackId> {
        self.pools.iter().flat_map(Pool::stacks).collect()
    }

    /// The id of that load balancer, or else the cluster's.
    pub fn owner(&self, balancer: Option<&str>) -> &ClusterId {
        balancer.and_then(|name| self.balancers.get(name)).map_or(&self.id, |balancer| &balancer.id)
    }

    pub fn templates_refs(&self) -> impl Iterator<Item = &TemplatesRef> {
        self.pools.iter().filter_map(|pool| Some(&pool.setup.hooks.as_ref()?.templates_ref))
    }
}

impl Fate {
    /// Whether the node can still be kept.
    pub fn is_whole(self) -> bool {
        matches!(self, Self::Keep | Self::Retire(_))
    }
}

impl Pool {
    /// Whether both stand for the same entry of the manifest, as a pool and the one that replaces it do.
    pub fn is_kin_of(&self, name: &str, role: Role, balancer: Option<&str>) -> bool {
        self.name == name && self.role == role && self.balancer.as_deref() == balancer
    }

    /// Where the metadata Secret has it.
    pub fn metadata_path(&self) -> Vec<&str> {
        match (&self.balancer, self.dynamic.is_some()) {
            (None, true) => vec!["dynamic_nodepools", self.id.as_str()],
            (None, false) => vec!["static_nodepools", self.id.as_str()],
            (Some(name), true) => vec!["dynamic_load_balancer_nodepools", name, self.id.as_str()],
            (Some(name), false) => vec!["static_load_balancer_nodepools", name, self.id.as_str()],
        }
    }

    pub fn is_kin(&self, other: &Self) -> bool {
        self.is_kin_of(&other.name, other.role, other.balancer.as_deref())
    }

    /// Empty for a step that is no hook.
    pub fn playbooks(&self, step: Step) -> &[String] {
        match (step, &self.setup.hooks) {
            (Step::BeforeJoin, Some(hooks)) => &hooks.before_join,
            (Step::AfterJoin, Some(hooks)) => &hooks.after_join,
            (Step::BeforeRemoval, Some(hooks)) => &hooks.before_removal,
            _ => &[],
        }
    }

    pub fn template(&self) -> Option<&MachineTemplate> {
        self.dynamic.as_ref().map(|origin| &origin.template)
    }

    /// `None` for a static node, and for one that has no engine yet.
    pub fn stack_of<'a>(&'a self, node: &'a Node) -> Option<&'a StackId> {
        match &node.placement {
            None => self.dynamic.as_ref().map(|origin| &origin.stack),
            Some(_) => node.berth().map(|berth| &berth.stack),
        }
    }

    /// Those that have its machines.
    pub fn stacks(&self) -> BTreeSet<&StackId> {
        self.nodes.iter().filter_map(|node| self.stack_of(node)).collect()
    }
}

impl Node {
    pub fn berth(&self) -> Option<&Berth> {
        match self.placement.as_ref()? {
            Placement::Awaited | Placement::Refused(_) => None,
            Placement::On(berth) => Some(berth),
        }
    }

    pub fn awaits_engine(&self) -> bool {
        self.placement.is_some() && self.berth().is_none()
    }

    pub fn engines_refusal(&self) -> Option<&Dated<String>> {
        match &self.placement {
            Some(Placement::Refused(refusal)) => Some(refusal),
            _ => None,
        }
    }

    pub fn host(&self) -> Option<&StaticHost> {
        match &self.origin {
            Origin::Machine(_) => None,
            Origin::Host(host) => Some(host),
        }
    }

    /// Of a static node.
    pub fn host_endpoint(&self) -> Option<&str> {
        self.host().map(|host| &*host.ssh.endpoint)
    }

    /// The machine's name for a dynamic node, and the Node's for a static one.
    pub fn full_name(&self) -> &str {
        match &self.origin {
            Origin::Machine(name) => name,
            Origin::Host(_) => self.name.as_str(),
        }
    }
}
