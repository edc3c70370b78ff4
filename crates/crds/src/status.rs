//! The status of an InputManifest: Claudie's fields, and Keelson's additions.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use kube::api::DynamicObject;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub const READY: &str = "Ready";
pub const ACCEPTED: &str = "Accepted";
// The two that kstatus, and so Flux, goes by. Each is there only while it is true.
pub const RECONCILING: &str = "Reconciling";
pub const STALLED: &str = "Stalled";
// Reasons that both conditions can have.
pub const RECORD_LOST: &str = "RecordLost";
pub const DESTRUCTION_HELD: &str = "DestructionHeld";
pub const MANIFEST_BEHIND: &str = "ManifestBehind";

/// What Keelson has made of the manifest.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    /// WATCHING_FOR_CHANGES when nothing is left to do, else IN_PROGRESS, ERROR or SCHEDULED_FOR_DELETION.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub state: String,
    /// The clusters' versions, each once, for `kubectl get`.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub version: String,
    /// The ready and the wanted nodes of all clusters, as in 5/6.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub nodes: String,
    /// By lower-cased cluster name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub clusters: BTreeMap<String, ClusterStatus>,
    /// Accepted says whether the spec is in force. Ready says whether every cluster matches it. Until then, Reconciling or Stalled says whether waiting helps.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
    /// The generation that this status describes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// The validator's warnings about the spec.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClusterStatus {
    /// WAIT_FOR_PICKUP, IN_PROGRESS, DONE or ERROR.
    pub state: String,
    /// Ready, Progressing, Degraded, Failing, Paused, Deleting or Released.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub health: String,
    /// When the latest snapshot of etcd was taken.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_snapshot: Option<Time>,
    /// When the first of the authority's and the control nodes' certificates expires.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub certificate_expiry: Option<Time>,
    /// The worker of the oldest task: None, Terraformer, Ansibler, KubeEleven or Kuber.
    pub phase: String,
    /// What is being done and waited for, one line each. Empty when done.
    pub message: String,
    /// The last three finished tasks, oldest first.
    pub previous: Vec<PreviousTask>,
    /// The cluster's name with its hash. The names of the output Secrets start with it.
    pub id: String,
    /// The namespace of the output Secrets.
    pub output_namespace: String,
    /// The Kubernetes version that the control plane runs, or is being upgraded to.
    pub version: String,
    /// The host of the kubeconfig's server.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub api_endpoint: Option<String>,
    /// By lower-cased name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub load_balancers: BTreeMap<String, BalancerStatus>,
    /// The autoscaled pools, by name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub autoscaled_pools: BTreeMap<String, TargetStatus>,
    /// The commit that the external templates of a pool are pinned to, by pool id.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub template_commits: BTreeMap<String, String>,
    /// How many of the wanted nodes are ready.
    pub ready_nodes: i32,
    pub wanted_nodes: i32,
    /// At most 100 nodes; on a larger cluster, those that are not simply ready come first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub nodes: Vec<NodeStatus>,
    /// What holds the cluster up; at most 20.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub waits: Vec<WaitStatus>,
    /// Why nodes were repaired, rebooted, replaced or destroyed; the last 20, oldest first. Each was a Kubernetes event too.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub events: Vec<EventStatus>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct EventStatus {
    /// The kind of event, as one fixed word.
    pub reason: String,
    pub message: String,
    pub timestamp: Time,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TargetStatus {
    pub target_size: i32,
    /// Why Keelson lowered it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shortfall: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct BalancerStatus {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hostname: Option<String>,
    /// Of the nodes that are healthy.
    pub addresses: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PreviousTask {
    /// DONE or ERROR.
    pub status: String,
    /// TERRAFORMER, ANSIBLER, KUBE_ELEVEN or KUBER.
    pub stage: String,
    pub task_description: String,
    /// When the task ended.
    pub timestamp: Time,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NodeStatus {
    pub name: String,
    /// control, compute or balancer.
    pub role: String,
    /// The address on the WireGuard mesh, or in the network of a managed cluster.
    pub address: String,
    /// Provisioning, Preparing, Connecting, Joining, Starting, Ready, NotReady, Restarting, Upgrading, Patching, Rebooting, Retiring or Removing.
    pub stage: String,
    /// What a worker is doing for the node right now.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub activity: Option<String>,
    /// The Docker engine that the node is placed on, if its provider has several.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub engine: Option<String>,
    /// How many packages lack a security update. Left out while that is not known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pending_updates: Option<i64>,
    /// Whether it still runs a kernel or a program that an update has replaced. Left out while that is not known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub needs_reboot: Option<bool>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WaitStatus {
    /// The node, the pool, the machines, the DNS records, the add-on or the cluster that waits.
    pub subject: String,
    /// The kind of wait, as one fixed word.
    pub reason: String,
    pub blocker: String,
    pub way_out: String,
    pub since: Time,
}

impl ClusterStatus {
    /// Whether Keelson has let go of the cluster, or has begun to.
    pub fn is_released(&self) -> bool {
        self.waits.iter().any(|wait| matches!(&*wait.reason, "Releasing" | "Released"))
    }
}

impl Status {
    /// Empty if the object has none yet.
    pub fn of(manifest: &DynamicObject) -> Self {
        Self::deserialize(&manifest.data["status"]).unwrap_or_default()
    }

    pub fn condition(&self, kind: &str) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.type_ == kind)
    }

    pub fn is(&self, kind: &str) -> bool {
        self.condition(kind).is_some_and(|condition| condition.status == "True")
    }
}
