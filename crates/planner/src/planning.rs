//! One plan from start to end: decide, schedule, check.

use anyhow::{Result, bail};
use keelson_model::{
    blueprint::{Blueprint, BlueprintKind, KubeadmBlueprint},
    spec::SpecKind,
    wait::{Wait, WaitReason},
    work::Subject,
};

use crate::{
    adoption,
    check::check,
    decide::{self, built_in, edits, mesh, orders, repair, setbacks},
    desired::{
        deferrals::Deferrals,
        goal::{self, Goal},
    },
    handover,
    input::Input,
    lifecycle, managed,
    operations::{deletion, restore, rotation},
    output::{Phase, Plan},
    rollout,
    schedule::{Locks, Schedule},
    tasks::{self, addon, provision},
};

/// One decision can call for another, as when a node that is gone makes room for a new one.
const MOST_ROUNDS: usize = 16;

/// A plan that would break an invariant is dropped. In its place comes one that changes nothing, and says why.
pub fn plan(input: &Input) -> Plan {
    let checked = propose(input).and_then(|plan| check(input, &plan).map(|()| plan));
    checked.unwrap_or_else(|violation| refusal(input, &violation))
}

pub(crate) fn refusal(input: &Input, violation: &anyhow::Error) -> Plan {
    let blocker = format!("nothing is changed, since Keelson's own plan is faulty: {violation:#}");
    let remedy = "revert the last edit of the manifest, and report this as a bug in Keelson";
    Plan {
        blueprint: input.blueprint.clone(),
        tasks: Vec::new(),
        obsolete: Vec::new(),
        waits: vec![Wait::new(Subject::Cluster, WaitReason::PlanRefused, blocker, remedy)],
        wake_at: input.now.checked_add(input.intervals.recheck).ok(),
        health_checks: Default::default(),
        phase: Phase::Converging,
    }
}

pub(crate) fn propose(input: &Input) -> Result<Plan> {
    let mut blueprint = input.blueprint.clone();
    let mut schedule = Schedule::new(input, Locks::held_by(input.active, tasks::of));
    let phase = match handover::is_due(input) {
        true => handover::plan(&mut blueprint, input, &mut schedule),
        false => look_after(&mut blueprint, input, &mut schedule)?,
    };
    let obsolete = tasks::obsolete(input, &blueprint);
    Ok(schedule.finish(blueprint, obsolete, phase))
}

fn look_after(blueprint: &mut Blueprint, input: &Input, schedule: &mut Schedule) -> Result<Phase> {
    decide::take_request(blueprint, input)?;
    let phase = if input.spec.paused {
        pause(blueprint, input, schedule)?
    } else if blueprint.managed().is_some() {
        managed::plan(blueprint, input, schedule)
    } else if blueprint.adoption().is_some() && adoption::follow(blueprint, input, schedule)? {
        adoption::plan(blueprint, input, schedule)?
    } else {
        plan_kubeadm(blueprint, input, schedule)?
    };
    provision::show_what_is_left(input, schedule);
    Ok(phase)
}

fn plan_kubeadm(blueprint: &mut Blueprint, input: &Input, schedule: &mut Schedule) -> Result<Phase> {
    let Some(cluster) = blueprint.kubeadm_mut() else { return Ok(Phase::Converging) };
    decide::follow_facts(cluster, input.inventory)?;
    if deletion::awaits_snapshot(cluster, input, schedule) {
        decide::follow_credentials(cluster, input.spec);
        return Ok(Phase::Converging);
    }
    decide_until_settled(cluster, input, schedule)?;
    mesh::revise(cluster, input.inventory);
    built_in::follow_spec(blueprint, input);
    addon::await_blueprint(blueprint, input, schedule);
    let has_reached_goal = lifecycle::advance(blueprint, input, schedule)?;

    let is_empty = blueprint.pools().is_empty() && blueprint.records().next().is_none();
    Ok(if blueprint.is_destroying() && is_empty && input.active.is_empty() {
        Phase::Gone
    } else if has_reached_goal && !schedule.is_blocked() {
        Phase::Ready
    } else {
        Phase::Converging
    })
}

/// Only the waits and tasks of the last round count, since it is the one that saw the final blueprint.
fn decide_until_settled(cluster: &mut KubeadmBlueprint, input: &Input, schedule: &mut Schedule) -> Result<()> {
    let first_schedule = schedule.clone();
    decide_once(cluster, input, schedule)?;
    if Some(&*cluster) == input.blueprint.kubeadm() {
        return Ok(());
    }
    for _ in 1..MOST_ROUNDS {
        let before = cluster.clone();
        *schedule = first_schedule.clone();
        decide_once(cluster, input, schedule)?;
        if *cluster == before {
            return Ok(());
        }
    }
    bail!("its decisions still change after {MOST_ROUNDS} rounds")
}

/// Everything but the next steps: which nodes there are, and what becomes of each.
fn decide_once(cluster: &mut KubeadmBlueprint, input: &Input, schedule: &mut Schedule) -> Result<()> {
    if let Some(spec) = input.spec.kubeadm().filter(|_| !cluster.is_destroying()) {
        cluster.policy = spec.policy.clone();
        restore::follow_requests(cluster, input, schedule)?;
        repair::follow_health(cluster, input, schedule)?;
        orders::follow(cluster, input)?;
        let understaffed = decide::follow_spec(cluster, spec, input, schedule)?;
        rotation::follow(cluster, input, schedule);
        edits::note(cluster, input);
        setbacks::note_casualty(cluster, input);
        setbacks::put_off_blocked_reboots(cluster, input, schedule);
        rollout::take_turns(cluster, input, &understaffed, schedule)?;
        decide::follow_names(cluster, spec, input, schedule);
    }
    decide::follow_credentials(cluster, input.spec);
    decide::settle(cluster, input, schedule)
}

/// A paused cluster gets no task and no decision. It is ready if it needs none.
fn pause(blueprint: &mut Blueprint, input: &Input, schedule: &mut Schedule) -> Result<Phase> {
    // A Bundle that is to leave its objects needs nothing of the cluster.
    blueprint.addons.retain(|_, addon| !(addon.is_leaving && addon.handling.keeps_objects));
    if let Some(cluster) = blueprint.kubeadm_mut() {
        decide::follow_facts(cluster, input.inventory)?;
        deletion::call_off(cluster);
        setbacks::note_casualty(cluster, input);
        repair::hold_all(cluster, input.inventory);
    }
    let is_ready = match (&blueprint.kind, &input.spec.kind) {
        _ if input.removal_requested => false,
        (BlueprintKind::Kubeadm(cluster), SpecKind::Kubeadm(spec)) => {
            let goals = Goal::of_each_pool(cluster, input.inventory);
            goal::is_reached(blueprint, cluster, input.inventory, &goals, &Deferrals::of(input)) && {
                let (mut followed, mut scratch) = (cluster.clone(), schedule.clone());
                decide::follow_spec(&mut followed, spec, input, &mut scratch)?;
                followed == *cluster && !scratch.is_blocked()
            }
        }
        (BlueprintKind::Managed(_), SpecKind::Managed(wanted)) => managed::is_ready(wanted, input.inventory),
        _ => false,
    };
    schedule.wait(paused());
    Ok(if is_ready { Phase::Ready } else { Phase::Converging })
}

pub(crate) fn paused() -> Wait {
    let remedy = "list the cluster in the manifest with `paused: false`";
    Wait::new(Subject::Cluster, WaitReason::Paused, "the cluster is paused", remedy)
}
