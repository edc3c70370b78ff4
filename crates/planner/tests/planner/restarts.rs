//! A new configuration that needs a restart goes through the gate.

use jiff::SignedDuration;
use keelson_model::{
    blueprint::{Operation, UpgradePhase},
    failure::FailureKind,
    inventory::Stage,
    report::Outcome,
    wait::WaitReason,
    work::Step,
};
use keelson_planner::{Phase, preview::Existing};
use serde_json::json;

use crate::{
    golden::lines,
    world::{CLUSTER, COMPUTE, CONTROL, Manifest, REFRESH, World, done, reasons},
};

fn five_workers() -> Manifest {
    Manifest::new().set(CONTROL, "count", 3).set(COMPUTE, "count", 5)
}

fn more_pods(manifest: &Manifest) -> Manifest {
    manifest.set(CLUSTER, "maxPodsPerNode", 60)
}

fn restarting(world: &World, pool: &str) -> usize {
    world.nodes(pool).iter().filter(|node| world.inventory.stage(node) == Stage::Restarting).count()
}

/// The pool of each node that was restarted.
fn pools(world: &World) -> Vec<&str> {
    world.restarts.iter().map(|node| node.as_str().split('-').next().unwrap()).collect()
}

#[test]
fn control_nodes_restart_one_at_a_time_and_workers_within_their_budget_with_no_drain() {
    let proxy = json!({"mode": "on", "endpoint": "proxy.test:3128"});
    for (budget, field, value) in [(1, "maxPodsPerNode", json!(60)), (2, "installationProxy", proxy)] {
        let manifest = five_workers().set(COMPUTE, "upgrade", json!({"maxUnavailable": budget}));
        let mut world = World::built(&manifest);
        let (mut most, mut restarted) = ((0, 0), 0);
        world.apply(&manifest.set(CLUSTER, field, value)).watch(|world| {
            let now = (restarting(world, "control"), restarting(world, "compute"));
            assert!(now.0 == 0 || now.1 == 0, "two pools restart together");
            assert!(world.restarts.len() - std::mem::replace(&mut restarted, world.restarts.len()) <= budget);
            most = (most.0.max(now.0), most.1.max(now.1));
        });
        assert_eq!((most, world.restarts.len(), world.count(Step::Drain)), ((1, budget), 8, 0), "{field}");
    }
}

#[test]
fn a_change_that_only_the_hosts_notice_at_a_drift_check_takes_turns_too() {
    let mut world = World::built(&five_workers());
    (world.mirror, world.now) = (1, world.now + REFRESH);
    while world.count(Step::Prepare) == 0 {
        world.plan();
        world.finish(done);
    }
    assert_eq!(world.restarts, []);
    world.watch(|world| assert!(restarting(world, "control") + restarting(world, "compute") <= 1));
    assert_eq!(world.restarts.len(), 8);
}

#[test]
fn a_change_that_breaks_a_node_stops_there_and_its_revert_restarts_only_that_node() {
    let mut world = World::built(&five_workers());
    world.apply(&more_pods(&five_workers()));
    while world.restarts.is_empty() {
        world.plan();
        world.finish(done);
    }
    world.mute = world.restarts.clone();
    let plan = world.pass(SignedDuration::from_hours(2), done);
    assert_eq!(
        reasons(&plan),
        [WaitReason::NodeNotReady, WaitReason::ControlPlaneUnhealthy, WaitReason::RolloutHalted]
    );
    assert_eq!(world.restarts, world.mute);

    world.apply(&five_workers()).settle();
    let broken = world.mute.remove(0);
    assert_eq!(world.pass(SignedDuration::from_mins(1), done).phase, Phase::Ready);
    assert_eq!(world.restarts, [broken.clone(), broken]);
}

#[test]
fn a_host_that_was_dead_before_keeps_no_other_from_its_restart() {
    let manifest = Manifest::new().pools(&["control"], &["rack"]);
    let mut world = World::built(&manifest);
    world.kill("rack", 0);
    world.pass(SignedDuration::from_mins(3), done);
    world.apply(&more_pods(&manifest)).pass(SignedDuration::from_mins(3), done);
    assert_eq!(pools(&world), ["control", "rack"]);
}

