//! The blueprint of a cluster whose nodes Keelson makes and runs.

use std::collections::BTreeMap;

use ipnet::Ipv4Net;
use jiff::Timestamp;
use keelson_manifest::{Cni, KubernetesVersion, NodeProfile, Ranges};
use serde::{Deserialize, Serialize};

use super::{
    node::Node,
    operation::{Adoption, DeletionPhase, Operation},
    pool::Pool,
    upkeep::Upkeep,
};
use crate::{
    Dated, Digest,
    api_front::ApiFront,
    balancer::{Balancer, Endpoint},
    control_plane::ControlPlaneSettings,
    dns::Records,
    names::{ClusterId, NodeName, StackId},
    node_config::NodeSettings,
    placement::Engine,
    policy::{Policy, Requests},
    role::Role,
    rotation::Generations,
    scaling::TargetSize,
};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct KubeadmBlueprint {
    /// What the control plane runs, or is being upgraded to.
    pub version: KubernetesVersion,
    pub network: Ipv4Net,
    pub cni: Cni,
    /// The nodes reach each other at their own addresses. The mesh then only lists them.
    pub lacks_wireguard: bool,
    pub api_front: ApiFront,
    /// Someone else founded it. That stays true after the adoption.
    pub is_inherited: bool,
    /// While it is set, the cluster gets only the steps of the takeover.
    pub adoption: Option<Adoption>,
    pub ranges: Ranges,
    /// The profile of the first control pool, which decides the settings that are cluster-wide.
    pub profile: NodeProfile,
    pub node_settings: NodeSettings,
    pub control_plane: ControlPlaneSettings,
    pub is_hardened: bool,
    /// It was founded by a release that refuses a NetworkPolicy which nothing enforces, so no workload relies on having one.
    pub refuses_policies_by_default: bool,
    pub keys: Generations,
    pub policy: Policy,
    /// The latest that were taken up.
    pub requests: Requests,
    pub operation: Option<Operation>,
    pub pools: Vec<Pool>,
    /// By the name of an autoscaled pool.
    pub targets: BTreeMap<String, TargetSize>,
    pub balancers: BTreeMap<String, Balancer>,
    pub endpoint: Option<Endpoint>,
    pub records: BTreeMap<StackId, Records>,
    /// The one node that may run `kubeadm init`.
    pub init_node: Option<NodeName>,
    pub mesh: MeshVersion,
    /// By the name of each provider that has nodes to place.
    pub engines: BTreeMap<String, Vec<Engine>>,
    /// Of the silent nodes whose silence has not counted at some time.
    pub repair_holds: BTreeMap<NodeName, RepairHold>,
    pub upkeep: Upkeep,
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

impl KubeadmBlueprint {
    pub fn nodes(&self) -> impl Iterator<Item = (&Pool, &Node)> {
        self.pools.iter().flat_map(Pool::with_nodes)
    }

    pub fn nodes_mut(&mut self) -> impl Iterator<Item = &mut Node> {
        self.pools.iter_mut().flat_map(|pool| &mut pool.nodes)
    }

    pub fn pools_of(&self, role: Role) -> impl Iterator<Item = &Pool> {
        self.pools.iter().filter(move |pool| pool.role == role)
    }

    pub fn control_nodes(&self) -> impl Iterator<Item = (&Pool, &Node)> {
        self.pools_of(Role::Control).flat_map(Pool::with_nodes)
    }

    /// The nodes of Kubernetes, which a load balancer's are not.
    pub fn members(&self) -> impl Iterator<Item = (&Pool, &Node)> {
        self.pools.iter().filter(|pool| pool.role != Role::Balancer).flat_map(Pool::with_nodes)
    }

    pub fn balancer_nodes<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a Node> {
        self.pools.iter().filter(move |pool| pool.balancer.as_deref() == Some(name)).flat_map(|pool| &pool.nodes)
    }

    /// Whether Keelson installs security updates on the pool's nodes.
    pub fn is_patched(&self, pool: &Pool) -> bool {
        let of_cluster = self.policy.maintenance().patching.unwrap_or(self.upkeep.patches_by_default);
        pool.bootstrap.patching.unwrap_or(of_cluster && pool.dynamic.is_some())
    }

    /// Whether a load balancer serves Services of type LoadBalancer.
    pub fn serves_services(&self) -> bool {
        self.balancers.values().any(|balancer| balancer.spec.services.is_some())
    }

    /// No other cluster is adopted with a mesh.
    pub fn is_from_claudie(&self) -> bool {
        self.is_inherited && !self.lacks_wireguard
    }

    pub fn is_destroying(&self) -> bool {
        self.operation == Some(Operation::Deletion(DeletionPhase::Destroying))
    }

    /// The request of the restore that is under way, and the snapshot that it names.
    pub fn restore(&self) -> Option<&Dated<String>> {
        self.requests.restore.as_ref().filter(|_| matches!(self.operation, Some(Operation::Restore { .. })))
    }

    /// The id of that load balancer, or else `cluster`, which is the cluster's own.
    pub fn owner<'a>(&'a self, cluster: &'a ClusterId, balancer: Option<&str>) -> &'a ClusterId {
        balancer.and_then(|name| self.balancers.get(name)).map_or(cluster, |balancer| &balancer.id)
    }
}
