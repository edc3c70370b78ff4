use jiff::SignedDuration;
use keelson_model::{report::NodeFinding, wait::WaitReason, work::Step};
use keelson_planner::Phase;
use serde_json::{Value, json};

use crate::world::{CLUSTER, COMPUTE, CONTROL, Manifest, World, done, failing, reasons};

fn older(upgrade: Value) -> Manifest {
    Manifest::new().set(CLUSTER, "version", "1.33.4").set(COMPUTE, "upgrade", upgrade)
}

fn newer(manifest: &Manifest) -> Manifest {
    manifest.set(CLUSTER, "version", "1.34.3")
}

fn versions(world: &World, pool: &str) -> Vec<u64> {
    world.nodes(pool).iter().map(|node| world.inventory.of(node).member.version.as_ref().unwrap().minor()).collect()
}

/// The workers that take pods, and all their machines.
fn workers(world: &World) -> (usize, usize) {
    let nodes = world.nodes("compute");
    (
        nodes.iter().filter(|node| node.is_intact() && world.inventory.of(node).member.labelled().is_some()).count(),
        nodes.len(),
    )
}

#[test]
fn a_snapshot_comes_first_then_control_nodes_one_at_a_time_then_workers() {
    let manifest = older(json!(null)).set(CONTROL, "count", 3);
    let mut world = World::built(&manifest);
    assert_eq!(world.apply(&newer(&manifest)).settle().phase, Phase::Ready);
    let nodes = ["control-01", "control-02", "control-03", "compute-01", "compute-02"];
    let each = nodes.iter().flat_map(|node| ["drain", "upgrade", "label"].map(|step| format!("{step} {node}")));
    let expected: Vec<_> = ["snapshot the cluster".to_owned()].into_iter().chain(each).collect();
    assert_eq!(world.story_of(&[Step::Snapshot, Step::Drain, Step::Upgrade, Step::Label, Step::Provision]), expected);
}

#[test]
fn new_control_machines_and_a_new_version_in_one_edit_come_one_after_the_other() {
    let manifest = older(json!(null));
    let mut world = World::built(&manifest);
    assert_eq!(world.apply(&newer(&manifest).set(CONTROL, "serverType", "larger")).settle().phase, Phase::Ready);
    assert_eq!((versions(&world, "control"), versions(&world, "compute")), (vec![34], vec![34, 34]));
}

#[test]
fn nothing_is_upgraded_without_its_snapshot() {
    let mut world = World::built(&older(json!(null)));
    world.apply(&newer(&older(json!(null)))).settle_with(failing(Step::Snapshot, ""));
    assert_eq!(world.story(), ["snapshot the cluster"]);
}

#[test]
fn a_failed_node_halts_the_rollout_and_is_named() {
    let manifest = older(json!(null)).set(COMPUTE, "count", 3);
    let mut world = World::built(&manifest);
    let second = world.nodes("compute")[1].name.to_string();
    let fails = |step, node: &str| failing(Step::Upgrade, "-02")(step, if node == second { node } else { "" });
    let plan = world.apply(&newer(&manifest)).pass(SignedDuration::from_mins(20), fails);
    assert_eq!(
        (reasons(&plan), versions(&world, "compute")),
        (vec![WaitReason::StepFailed, WaitReason::RolloutHalted], vec![34, 33, 33])
    );
    assert!(
        plan.waits.iter().any(|wait| wait.blocker.contains(&format!("since {second} is unwell"))),
        "{:?}",
        plan.waits
    );
}

#[test]
fn a_dead_static_host_keeps_no_other_node_from_its_upgrade() {
    let manifest = older(json!(null)).pools(&["control"], &["rack"]);
    let mut world = World::built(&manifest);
    world.kill("rack", 0);
    world.pass(SignedDuration::from_mins(3), done);
    world.apply(&newer(&manifest)).pass(SignedDuration::from_mins(3), done);
    assert_eq!(versions(&world, "rack"), [33, 34]);
}

#[test]
fn in_place_and_surge_keep_to_their_bounds_for_versions_and_machines_alike() {
    for (upgrade, change, expected) in [
        (json!({"maxUnavailable": 2}), "version", (3, 5)),
        (json!({"strategy": "Surge"}), "version", (5, 6)),
        (json!({"strategy": "Surge", "maxSurge": 2, "maxUnavailable": 1}), "image", (4, 7)),
        (json!({"strategy": "Surge", "maxSurge": 0, "maxUnavailable": 1}), "image", (4, 5)),
    ] {
        let manifest = older(upgrade.clone()).set(COMPUTE, "count", 5);
        let mut world = World::built(&manifest);
        let mut extremes = (usize::MAX, 0);
        world.apply(&if change == "image" { manifest.set(COMPUTE, "image", "debian") } else { newer(&manifest) });
        world.watch(|world| extremes = (extremes.0.min(workers(world).0), extremes.1.max(workers(world).1)));
        assert_eq!(extremes, expected, "{upgrade}");
        assert_eq!(versions(&world, "compute"), [if change == "image" { 33 } else { 34 }; 5]);
    }
}

#[test]
fn the_blue_pool_stays_for_its_soak_and_a_revert_goes_back_to_it() {
    let manifest = older(json!({"strategy": "BlueGreen", "soak": "1h"}));
    let mut world = World::built(&manifest);
    let blue: Vec<_> = world.nodes("compute").iter().map(|node| node.name.clone()).collect();
    let plan = world.apply(&newer(&manifest)).pass(SignedDuration::from_mins(59), done);
    assert_eq!((reasons(&plan), workers(&world)), (vec![WaitReason::Soaking], (2, 4)));

    let plan = world.apply(&manifest).pass(SignedDuration::from_mins(61), done);
    let kept: Vec<_> =
        world.nodes("compute").iter().filter(|node| node.is_wanted()).map(|node| node.name.clone()).collect();
    assert_eq!((kept, workers(&world), reasons(&plan)), (blue, (2, 2), vec![WaitReason::ControlPlaneAhead]));
    assert_eq!(versions(&world, "control"), [34]);

    assert_eq!(world.apply(&newer(&manifest)).pass(SignedDuration::from_mins(61), done).phase, Phase::Ready);
    assert_eq!(versions(&world, "compute"), [34, 34]);
}

#[test]
fn a_failed_upgrade_goes_on_after_its_node_was_nearly_replaced() {
    let manifest = older(json!(null));
    let mut world = World::built(&manifest);
    world.apply(&newer(&manifest)).settle_with(failing(Step::Upgrade, ""));
    world.apply(&newer(&manifest).set(CONTROL, "serverType", "larger")).settle_with(failing(Step::Prepare, ""));
    world.apply(&newer(&manifest)).pass(SignedDuration::from_mins(10), done);
    assert_eq!(versions(&world, "control"), [34]);
}

#[test]
fn control_nodes_follow_one_that_turns_out_to_have_a_later_minor() {
    let older = Manifest::new().set(CONTROL, "count", 3).set(CLUSTER, "version", "1.33.4");
    let mut world = World::built(&older);
    let newer: keelson_manifest::KubernetesVersion = "1.34.3".parse().unwrap();
    world.find("control", 2, NodeFinding::Version(newer.clone()));
    assert_eq!(world.apply(&older.set(CLUSTER, "version", "1.34.3")).settle().phase, Phase::Ready);
    assert!(world.inventory.nodes.values().all(|facts| facts.member.version.as_ref() == Some(&newer)));
}
