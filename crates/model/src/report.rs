//! What a worker tells the manager. Reports travel on JetStream, so they hold no secrets.

use jiff::Timestamp;
use keelson_manifest::KubernetesVersion;
use serde::{Deserialize, Serialize};

use crate::{
    Digest,
    addon::AddonFinding,
    care::{Certified, Snapshot},
    dns::Announcement,
    inventory::{EtcdAlarm, JumpKey, Machine, Proof, claims::Claims},
    managed::ManagedFinding,
    mesh::Link,
    names::{AddonName, ClusterKey, NodeName, PoolId, StackId},
    placement::Survey,
    timeline::Effort,
    work::Subject,
};

/// Names a task. It is all that a ticket carries.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct TaskRef {
    pub cluster: ClusterKey,
    pub id: String,
}

/// One message of a task's result.
#[derive(Debug, Clone, PartialEq)]
pub struct TaskResult {
    pub task: TaskRef,
    pub epoch: u64,
    /// Counts from 0 within an epoch, since manager replicas may receive messages out of order.
    pub sequence: u32,
    pub reports: Vec<Report>,
    /// The worker has let go of the task.
    pub last: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Report {
    Found(Finding),
    /// The task is finished with this subject, and gives up its lock.
    Concluded(Subject, Outcome),
    /// The scrubbed end of what a tool printed.
    Output(Subject, String),
    /// The last report of a task.
    Worked(Effort),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Done,
    Blocked(String),
    Failed(String),
    /// It failed because the node's own host does not answer.
    Unreachable(String),
    /// It is blocked because a disruption budget forbids an eviction.
    OverBudget(String),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Finding {
    Node(NodeName, NodeFinding),
    Addon(AddonName, AddonFinding),
    Pool(PoolId, PoolFinding),
    Provisioned(StackId),
    Announced(StackId, Announcement),
    Initialised,
    DnsReady(bool),
    /// `None` when etcd takes writes.
    EtcdAlarm(Option<EtcdAlarm>),
    Probed,
    Published(Digest),
    Snapshot(Snapshot),
    /// Of the snapshots that there were, only these are left.
    SnapshotsKept(Vec<String>),
    /// By this request.
    Restored(Timestamp),
    /// The engines of this provider.
    Surveyed(String, Survey),
    Managed(ManagedFinding),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum NodeFinding {
    Machine(Machine),
    /// The provider says that the machine is no more.
    Vanished,
    HostKey(String),
    JumpKey(JumpKey),
    Link(Link),
    WireguardKey(String),
    Prepared(Digest),
    /// With this mesh revision.
    Connected(u64),
    PathMtu(u16),
    Proved(Proof),
    Joined,
    Labelled(Digest),
    Ready(bool),
    /// Not ready, and nothing is heard of it.
    Silent,
    /// Kubernetes has no Node of its name.
    Unregistered,
    /// Its Node is not the one that was labelled, or is being deleted.
    Unlabelled,
    Claims(Claims),
    Version(KubernetesVersion),
    Certified(Certified),
    Balanced(Digest),
    /// These two for the restore of this request.
    Staged(Timestamp),
    Dissolved(Timestamp),
    Drained,
    LeftEtcd,
    Reset,
    Released,
    Forgotten,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PoolFinding {
    /// Why some of its machines could not be made.
    Refused(String),
    /// Its firewall has the rules of this digest.
    Opened(Digest),
    /// Its templates are those of this commit.
    Pinned(String),
}
