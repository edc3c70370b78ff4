use jiff::SignedDuration;
use keelson_model::scaling::Resize;
use serde_json::json;

use crate::world::{COMPUTE, Manifest, REPAIR, World, done, failing};
use keelson_model::work::Step;

#[test]
fn every_repair_replacement_and_destruction_leaves_an_event_that_says_why() {
    let mut world = World::built(&Manifest::new().set(COMPUTE, "count", 3));
    world.kill("compute", 0);
    world.pass(2 * REPAIR, done);
    world.kill("compute", 0);
    world.pass(2 * REPAIR, failing(Step::Provision, ""));
    world.dead.clear();
    world.pass(REPAIR, done);
    world.apply(&Manifest::new()).settle();
    let replaced = Manifest::new().set(COMPUTE, "image", "debian");
    world.apply(&replaced).settle();
    let ranged = replaced.set(COMPUTE, "count", json!(null)).set(COMPUTE, "autoscaler", json!({"min": 0, "max": 5}));
    world.apply(&ranged).settle();
    world.resize(Resize::Delete(vec![world.nodes("compute")[0].name.clone()])).unwrap();
    world.settle();
    world.apply(&replaced.pools(&["control"], &[])).pass(SignedDuration::from_mins(1), done);
    world.removal_requested = true;
    world.settle();

    let lines = world.events.iter().map(|event| format!("{}: {}", event.reason, event.message));
    insta::assert_snapshot!(lines.collect::<Vec<_>>().join("\n"));
}
