//! What may happen to a cluster that someone else has founded, and to the nodes that it came with.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use keelson_model::{
    blueprint::{Adoption, KubeadmBlueprint},
    names::StackId,
    work::Step,
};

use crate::{input::Input, output::Plan};

pub fn check(input: &Input, plan: &Plan) -> Result<()> {
    let Some((before, after)) = input.blueprint.kubeadm().zip(plan.blueprint.kubeadm()) else { return Ok(()) };
    ensure!(before.is_inherited == after.is_inherited, "it would forget who founded the cluster");
    check_phase(input, before.adoption, after.adoption)?;
    if !after.is_inherited {
        return Ok(());
    }
    if let Some(phase) = after.adoption {
        ensure!(
            after.operation.is_none() && after.nodes().all(|(_, node)| node.is_inherited && node.is_wanted()),
            "it would add, remove or upgrade a node before the adoption is committed"
        );
        let stray = plan.tasks.iter().find(|work| !belongs_to(phase, work.step));
        ensure!(stray.is_none(), "it would start a step that is no part of the adoption: {stray:?}");
    }
    check_inherited_nodes(input, before, after, plan)
}

fn check_phase(input: &Input, before: Option<Adoption>, after: Option<Adoption>) -> Result<()> {
    let is_allowed = match (before, after) {
        _ if before == after => true,
        (None | Some(Adoption::Aborting), _) => false,
        (Some(Adoption::Committing), after) => after.is_none(),
        (Some(before), Some(Adoption::Committing)) => {
            matches!(before, Adoption::Checking(_)) && input.spec.requests.commit.is_some()
        }
        (Some(_), after) => after.is_some(),
    };
    ensure!(is_allowed, "it would take the adoption from {before:?} to {after:?}");
    Ok(())
}

fn belongs_to(phase: Adoption, step: Step) -> bool {
    match phase {
        Adoption::Converting | Adoption::Trial | Adoption::Checking(_) => matches!(
            step,
            Step::Provision
                | Step::Enrol
                | Step::Prepare
                | Step::Connect
                | Step::ExtendCertificate
                | Step::Snapshot
                | Step::Observe
        ),
        Adoption::Committing => {
            matches!(step, Step::Configure | Step::CommitAdoption | Step::ConfigureBalancer | Step::Observe)
        }
        Adoption::Aborting => step == Step::GiveBack,
    }
}

/// No init, join, reset or cleaning reaches an inherited node that stays. Only a restore takes its etcd away.
fn check_inherited_nodes(
    input: &Input,
    before: &KubeadmBlueprint,
    after: &KubeadmBlueprint,
    plan: &Plan,
) -> Result<()> {
    let later = BTreeMap::from_iter(after.nodes().map(|(_, node)| (&node.name, node)));
    for (_, old) in before.nodes() {
        let new = later.get(&old.name).filter(|new| new.incarnation == old.incarnation);
        ensure!(
            new.is_none_or(
                |new| (new.is_inherited, new.inherited_machine()) == (old.is_inherited, old.inherited_machine())
            ),
            "it would forget where {} is from",
            old.name
        );
    }
    for (pool, node) in after.nodes() {
        // Such a state destroys each machine that its job does not list as staying, once none stays.
        let is_in_copy = pool.stack_of(node).is_some_and(StackId::is_inherited);
        ensure!(is_in_copy == node.inherited_machine().is_some(), "it would mistake whose machine {} is", node.name);
    }
    for work in &plan.tasks {
        ensure!(work.step != Step::Init, "it would found an adopted cluster anew");
        for node in work.nodes().filter_map(|name| later.get(name)).filter(|node| node.is_inherited) {
            let is_allowed = match work.step {
                Step::Join => input.inventory.of(node).member.stopped.is_some(),
                Step::Reset | Step::Release | Step::DeleteNode => node.is_removing(),
                _ => true,
            };
            ensure!(is_allowed, "the step \"{}\" would reach the inherited node {}", work.step, node.name);
        }
    }
    Ok(())
}
