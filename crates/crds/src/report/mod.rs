//! All that the CLI needs of a cluster beyond its status. It holds no secret.

mod digests;
mod fields;
mod fingerprints;
#[cfg(test)]
mod tests;

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::ConfigMap;
use keelson_manifest::Spec;
use keelson_model::{
    blueprint::Blueprint,
    inventory::Inventory,
    provider::Reference,
    spec::ClusterSpec,
    state::{ClusterState, FinishedTask},
    timeline::Timeline,
};
use keelson_planner::preview::Existing;
use serde::{Deserialize, Serialize};

use self::fingerprints::Known;
use crate::{outputs::Output, parts};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ClusterReport {
    /// The manifest's spec in force, which is not the object's while an edit is refused.
    pub manifest: Spec,
    pub spec: ClusterSpec,
    pub blueprint: Blueprint,
    pub inventory: Inventory,
    pub history: Vec<FinishedTask>,
    pub timeline: Option<Timeline>,
    /// Tells which uid the fingerprints are keyed with. Empty in a report that has none.
    #[serde(default)]
    key_check: String,
}

/// Replaces every value that may be a secret with a fingerprint, which is keyed with the InputManifest's `uid`.
///
/// A new field does not compile until it is listed here, either as one that `fields.rs` judges or as safe.
pub fn redact(cluster: ClusterState, uid: &str) -> ClusterState {
    // The last five are safe: the manifest's status shows the first four, and `outputs` is a digest.
    let ClusterState { manifest, spec, blueprint, inventory, history, timeline, ready, tasks, waits, events, outputs } =
        cluster;
    let whole = ClusterReport { manifest, spec, blueprint, inventory, history, timeline, key_check: String::new() };
    let ClusterReport { manifest, spec, blueprint, inventory, history, timeline, key_check: _ } =
        whole.withholding(uid);
    ClusterState { manifest, spec, blueprint, inventory, history, timeline, ready, tasks, waits, events, outputs }
}

impl ClusterReport {
    /// For a cluster that has passed through [`redact`] with the same `uid`.
    pub fn of(cluster: &ClusterState, uid: &str) -> Self {
        Self {
            manifest: cluster.manifest.clone(),
            spec: cluster.spec.clone(),
            blueprint: cluster.blueprint.clone(),
            inventory: cluster.inventory.clone(),
            history: cluster.history.clone(),
            timeline: cluster.timeline.clone(),
            key_check: fingerprints::key_check(uid),
        }
    }

    fn withholding(mut self, uid: &str) -> Self {
        digests::follow(&mut self, |report| fingerprints::withhold(uid, report));
        self.key_check = fingerprints::key_check(uid);
        self
    }

    /// Puts back each withheld value that `wanted` or `templates` has too, so that a plan shows only edited ones.
    pub fn recognising(mut self, uid: &str, wanted: &Spec, templates: &[Reference]) -> Self {
        let mut known = Known::default();
        known.learn(uid, wanted.clone());
        known.learn(uid, templates.to_vec());
        digests::follow(&mut self, |report| known.put_back(report));
        if !self.key_check.is_empty() && self.key_check != fingerprints::key_check(uid) {
            self.assume_metadata_of(wanted);
        }
        self
    }

    /// An object that is made anew has another uid, so nothing is recognised. A GKE pool's metadata is permanent, and
    /// would have that object refused. The manager, which has the values, still refuses a real edit.
    fn assume_metadata_of(&mut self, wanted: &Spec) {
        let Some(running) = &mut self.inventory.managed.running else { return };
        let applied = &mut running.value.applied.cluster;
        let same = wanted.managed_clusters.iter().filter(|cluster| cluster.name.eq_ignore_ascii_case(&applied.name));
        for wanted in same.flat_map(|cluster| &cluster.pools) {
            let pools = applied.pools.iter_mut().filter(|pool| pool.name == wanted.name);
            pools.for_each(|pool| pool.metadata.clone_from(&wanted.metadata));
        }
    }

    pub fn existing(self) -> Existing {
        Existing { spec: self.spec, blueprint: self.blueprint, inventory: self.inventory, is_live: true }
    }

    pub fn unpack<'a>(parts: impl IntoIterator<Item = &'a ConfigMap>) -> Result<Self> {
        let content = |part: &ConfigMap| Some(part.binary_data.as_ref()?.get(Output::Report.key())?.0.clone());
        parts::unpack(&Vec::from_iter(parts.into_iter().filter_map(content))).context(
            "cannot read the cluster's report; try again, with the release of keelson that the management cluster runs",
        )
    }
}
