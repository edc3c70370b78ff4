use jiff::SignedDuration;
use keelson_model::{
    failure::FailureKind,
    inventory::EtcdAlarm,
    report::{Finding, NodeFinding, Outcome},
    wait::WaitReason,
    work::{Step, Subject},
};
use keelson_planner::{Phase, tasks};
use serde_json::json;

use crate::world::{CLUSTER, COMPUTE, CONTROL, Manifest, REPAIR, World, done, failing, reasons};

const AN_HOUR: SignedDuration = SignedDuration::from_hours(1);

#[test]
fn a_node_that_stays_unreachable_is_replaced_without_a_drain_and_not_before_its_time() {
    for (pool, steps) in
        [("compute", &["forget", "join"][..]), ("control", &["remove", "forget", "join"]), ("edge", &[])]
    {
        let mut world = World::built(&Manifest::new().set(CONTROL, "count", 3).balanced(&["api"]));
        let incarnation = world.nodes(pool)[0].incarnation.clone();
        world.kill(pool, 0);
        world.pass(REPAIR, done);
        assert_eq!(world.dead.len(), 1, "{pool}");
        assert_eq!(world.pass(SignedDuration::from_mins(3), done).phase, Phase::Ready, "{pool}");
        assert!(world.nodes(pool).iter().all(|node| node.incarnation != incarnation));
        let story = world.story_of(&[Step::Drain, Step::LeaveEtcd, Step::DeleteNode, Step::Join, Step::Init]);
        assert_eq!(story.iter().map(|line| line.split(' ').next().unwrap()).collect::<Vec<_>>(), steps);
    }
}

#[test]
fn repairs_stop_when_many_nodes_fail_together() {
    let mut world = World::built(&Manifest::new().set(COMPUTE, "count", 5));
    (0..2).for_each(|position| world.kill("compute", position));
    assert!(reasons(&world.pass(AN_HOUR, done)).contains(&WaitReason::RepairHeld));
    assert_eq!(world.dead.len(), 2);
}

#[test]
fn nothing_is_repaired_while_the_api_cannot_be_read() {
    let mut world = World::built(&Manifest::new().balanced(&["web"]));
    world.kill("compute", 0);
    world.pass(SignedDuration::from_mins(3), done);
    world.pass(AN_HOUR, failing(Step::Observe, ""));
    assert_eq!(world.dead.len(), 1);
}

#[test]
fn repairs_are_capped_and_can_be_turned_off() {
    for (repair, left) in [(json!(null), 1), (json!({"maxAtOnce": 0}), 2), (json!({"maxAtOnce": 2}), 0)] {
        let mut world = World::built(&Manifest::new().set(COMPUTE, "count", 9).set(CLUSTER, "repair", repair));
        (0..2).for_each(|position| world.kill("compute", position));
        world.pass(AN_HOUR, failing(Step::Join, ""));
        assert_eq!(world.dead.len(), left);
    }
}

#[test]
fn a_dead_static_host_is_never_replaced_and_blocks_nothing() {
    let manifest = Manifest::new().pools(&["control"], &["compute", "rack"]);
    let mut world = World::built(&manifest);
    world.kill("rack", 0);
    world.pass(AN_HOUR, done);
    world.apply(&manifest.set(COMPUTE, "count", 3)).settle();
    assert_eq!((world.dead.len(), world.inventory.of(world.nodes("compute")[2]).health.is_ready()), (1, true));
    world.apply(&manifest.set(COMPUTE, "count", 1)).settle();
    assert_eq!(world.nodes("compute").len(), 1);
}

#[test]
fn a_machine_that_dies_before_it_joins_is_replaced_and_one_whose_setup_fails_is_kept() {
    for (outcome, is_replaced) in [
        (Outcome::Failed(FailureKind::Unreachable, "no route".into()), true),
        (Outcome::Failed(FailureKind::Other, "no disk".into()), false),
    ] {
        let mut world = World::built(&Manifest::new());
        world.apply(&Manifest::new().set(COMPUTE, "count", 3));
        let preparing = |step, subject: &str| {
            if step == Step::Prepare && subject.ends_with("-03") { outcome.clone() } else { Outcome::Done }
        };
        let plan = world.pass(2 * REPAIR, preparing);
        assert_eq!(plan.phase == Phase::Ready, is_replaced);
    }
}

