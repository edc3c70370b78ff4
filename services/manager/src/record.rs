//! A cluster's record as the manager stores it.

use jiff::Timestamp;
use keelson_model::names::ManifestKey;
pub use keelson_record::{Intent, Milestone, Obstacle, Receipt, Ticket, Timing};

pub use crate::{bundles::BundleRecord, keys::ClusterKeys, manifests::ManifestRecord};
use crate::{census::Summary, seal::Sealed, store::Record};

pub type ClusterRecord = keelson_record::ClusterRecord<Sealed<ClusterKeys>>;

impl Record for ClusterRecord {
    const COLLECTION: &'static str = "clusters";

    fn id(&self) -> String {
        self.key.to_string()
    }

    fn manifest(&self) -> &ManifestKey {
        &self.key.manifest
    }

    fn summary(&self) -> Option<Summary> {
        Some(Summary::of(self))
    }

    fn due_at(&self) -> Option<Timestamp> {
        Self::due_at(self)
    }
}
