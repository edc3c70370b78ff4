//! A cluster in a few figures. The status and the metrics both take them from here.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{
    blueprint::Blueprint,
    inventory::{Inventory, Stage},
    state::AgedWait,
    wait::WaitReason,
    work::Subject,
};

/// What needs attention most comes first.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display, strum::EnumString,
)]
pub enum ClusterHealth {
    /// A step keeps failing, or something waits that only the user can mend.
    Failing,
    /// A node that has been ready is not.
    Degraded,
    /// The status is not current. Only a reader of the status can tell.
    Unknown,
    Progressing,
    Deleting,
    Paused,
    Ready,
    Released,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Overview {
    pub health: ClusterHealth,
    pub unready_nodes: usize,
    pub last_snapshot: Option<Timestamp>,
    /// The earliest among the authority's and the control nodes' certificates.
    pub certificate_expiry: Option<Timestamp>,
    pub failing_bundles: usize,
}

impl Overview {
    pub fn of(is_ready: bool, waits: &[AgedWait], blueprint: &Blueprint, inventory: &Inventory) -> Self {
        if blueprint.is_released() {
            let health = ClusterHealth::Released;
            return Self {
                health,
                unready_nodes: 0,
                last_snapshot: None,
                certificate_expiry: None,
                failing_bundles: 0,
            };
        }
        let of_gke = inventory.managed.census().map_or(0, |census| census.total.saturating_sub(census.ready));
        let unready_nodes =
            blueprint.nodes().filter(|(_, node)| inventory.stage(node) == Stage::NotReady).count() + of_gke;
        let mut reasons = waits.iter().map(|aged| aged.wait.reason);
        let health = match is_ready {
            _ if reasons.clone().any(WaitReason::is_error) => ClusterHealth::Failing,
            _ if blueprint.is_destroying() => ClusterHealth::Deleting,
            _ if unready_nodes > 0 => ClusterHealth::Degraded,
            _ if reasons.any(|reason| reason == WaitReason::Paused) => ClusterHealth::Paused,
            true => ClusterHealth::Ready,
            false => ClusterHealth::Progressing,
        };
        let of_nodes = blueprint.control_nodes().filter_map(|(_, node)| inventory.of(node).member.certified.as_ref());
        let of_authority = inventory.authority.as_ref().map(|authority| authority.expires);
        let bundles = blueprint.addons.iter().filter(|(_, addon)| addon.content.bundle.is_some()).map(|(name, _)| name);
        let bundles = BTreeSet::from_iter(bundles.chain(blueprint.polls.keys()));
        let fails = |name| inventory.failures.of(&Subject::from(name)).any(|(_, failure)| !failure.kind.is_wait());
        Self {
            health,
            unready_nodes,
            last_snapshot: inventory.snapshots.last().map(|snapshot| snapshot.at),
            certificate_expiry: of_nodes.map(|certified| certified.expires).chain(of_authority).min(),
            failing_bundles: bundles.into_iter().filter(|name| fails(*name)).count(),
        }
    }
}