#[test]
fn the_clock_of_a_node_starts_afresh_when_a_hold_lifts() {
    let manifest = Manifest::new().set(COMPUTE, "count", 3);
    type Hold<'a> = &'a dyn Fn(&mut World);
    let holds: [(&str, Hold); 5] = [
        ("a common outage", &|world| {
            world.kill("compute", 1);
            world.pass(AN_HOUR, done);
            world.dead.pop();
        }),
        ("an unreadable API", &|world| drop(world.pass(AN_HOUR, failing(Step::Observe, "")))),
        ("a pause", &|world| drop(world.apply(&manifest.set(CLUSTER, "paused", true)).pass(AN_HOUR, done))),
        ("the cap", &|world| {
            world.apply(&manifest.set(CLUSTER, "repair", json!({"maxAtOnce": 0}))).pass(AN_HOUR, done);
        }),
        ("an outage of Keelson", &|world| world.now += AN_HOUR),
    ];
    for (name, hold) in holds {
        let mut world = World::built(&manifest);
        let before = world.incarnations("compute");
        world.kill("compute", 0);
        world.pass(SignedDuration::from_mins(3), done);
        hold(&mut world);
        world.apply(&manifest).pass(REPAIR - SignedDuration::from_secs(1), done);
        assert_eq!(world.incarnations("compute"), before, "{name}");
        assert_eq!(world.pass(REPAIR, done).phase, Phase::Ready, "{name}");
        assert!(!world.incarnations("compute").contains(&before[0]), "{name}");
    }
}

#[test]
fn a_node_that_returns_before_it_is_destroyed_is_kept() {
    for pool in ["compute", "control", "edge"] {
        let mut world = World::built(&Manifest::new().set(CONTROL, "count", 3).balanced(&["api"]));
        let before = world.incarnations(pool);
        world.kill(pool, 0);
        // The outage of the node's site has taken the provider's API with it.
        world.pass(AN_HOUR, failing(Step::Provision, ""));
        world.dead.clear();
        assert_eq!(world.pass(REPAIR, done).phase, Phase::Ready, "{pool}");
        assert_eq!(world.incarnations(pool), before, "{pool}");
        assert_eq!(world.count(Step::Drain) + world.count(Step::LeaveEtcd), 0, "{pool}");
    }
}

#[test]
fn a_dead_node_is_not_kept_for_a_step_that_fails_for_another_reason() {
    let mut world = World::built(&Manifest::new());
    world.kill("compute", 0);
    world.pass(AN_HOUR, failing(Step::Provision, ""));
    let (dead, before) = (world.nodes("compute")[0].subject(), world.incarnations("compute"));

    let fault = Outcome::Failed(FailureKind::Other, "the job could not be built".into());
    tasks::conclude(&mut world.inventory, Step::Connect, dead, fault, world.now);
    world.plan();
    let wanted = Vec::from_iter(world.nodes("compute").iter().map(|node| node.is_wanted()));
    assert_eq!(wanted, [false, true, true]);
    assert_eq!(world.pass(AN_HOUR, done).phase, Phase::Ready);
    assert_eq!(world.incarnations("compute"), before[1..]);
}

#[test]
fn a_dead_node_that_returns_with_a_host_on_which_steps_fail_is_kept() {
    let mut world = World::built(&Manifest::new());
    let before = world.incarnations("compute");
    world.kill("compute", 0);
    world.pass(AN_HOUR, failing(Step::Provision, ""));
    world.mute = std::mem::take(&mut world.dead);
    world.pass(AN_HOUR, failing(Step::Connect, "-01"));
    assert_eq!(world.incarnations("compute"), before);
}

