//! The units of work that the planner asks for.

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

/// Each line has the name that is stored, the verb that users see, and the word that links the verb to a subject.
macro_rules! steps {
    ($($step:ident = $stored:literal, $verb:literal $(, $link:literal)?;)+) => {
        /// A kind of task. The planner's module of the same name says all else about it.
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[derive(strum::Display, strum::VariantArray)]
        pub enum Step {
            $(#[serde(rename = $stored)] #[strum(to_string = $verb)] $step,)+
        }

        impl Step {
            fn link(self) -> &'static str {
                match self {
                    $(Self::$step => concat!($(" ", $link)?),)+
                }
            }
        }
    };
}

steps! {
    SurveyEngines = "survey", "survey the engines", "of";
    Provision = "provision", "provision";
    UpdateDns = "announce", "update";
    Prepare = "prepare", "prepare";
    Connect = "connect", "connect";
    Rekey = "rekey", "change the keys", "of";
    CheckMesh = "prove", "prove the mesh", "from";
    BeforeJoin = "before_join", "run beforeJoin", "on";
    Init = "init", "initialise";
    Join = "join", "join";
    AfterJoin = "after_join", "run afterJoin", "on";
    ConfigureBalancer = "balance", "configure the load balancer", "on";
    ProbeBalancers = "probe", "probe the load balancers", "of";
    Label = "label", "label";
    Authorise = "authorise", "issue the kubeconfig", "of";
    Secure = "secure", "secure";
    Observe = "observe", "observe";
    PublishScrapeConfig = "publish", "publish the scrape configuration", "of";
    WatchServices = "watch_services", "watch the Services", "of";
    PublishServices = "publish_services", "update the Services", "of";
    Deploy = "deploy", "deploy";
    Inspect = "inspect", "inspect";
    Withdraw = "withdraw", "withdraw";
    Poll = "poll", "poll the source", "of";
    RenewCertificates = "certify", "certify";
    Configure = "configure", "configure the control plane", "on";
    CertifyKubelet = "certify_kubelet", "certify the kubelet", "of";
    Upgrade = "upgrade", "upgrade";
    CheckUpdates = "check_updates", "look for updates", "on";
    Patch = "patch", "patch";
    Reboot = "reboot", "reboot";
    Snapshot = "snapshot", "snapshot";
    UnpackSnapshot = "stage", "unpack the snapshot", "on";
    StopControlPlane = "dissolve", "stop the control plane", "on";
    RestoreEtcd = "refound", "restore the control plane", "on";
    Drain = "drain", "drain";
    BeforeRemoval = "before_removal", "run beforeRemoval", "on";
    LeaveEtcd = "leave_etcd", "remove from etcd";
    Reset = "reset", "reset";
    Release = "release", "release";
    DeleteNode = "forget", "forget";
    HandOverHost = "hand_over_host", "hand over";
    Enrol = "enrol", "enrol";
    ExtendCertificate = "extend_certificate", "extend the API's certificate", "on";
    CommitAdoption = "commit_adoption", "commit the adoption", "of";
    GiveBack = "give_back", "give back";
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

impl Subject {
    pub fn node(&self) -> Option<&NodeName> {
        if let Self::Node(name) = self { Some(name) } else { None }
    }

    pub fn addon(&self) -> Option<&AddonName> {
        if let Self::Addon(name) = self { Some(name) } else { None }
    }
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

impl Work {
    pub fn nodes(&self) -> impl Iterator<Item = &NodeName> {
        self.subjects.iter().filter_map(Subject::node)
    }
}

impl fmt::Display for Work {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}{} {}", self.step, self.step.link(), name_some(&self.subjects))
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
