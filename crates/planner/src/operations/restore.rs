//! Takes up what users ask for by hand, and moves a restore through its phases.

use anyhow::Result;
use jiff::SignedDuration;
use keelson_model::{
    blueprint::{KubeadmBlueprint, Node, Operation, RestorePhase, Retirement, lifecycle::Event},
    inventory::Inventory,
    names::NodeName,
    spec::Role,
    wait::{Wait, WaitReason},
    work::{Step, Subject},
};

use crate::{
    desired::{
        control_plane::{awaits_stop, restoring_node},
        death,
    },
    input::Input,
    schedule::Schedule,
};

/// A restore that cannot begin must not spring on a cluster that has been mended since.
const LAPSES_AFTER: SignedDuration = SignedDuration::from_mins(30);
/// Outlasts a reboot. It is less than repair allows, since the user waits with no control plane.
const UNREACHABLE_FOR: SignedDuration = SignedDuration::from_mins(2);

pub fn follow_requests(cluster: &mut KubeadmBlueprint, input: &Input, schedule: &mut Schedule) -> Result<()> {
    let (asked, inventory) = (&input.spec.requests, input.inventory);
    cluster.requests.renewal = cluster.requests.renewal.max(asked.renewal);
    cluster.requests.snapshot = cluster.requests.snapshot.max(asked.snapshot);
    if asked.restore.as_ref().map(|new| new.at) > cluster.requests.restore.as_ref().map(|old| old.at) {
        cluster.requests.restore.clone_from(&asked.restore);
        cluster.operation = Some(Operation::Restore { since: input.now, phase: RestorePhase::Unpacking });
    }
    let (Some(Operation::Restore { since, .. }), Some(request)) = (cluster.operation, cluster.restore().cloned())
    else {
        return Ok(());
    };
    let snapshot = inventory.snapshots.iter().find(|snapshot| snapshot.value.name == request.value);
    let unpacked_on = restoring_node(cluster, inventory).map(|node| node.name.clone());
    let is_stopped = cluster.control_nodes().any(|(_, node)| inventory.of(node).member.stopped > inventory.restored);
    let has_lapsed = unpacked_on.is_none() && !is_stopped && schedule.has_passed(since, LAPSES_AFTER);
    let Some(snapshot) = snapshot.filter(|_| inventory.restored < Some(request.at) && !has_lapsed) else {
        cluster.operation = None;
        return Ok(());
    };
    let blocker = format!("etcd is being restored from snapshot {}", request.value);
    let remedy = "wait; a static control node that is down must leave the manifest";
    schedule.wait(Wait::new(Subject::Cluster, WaitReason::Restoring, blocker, remedy));
    let phase = match unpacked_on {
        None => RestorePhase::Unpacking,
        Some(name) => {
            cluster.version = snapshot.value.version.clone();
            give_up_on_the_unreachable(cluster, &name, inventory, schedule)?;
            match cluster.control_nodes().all(|(_, node)| is_out_of_the_way(cluster, node, inventory)) {
                true => RestorePhase::Starting,
                false => RestorePhase::Stopping,
            }
        }
    };
    cluster.operation = Some(Operation::Restore { since, phase });
    Ok(())
}

/// Whether the control node can no longer run a member of the old etcd.
fn is_out_of_the_way(cluster: &KubeadmBlueprint, node: &Node, inventory: &Inventory) -> bool {
    if !node.is_removing() {
        return !awaits_stop(cluster, node, inventory);
    }
    let removal = &inventory.of(node).removal;
    let is_cleaned = removal.reset || !node.lifecycle.join_planned() || inventory.has_failed(Step::Reset, node);
    removal.released || (node.host().is_some() && is_cleaned)
}

/// Old members that came back could form a quorum of their own, so a machine that does not answer is destroyed.
fn give_up_on_the_unreachable(
    cluster: &mut KubeadmBlueprint,
    unpacked_on: &NodeName,
    inventory: &Inventory,
    schedule: &mut Schedule,
) -> Result<()> {
    let controls = cluster.pools.iter_mut().filter(|pool| pool.role == Role::Control).flat_map(|pool| &mut pool.nodes);
    for node in controls.filter(|node| !node.is_removing()) {
        // Its task may be about to end the restore, with this node as etcd's only member.
        if schedule.is_running(Step::RestoreEtcd, &node.subject()) {
            continue;
        }
        let attempt = match node.name == *unpacked_on {
            // It may fall silent at any step. Once it is gone, another node fetches the snapshot.
            true => death::unreachable(node, inventory),
            false => inventory.failure(Step::StopControlPlane, &node.subject()),
        };
        let is_unreachable = attempt.is_some_and(|last| {
            let time = last.unreachable_since().map(|since| last.at.duration_since(since).min(last.time_failing));
            time >= Some(UNREACHABLE_FOR)
        });
        let facts = inventory.of(node);
        let data = match &facts.member.claims {
            // A static host keeps its disks when it leaves.
            _ if node.host().is_some() => None,
            // A control node has no disk that outlasts its machine.
            _ if facts.removal.is_missing => None,
            Some(claims) => (!claims.is_empty()).then(|| format!("has the only copy of {claims}")),
            None => facts.member.joined.then(|| "nobody has seen whether it has volumes".to_owned()),
        };
        match data {
            Some(data) if is_unreachable && !facts.removal.left_etcd => {
                let remedy = "start the machine; or save its disks, and delete it at the provider";
                let blocker = format!("it cannot be stopped, and {data}");
                schedule.wait(Wait::new(node.subject(), WaitReason::VolumesHeld, blocker, remedy));
            }
            None if !node.is_wanted() || (is_unreachable && node.host().is_none()) => {
                node.transition(Event::Abandon(Some(Retirement::Failed)))?;
            }
            Some(_) | None => {}
        }
    }
    Ok(())
}
