//! Takes a running cluster over. Until that has ended, no node comes or goes, and no other edit reaches the cluster.

use std::collections::BTreeSet;

use anyhow::Result;
use jiff::SignedDuration;
use keelson_model::{
    blueprint::{Adoption, Blueprint, KubeadmBlueprint, Node},
    inventory::Inventory,
    names::ClusterId,
    policy::Requests,
    spec::{KubeadmSpec, PoolSpec, Role},
    wait::{Wait, WaitReason},
    work::{Subject, name_some},
};

use crate::{
    decide::{self, mesh},
    desired::{goal::Goal, mesh::applied},
    input::Input,
    operations::deletion,
    output::Phase,
    rollout,
    schedule::Schedule,
    tasks::{
        commit_adoption, configure, configure_balancer, connect, enrol, extend_certificate, give_back, observe,
        pass::Pass, prepare, provision, snapshot,
    },
};

/// Moves the adoption to its next phase. Returns false once it is over, and the cluster is like any other.
pub fn follow(blueprint: &mut Blueprint, input: &Input, schedule: &mut Schedule) -> Result<bool> {
    let Some(cluster) = blueprint.kubeadm_mut() else { return Ok(false) };
    if cluster.pools.is_empty() {
        decide::inherit_nodes(cluster, input, schedule)?;
    }
    decide::follow_facts(cluster, input.inventory)?;
    decide::follow_credentials(cluster, input.spec);
    if let Some(spec) = input.spec.kubeadm() {
        follow_settings(cluster, spec, input);
    }
    mesh::revise(cluster, input.inventory);
    cluster.adoption = cluster.adoption.and_then(|phase| next_phase(phase, cluster, input, schedule));
    if let (Some(Adoption::Committing), Some(spec)) = (cluster.adoption, input.spec.kubeadm()) {
        // Only now, so that an edit which drops a foreign flag is shown as one that waits.
        cluster.control_plane = spec.control_plane.clone();
    }
    if cluster.adoption.is_none() {
        // A restore or a reboot that was asked for during the trial must not spring on the cluster now.
        cluster.requests = Requests { renewal: cluster.requests.renewal, ..input.spec.requests.clone() };
    }
    Ok(cluster.adoption.is_some())
}

/// These may be what a step of the adoption fails on.
fn follow_settings(cluster: &mut KubeadmBlueprint, spec: &KubeadmSpec, input: &Input) {
    cluster.policy = spec.policy.clone();
    cluster.api_front = spec.api_front.clone();
    cluster.node_settings.proxy.clone_from(&spec.node_settings.proxy);
    cluster.requests.snapshot = cluster.requests.snapshot.max(input.spec.requests.snapshot);
    decide::move_endpoint(cluster, input.inventory);
}

fn next_phase(phase: Adoption, cluster: &KubeadmBlueprint, input: &Input, schedule: &mut Schedule) -> Option<Adoption> {
    let (asked, inventory) = (&input.spec.requests, input.inventory);
    let is_committed = || {
        staying_control_nodes(cluster, input).iter().all(|node| commit_adoption::is_done(node, inventory))
            && next_balancer(cluster, input).is_none()
    };
    let is_checked = |since| {
        inventory.observed_at >= Some(since)
            && provision::unchecked_states(input.blueprint, inventory, Some(since)).is_empty()
            && cluster.nodes().all(|(_, node)| enrol::has_run_since(node, inventory, Some(since)))
    };
    // A deletion that waits for deletionProtection would give the hosts back now, and wipe them after a commit.
    let may_commit = asked.commit.is_some() && !input.removal_requested;
    Some(match phase {
        Adoption::Committing if is_committed() => return None,
        Adoption::Committing | Adoption::Aborting => phase,
        // Nothing of the cluster is Keelson's to destroy yet.
        _ if asked.abort.is_some() || deletion::is_due(input, schedule) => Adoption::Aborting,
        Adoption::Converting if !is_converted(cluster, inventory) => phase,
        Adoption::Converting | Adoption::Trial | Adoption::Checking(_) if !may_commit => Adoption::Trial,
        Adoption::Converting | Adoption::Trial => Adoption::Checking(input.now),
        Adoption::Checking(since) if is_checked(since) && is_converted(cluster, inventory) => Adoption::Committing,
        Adoption::Checking(_) => phase,
    })
}

/// A node that dies during the commit can be taken out of the manifest, and then holds nothing up.
fn is_listed(node: &Node, input: &Input) -> bool {
    let Some(spec) = input.spec.kubeadm() else { return true };
    let mut hosts = spec.pools.iter().flat_map(PoolSpec::hosts);
    let mut machines = spec.inherited.pools.iter().flat_map(|pool| &pool.nodes);
    match node.host_endpoint() {
        Some(endpoint) => hosts.any(|host| host.ssh.endpoint == endpoint),
        None => spec.adopt.is_none() || machines.any(|machine| machine.name == node.name),
    }
}

