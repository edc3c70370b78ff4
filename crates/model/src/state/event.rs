//! Why Keelson repaired, rebooted, replaced or destroyed something. The operator publishes each as a Kubernetes event.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Event {
    pub at: Timestamp,
    pub reason: EventReason,
    pub message: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display, strum::EnumString)]
pub enum EventReason {
    RepairingNode,
    ReplacingNode,
    RemovingNode,
    /// It was on its way out, and stays after all.
    NodeKept,
    NodeDestroyed,
    MachineVanished,
    DestroyingCluster,
    RotatingKeys,
    OldKeysDropped,
    NodeRequested,
    NodeRequestRefused,
    NodeRequestCancelled,
    NodePatched,
    NodeRebooting,
    NodeRebooted,
    RebootPutOff,
    PatchingHalted,
    PatchingResumed,
    ReleasingCluster,
    ClusterReleased,
    AdoptionOnTrial,
    AdoptionCommitted,
    AdoptionAborted,
}

impl EventReason {
    /// Whether it happened against the wish of the user or an autoscaler.
    pub fn is_warning(self) -> bool {
        matches!(self, Self::RepairingNode | Self::MachineVanished | Self::PatchingHalted | Self::NodeRequestRefused)
    }
}
