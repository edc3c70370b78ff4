//! How a record compares with its copy in the bucket.

use keelson_model::{
    Digest,
    evidence::Override,
    names::{ClusterId, ClusterKey},
    wait::{Wait, WaitReason},
    work::Subject,
};

/// Why no task is handed out.
#[derive(Debug, Clone, PartialEq)]
pub enum Obstacle {
    /// The snapshot could not be written, for this reason.
    Unsaved(String),
    /// The bucket has a snapshot that the database has never seen.
    Behind { epoch: u64 },
}

impl Obstacle {
    pub(crate) fn explain(&self, key: &ClusterKey, id: &ClusterId) -> Wait {
        let (reason, blocker, remedy) = match self {
            Self::Unsaved(cause) => (
                WaitReason::RecordNotSaved,
                format!("no task starts until its record is in the bucket: {cause}"),
                "mend the bucket; Keelson keeps trying".to_owned(),
            ),
            Self::Behind { epoch } => (
                WaitReason::RecordBehind,
                "MongoDB has an older record of it than the bucket has, so no task starts".to_owned(),
                format!("take the bucket's with `{}`", Override::Recover(*epoch).command(&key.manifest, id)),
            ),
        };
        Wait { subject: Subject::Cluster, reason, blocker, remedy }
    }
}

/// The last claim before which something had changed that could not safely be found out again.
///
/// A copy of the record is in the bucket before the task is handed out.
///
/// Claims that are merely repeated do not move it, so an old record never catches up with a later snapshot.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Checkpoint {
    pub epoch: u64,
    pub(crate) digest: Digest,
}

impl Checkpoint {
    /// Whether a record at this checkpoint has passed through `other`.
    pub fn follows(&self, other: &Self) -> bool {
        self.epoch > other.epoch || self == other
    }
}
