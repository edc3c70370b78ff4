//! What the operator and the manager tell each other about a Bundle.

use serde::{Deserialize, Serialize};

use crate::{
    Secret,
    names::{ClusterKey, ManifestKey},
};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct BundleSubmission {
    pub bundle: ManifestKey,
    pub uid: String,
    pub generation: i64,
    /// `None` when the Bundle is not fit to act on; the last good spec stays in force.
    pub spec: Option<serde_json::Value>,
    /// As in a manifest's [`Submission`](crate::state::Submission).
    pub deleting: bool,
    /// As in a manifest's [`Submission`](crate::state::Submission).
    #[serde(default)]
    pub cascaded: bool,
    /// As in a manifest's [`Submission`](crate::state::Submission).
    pub read_after: Option<String>,
    /// For the source of `spec`.
    pub login: Option<SourceLogin>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct SourceLogin {
    pub username: Secret,
    pub token: Secret,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Delivery {
    pub cluster: ClusterKey,
    /// What the cluster has, or is being given.
    pub commit: Option<String>,
    pub state: DeliveryState,
    pub message: String,
}

/// The ones that need attention come first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display)]
pub enum DeliveryState {
    Failed,
    Modified,
    Applying,
    Removing,
    Waiting,
    Ready,
}

impl SourceLogin {
    /// GitHub wants this name with a token, and other servers take any.
    pub fn new(username: Option<Secret>, token: Secret) -> Self {
        Self { username: username.unwrap_or_else(|| Secret::new("x-access-token")), token }
    }
}