#[test]
fn with_an_upgrade_each_node_restarts_once_and_only_while_it_is_drained() {
    let older = five_workers().set(CLUSTER, "version", "1.33.4");
    let mut world = World::built(&older);
    let (mut phases, mut restarted) = (Vec::new(), 0);
    world.apply(&more_pods(&five_workers())).watch(|world| {
        for name in &world.restarts[std::mem::replace(&mut restarted, world.restarts.len())..] {
            assert!(world.inventory.nodes[name].member.drained_at().is_some(), "{name}");
        }
        phases.push(world.cluster().operation);
    });
    phases.dedup();
    let [Some(Operation::Upgrade(UpgradePhase::Snapshot(_))), later @ ..] = &phases[..] else { panic!("{phases:?}") };
    let upgrade = |phase| Some(Operation::Upgrade(phase));
    assert_eq!(later, [upgrade(UpgradePhase::ControlPlane), upgrade(UpgradePhase::Pools), None]);
    assert_eq!(world.restarts.len(), 8);
}

#[test]
fn a_second_edit_during_a_nodes_turn_still_restarts_one_node_at_a_time() {
    let again = five_workers().set(CLUSTER, "maxPodsPerNode", 70);
    for plans in 1..12 {
        let mut world = World::built(&five_workers());
        world.apply(&more_pods(&five_workers()));
        for _ in 0..plans {
            world.finish(done);
            world.plan();
        }
        world.finish(done);
        let (earlier, mut restarted) = (world.restarts.len(), world.restarts.len());
        world.apply(&again).watch(|world| {
            assert!(restarting(world, "control") + restarting(world, "compute") <= 1, "after {plans} plans");
            assert!(world.restarts.len() - std::mem::replace(&mut restarted, world.restarts.len()) <= 1);
        });
        assert_eq!(world.restarts.len() - earlier, 8, "after {plans} plans");
    }
}

#[test]
fn a_new_proxy_together_with_an_upgrade_restarts_each_of_three_control_nodes_once() {
    let mut world = World::built(&five_workers().set(CLUSTER, "version", "1.33.4"));
    let proxy = json!({"mode": "on", "endpoint": "proxy.test:3128"});
    world.apply(&five_workers().set(CLUSTER, "installationProxy", proxy)).watch(|world| {
        assert!(world.nodes("control").iter().filter(|node| node.maintenance().is_some()).count() <= 1);
    });
    assert_eq!(pools(&world), [["control"; 3].as_slice(), &["compute"; 5]].concat());
}

#[test]
fn a_plan_says_which_edits_restart_nodes() {
    let before = Existing::reached_by(&Manifest::new().spec(), &[]);
    assert_eq!(
        lines(&before, &more_pods(&Manifest::new()).spec()),
        "update cluster/prod: maxPodsPerNode changes from 110 to 60, so the kubelet or containerd restarts on the nodes \
         of control, compute, within each pool's maxUnavailable\n"
    );
    let closed = Manifest::new().set(CLUSTER, "authorizedNetworks", json!(["198.51.100.0/24"]));
    assert!(!lines(&before, &closed.spec()).contains("restarts"));
}

#[test]
fn a_blocked_upgrade_does_not_withhold_the_configuration_that_may_unblock_it() {
    let is_blocked = |step, subject: &str| match step {
        Step::Drain if subject.contains("compute") => Outcome::Failed(FailureKind::Budget, "no pod is ready".into()),
        _ => Outcome::Done,
    };
    let mut world = World::built(&five_workers().set(CLUSTER, "version", "1.33.4"));
    world.apply(&five_workers()).pass(SignedDuration::from_mins(5), is_blocked);
    world.apply(&more_pods(&five_workers())).pass(SignedDuration::from_hours(1), is_blocked);
    let blocked = world.nodes("compute").into_iter().find(|node| node.is_upgrading()).unwrap().name.clone();
    assert_eq!(pools(&world), [["control"; 3].as_slice(), &["compute"; 4]].concat());
    assert!(!world.restarts.contains(&blocked), "it is restarted once it is drained");

    assert_eq!(world.pass(SignedDuration::from_hours(1), done).phase, Phase::Ready);
    assert_eq!(world.restarts[7..], [blocked]);
}
