//! A cluster's record as the manager stores it.

use jiff::Timestamp;
pub use keelson_cluster_state::{Checkpoint, Intent, Obstacle, Receipt, Ticket, Timing};
use keelson_cluster_state::{rest::slot_of, stored::Stored};
use keelson_model::{names::ManifestKey, state::Progress};
use serde_json::{Value, json};

pub use crate::{bundles::BundleRecord, keys::ClusterKeys, manifests::ManifestRecord};
use crate::{
    census::Summary,
    seal::Sealed,
    store::{LeaseOutline, Record},
};

pub type ClusterRecord = keelson_cluster_state::ClusterRecord<Sealed<ClusterKeys>>;

impl Record for ClusterRecord {
    const COLLECTION: &'static str = "clusters";

    fn id(&self) -> String {
        self.key.to_string()
    }

    fn manifest(&self) -> &ManifestKey {
        &self.key.manifest
    }

    fn outline(&self) -> Value {
        let endpoints = Vec::from_iter(self.blueprint.nodes().filter_map(|(_, node)| node.host_endpoint()));
        let steps = Vec::from_iter(self.health_checks.iter().map(|(step, _)| step));
        json!({
            "at_rest": (!steps.is_empty()).then(|| json!({"slot": slot_of(&self.blueprint.id), "steps": steps})),
            "key": self.key.store(),
            "blueprint": {"id": self.blueprint.id, "pools": {"nodes": {"origin": {"host": {"endpoint": endpoints}}}}},
            "tasks": Vec::from_iter(self.tasks.iter().map(|task| &task.id)),
        })
    }

    fn summary(&self) -> Option<Summary> {
        Some(Summary::of(self))
    }

    fn due_at(&self) -> Option<Timestamp> {
        Self::due_at(self)
    }

    fn leases(&self) -> Vec<LeaseOutline> {
        let outlines = self.tasks.iter().filter_map(|task| {
            let epoch = task.lease.as_ref()?.epoch;
            Some(LeaseOutline {
                task: task.id.clone(),
                epoch,
                holder: LeaseOutline::digest_of(task.holder_of(&task.id, epoch)?),
                until: task.held_until()?.as_millisecond(),
                is_cancelled: task.cancelled,
                is_in_status: !self.ready,
            })
        });
        outlines.collect()
    }

    fn apply_renewal(&mut self, epoch: u64, until: Timestamp, progress: Vec<Progress>) {
        Self::apply_renewal(self, epoch, until, progress);
    }
}