#[test]
fn a_machine_that_answers_ssh_is_never_dead() {
    for pool in ["compute", "control", "edge"] {
        for failing_step in [Step::UnpackSnapshot, Step::Connect, Step::Prepare] {
            let mut world = World::built(&Manifest::new().set(CONTROL, "count", 3).balanced(&["api"]));
            let before = world.incarnations(pool);
            world.mute.push(world.nodes(pool)[0].name.clone());
            assert!(reasons(&world.pass(AN_HOUR, failing(failing_step, "-01"))).contains(&WaitReason::NodeNotReady));
            assert_eq!(world.incarnations(pool), before, "{pool}");
        }
    }
}

#[test]
fn a_silent_node_whose_host_dies_later_is_replaced() {
    let mut world = World::built(&Manifest::new());
    let before = world.incarnations("compute");
    world.mute.push(world.nodes("compute")[0].name.clone());
    world.pass(SignedDuration::from_mins(35), done);
    world.dead = std::mem::take(&mut world.mute);
    world.pass(REPAIR, done);
    assert_eq!(world.incarnations("compute"), before);
    assert_eq!(world.pass(REPAIR, done).phase, Phase::Ready);
}

#[test]
fn a_silent_node_that_answers_ssh_is_drained_before_it_goes() {
    let mut world = World::built(&Manifest::new());
    world.mute.push(world.nodes("compute")[1].name.clone());
    world.pass(AN_HOUR, failing(Step::Connect, "-02"));
    world.apply(&Manifest::new().set(COMPUTE, "count", 1)).settle_with(failing(Step::Connect, "-02"));
    assert_eq!(world.story_of(&[Step::Drain, Step::DeleteNode]), ["drain compute-02", "forget compute-02"]);
}

#[test]
fn a_node_whose_object_was_deleted_is_registered_and_labelled_again() {
    let mut world = World::built(&Manifest::new());
    world.pass(SignedDuration::from_mins(1), done);
    world.log.clear();
    world.find("compute", 0, NodeFinding::Unregistered);
    assert!(reasons(&world.settle_with(failing(Step::Observe, ""))).contains(&WaitReason::NodeNotReady));
    world.find("compute", 0, NodeFinding::Unlabelled);
    assert_eq!(world.pass(SignedDuration::from_mins(1), done).phase, Phase::Ready);
    assert_eq!(world.story_of(&[Step::Prepare, Step::Label, Step::Join]), ["prepare compute-01", "label compute-01"]);
}

#[test]
fn a_cluster_whose_etcd_has_an_alarm_is_not_ready() {
    let mut world = World::built(&Manifest::new());
    world.inventory.learn(Finding::EtcdAlarm(Some(EtcdAlarm::NoSpace)), world.now);
    let plan = world.settle();
    assert_eq!((plan.phase, reasons(&plan)), (Phase::Converging, vec![WaitReason::EtcdAlarm]));
}

#[test]
fn only_time_in_which_a_budget_blocked_counts_towards_forcing_a_drain() {
    let mut world = World::built(&Manifest::new());
    let subject = Subject::from(&world.nodes("compute")[0].name);
    let mut attempt = |after: i64, kind: FailureKind| {
        world.now += SignedDuration::from_secs(after);
        tasks::conclude(
            &mut world.inventory,
            Step::Drain,
            subject.clone(),
            Outcome::Failed(kind, "no".into()),
            world.now,
        );
        world.inventory.failure(Step::Drain, &subject).unwrap().time_over_budget.as_secs()
    };
    assert_eq!(
        [attempt(0, FailureKind::Other), attempt(600, FailureKind::Blocked), attempt(600, FailureKind::Budget)],
        [0; 3]
    );
    assert_eq!(attempt(15, FailureKind::Budget), 15);
    assert_eq!([attempt(15, FailureKind::Other), attempt(600, FailureKind::Budget)], [15; 2]);
    // Keelson was paused or down for an hour.
    assert_eq!(attempt(3600, FailureKind::Budget), 75);
}
