//! What a record needs in order to outlive its database: a copy in the bucket, and a way to carry on from a copy.

use jiff::{SignedDuration, Timestamp};
use keelson_model::{
    Digest,
    evidence::Ruling,
    names::{ClusterId, ClusterKey},
    work::{Subject, Wait, WaitReason},
};
use serde::{Deserialize, Serialize};

use crate::ClusterRecord;

const RETRY: SignedDuration = SignedDuration::from_secs(3);

/// Why no task is handed out.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Obstacle {
    /// The snapshot could not be written, for this reason.
    Unsaved(String),
    /// The bucket has a snapshot that the database has never seen.
    Behind { epoch: u64 },
}

impl Obstacle {
    pub(crate) fn explain(&self, key: &ClusterKey, id: &ClusterId) -> Wait {
        let (reason, blocker, way_out) = match self {
            Self::Unsaved(cause) => (
                WaitReason::RecordNotSaved,
                format!("no task starts until its record is in the bucket: {cause}"),
                "mend the bucket; Keelson keeps trying".to_owned(),
            ),
            Self::Behind { epoch } => (
                WaitReason::RecordBehind,
                "MongoDB has an older record of it than the bucket has, so no task starts".to_owned(),
                format!("take the bucket's with `{}`", Ruling::Recover(*epoch).command(&key.manifest, id)),
            ),
        };
        Wait { subject: Subject::Cluster, reason, blocker, way_out }
    }
}

/// The last claim at which the essence had changed. A snapshot of it comes before the task is handed out.
///
/// Claims that are merely repeated do not move it, so an old record never catches up with a later snapshot.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Milestone {
    pub epoch: u64,
    essence: Digest,
}

impl Milestone {
    /// Whether a record at this milestone has passed through `other`.
    pub fn follows(&self, other: &Self) -> bool {
        self.epoch > other.epoch || self == other
    }
}

impl<Keys: Serialize> ClusterRecord<Keys> {
    pub(crate) fn note_milestone(&mut self) {
        let essence = self.essence();
        if essence != self.milestone.essence {
            self.epoch = self.epoch.max(self.milestone.epoch + 1);
            self.milestone = Milestone { epoch: self.epoch, essence };
        }
    }

    /// Of all that could not safely be found out again.
    fn essence(&self) -> Digest {
        let inventory = &self.inventory;
        let nodes: Vec<_> = inventory.nodes.iter().map(|(name, facts)| (name, facts.essence())).collect();
        let snapshots = (&inventory.snapshots, inventory.restored);
        let made = (inventory.initialised, nodes, &inventory.pools, snapshots);
        Digest::of(&(self.intent.revision, &self.blueprint, &self.keys, made))
    }
}

impl<Keys> ClusterRecord<Keys> {
    /// Takes back a claim that was stored and never handed out.
    pub fn withhold(&mut self, id: &str, epoch: u64, obstacle: Obstacle, now: Timestamp) {
        for task in self.tasks.iter_mut().filter(|task| task.is_leased_as(id, epoch)) {
            (task.lease, task.due_at) = (None, now.checked_add(RETRY).unwrap_or(now));
        }
        if !matches!(self.obstacle, Some(Obstacle::Behind { .. })) {
            self.obstacle = Some(obstacle);
        }
    }

    pub fn is_older_than(&self, epoch: u64) -> bool {
        self.milestone.epoch < epoch || self.obstacle == Some(Obstacle::Behind { epoch })
    }

    /// Carries on from a snapshot or a backup.
    pub fn resume(&mut self, now: Timestamp) {
        // Claims went on after the copy was made, but at far fewer than a thousand a second.
        self.epoch = self.epoch.max(now.as_millisecond().unsigned_abs());
        self.tasks_made = self.tasks_made.max(self.epoch);
        self.tasks.iter_mut().for_each(|task| (task.lease, task.due_at) = (None, now));
        (self.obstacle, self.trace) = (None, None);
        self.inventory.retry_now();
        // A node that was silent then may have come back since, so its time counts afresh.
        self.inventory.setbacks.iter_mut().for_each(|setback| setback.unreachable_since = None);
        for facts in self.inventory.nodes.values_mut().filter(|facts| facts.silent_since.is_some()) {
            (facts.ready, facts.silent_since) = (None, None);
        }
    }
}
