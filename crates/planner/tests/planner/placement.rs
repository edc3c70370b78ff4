use jiff::SignedDuration;
use keelson_model::{
    Dated,
    scaling::{InstanceState, Resize},
    wait::WaitReason,
    work::{Step, Subject},
};
use keelson_planner::{Phase, preview::Existing};
use serde_json::{Value, json};

use crate::{
    golden::lines,
    world::{COMPUTE, CONTROL, Manifest, REFRESH, World, done, failing, reasons},
};

const PROVIDER: &str = "/providers/0";

fn engine(name: &str, cpus: i64, memory: i64) -> Value {
    json!({"name": name, "cpuCount": cpus, "memory": memory})
}

/// Each node takes 1 processor and 2 GB.
fn on(engines: &[Value]) -> Manifest {
    let size = json!({"cpuCount": 1, "memory": 2});
    let docker = Manifest::new().set(PROVIDER, "providerType", "docker").set(PROVIDER, "engines", engines);
    docker.set(CONTROL, "machineSpec", size.clone()).set(COMPUTE, "machineSpec", size)
}

fn engines(world: &World) -> Vec<&str> {
    world.blueprint.nodes().map(|(_, node)| node.assignment().map_or("-", |assignment| &assignment.engine)).collect()
}

#[test]
fn a_pool_is_spread_and_each_engine_has_a_state_of_its_own() {
    let world = World::built(&on(&[engine("small", 2, 4), engine("large", 8, 16)]));
    assert_eq!((engines(&world), world.blueprint.stacks().len()), (vec!["large", "large", "small"], 2));
}

#[test]
fn a_placement_never_moves() {
    let mut world = World::built(&on(&[engine("a", 4, 8)]));
    for listed in [vec![engine("a", 0, 0), engine("b", 8, 16)], vec![engine("b", 8, 16)], vec![]] {
        assert_eq!(world.apply(&on(&listed)).pass(REFRESH, done).phase, Phase::Ready);
        assert_eq!((engines(&world), world.count(Step::Drain), world.count(Step::SurveyEngines)), (vec!["a"; 3], 0, 0));
    }
    world.apply(&on(&[engine("b", 8, 16)]).set(COMPUTE, "count", 3)).settle();
    assert_eq!(engines(&world), ["a", "a", "a", "b"]);
    world.removal_requested = true;
    assert_eq!(world.settle().phase, Phase::Gone);
}

#[test]
fn a_node_that_fits_nowhere_names_each_filter_and_holds_up_no_other() {
    let tight = on(&[engine("a", 1, 8), engine("b", 8, 3)]);
    let mut world = World::new(&tight);
    let plan = world.settle();
    assert_eq!((engines(&world), reasons(&plan)), (vec!["a", "b", "-"], vec![WaitReason::NoEngineFits]));
    let refusals = "a fails free-cpu (0 free, 1 needed), b fails free-memory (1 GB free, 2 needed)";
    assert!(plan.waits[0].blocker.ends_with(refusals), "{}", plan.waits[0].blocker);
    assert_eq!(world.blueprint.nodes().filter(|(_, node)| world.inventory.of(node).member.joined).count(), 2);
    assert!(lines(&Existing::reached_by(&Default::default(), &[]), &tight.spec()).contains(refusals));

    assert_eq!(world.apply(&on(&[engine("a", 2, 8), engine("b", 8, 3)])).settle().phase, Phase::Ready);
    assert_eq!(engines(&world), ["a", "b", "a"]);
}

#[test]
fn a_node_that_was_never_placed_can_leave() {
    let tight = on(&[engine("a", 2, 8)]);
    let (mut shrunk, mut deleted) = (World::built(&tight), World::built(&tight));
    assert_eq!(shrunk.apply(&tight.set(COMPUTE, "count", 1)).settle().phase, Phase::Ready);
    assert_eq!(engines(&shrunk), ["a", "a"]);
    deleted.removal_requested = true;
    assert_eq!(deleted.settle().phase, Phase::Gone);
}

#[test]
fn nothing_is_made_before_the_engines_are_known() {
    let mut world = World::new(&on(&[engine("a", 4, 8)]));
    world.pass(REFRESH, failing(Step::SurveyEngines, ""));
    assert_eq!((engines(&world), world.count(Step::Provision)), (vec!["-"; 3], 0));
}

fn autoscaled(engines: &[Value]) -> Manifest {
    on(engines).set(COMPUTE, "count", json!(null)).set(COMPUTE, "autoscaler", json!({"min": 1, "max": 9}))
}

#[test]
fn an_autoscaler_sees_that_no_engine_fits_and_the_target_is_then_lowered() {
    let mut world = World::built(&autoscaled(&[engine("a", 3, 64)]));
    world.resize(Resize::Grow(3)).unwrap();
    world.settle();
    let refused = InstanceState::Refused("no engine takes it: a fails free-cpu (0 free, 1 needed)".into());
    let states = Vec::from_iter(world.groups().remove(0).instances.into_iter().map(|(_, state)| state));
    assert_eq!(states, [InstanceState::Running, InstanceState::Running, refused.clone(), refused]);
    world.pass(SignedDuration::from_mins(4), done);
    assert_eq!(world.groups()[0].target, 4);
    assert_eq!(world.pass(SignedDuration::from_mins(1), done).phase, Phase::Ready);
    assert_eq!(world.groups()[0].target, 2);
}

#[test]
fn an_engine_that_fails_keeps_no_pool_from_growing_on_another() {
    let mut world = World::built(&autoscaled(&[engine("a", 8, 64)]));
    for _ in 0..4 {
        world.pass(REFRESH, failing(Step::Provision, ""));
    }
    world.apply(&autoscaled(&[engine("b", 8, 64)]));
    world.spec.requests.scale = Some(Dated { value: ("compute".into(), 2), at: world.now });
    let stack = Subject::Stack(world.blueprint.stacks().pop_first().unwrap().clone());
    world.pass(REFRESH, failing(Step::Provision, stack.to_string().leak()));
    assert_eq!((engines(&world), world.groups()[0].target), (vec!["a", "a", "b"], 2));
}
