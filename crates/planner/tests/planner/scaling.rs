use jiff::SignedDuration;
use keelson_model::{
    Dated,
    scaling::{InstanceState, NodeGroup, Resize},
    work::Step,
};
use keelson_planner::{
    Phase,
    autoscaler::{node_groups, request},
};
use serde_json::json;

use crate::world::{CLUSTER, COMPUTE, Manifest, World, failing};

fn ranged(min: usize, max: usize) -> Manifest {
    Manifest::new().set(COMPUTE, "count", json!(null)).set(COMPUTE, "autoscaler", json!({"min": min, "max": max}))
}

impl World {
    pub fn groups(&self) -> Vec<NodeGroup> {
        node_groups(&self.spec, &self.blueprint, &self.inventory)
    }

    pub fn resize(&mut self, change: Resize) -> Result<(), String> {
        let id = self.groups()[0].id.clone();
        request(&self.spec, &self.blueprint, &self.inventory, &id, &change).map(|request| self.ask(request))
    }

    fn workers_after(&mut self, manifest: &Manifest) -> usize {
        assert_eq!(self.apply(manifest).settle().phase, Phase::Ready);
        self.nodes("compute").len()
    }
}

#[test]
fn a_target_survives_every_edit_that_leaves_it_in_range() {
    let mut world = World::built(&Manifest::new());
    assert_eq!(world.workers_after(&ranged(0, 5)), 2);
    world.resize(Resize::Grow(2)).unwrap();
    assert_eq!(world.workers_after(&ranged(1, 9).set(COMPUTE, "image", "debian")), 4);
    assert_eq!(world.workers_after(&ranged(1, 3).set(COMPUTE, "upgrade", json!({"strategy": "Surge"}))), 3);
    assert_eq!(world.workers_after(&ranged(5, 9)), 5);
}

#[test]
fn the_chosen_node_goes_once_and_is_not_brought_back_by_growth() {
    let mut world = World::built(&ranged(1, 5));
    world.resize(Resize::Grow(2)).unwrap();
    world.settle();
    let chosen = world.nodes("compute")[0].clone();
    (0..2).for_each(|_| world.resize(Resize::Delete(vec![chosen.name.clone()])).unwrap());
    world.resize(Resize::Grow(1)).unwrap();
    assert_eq!(world.workers_after(&ranged(1, 5)), 3);
    assert!(world.nodes("compute").iter().all(|node| node.incarnation != chosen.incarnation));
}

#[test]
fn a_change_that_is_not_the_autoscalers_to_make_changes_nothing() {
    let mut world = World::built(&ranged(1, 2));
    let (before, name) = (world.blueprint.clone(), |world: &World, pool| world.nodes(pool)[0].name.clone());
    for (change, cause) in [
        (Resize::Grow(2), "its range is 1 to 2"),
        (Resize::Delete(vec![name(&world, "compute")]), "its range is 1 to 2"),
        (Resize::Delete(vec![name(&world, "control")]), "has no node control-"),
        (Resize::CallOff(1), "only 0 nodes"),
    ] {
        assert!(world.resize(change).unwrap_err().contains(cause), "{cause}");
    }
    assert_eq!(world.blueprint, before);
    assert_eq!(world.apply(&ranged(1, 2).set(CLUSTER, "paused", true)).groups(), []);
}

#[test]
fn refused_machines_are_reported_and_then_given_up_with_the_cause() {
    let mut world = World::built(&ranged(1, 5));
    world.resize(Resize::Grow(2)).unwrap();
    world.pass(SignedDuration::from_mins(4), failing(Step::Provision, ""));
    let states: Vec<_> = world.groups().remove(0).instances.into_iter().map(|(_, state)| state).collect();
    assert_eq!(
        states,
        [InstanceState::Running, InstanceState::Refused("broken".into()), InstanceState::Refused("broken".into())]
    );
    world.pass(SignedDuration::from_mins(2), failing(Step::Provision, ""));
    assert_eq!(world.workers_after(&ranged(1, 5)), 1);
    assert_eq!(world.cluster().targets["compute"].shortfall.as_deref(), Some("broken"));
}

#[test]
fn a_replacement_that_is_refused_costs_no_old_node() {
    let mut world = World::built(&ranged(0, 5));
    world.resize(Resize::Grow(2)).unwrap();
    world.settle();
    world
        .apply(&ranged(0, 5).set(COMPUTE, "image", "debian"))
        .pass(SignedDuration::from_mins(20), failing(Step::Provision, ""));
    assert_eq!((world.count(Step::Drain), world.cluster().targets["compute"].size, world.groups()), (0, 2, vec![]));
}

#[test]
fn a_size_that_is_set_by_hand_is_set_once() {
    let mut world = World::built(&ranged(0, 5));
    world.spec.requests.scale = Some(Dated { value: ("compute".into(), 2), at: world.now });
    world.settle();
    world.resize(Resize::Grow(1)).unwrap();
    world.settle();
    assert_eq!(world.nodes("compute").len(), 3);
}

#[test]
fn a_refusal_stands_while_a_refused_machine_is_still_wanted() {
    let mut world = World::built(&ranged(1, 5));
    world.resize(Resize::Grow(2)).unwrap();
    world.pass(SignedDuration::from_mins(4), failing(Step::Provision, ""));
    let refusals = [1, 1].map(|fewer| {
        world.resize(Resize::CallOff(fewer)).unwrap();
        world.inventory.failures.iter().count()
    });
    assert_eq!(refusals, [1, 0]);
}
