//! Takes up what users ask for by hand, and decides when a restore has begun for good and when it is over.
//!
//! Nothing is stopped until one control node has unpacked the snapshot.

use jiff::SignedDuration;
use keelson_model::{
    blueprint::{Blueprint, Fate, Node, Retirement},
    inventory::Inventory,
    spec::Role,
    work::{Step, Subject, WaitReason},
};

use crate::{Input, schedule::Schedule};

/// A restore that cannot begin must not spring on a cluster that has been mended since.
const PATIENCE: SignedDuration = SignedDuration::from_mins(30);
/// Outlasts a reboot. It is less than repair allows, since the user waits with no control plane.
const UNREACHABLE_FOR: SignedDuration = SignedDuration::from_mins(2);

pub fn follow_requests(blueprint: &mut Blueprint, input: &Input, schedule: &mut Schedule) {
    let (asked, inventory) = (&input.spec.requests, input.inventory);
    blueprint.requests.renewal = blueprint.requests.renewal.max(asked.renewal);
    blueprint.requests.snapshot = blueprint.requests.snapshot.max(asked.snapshot);
    if asked.restore.as_ref().map(|new| new.at) > blueprint.requests.restore.as_ref().map(|old| old.at) {
        (blueprint.requests.restore, blueprint.restoring_since) = (asked.restore.clone(), Some(input.now));
    }
    let Some((request, since)) = blueprint.restore().cloned().zip(blueprint.restoring_since) else { return };
    let snapshot = inventory.snapshots.iter().find(|snapshot| snapshot.value.name == request.value);
    let has_begun = founder(blueprint, inventory).is_some();
    let is_stopped = blueprint.control_nodes().any(|(_, node)| inventory.of(node).dissolved > inventory.restored);
    let has_lapsed = !has_begun && !is_stopped && schedule.has_passed(since, PATIENCE);
    let Some(snapshot) = snapshot.filter(|_| inventory.restored < Some(request.at) && !has_lapsed) else {
        blueprint.restoring_since = None;
        return;
    };
    let blocker = format!("etcd is being restored from snapshot {}", request.value);
    schedule.wait(
        Subject::Cluster,
        WaitReason::Restoring,
        blocker,
        "wait; a static control node that is down must leave the manifest",
    );
    if has_begun {
        blueprint.version = snapshot.value.version.clone();
        give_up_on_the_unreachable(blueprint, inventory, schedule);
    }
}

/// The node that has unpacked the snapshot.
pub fn founder<'a>(blueprint: &'a Blueprint, inventory: &Inventory) -> Option<&'a Node> {
    let request = blueprint.restore()?.at;
    let mut controls = blueprint.control_nodes().map(|(_, node)| node);
    controls.find(|node| node.fate == Fate::Keep && inventory.of(node).staged == Some(request))
}

/// Old members that came back could form a quorum of their own, so a machine that does not answer is destroyed.
fn give_up_on_the_unreachable(blueprint: &mut Blueprint, inventory: &Inventory, schedule: &mut Schedule) {
    let founder = founder(blueprint, inventory).map(|founder| founder.name.clone());
    let controls = blueprint.pools.iter_mut().filter(|pool| pool.role == Role::Control);
    let others = controls.flat_map(|pool| &mut pool.nodes).filter(|node| Some(&node.name) != founder.as_ref());
    for node in others.filter(|node| node.fate != Fate::Remove) {
        let stop = inventory.setback(Step::Dissolve, &(&node.name).into());
        let is_unreachable = stop.is_some_and(|stop| {
            stop.unreachable_since.is_some_and(|since| stop.at.duration_since(since) >= UNREACHABLE_FOR)
        });
        let facts = inventory.of(node);
        let data = match &facts.claims {
            // A static host keeps its disks when it leaves.
            _ if node.host().is_some() => None,
            Some(claims) => (!claims.is_empty()).then(|| format!("has the only copy of {claims}")),
            None => facts.joined.then(|| "nobody has seen whether it has volumes".to_owned()),
        };
        match data {
            Some(data) if is_unreachable && !facts.left_etcd => {
                let way_out = "start the machine; or save its disks, and delete it at the provider";
                let blocker = format!("it cannot be stopped, and {data}");
                schedule.wait((&node.name).into(), WaitReason::VolumesHeld, blocker, way_out);
            }
            Some(_) => {}
            None if node.fate != Fate::Keep => node.fate = Fate::Remove,
            None if is_unreachable && node.host().is_none() => {
                node.fate = Fate::Remove;
                blueprint.departures.insert(node.name.clone(), Retirement::Failed);
            }
            None => {}
        }
    }
}
