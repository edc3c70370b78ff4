//! Lets go of a cluster, which goes on running. No other decision is made for it from then on.

use keelson_model::{
    blueprint::{Blueprint, Handover},
    wait::{Wait, WaitReason},
    work::Subject,
};

use crate::{
    input::Input,
    output::Phase,
    schedule::Schedule,
    tasks::{give_back, hand_over},
};

/// It comes before a pause and before a deletion that has destroyed nothing yet.
pub fn is_due(input: &Input) -> bool {
    input.blueprint.is_released()
        || (input.spec.requests.release.is_some() && !input.blueprint.is_destroying())
        || give_back::has_ended(input)
}

pub fn plan(blueprint: &mut Blueprint, input: &Input, schedule: &mut Schedule) -> Phase {
    // After an adoption that was undone, the hosts have all the keys, and Keelson has made nothing.
    let first = if give_back::has_ended(input) { Handover::Done } else { Handover::Tidying };
    let mut handover = blueprint.handover.unwrap_or(first);
    if handover == Handover::Tidying && !hand_over::is_left(input, schedule) {
        handover = Handover::Stopped;
    }
    if handover == Handover::Stopped && input.spec.requests.keys_saved.is_some() {
        handover = Handover::Done;
    }
    blueprint.handover = Some(handover);
    let (reason, blocker, remedy) = match handover {
        Handover::Tidying => (
            WaitReason::Releasing,
            "the cluster is being released, and its last tasks are ending",
            "wait; a host that cannot be reached is passed over after two minutes".to_owned(),
        ),
        Handover::Stopped => (
            WaitReason::Releasing,
            "the cluster is released, and Keelson may have the only copy of its keys and tofu states",
            format!("save them with `keelson release {} --out DIR`", blueprint.id),
        ),
        Handover::Done if input.removal_requested && !input.spec.deletion_protection => return Phase::Gone,
        Handover::Done => {
            schedule.wait(released(input.spec.deletion_protection));
            return Phase::Ready;
        }
    };
    schedule.wait(Wait::new(Subject::Cluster, reason, blocker, remedy));
    Phase::Converging
}

pub fn released(is_protected: bool) -> Wait {
    let first = if is_protected { "apply it with `deletionProtection: false`, then " } else { "" };
    let remedy = format!("{first}drop it from the manifest, which destroys nothing of it");
    Wait::new(Subject::Cluster, WaitReason::Released, "the cluster is released, so Keelson does nothing for it", remedy)
}
