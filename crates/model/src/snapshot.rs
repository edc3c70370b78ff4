use jiff::Timestamp;
use keelson_manifest::KubernetesVersion;
use serde::{Deserialize, Serialize};

/// A snapshot of etcd in the bucket.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Snapshot {
    pub name: String,
    pub version: KubernetesVersion,
    /// As stored.
    pub bytes: u64,
    /// The latest request that it fulfils.
    pub request: Option<Timestamp>,
}
