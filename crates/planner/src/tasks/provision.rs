//! Makes a stack's machines, or a managed cluster, match the blueprint.

use std::{collections::BTreeSet, net::Ipv4Addr};

use jiff::{SignedDuration, Timestamp};
use keelson_model::{
    Digest,
    blueprint::Blueprint,
    infrastructure::{ManagedJob, ProvisionJob, TofuAction},
    inventory::{Inventory, Machine},
    managed::{ManagedFinding, Running},
    names::StackId,
    report::{Finding, NodeFinding},
    wait::{Wait, WaitReason},
    work::{Step, Subject, Worker, name_some},
};

use super::{
    context::AnyJob,
    kind::{Lock, TaskKind},
    pass::Pass,
};
use crate::{
    desired::{death, firewall},
    input::Input,
    schedule::Schedule,
};

pub static TASK: TaskKind = TaskKind {
    job: |context, work| context.for_tofu(work),
    expected,
    outlasts_deletion: true,
    ..TaskKind::new(Step::Provision, Worker::Terraformer, Lock::TofuState)
};

const REFRESH_WHILE_FAILING: SignedDuration = SignedDuration::from_mins(2);

pub fn keep_current(pass: &mut Pass) {
    let (cluster, inventory) = (pass.cluster, pass.inventory);
    for pool in &cluster.pools {
        let unmade = pool.wanted_nodes().filter(|node| inventory.endpoint(node).is_none());
        let growing = Vec::from_iter(unmade.filter_map(|node| pool.stack_of(node)));
        // A pool that was refused backs off by itself, so the others of its stack go on.
        if !growing.is_empty() && pass.schedule.may_try(&TASK, &Subject::Pool(pool.id.clone())) {
            pass.unfinished_stacks.extend(growing);
        }
        if !(cluster.is_destroying() || firewall::is_current(cluster, inventory, pool)) {
            pass.unfinished_stacks.extend(pool.stacks().into_iter().filter(|stack| !stack.is_inherited()));
        }
        let outdated = name_some(firewall::outdated_machines(cluster, pool));
        if !outdated.is_empty() {
            let blocker =
                format!("Claudie has made {outdated}, so the present ports, sources and tags do not reach them");
            let remedy = "run `keelson node replace` for each";
            pass.schedule.wait(Wait::new(Subject::Pool(pool.id.clone()), WaitReason::Drifted, blocker, remedy));
        }
    }
    // A machine that does not answer may have vanished or changed its address.
    let suspects = cluster.nodes().filter(|(pool, node)| death::may_be_gone(pool, node, inventory));
    let suspected = BTreeSet::from_iter(suspects.filter_map(|(pool, node)| pool.stack_of(node)));
    for stack in pass.blueprint.stacks() {
        let mut refresh = pass.input.intervals.refresh;
        if suspected.contains(stack) || inventory.failure(TASK.step, &Subject::Stack(stack.clone())).is_some() {
            refresh = refresh.min(REFRESH_WHILE_FAILING);
        }
        let checked_at = inventory.provisioned_at.get(stack).filter(|_| !cluster.is_destroying());
        if pass.unfinished_stacks.contains(stack) || checked_at.is_some_and(|at| pass.schedule.has_passed(*at, refresh))
        {
            let mut nodes = cluster.nodes().filter(|(pool, node)| pool.stack_of(node) == Some(stack));
            if nodes.all(|(_, node)| node.is_removing()) {
                pass.schedule.want_deletion(&TASK, Subject::Stack(stack.clone()));
            } else {
                pass.schedule.want(&TASK, Subject::Stack(stack.clone()));
            }
        }
    }
}

/// The copies of Claudie's states that have not been stored and compared with the provider since then, or ever.
pub fn unchecked_states<'a>(
    blueprint: &'a Blueprint,
    inventory: &Inventory,
    since: Option<Timestamp>,
) -> Vec<&'a StackId> {
    let is_unchecked = |stack: &&StackId| inventory.provisioned_at.get(*stack).is_none_or(|at| Some(*at) < since);
    blueprint.stacks().into_iter().filter(is_unchecked).collect()
}

/// It asks for the step if the answer is no.
pub fn has_inherited_states(pass: &mut Pass, since: Option<Timestamp>) -> bool {
    let unchecked = unchecked_states(pass.blueprint, pass.inventory, since);
    unchecked.iter().for_each(|stack| _ = pass.schedule.want(&TASK, Subject::Stack((*stack).clone())));
    unchecked.is_empty()
}

/// Shows what the terraformer has found at providers, and has left as it is.
pub fn show_what_is_left(input: &Input, schedule: &mut Schedule) {
    let blueprint = input.blueprint;
    for (stack, left) in &input.inventory.left_alone {
        let subject = match blueprint.records().any(|(records, _)| records == stack) {
            _ if blueprint.managed().is_some() => Subject::Cluster,
            true => Subject::Records(stack.clone()),
            false => Subject::Stack(stack.clone()),
        };
        if !left.drift.is_empty() {
            let blocker = format!("left as the provider has it: {}", left.drift.join("; "));
            let remedy = "none is needed; to end this notice, change it back there, or put it in the manifest";
            schedule.wait(Wait::new(subject.clone(), WaitReason::Drifted, blocker, remedy));
        }
        if let Some(leftovers) = left.leftovers.as_ref().filter(|found| Some(found.at) > input.spec.requests.checked) {
            let request = format!("checked.keelson.io/{}={}", blueprint.id, leftovers.at);
            let remedy =
                format!("delete those that no node uses at the provider, then annotate the manifest with {request}");
            schedule.wait(Wait::new(subject, WaitReason::LeftBehind, &*leftovers.value, remedy));
        }
    }
}

fn expected(job: &AnyJob) -> Vec<Finding> {
    match job.tofu().map(|job| (&job.stack, &job.action)) {
        Some((stack, TofuAction::Provision(job))) => {
            let released =
                job.remove.values().map(|machine| Finding::Node(machine.node.clone(), NodeFinding::Released));
            let own = of_machines(job).filter(|_| !stack.is_inherited());
            own.chain(released).chain([Finding::Provisioned(stack.clone())]).collect()
        }
        Some((_, TofuAction::Manage(job))) => vec![Finding::Managed(of_managed(job))],
        _ => Vec::new(),
    }
}

fn of_machines(job: &ProvisionJob) -> impl Iterator<Item = Finding> {
    let made = job.machines.iter().map(|(name, wanted)| {
        let address = wanted.address.clone().unwrap_or_else(|| made_up_address(name).to_string());
        let machine = Machine { id: name.clone(), address, ssh_port: 22, ..Machine::default() };
        Finding::Node(wanted.node.clone(), NodeFinding::Machine(machine))
    });
    let opened = job.pools.iter().map(|(id, pool)| Finding::Pool(id.clone(), pool.opened()));
    made.chain(opened)
}

/// In 198.18.0.0/15, which is set aside for tests.
fn made_up_address(machine: &str) -> Ipv4Addr {
    let host = u32::from_str_radix(Digest::of(machine).short(), 16).unwrap_or_default() % (1 << 17);
    Ipv4Addr::from_bits(Ipv4Addr::new(198, 18, 0, 0).to_bits() + host)
}

fn of_managed(job: &ManagedJob) -> ManagedFinding {
    if job.is_deletion {
        return ManagedFinding::Destroyed;
    }
    ManagedFinding::Running(Running {
        applied: Box::new(job.managed.clone()),
        endpoint: String::new(),
        ca_certificate: String::new(),
        version: job.managed.cluster.version.clone(),
    })
}
