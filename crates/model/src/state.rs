//! What the operator and the manager tell each other about a manifest.

pub mod event;

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use keelson_manifest::SecretRef;
use serde::{Deserialize, Serialize};

use self::event::Event;
use crate::{
    Digest, Secret,
    blueprint::Blueprint,
    evidence::Evidence,
    inventory::Inventory,
    names::{ClusterId, ManifestKey},
    policy::Requests,
    provider::Templates,
    spec::ClusterSpec,
    timeline::Timeline,
    wait::Wait,
    work::{Step, Subject, Work},
};

#[derive(Debug, Clone)]
pub struct Submission {
    pub manifest: ManifestKey,
    pub uid: String,
    pub generation: i64,
    /// `None` when the manifest is not fit to act on; the last good spec stays in force.
    pub spec: Option<serde_json::Value>,
    /// The user has deleted the manifest.
    pub deleting: bool,
    /// Kubernetes is deleting the manifest with its namespace or its CRD, which the user may not have meant.
    pub cascaded: bool,
    /// The clusters that its annotations allow to be destroyed.
    pub consents: BTreeSet<ClusterId>,
    /// The record's version from the manager's ABORTED answer, if the object was read again after it and was unchanged.
    pub read_after: Option<String>,
    pub credentials: Vec<Credential>,
    /// The TemplateGitReferences that exist, of those that are named.
    pub templates: Templates,
    pub requests: BTreeMap<ClusterId, Requests>,
    pub evidence: Evidence,
}

impl Submission {
    pub fn is_going(&self) -> bool {
        self.deleting || self.cascaded
    }
}

/// The keys that Keelson reads from one Secret.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Credential {
    pub secret_ref: SecretRef,
    pub keys: BTreeMap<String, Secret>,
}

/// The answer to a submission.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct ManifestState {
    /// Why the submitted spec was not taken, one line for each field at fault.
    pub refusals: Vec<String>,
    /// A line for each cluster that the update or the deletion would destroy without consent. With any, it is not taken.
    #[serde(default)]
    pub holds: Vec<String>,
    /// Every cluster is to be destroyed.
    #[serde(default)]
    pub deleting: bool,
    pub warnings: Vec<String>,
    /// What to do about each cluster that exists and has no record. With any, nothing else is filled in.
    pub lost: Vec<String>,
    /// The spec in force.
    pub accepted: Option<keelson_manifest::Spec>,
    /// The Secrets that machines still depend on, with the keys that are read from each.
    pub secrets_in_use: Vec<(SecretRef, BTreeSet<String>)>,
    /// The rest of this answer holds for as long as a [`ManifestStatus`] has the same basis.
    pub basis: Option<Digest>,
    pub clusters: BTreeMap<String, ClusterState>,
}

/// An item of the manager's stream. It holds no secret.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ManifestStatus {
    pub manifest: ManifestKey,
    /// A digest of the stored facts that the answer to a submission depends on. `None` if the manager has no record of
    /// the manifest, or cannot read it.
    pub basis: Option<Digest>,
    pub clusters: BTreeMap<String, ClusterState>,
}

/// A cluster as the operator sees it. It leaves the manager only through `keelson_crds::report::redact`.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ClusterState {
    /// The manifest's spec in force.
    pub manifest: keelson_manifest::Spec,
    pub spec: ClusterSpec,
    pub blueprint: Blueprint,
    pub inventory: Inventory,
    /// Every wanted node is ready and up to date, and no other is left.
    pub ready: bool,
    pub tasks: Vec<TaskState>,
    pub waits: Vec<AgedWait>,
    /// The latest finished tasks, oldest first.
    pub history: Vec<FinishedTask>,
    pub timeline: Option<Timeline>,
    /// The latest, oldest first.
    pub events: Vec<Event>,
    /// The digest of its [`Outputs`], if it has any.
    pub outputs: Option<Digest>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct TaskState {
    pub work: Work,
    pub claimed: bool,
    pub progress: Vec<Progress>,
}

/// The answer to a renewal.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    Continue,
    Cancel,
    Lost,
}

/// What a worker is doing for a subject right now.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Progress {
    pub subject: Subject,
    pub activity: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct AgedWait {
    pub wait: Wait,
    pub since: Timestamp,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct FinishedTask {
    pub step: Step,
    pub description: String,
    pub error: Option<String>,
    pub started_at: Timestamp,
    pub finished_at: Timestamp,
    pub output: Vec<(Subject, String)>,
}

/// The contents of the output Secrets.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Outputs {
    /// Changes whenever the contents do.
    pub digest: Digest,
    pub kubeconfig: Secret,
    /// Several, if one Secret cannot hold all the nodes. A managed cluster has none.
    pub metadata: Vec<Secret>,
}

/// A Secret or a ConfigMap holds 1 MiB.
pub const PART_BYTES: usize = 900 << 10;
