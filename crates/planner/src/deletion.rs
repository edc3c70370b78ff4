//! Gives a cluster that is to be destroyed its last snapshot first.

use jiff::Timestamp;
use keelson_model::{
    blueprint::Blueprint,
    work::{Step, Subject, WaitReason},
};

use crate::{Input, goal, schedule::Schedule};

/// A cluster is often deleted because it is broken, and that must not hold its deletion up.
const ATTEMPTS: u32 = 3;

/// Returns whether the deletion waits for the snapshot. `asked_at` is when an earlier plan first asked for it.
pub fn awaits_snapshot(
    blueprint: &mut Blueprint,
    asked_at: Option<Timestamp>,
    input: &Input,
    schedule: &mut Schedule,
) -> bool {
    let (inventory, asked_at) = (input.inventory, asked_at.unwrap_or(input.now));
    let is_possible = blueprint.care.snapshots_kept > 0
        && inventory.initialised
        && blueprint.restore().is_none()
        && !goal::gateways(blueprint, inventory).is_empty();
    let is_taken = inventory.snapshots.last().is_some_and(|last| last.at >= asked_at);
    let failures = inventory.setback(Step::Snapshot, &Subject::Cluster).filter(|setback| setback.at >= asked_at);
    if !is_possible || is_taken || failures.is_some_and(|setback| setback.attempts >= ATTEMPTS) {
        return false;
    }
    blueprint.last_snapshot_asked_at = Some(asked_at);
    schedule.want_quietly(Step::Snapshot, Subject::Cluster);
    let way_out = format!("wait; the deletion goes ahead after {ATTEMPTS} failed attempts");
    schedule.wait(Subject::Cluster, WaitReason::LastSnapshot, "a last snapshot is taken before it goes", way_out);
    true
}
