//! How a running cluster is kept going, with the defaults filled in, and what users ask for by hand.

use std::{collections::BTreeSet, sync::LazyLock};

use jiff::{SignedDuration, Timestamp};
use keelson_manifest::{Cluster, MaintenanceSettings, Strategy, Upgrade};
use serde::{Deserialize, Serialize};

use crate::{Dated, node_request::NodeRequest, rotation::KeyKind};

pub const CERTIFICATE_LIFETIME: SignedDuration = SignedDuration::from_hours(365 * 24);

static DEFAULT_MAINTENANCE: LazyLock<MaintenanceSettings> = LazyLock::new(Default::default);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Policy {
    pub repairs_at_once: usize,
    pub force_drain_after: Option<SignedDuration>,
    pub certificate_lifetime: SignedDuration,
    pub snapshot_every: SignedDuration,
    pub snapshots_kept: usize,
    /// `None` with all defaults.
    pub maintenance: Option<MaintenanceSettings>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Rollout {
    InPlace { max_unavailable: usize },
    Surge { max_surge: usize, max_unavailable: usize },
    BlueGreen { soak: SignedDuration },
}

/// Each is known by the time at which it was made, and only a later one is acted on.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Requests {
    pub renewal: Option<Timestamp>,
    pub snapshot: Option<Timestamp>,
    /// With the snapshot's name.
    pub restore: Option<Dated<String>>,
    /// With the pool's name and its size.
    pub scale: Option<Dated<(String, usize)>>,
    /// On each deletion at a provider that has been failing since this time or before.
    pub give_up: Option<Timestamp>,
    /// The user has dealt with what interrupted applies may have left, up to this time.
    pub checked: Option<Timestamp>,
    pub rotate: Option<Dated<BTreeSet<KeyKind>>>,
    /// To drop the old keys of these kinds, where that is all that is left of their rotation.
    pub finish_rotation: Option<Dated<BTreeSet<KeyKind>>>,
    pub node: Option<Dated<NodeRequest>>,
    /// To let go of the cluster.
    pub release: Option<Timestamp>,
    /// The keys and states of the released cluster are on the user's disk.
    pub keys_saved: Option<Timestamp>,
    /// To end an adoption for good.
    pub commit: Option<Timestamp>,
    /// To undo an adoption.
    pub abort: Option<Timestamp>,
}

pub fn duration(written: Option<&String>) -> Option<SignedDuration> {
    keelson_manifest::duration(written?)?.try_into().ok()
}

impl Policy {
    pub fn of(cluster: &Cluster) -> Self {
        let snapshots = cluster.etcd_snapshots.clone().unwrap_or_default();
        Self {
            repairs_at_once: cluster.repair.as_ref().and_then(|repair| repair.max_at_once).unwrap_or(1).into(),
            force_drain_after: duration(cluster.force_drain_after.as_ref()),
            certificate_lifetime: duration(cluster.certificate_lifetime.as_ref()).unwrap_or(CERTIFICATE_LIFETIME),
            snapshot_every: duration(snapshots.every.as_ref()).unwrap_or(SignedDuration::from_hours(6)),
            snapshots_kept: snapshots.keep.unwrap_or(28).into(),
            maintenance: Some(cluster.maintenance.clone()).filter(|settings| *settings != *DEFAULT_MAINTENANCE),
        }
    }

    pub fn maintenance(&self) -> &MaintenanceSettings {
        self.maintenance.as_ref().unwrap_or(&DEFAULT_MAINTENANCE)
    }

    /// The time between looks for security updates.
    pub fn check_every(&self) -> SignedDuration {
        duration(self.maintenance().check_every.as_ref()).unwrap_or(SignedDuration::from_hours(6))
    }
}

/// A certificate is renewed once half of its lifetime is over.
pub fn renewal_due(expires: Timestamp, lifetime: SignedDuration) -> Timestamp {
    expires.checked_sub(lifetime / 2).unwrap_or(Timestamp::MIN)
}

impl Rollout {
    /// How many of the pool's nodes may be out of service at once, with no successor at hand.
    pub fn most_unavailable(self) -> usize {
        if let Self::InPlace { max_unavailable } = self { max_unavailable } else { 1 }
    }

    pub fn of(upgrade: Option<&Upgrade>) -> Self {
        let Upgrade { strategy, max_surge, max_unavailable, soak } = upgrade.cloned().unwrap_or_default();
        match strategy.unwrap_or_default() {
            Strategy::InPlace => Self::InPlace { max_unavailable: max_unavailable.unwrap_or(1).into() },
            Strategy::Surge => Self::Surge {
                max_surge: max_surge.unwrap_or(1).into(),
                max_unavailable: max_unavailable.unwrap_or(0).into(),
            },
            Strategy::BlueGreen => {
                Self::BlueGreen { soak: duration(soak.as_ref()).unwrap_or(SignedDuration::from_hours(1)) }
            }
        }
    }
}
