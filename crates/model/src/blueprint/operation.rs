//! Work that concerns a whole cluster. One operation runs at a time, and its phase is stored.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// A restore takes the place of an upgrade, and a deletion that of either.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Operation {
    Upgrade(UpgradePhase),
    Restore { since: Timestamp, phase: RestorePhase },
    Deletion(DeletionPhase),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum UpgradePhase {
    /// Nothing changes until there is a snapshot from this time or later.
    Snapshot(Timestamp),
    ControlPlane,
    /// One compute pool after the other.
    Pools,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum RestorePhase {
    /// One control node unpacks the snapshot. Nothing is stopped before it has.
    Unpacking,
    /// Every old member of etcd is stopped, or its machine is destroyed.
    Stopping,
    /// The node that has the snapshot starts a new etcd from it.
    Starting,
}

/// How far the takeover of a running cluster has come. Before `Committing`, all of it can be undone.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Adoption {
    /// The hosts are checked and enrolled, etcd is saved, and one kubelet after the other becomes Keelson's.
    Converting,
    /// It waits for the user's word.
    Trial,
    /// The user has asked for the commit. Each host must show, after this time, that it is as it was enrolled.
    Checking(Timestamp),
    /// The manifest's settings take the place of the control plane's own.
    Committing,
    /// The hosts get their files back, and the cluster is then released.
    Aborting,
}

/// How far `keelson release` has come. It ends every operation where it stands, and never goes back.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Handover {
    /// Running tasks end, and what would hinder the cluster's next owner is taken away.
    Tidying,
    /// No task runs any more. Keelson may have the only copy of the keys and states.
    Stopped,
    /// The user has the keys and states, so the record may go.
    Done,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum DeletionPhase {
    /// It waits for a snapshot from this time or later, and can still be called off.
    LastSnapshot(Timestamp),
    /// Final: a half-destroyed cluster cannot be brought back.
    Destroying,
}
