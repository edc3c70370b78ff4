//! What may still happen to a cluster that Keelson lets go of.

use anyhow::{Result, ensure};
use keelson_model::{
    blueprint::{Adoption, Handover},
    inventory::AdoptionProgress,
    work::Step,
};

use crate::{
    input::Input,
    output::{Phase, Plan},
};

pub fn check(input: &Input, plan: &Plan) -> Result<()> {
    let (before, after, requests) = (input.blueprint, &plan.blueprint, &input.spec.requests);
    ensure!(after.handover >= before.handover, "it would take a released cluster back");
    ensure!(
        before.is_released() || is_given_back(input) || (requests.release.is_some() && !before.is_destroying()),
        "it would release the cluster without the user's word"
    );
    ensure!((&before.id, &before.kind) == (&after.id, &after.kind), "it would change a released cluster");
    let is_tidying = |step| after.handover == Some(Handover::Tidying) && step == Step::HandOverHost;
    ensure!(plan.tasks.iter().all(|work| is_tidying(work.step)), "it would start a task on a released cluster");
    let has_keys = before.handover == Some(Handover::Done) || requests.keys_saved.is_some() || is_given_back(input);
    ensure!(
        has_keys || (after.handover != Some(Handover::Done) && plan.phase != Phase::Gone),
        "it would give up keys and states that the user has not saved"
    );
    ensure!(plan.phase != Phase::Gone || input.removal_requested, "it would build a released cluster anew");
    Ok(())
}

/// Whether an adoption has been undone on every host that it reached, but for those that the user has given up.
fn is_given_back(Input { blueprint, inventory, spec, .. }: &Input) -> bool {
    blueprint.adoption() == Some(Adoption::Aborting)
        && blueprint.nodes().all(|(_, node)| {
            let host = &inventory.of(node).host;
            !host.may_be_touched()
                || host.adoption == Some(AdoptionProgress::GivenBack)
                || (spec.requests.give_up.is_some() && inventory.has_failed(Step::GiveBack, node))
        })
}