fn staying_control_nodes<'a>(cluster: &'a KubeadmBlueprint, input: &Input) -> Vec<&'a Node> {
    let (staying, dropped): (Vec<_>, Vec<_>) =
        cluster.control_nodes().map(|(_, node)| node).partition(|node| is_listed(node, input));
    if staying.is_empty() { dropped } else { staying }
}

/// The first node that still runs Claudie's Envoy, whose backends would go stale when a node comes or goes.
fn next_balancer<'a>(cluster: &'a KubeadmBlueprint, input: &Input) -> Option<&'a Node> {
    let mut nodes = cluster.pools_of(Role::Balancer).flat_map(|pool| &pool.nodes);
    nodes.find(|node| !input.inventory.of(node).has_started() && is_listed(node, input))
}

fn is_set_up(goal: &Goal, node: &Node, cluster: &KubeadmBlueprint, inventory: &Inventory) -> bool {
    let facts = inventory.of(node);
    goal.is_prepared(facts)
        && applied(node, inventory) == cluster.mesh.revision
        && (goal.pool.role != Role::Control || goal.is_certified(facts))
}

/// Whether a kubelet may be converted: every node can reach the API through its proxy, and etcd is saved.
fn is_ready_to_convert(cluster: &KubeadmBlueprint, inventory: &Inventory) -> bool {
    let is_pool_set_up = |goal: &Goal| goal.pool.nodes.iter().all(|node| is_set_up(goal, node, cluster, inventory));
    Goal::of_each_pool(cluster, inventory).iter().all(is_pool_set_up)
        && (cluster.policy.snapshots_kept == 0 || !inventory.snapshots.is_empty())
        && inventory.observed_at.is_some()
}

fn is_converted(cluster: &KubeadmBlueprint, inventory: &Inventory) -> bool {
    is_ready_to_convert(cluster, inventory) && unconverted(cluster, inventory).next().is_none()
}

fn unconverted<'a>(cluster: &'a KubeadmBlueprint, inventory: &'a Inventory) -> impl Iterator<Item = &'a Node> {
    cluster.members().map(|(_, node)| node).filter(|node| {
        let facts = inventory.of(node);
        facts.host.awaits_restart || !facts.health.is_ready() || !node.lifecycle.is_in_service()
    })
}

/// The steps of the phase that `follow` has chosen.
pub fn plan(blueprint: &mut Blueprint, input: &Input, schedule: &mut Schedule) -> Result<Phase> {
    let Some(cluster) = blueprint.kubeadm_mut() else { return Ok(Phase::Converging) };
    let is_reversible = !matches!(cluster.adoption, Some(Adoption::Committing | Adoption::Aborting));
    if is_reversible && is_ready_to_convert(cluster, input.inventory) {
        let was_converted = is_converted(cluster, input.inventory);
        rollout::take_turns(cluster, input, &BTreeSet::new(), schedule)?;
        if !was_converted && is_converted(cluster, input.inventory) && !follow(blueprint, input, schedule)? {
            return Ok(Phase::Converging);
        }
    }
    let Some((cluster, phase)) = blueprint.kubeadm().zip(blueprint.adoption()) else { return Ok(Phase::Converging) };
    let goals = Goal::of_each_pool(cluster, input.inventory);
    let mut pass = Pass::new(blueprint, cluster, input, &goals, schedule);
    match phase {
        Adoption::Converting | Adoption::Trial => convert(&mut pass, &goals),
        Adoption::Checking(since) => {
            provision::has_inherited_states(&mut pass, Some(since));
            cluster.nodes().for_each(|(_, node)| _ = enrol::is_done(&mut pass, node, Some(since)));
            if input.inventory.observed_at < Some(since) {
                pass.schedule.want(&observe::TASK, Subject::Cluster);
            }
            convert(&mut pass, &goals);
        }
        Adoption::Committing => commit(&mut pass, &goals),
        Adoption::Aborting => {
            give_back::want(&mut pass);
            // The plan that lets go of the cluster may follow no result.
            schedule.has_passed(input.now, SignedDuration::from_secs(1));
        }
    }
    let wait = explain(phase, &blueprint.id, cluster, input, schedule)?;
    schedule.wait(wait);
    let is_at_rest = phase == Adoption::Trial && is_converted(cluster, input.inventory) && !schedule.is_blocked();
    Ok(if is_at_rest { Phase::Ready } else { Phase::Converging })
}

