//! Renewals that are stored apart from the record, and applied to it when it is loaded.

use jiff::{SignedDuration, Timestamp};
use keelson_model::state::Progress;

use crate::ClusterRecord;

impl<Keys> ClusterRecord<Keys> {
    /// Extends the lease of this epoch to `until`, and never shortens it. Applying a renewal twice changes nothing.
    pub fn apply_renewal(&mut self, epoch: u64, until: Timestamp, progress: Vec<Progress>) {
        for task in &mut self.tasks {
            let Some(lease) = task.lease.as_mut().filter(|lease| lease.epoch == epoch) else { continue };
            lease.progress = progress;
            if task.held_until() < Some(until) {
                task.extend(SignedDuration::ZERO, until);
            }
            return;
        }
    }
}
