//! A running cluster is taken over with no node added, drained or reset, and can be given back until the commit.

use jiff::SignedDuration;
use keelson_model::{
    blueprint::{Adoption, Handover},
    state::event::EventReason,
    wait::WaitReason,
    work::{Step, Subject, Work},
};
use keelson_planner::{
    Phase, Plan,
    check::check,
    plan,
    preview::{Existing, Preview, preview},
};
use serde_json::{Value, json};

use crate::world::{CLUSTER, Manifest, World, done, failing, hosts, reasons};

const HOUR: SignedDuration = SignedDuration::from_hours(1);
const WORKERS: &str = "/nodePools/static/1";

fn named(numbers: &[u8]) -> Value {
    let mut nodes = hosts(numbers);
    numbers.iter().enumerate().for_each(|(index, number)| nodes[index]["name"] = json!(format!("n{number}")));
    nodes
}

/// The control nodes n1 to n3, and the worker n4.
fn manifest() -> Manifest {
    let pools = json!([{"name": "control", "nodes": named(&[1, 2, 3])}, {"name": "workers", "nodes": named(&[4])}]);
    Manifest::new()
        .set("", "nodePools", json!({"static": pools}))
        .pools(&["control"], &["workers"])
        .set(CLUSTER, "cni", "external")
        .set(CLUSTER, "wireguard", false)
        .set(CLUSTER, "network", "192.0.2.0/24")
        .set(CLUSTER, "apiEndpoint", "api.example.com:443")
        .set(CLUSTER, "deferHardening", true)
        .set(CLUSTER, "adopt", json!({"secretRef": {"name": "keys", "namespace": "team"}}))
}

fn commit(world: &mut World) -> &mut World {
    world.now += SignedDuration::from_secs(1);
    world.spec.requests.commit = Some(world.now);
    world
}

fn committed() -> World {
    let mut world = World::built(&manifest());
    commit(&mut world).pass(HOUR, done);
    world.log.clear();
    world
}

fn preview_of(world: &World, manifest: &Manifest) -> Preview {
    let (spec, blueprint, inventory) = (world.spec.clone(), world.blueprint.clone(), world.inventory.clone());
    preview(&manifest.spec(), &[], &[Existing { spec, blueprint, inventory, is_live: true }])
}

fn event_reasons(world: &World) -> Vec<EventReason> {
    world.events.iter().map(|event| event.reason).collect()
}

#[test]
fn etcd_is_saved_before_one_kubelet_after_the_other_restarts() {
    let mut world = World::new(&manifest());
    world.watch(|world| assert!(world.restarts.is_empty() || !world.inventory.snapshots.is_empty()));
    assert_eq!(world.story()[0], "enrol n1 n2 n3 n4");
    assert_eq!(world.restarts.len(), 4);
    let plan = world.settle();
    assert_eq!((plan.phase, reasons(&plan)), (Phase::Ready, vec![WaitReason::OnTrial]));
    assert_eq!(event_reasons(&world), [EventReason::AdoptionOnTrial]);
    assert_eq!(preview_of(&world, &manifest()), Preview::default());
}

#[test]
fn one_host_that_fails_its_check_keeps_all_others_as_they_are() {
    let mut world = World::new(&manifest());
    world.pass(HOUR, failing(Step::Enrol, "n4"));
    assert_eq!(world.count(Step::Enrol), world.log.len());
}

#[test]
fn an_edit_waits_for_the_commit() {
    let mut world = World::built(&manifest());
    let bigger = manifest().set(WORKERS, "nodes", named(&[4, 5]));
    assert_eq!(preview_of(&world, &bigger).holds[0].reason, "Adopting");
    assert_eq!(reasons(&world.apply(&bigger).pass(HOUR, done)), [WaitReason::Adopting]);
    assert_eq!(world.nodes("workers").len(), 1);
    commit(&mut world).pass(HOUR, done);
    assert_eq!(world.story_of(&[Step::Join, Step::Init, Step::Drain]), ["join n5"]);
}

#[test]
fn a_node_that_dies_on_trial_is_not_repaired_and_holds_the_commit() {
    let mut world = World::built(&manifest());
    world.kill("workers", 0);
    commit(&mut world).pass(HOUR, done);
    assert!(matches!(world.blueprint.adoption(), Some(Adoption::Checking(_))));
    assert_eq!(world.story_of(&[Step::Configure, Step::Drain, Step::Reset]), [""; 0]);
}

