//! The units of work that the planner asks for, and the reasons why it sometimes cannot.

use std::{collections::BTreeSet, fmt};

use serde::{Deserialize, Serialize};

use crate::names::{AddonName, NodeName, PoolId, StackId};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Worker {
    Terraformer,
    Ansibler,
    KubeEleven,
    Kuber,
}

impl Worker {
    pub const ALL: [Self; 4] = [Self::Terraformer, Self::Ansibler, Self::KubeEleven, Self::Kuber];

    pub fn name(self) -> &'static str {
        match self {
            Self::Terraformer => "terraformer",
            Self::Ansibler => "ansibler",
            Self::KubeEleven => "kube-eleven",
            Self::Kuber => "kuber",
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Step {
    /// Asks Docker engines what they have room for.
    Survey,
    /// Makes a stack's machines, or a managed cluster, match the blueprint.
    Provision,
    /// Makes DNS records list the nodes that serve, or deletes them.
    Announce,
    Prepare,
    Connect,
    /// Tries the paths to a new node's peers.
    Prove,
    BeforeJoin,
    Init,
    Join,
    AfterJoin,
    /// Gives a load balancer's node its listeners.
    Balance,
    Probe,
    Label,
    /// Has a managed cluster sign the certificate of its kubeconfig.
    Authorise,
    Observe,
    /// Tells the cluster's Prometheus of the load balancers.
    Publish,
    /// Gives the cluster an add-on's objects, and waits until they are healthy.
    Deploy,
    /// Checks a deployed add-on for drift.
    Inspect,
    Withdraw,
    /// Asks a git server which commit a revision names.
    Poll,
    Certify,
    Upgrade,
    Snapshot,
    /// The three steps of a restore: unpack the snapshot on one control node, stop all, start that one.
    Stage,
    Dissolve,
    Refound,
    Drain,
    BeforeRemoval,
    LeaveEtcd,
    Reset,
    Release,
    Forget,
}

/// What a step holds of its subject. Steps with different locks on one node run together.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lock {
    TofuState,
    Host,
    KubernetesObject,
    Snapshots,
    Repository,
}

impl Step {
    pub fn worker(self) -> Worker {
        match self {
            Self::Survey | Self::Provision | Self::Announce => Worker::Terraformer,
            Self::Prepare | Self::Connect | Self::Prove | Self::Release => Worker::Ansibler,
            Self::BeforeJoin | Self::AfterJoin | Self::BeforeRemoval => Worker::Ansibler,
            Self::Balance | Self::Probe => Worker::Ansibler,
            Self::Certify | Self::Upgrade | Self::Snapshot | Self::Stage | Self::Dissolve | Self::Refound => {
                Worker::KubeEleven
            }
            Self::Init | Self::Join | Self::LeaveEtcd | Self::Reset => Worker::KubeEleven,
            Self::Label | Self::Observe | Self::Publish | Self::Drain | Self::Forget => Worker::Kuber,
            Self::Deploy | Self::Inspect | Self::Withdraw | Self::Poll | Self::Authorise => Worker::Kuber,
        }
    }