/// Each stage waits for all nodes, so that no host gets more than its claim before every one has been checked.
fn convert(pass: &mut Pass, goals: &[Goal]) {
    let (cluster, inventory) = (pass.cluster, pass.inventory);
    let nodes = || goals.iter().flat_map(|goal| goal.pool.nodes.iter().map(move |node| (goal, node)));
    if !provision::has_inherited_states(pass, None)
        || nodes().filter(|(_, node)| !enrol::is_done(pass, node, None)).count() > 0
    {
        return;
    }
    nodes().for_each(|(goal, node)| prepare::keep_current(pass, goal, node));
    if nodes().any(|(_, node)| inventory.of(node).host.prepared.is_none()) {
        return;
    }
    for (goal, node) in nodes() {
        connect::is_done(pass, node);
        if goal.pool.role == Role::Control {
            extend_certificate::keep_current(pass, goal, node);
        }
    }
    let serves_proxy = |node: &Node| applied(node, inventory) > 0 && inventory.of(node).member.certified.is_some();
    if cluster.control_nodes().all(|(_, node)| serves_proxy(node)) {
        observe::keep_current(pass);
        pass.has_reached_goal = true;
        snapshot::keep_current(pass);
        rollout::waits::explain(pass);
    }
}

/// kubeadm's configuration loses the foreign flags only once every control node has them from the manifest. The load
/// balancers come last, when nothing in the cluster reaches the API through them.
fn commit(pass: &mut Pass, goals: &[Goal]) {
    let (staying, inventory) = (staying_control_nodes(pass.cluster, pass.input), pass.inventory);
    let stays = |node: &Node| staying.iter().any(|other| other.name == node.name);
    pass.api_servers.retain(|node| stays(node));
    let controls = goals.iter().filter(|goal| goal.pool.role == Role::Control);
    let controls = controls.flat_map(|goal| goal.pool.nodes.iter().map(move |node| (goal, node)));
    let controls = Vec::from_iter(controls.filter(|(_, node)| stays(node)));
    controls.iter().for_each(|(goal, node)| configure::keep_current(pass, goal, node));
    if controls.iter().all(|(goal, node)| goal.is_configured(inventory.of(node))) {
        for (_, node) in controls.iter().filter(|(_, node)| !commit_adoption::is_done(node, inventory)) {
            pass.schedule.want(&commit_adoption::TASK, node.subject());
        }
    }
    let is_control_plane_done = controls.iter().all(|(_, node)| commit_adoption::is_done(node, inventory));
    if let Some(node) = next_balancer(pass.cluster, pass.input).filter(|_| is_control_plane_done) {
        pass.schedule.want(&configure_balancer::TASK, node.subject());
    }
    observe::keep_current(pass);
}

fn explain(
    phase: Adoption,
    id: &ClusterId,
    cluster: &KubeadmBlueprint,
    input: &Input,
    schedule: &Schedule,
) -> Result<Wait> {
    let adopting = |blocker: &str, remedy: &str| Wait::new(Subject::Cluster, WaitReason::Adopting, blocker, remedy);
    let way_back = format!("wait, or undo it with `keelson adopt abort {id}`");
    Ok(match phase {
        Adoption::Converting => {
            let left = name_some(unconverted(cluster, input.inventory).map(|node| &node.name));
            let left = if left.is_empty() { "the last checks" } else { &left };
            adopting(&format!("the cluster is being adopted, which waits for {left}"), &way_back)
        }
        Adoption::Trial if input.removal_requested => {
            let remedy = format!("run `keelson adopt abort {id}`, which leaves the cluster running");
            adopting("the cluster has left its manifest, so its adoption cannot be committed", &remedy)
        }
        Adoption::Trial if has_edit(cluster, input, schedule)? => held_edit(id),
        Adoption::Trial => {
            let blocker = "the cluster is adopted on trial, so it is not upgraded, repaired or certified";
            let remedy = format!("run `keelson adopt commit {id}`, or `keelson adopt abort {id}`");
            Wait::new(Subject::Cluster, WaitReason::OnTrial, blocker, remedy)
        }
        Adoption::Checking(_) => adopting("before the commit, every node must be ready and unchanged", &way_back),
        Adoption::Committing => adopting(
            "the control nodes, and then any load balancers, take the manifest's settings, one at a time",
            "wait; correct `controlPlane` if a program refuses them, or take a dead node out of the manifest. A dead \
             machine goes from `adopt.pools` alone: leave its pool's `count` as it is",
        ),
        Adoption::Aborting => adopting("the adoption is being undone, one node at a time", "wait"),
    })
}

/// Whether the manifest asks for other nodes, another version or other settings than the cluster was adopted with.
fn has_edit(cluster: &KubeadmBlueprint, input: &Input, schedule: &Schedule) -> Result<bool> {
    let Some(spec) = input.spec.kubeadm() else { return Ok(true) };
    let mut followed = cluster.clone();
    decide::follow_spec(&mut followed, spec, input, &mut schedule.clone())?;
    Ok(followed != *cluster || spec.version != cluster.version)
}

pub fn held_edit(id: &ClusterId) -> Wait {
    let remedy = format!("run `keelson adopt commit {id}`, or revert the edit");
    Wait::new(Subject::Cluster, WaitReason::Adopting, "an edit waits for the commit of the adoption", remedy)
}