#[test]
fn the_commit_checks_each_host_again_and_configures_one_control_node_at_a_time() {
    let mut world = World::built(&manifest());
    let plan = commit(&mut world).pass(HOUR, done);
    assert_eq!((plan.phase, reasons(&plan), world.blueprint.adoption()), (Phase::Ready, vec![], None));
    let steps = Vec::from_iter(world.log.iter().map(|work| work.step));
    let steps = Vec::from_iter(
        steps.into_iter().filter(|step| [Step::Enrol, Step::Configure, Step::CommitAdoption].contains(step)),
    );
    assert_eq!(steps, [&[Step::Enrol][..], &[Step::Configure; 3], &[Step::CommitAdoption; 3]].concat());
    assert_eq!(world.story_of(&[Step::Join, Step::Init, Step::Drain, Step::Reset]), [""; 0]);
    assert_eq!(preview_of(&world, &manifest().set(CLUSTER, "adopt", Value::Null)), Preview::default());
}

#[test]
fn an_abort_after_the_commit_does_nothing() {
    let mut world = committed();
    world.spec.requests.abort = Some(world.now);
    world.settle();
    assert_eq!((world.count(Step::GiveBack), world.blueprint.handover), (0, None));
}

#[test]
fn an_abort_gives_workers_back_first_and_halts_at_a_failure() {
    let mut world = World::built(&manifest());
    world.spec.requests.abort = Some(world.now);
    world.pass(HOUR, failing(Step::GiveBack, "n2"));
    let mut story = world.story_of(&[Step::GiveBack]);
    story.dedup();
    assert_eq!(
        (story, world.blueprint.handover),
        (["n4", "n1", "n2"].map(|node| format!("give back {node}")).into(), None)
    );
    world.pass(HOUR, done);
    assert_eq!(world.blueprint.handover, Some(Handover::Done));
    assert_eq!(event_reasons(&world).last(), Some(&EventReason::AdoptionAborted));
}

#[test]
fn a_deletion_before_the_commit_is_an_abort() {
    let mut world = World::built(&manifest());
    world.removal_requested = true;
    assert_eq!(world.pass(HOUR, done).phase, Phase::Gone);
    assert_eq!((world.count(Step::GiveBack), world.log.len()), (4, 4));
}

#[test]
fn only_the_inherited_node_that_leaves_is_reset() {
    let mut world = committed();
    world.apply(&manifest().set("/nodePools/static/0", "nodes", named(&[2, 3, 5]))).pass(HOUR, done);
    assert_eq!(world.story_of(&[Step::Init, Step::Join, Step::Reset]), ["join n5", "reset n1"]);
}

#[test]
fn the_check_refuses_each_breach() {
    fn start(plan: &mut Plan, step: Step) {
        plan.tasks.push(Work { step, subjects: [Subject::Node("n1".into())].into() });
    }
    let refuses = |world: &World, spoil: fn(&mut Plan), words: &str| {
        let mut spoilt = plan(&world.input());
        spoil(&mut spoilt);
        let refusal = check(&world.input(), &spoilt).unwrap_err().to_string();
        assert!(refusal.contains(words), "{refusal}");
    };
    let (on_trial, committed) = (World::built(&manifest()), committed());
    refuses(&on_trial, |plan| start(plan, Step::Drain), "no part of the adoption");
    refuses(&on_trial, |plan| plan.blueprint.kubeadm_mut().unwrap().adoption = None, "take the adoption from");
    refuses(&on_trial, |plan| plan.blueprint.handover = Some(Handover::Done), "user's word");
    refuses(&committed, |plan| start(plan, Step::Init), "anew");
    refuses(&committed, |plan| start(plan, Step::Join), "inherited node n1");
    refuses(&committed, |plan| start(plan, Step::Reset), "inherited node n1");
    refuses(&committed, |plan| start(plan, Step::Release), "inherited node n1");
    refuses(&committed, |plan| plan.blueprint.kubeadm_mut().unwrap().is_inherited = false, "who founded");
}

#[test]
fn a_deletion_that_waits_for_the_protection_holds_the_commit() {
    let mut world = World::built(&manifest().set(CLUSTER, "deletionProtection", true));
    world.removal_requested = true;
    commit(&mut world).pass(HOUR, done);
    assert_eq!(world.blueprint.adoption(), Some(Adoption::Trial));
}

#[test]
fn the_commit_waits_for_a_look_that_finds_no_further_node() {
    let mut world = World::built(&manifest());
    commit(&mut world).pass(HOUR, failing(Step::Observe, ""));
    assert!(matches!(world.blueprint.adoption(), Some(Adoption::Checking(_))));
}

#[test]
fn an_edit_that_drops_a_foreign_flag_is_shown_as_waiting() {
    let flags = json!({"apiServer": {"extraArgs": {"oidc-client-id": "ours"}}});
    let mut world = World::built(&manifest().set(CLUSTER, "controlPlane", flags));
    assert_eq!(reasons(&world.apply(&manifest()).settle()), [WaitReason::Adopting]);
}
