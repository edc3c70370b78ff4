//! The next steps of a cluster that a cloud runs.

use keelson_model::{
    blueprint::{Blueprint, BlueprintKind},
    inventory::Inventory,
    managed::Managed,
    work::{Step, Subject},
};

use crate::{
    decide::built_in,
    input::Input,
    operations::deletion,
    output::Phase,
    schedule::Schedule,
    tasks::{addon, authorise, observe, poll, provision},
};

pub fn plan(blueprint: &mut Blueprint, input: &Input, schedule: &mut Schedule) -> Phase {
    let BlueprintKind::Managed(cluster) = &mut blueprint.kind else { return Phase::Converging };
    let (wanted, inventory) = (input.spec.managed(), input.inventory);
    cluster.destroying = deletion::is_due(input, schedule);
    // Even in a deletion, or a revoked key would block it.
    if let Some(wanted) = wanted {
        cluster.managed.secret_ref = wanted.secret_ref.clone();
    }
    if cluster.destroying {
        if !inventory.managed.is_destroyed {
            schedule.want_deletion(&provision::TASK, Subject::Cluster);
        }
        return if inventory.managed.is_destroyed && input.active.is_empty() { Phase::Gone } else { Phase::Converging };
    }
    if let Some(wanted) = wanted {
        cluster.managed.cluster = wanted.cluster.clone();
    }
    cluster.renewal = cluster.renewal.max(input.spec.requests.renewal);

    let applied_at = inventory.managed.running.as_ref().filter(|_| is_applied(&cluster.managed, inventory));
    // An apply that failed may have done a part, so going back to the last settings needs one too.
    if applied_at.is_none_or(|applied| schedule.has_passed(applied.at, input.intervals.refresh))
        || inventory.failure(Step::Provision, &Subject::Cluster).is_some()
    {
        schedule.want(&provision::TASK, Subject::Cluster);
    }
    if inventory.is_initialised() {
        authorise::keep_current(cluster, inventory, schedule);
        observe::count_managed_nodes(inventory, schedule);
    }
    let has_reached_goal = is_ready(&cluster.managed, inventory);
    built_in::drop_withdrawn(blueprint, inventory);
    addon::await_blueprint(blueprint, input, schedule);
    poll::keep_current(blueprint, inventory, schedule);
    if inventory.is_initialised() {
        addon::keep_current(blueprint, input, schedule);
    }
    if has_reached_goal && !schedule.is_blocked() { Phase::Ready } else { Phase::Converging }
}

pub fn is_ready(wanted: &Managed, inventory: &Inventory) -> bool {
    let facts = &inventory.managed;
    is_applied(wanted, inventory)
        && facts.admin.is_some()
        && facts.census().is_some_and(|seen| seen.ready == seen.total)
}

fn is_applied(wanted: &Managed, inventory: &Inventory) -> bool {
    inventory.managed.running().is_some_and(|running| running.applied.settings() == wanted.settings())
}
