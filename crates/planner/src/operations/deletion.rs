//! Decides that a cluster is destroyed, and gives it its last snapshot first.

use jiff::SignedDuration;
use keelson_model::{
    blueprint::{DeletionPhase, KubeadmBlueprint, Operation},
    wait::{Wait, WaitReason},
    work::{Step, Subject},
};

use crate::{desired::control_plane, input::Input, schedule::Schedule, tasks::snapshot};

/// A cluster is often deleted because it is broken, and that must not hold its deletion up.
const TIME_FOR_SNAPSHOT: SignedDuration = SignedDuration::from_secs(5);

/// Whether the cluster is to be destroyed.
pub fn is_due(input: &Input, schedule: &mut Schedule) -> bool {
    if input.blueprint.is_destroying() {
        true
    } else if input.removal_requested && input.spec.deletion_protection {
        let remedy = "set `deletionProtection: false` on the cluster to let the deletion go ahead";
        schedule.wait(Wait::new(Subject::Cluster, WaitReason::DeletionProtected, "the cluster is protected", remedy));
        false
    } else {
        // The name of a cluster that was dropped while it was paused may come back as that of the other kind.
        input.removal_requested || input.spec.managed().is_some() != input.blueprint.managed().is_some()
    }
}

/// Ends a deletion that has destroyed nothing yet.
pub fn call_off(cluster: &mut KubeadmBlueprint) {
    cluster.operation.take_if(|operation| matches!(operation, Operation::Deletion(DeletionPhase::LastSnapshot(_))));
}

/// Begins, continues or calls off a deletion. Returns whether it waits for its snapshot, when nothing else may happen.
pub fn awaits_snapshot(cluster: &mut KubeadmBlueprint, input: &Input, schedule: &mut Schedule) -> bool {
    if !is_due(input, schedule) {
        call_off(cluster);
        return false;
    }
    let inventory = input.inventory;
    let asked_at = match cluster.operation {
        Some(Operation::Deletion(DeletionPhase::Destroying)) => return false,
        Some(Operation::Deletion(DeletionPhase::LastSnapshot(at))) => at,
        _ => input.now,
    };
    let is_possible = cluster.policy.snapshots_kept > 0
        && inventory.is_initialised()
        && cluster.restore().is_none()
        && !control_plane::usable_api_servers(cluster, inventory).is_empty();
    let is_taken = inventory.snapshots.last().is_some_and(|last| last.at >= asked_at);
    let is_hopeless = inventory
        .failure(Step::Snapshot, &Subject::Cluster)
        .is_some_and(|failure| failure.time_failing.min(failure.at.duration_since(asked_at)) >= TIME_FOR_SNAPSHOT);
    if !is_possible || is_taken || is_hopeless {
        cluster.operation = Some(Operation::Deletion(DeletionPhase::Destroying));
        return false;
    }
    cluster.operation = Some(Operation::Deletion(DeletionPhase::LastSnapshot(asked_at)));
    schedule.want_quietly(&snapshot::TASK, Subject::Cluster);
    let remedy = format!("wait; the deletion goes ahead once its attempts have failed for {TIME_FOR_SNAPSHOT:#}");
    schedule.wait(Wait::new(
        Subject::Cluster,
        WaitReason::LastSnapshot,
        "a last snapshot is taken before it goes",
        remedy,
    ));
    true
}