    pub fn lock(self) -> Lock {
        match self.worker() {
            _ if self == Self::Snapshot => Lock::Snapshots,
            _ if self == Self::Poll => Lock::Repository,
            Worker::Terraformer => Lock::TofuState,
            Worker::Ansibler | Worker::KubeEleven => Lock::Host,
            Worker::Kuber => Lock::KubernetesObject,
        }
    }
}

impl fmt::Display for Step {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(match self {
            Self::Survey => "survey the engines",
            Self::Authorise => "issue the kubeconfig",
            Self::Provision => "provision",
            Self::Announce => "update",
            Self::Prepare => "prepare",
            Self::Connect => "connect",
            Self::Prove => "prove the mesh",
            Self::BeforeJoin => "run beforeJoin",
            Self::AfterJoin => "run afterJoin",
            Self::BeforeRemoval => "run beforeRemoval",
            Self::Init => "initialise",
            Self::Join => "join",
            Self::Balance => "configure the load balancer",
            Self::Probe => "probe the load balancers",
            Self::Publish => "publish the scrape configuration",
            Self::Deploy => "deploy",
            Self::Inspect => "inspect",
            Self::Withdraw => "withdraw",
            Self::Poll => "poll the source",
            Self::Certify => "certify",
            Self::Upgrade => "upgrade",
            Self::Snapshot => "snapshot",
            Self::Stage => "unpack the snapshot",
            Self::Dissolve => "stop the control plane",
            Self::Refound => "restore the control plane",
            Self::Label => "label",
            Self::Observe => "observe",
            Self::Drain => "drain",
            Self::LeaveEtcd => "remove from etcd",
            Self::Reset => "reset",
            Self::Release => "release",
            Self::Forget => "forget",
        })
    }
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Subject {
    Cluster,
    Stack(StackId),
    /// No task has it. It carries the refusal of one pool, which does not fail its stack.
    Pool(PoolId),
    Records(StackId),
    Node(NodeName),
    Addon(AddonName),
}

impl From<&AddonName> for Subject {
    fn from(name: &AddonName) -> Self {
        Self::Addon(name.clone())
    }
}

impl From<&NodeName> for Subject {
    fn from(name: &NodeName) -> Self {
        Self::Node(name.clone())
    }
}

impl fmt::Display for Subject {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cluster => formatter.write_str("the cluster"),
            Self::Stack(stack) => write!(formatter, "the machines of {stack}"),
            Self::Pool(pool) => write!(formatter, "pool {pool}"),
            Self::Records(stack) => write!(formatter, "the DNS records of {stack}"),
            Self::Node(name) => name.fmt(formatter),
            Self::Addon(name) => write!(formatter, "add-on {name}"),
        }
    }
}

/// One step for some subjects. It holds names only; the job is built when a worker claims it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Work {
    pub step: Step,
    pub subjects: BTreeSet<Subject>,
}

impl fmt::Display for Work {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let link = match self.step {
            Step::Prove => " from",
            Step::BeforeJoin | Step::AfterJoin | Step::BeforeRemoval => " on",
            Step::Balance | Step::Stage | Step::Dissolve | Step::Refound => " on",
            Step::Probe | Step::Publish | Step::Poll | Step::Survey | Step::Authorise => " of",
            _ => "",
        };
        write!(formatter, "{}{link} {}", self.step, name_some(&self.subjects))
    }
}

/// Names three and counts the rest, so that a message stays short on a large cluster.
pub fn name_some<T: fmt::Display>(items: impl IntoIterator<Item = T>) -> String {
    let mut items = items.into_iter();
    let named = items.by_ref().take(3).map(|item| item.to_string()).collect::<Vec<_>>().join(", ");
    match items.count() {
        0 => named,
        rest => format!("{named} and {rest} more"),
    }
}

/// Something that holds a change up.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Wait {
    pub subject: Subject,
    pub reason: WaitReason,
    pub blocker: String,
    pub way_out: String,
}

#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display, strum::VariantArray,
)]
pub enum WaitReason {
    StepFailed,
    StepBlocked,
    NodeNotReady,
    DnsNotReady,
    BlueprintNotReady,
    MeshBroken,
    ControlPlaneUnhealthy,
    SuccessorsNotReady,
    HostStillLeaving,
    AddressesExhausted,
    NoEngineFits,
    ControlPlaneLost,
    ControlPlaneAhead,
    RolloutHalted,
    Soaking,
    RepairHeld,
    Restoring,
    Paused,
    DeletionProtected,
    RecordNotSaved,
    RecordBehind,
    VolumesHeld,
    EtcdAlarm,
    LastSnapshot,
}

impl WaitReason {
    /// Whether the cluster's state is `ERROR` and not merely in progress.
    pub fn is_error(self) -> bool {
        matches!(
            self,
            Self::StepFailed
                | Self::NoEngineFits
                | Self::MeshBroken
                | Self::ControlPlaneLost
                | Self::RolloutHalted
                | Self::RecordNotSaved
                | Self::RecordBehind
                | Self::EtcdAlarm
        )
    }
}
