use keelson_model::{wait::WaitReason, work::Step};
use keelson_planner::Phase;
use serde_json::json;

use crate::world::{COMPUTE, Manifest, World, failing, reasons};

fn with_hooks() -> Manifest {
    let hooks = json!({"templatesRef": {"name": "site"}, "beforeJoin": ["a.yaml"], "afterJoin": ["b.yaml"], "beforeRemoval": ["c.yaml"]});
    Manifest::new().set(COMPUTE, "hooks", hooks)
}

#[test]
fn hooks_run_around_the_join_and_after_the_drain() {
    let mut world = World::new(&with_hooks());
    world.settle();
    world.apply(&with_hooks().set(COMPUTE, "count", 1)).settle();
    let story = world.story().into_iter().filter(|task| task.ends_with("compute-02"));
    let steps: Vec<_> = story.map(|task| task.split(" compute").next().unwrap().to_owned()).collect();
    assert_eq!(steps, ["run beforeJoin", "join", "run afterJoin", "label", "drain", "run beforeRemoval", "forget"]);
}

#[test]
fn a_failing_hook_holds_its_own_node_and_no_other() {
    for step in [Step::BeforeJoin, Step::AfterJoin] {
        let mut world = World::new(&with_hooks());
        assert_eq!(reasons(&world.settle_with(failing(step, "-02"))), [WaitReason::StepFailed]);
        let labelled: Vec<_> =
            world.nodes("compute").iter().map(|node| world.inventory.of(node).member.labelled().is_some()).collect();
        assert_eq!(labelled, [true, false]);
    }
}

#[test]
fn a_hook_that_is_added_later_leaves_members_alone() {
    let mut world = World::built(&Manifest::new());
    assert_eq!(world.apply(&with_hooks()).settle().phase, Phase::Ready);
    assert_eq!(world.story(), ["prepare compute-01 compute-02"]);
}

#[test]
fn a_failing_removal_hook_holds_a_node_until_it_is_taken_out_but_no_deletion() {
    let mut world = World::built(&with_hooks());
    world.apply(&with_hooks().set(COMPUTE, "count", 1)).settle_with(failing(Step::BeforeRemoval, ""));
    assert_eq!(world.nodes("compute").len(), 2);
    assert_eq!(world.apply(&Manifest::new().set(COMPUTE, "count", 1)).settle().phase, Phase::Ready);

    let mut world = World::built(&with_hooks());
    world.removal_requested = true;
    assert_eq!(world.settle_with(failing(Step::BeforeRemoval, "")).phase, Phase::Gone);
    assert_eq!(world.count(Step::BeforeRemoval), 1);
}
