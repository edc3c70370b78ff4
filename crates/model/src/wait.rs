//! Why something that is wanted does not happen.

use serde::{Deserialize, Serialize};

use crate::work::Subject;

/// Something that holds a change up.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Wait {
    pub subject: Subject,
    pub reason: WaitReason,
    pub blocker: String,
    pub remedy: String,
}

/// The manual and the metrics show these names, and records have them, so they stay.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display, strum::VariantArray,
)]
pub enum WaitReason {
    StepFailed,
    StepBlocked,
    NodeNotReady,
    DnsNotReady,
    BlueprintNotReady,
    MeshBroken,
    ControlPlaneUnhealthy,
    SuccessorsNotReady,
    HostStillLeaving,
    AddressesExhausted,
    NoEngineFits,
    ControlPlaneLost,
    ControlPlaneAhead,
    RolloutHalted,
    Soaking,
    RepairHeld,
    Restoring,
    Paused,
    DeletionProtected,
    RecordNotSaved,
    RecordBehind,
    VolumesHeld,
    EtcdAlarm,
    LastSnapshot,
    TaskUnclaimed,
    NoProgress,
    PlanRefused,
    Drifted,
    LeftBehind,
    ServicesBehind,
    Rotating,
    OldKeysAccepted,
    OutsideWindow,
    AwaitsTurn,
    RebootPutOff,
    UpdatesUnknown,
    NodeRemoved,
    Releasing,
    Released,
    Adopting,
    OnTrial,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    /// It is shown, and a cluster that has reached its spec stays ready.
    Notice,
    /// The cluster is in progress.
    Blocking,
    /// The cluster's state is `ERROR`.
    Error,
}

impl Wait {
    pub fn new(subject: Subject, reason: WaitReason, blocker: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { subject, reason, blocker: blocker.into(), remedy: remedy.into() }
    }
}

impl WaitReason {
    pub fn severity(self) -> Severity {
        match self {
            Self::TaskUnclaimed
            | Self::Drifted
            | Self::LeftBehind
            | Self::ServicesBehind
            | Self::OldKeysAccepted
            | Self::OutsideWindow
            | Self::RebootPutOff
            | Self::UpdatesUnknown
            | Self::NodeRemoved
            | Self::OnTrial
            | Self::Released => Severity::Notice,
            Self::StepBlocked
            | Self::NodeNotReady
            | Self::DnsNotReady
            | Self::BlueprintNotReady
            | Self::ControlPlaneUnhealthy
            | Self::SuccessorsNotReady
            | Self::HostStillLeaving
            | Self::AddressesExhausted
            | Self::ControlPlaneAhead
            | Self::Soaking
            | Self::AwaitsTurn
            | Self::RepairHeld
            | Self::Restoring
            | Self::Rotating
            | Self::Releasing
            | Self::Adopting
            | Self::Paused
            | Self::DeletionProtected
            | Self::VolumesHeld
            | Self::LastSnapshot => Severity::Blocking,
            Self::StepFailed
            | Self::NoEngineFits
            | Self::MeshBroken
            | Self::ControlPlaneLost
            | Self::RolloutHalted
            | Self::RecordNotSaved
            | Self::RecordBehind
            | Self::EtcdAlarm
            | Self::NoProgress
            | Self::PlanRefused => Severity::Error,
        }
    }

    pub fn is_error(self) -> bool {
        self.severity() == Severity::Error
    }
}
