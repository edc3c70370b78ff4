use jiff::SignedDuration;
use keelson_manifest::check_bundle;
use keelson_model::{
    bundle::DeliveryState::{self, Applying, Failed, Ready, Removing, Waiting},
    failure::FailureKind,
    names::ManifestKey,
    report::Outcome,
    wait::WaitReason,
    work::Step,
};
use keelson_planner::{
    Phase, Request,
    bundles::{Bundle, Member, roll_out},
};
use serde_json::{Value, json};

use crate::world::{CLUSTER, Manifest, REFRESH, World, done, failing, reasons};

fn fleet(size: usize) -> Vec<World> {
    (0..size).map(|_| World::built(&Manifest::new())).collect()
}

fn chart(version: &str) -> Value {
    json!({"source": {"chart": {"repository": "https://charts.test", "name": "a", "version": version}}, "clusterSelector": {}})
}

fn with(mut spec: Value, field: &str, value: Value) -> Value {
    spec[field] = value;
    spec
}

/// One round of the manager's, and no work.
fn round(fleet: &mut [World], name: &str, spec: &Value) -> Vec<DeliveryState> {
    let (key, spec) =
        (ManifestKey { namespace: "team".into(), name: name.into() }, check_bundle(name, spec).spec.unwrap());
    let keys: Vec<_> = (0..fleet.len()).map(|number| key.cluster(&number.to_string())).collect();
    let members = fleet.iter().zip(&keys).map(|(world, key)| Member {
        key,
        spec: &world.spec,
        blueprint: &world.blueprint,
        inventory: &world.inventory,
    });
    let mut outcomes =
        roll_out(&Bundle { key: &key, spec: &spec, deleting: false }, &members.collect::<Vec<_>>(), fleet[0].now);
    outcomes.sort_by_key(|outcome| outcome.delivery.cluster.clone());
    for outcome in &outcomes {
        let world = &mut fleet[outcome.delivery.cluster.name.parse::<usize>().unwrap()];
        world.ask(Request::Share(name.into(), Box::new(outcome.after.clone())));
    }
    outcomes.iter().map(|outcome| outcome.delivery.state).collect()
}

fn play(fleet: &mut [World], name: &str, spec: &Value, outcome: impl Fn(Step, &str) -> Outcome) -> Vec<DeliveryState> {
    for _ in 0..=fleet.len() + 1 {
        round(fleet, name, spec);
        fleet.iter_mut().for_each(|world| drop(world.settle_with(&outcome)));
    }
    round(fleet, name, spec)
}

fn commits(fleet: &[World]) -> Vec<String> {
    fleet
        .iter()
        .map(|world| world.blueprint.addons.get(&"app".into()).map(|addon| addon.content.commit()).unwrap_or_default())
        .collect()
}

#[test]
fn only_so_many_clusters_take_a_change_at_once() {
    let (mut fleet, spec) = (fleet(4), with(chart("1.0.0"), "maxAtOnce", json!(2)));
    for _ in 0..2 {
        assert_eq!(round(&mut fleet, "app", &spec), [Applying, Applying, Waiting, Waiting]);
    }
    fleet[1].settle();
    assert_eq!(round(&mut fleet, "app", &spec), [Applying, Ready, Applying, Waiting]);
}

#[test]
fn a_failure_halts_the_rollout_leaves_the_cluster_ready_and_is_mended_first() {
    let mut fleet = fleet(3);
    fleet[0].spec.paused = true;
    assert_eq!(play(&mut fleet, "app", &chart("1.0.0"), failing(Step::Deploy, "")), [Waiting, Failed, Waiting]);
    assert_eq!(fleet[1].plan().phase, Phase::Ready);
    fleet[0].spec.paused = false;
    assert_eq!(round(&mut fleet, "app", &chart("1.0.0")), [Waiting, Failed, Waiting]);
    assert_eq!(round(&mut fleet, "app", &chart("1.0.1")), [Waiting, Applying, Waiting]);
    assert_eq!(play(&mut fleet, "app", &chart("1.0.1"), done), [Ready; 3]);
}

#[test]
fn going_back_to_the_last_good_version_deploys_it_again() {
    let mut fleet = fleet(1);
    play(&mut fleet, "app", &chart("1.0.0"), done);
    play(&mut fleet, "app", &chart("2.0.0"), failing(Step::Deploy, ""));
    assert_eq!(round(&mut fleet, "app", &chart("1.0.0")), [Applying]);
}

#[test]
fn objects_that_stay_unhealthy_fail_at_the_timeout() {
    let (mut fleet, unhealthy) = (fleet(1), |step, _: &str| {
        if step == Step::Deploy { Outcome::Failed(FailureKind::Blocked, "no pod".into()) } else { Outcome::Done }
    });
    round(&mut fleet, "app", &chart("1.0.0"));
    let states = [9, 1].map(|minutes| {
        fleet[0].pass(SignedDuration::from_mins(minutes), unhealthy);
        round(&mut fleet, "app", &chart("1.0.0"))[0]
    });
    assert_eq!(states, [Applying, Failed]);
}

#[test]
fn a_cluster_that_cannot_be_read_is_passed_over() {
    let mut fleet = fleet(2);
    fleet[0].pass(REFRESH, failing(Step::Observe, ""));
    assert_eq!(play(&mut fleet, "app", &chart("1.0.0"), done), [Waiting, Ready]);
}

#[test]
fn one_cluster_polls_for_all_and_a_source_that_is_lost_changes_none() {
    let (mut fleet, git) =
        (fleet(3), |url| json!({"source": {"git": {"url": url, "revision": "main"}}, "clusterSelector": {}}));
    assert_eq!(play(&mut fleet, "app", &git("https://git.test/a"), done), [Ready; 3]);
    assert_eq!(fleet.iter().map(|world| world.count(Step::Poll)).collect::<Vec<_>>(), [1, 0, 0]);
    let before: Vec<_> = fleet.iter().map(|world| world.blueprint.addons.clone()).collect();
    assert_eq!(play(&mut fleet, "app", &git("https://git.test/gone"), failing(Step::Poll, "")), [Failed; 3]);
    assert!(fleet.iter().map(|world| &world.blueprint.addons).eq(&before));
}

#[test]
fn a_blueprint_pins_its_cluster_which_is_ready_only_with_it() {
    let mut fleet = fleet(2);
    let pinned = |version| Manifest::new().set(CLUSTER, "blueprint", json!({"bundle": "app", "version": version}));
    assert_eq!(reasons(&fleet[0].apply(&pinned("1.0.0")).settle()), [WaitReason::BlueprintNotReady]);
    play(&mut fleet, "app", &chart("2.0.0"), done);
    assert_eq!((commits(&fleet), fleet[0].plan().phase), (vec!["1.0.0".into(), "2.0.0".into()], Phase::Ready));
    assert_eq!(fleet[0].apply(&pinned("1.1.0")).settle().phase, Phase::Converging);
}

#[test]
fn opting_out_withdraws_dependents_first_unless_the_objects_are_kept() {
    let mut fleet = fleet(1);
    let specs = [
        ("app", chart("1.0.0")),
        ("kept", with(chart("1.0.0"), "keepObjects", json!(true))),
        ("site", with(chart("1.0.0"), "dependsOn", json!(["app"]))),
    ];
    assert_eq!(
        specs.iter().rev().flat_map(|(name, spec)| play(&mut fleet, name, spec, done)).collect::<Vec<_>>(),
        [Waiting, Ready, Ready]
    );
    assert_eq!(play(&mut fleet, "site", &specs[2].1, done), [Ready]);
    fleet[0].apply(&Manifest::new().set(CLUSTER, "labels", json!({"keelson.io/skip-bundles": ""})));
    assert_eq!(specs.iter().flat_map(|(name, spec)| round(&mut fleet, name, spec)).collect::<Vec<_>>(), [Removing; 3]);
    fleet[0].settle();
    assert_eq!(fleet[0].story_of(&[Step::Withdraw]), ["withdraw add-on site", "withdraw add-on app"]);
    assert!(fleet[0].blueprint.addons.is_empty());
}

#[test]
fn a_cluster_that_lacks_a_dependency_holds_up_no_other() {
    let mut fleet = fleet(2);
    fleet[0].apply(&Manifest::new().set(CLUSTER, "labels", json!({"skip.keelson.io/app": ""})));
    play(&mut fleet, "app", &chart("1.0.0"), done);
    assert_eq!(play(&mut fleet, "site", &with(chart("1.0.0"), "dependsOn", json!(["app"])), done), [Waiting, Ready]);
}

#[test]
fn a_withdrawal_that_is_called_off_deploys_again() {
    let mut fleet = fleet(1);
    play(&mut fleet, "app", &chart("1.0.0"), done);
    fleet[0].apply(&Manifest::new().set(CLUSTER, "labels", json!({"keelson.io/skip-bundles": ""})));
    assert_eq!(play(&mut fleet, "app", &chart("1.0.0"), failing(Step::Withdraw, "")), [Removing]);
    fleet[0].apply(&Manifest::new());
    assert_eq!(play(&mut fleet, "app", &chart("1.0.0"), done), [Ready]);
    assert_eq!(fleet[0].count(Step::Deploy), 2);
}

#[test]
fn a_bundle_waits_until_the_network_was_applied_and_not_until_it_is_healthy() {
    for (of_cilium, state) in [
        (Outcome::Failed(FailureKind::Other, "no chart".into()), Waiting),
        (Outcome::Failed(FailureKind::Blocked, "1 of 2".into()), Ready),
    ] {
        let mut fleet = [World::built(&Manifest::new().set(CLUSTER, "cni", "cilium"))];
        let outcome = |step, subject: &str| {
            if step == Step::Deploy && subject.contains("cilium") { of_cilium.clone() } else { Outcome::Done }
        };
        let facts = fleet[0].inventory.addons.remove(&"cilium".into());
        assert!(facts.is_some());
        assert_eq!(play(&mut fleet, "app", &chart("1.0.0"), outcome), [state]);
    }
}

#[test]
fn a_change_of_the_network_that_fails_holds_up_no_bundle() {
    let manifest = Manifest::new().set(CLUSTER, "cni", "cilium");
    let mut fleet = [World::built(&manifest)];
    fleet[0].apply(&manifest.set(CLUSTER, "addons", json!({"cilium": {"values": {"debug": true}}})));
    assert_eq!(play(&mut fleet, "app", &chart("1.0.0"), failing(Step::Deploy, "cilium")), [Ready]);
    assert_ne!(fleet[0].plan().phase, Phase::Ready);
}

#[test]
fn an_edit_of_how_a_bundle_is_applied_is_tried_at_once() {
    let mut fleet = fleet(1);
    assert_eq!(play(&mut fleet, "app", &chart("1.0.0"), failing(Step::Deploy, "")), [Failed]);
    assert_eq!(play(&mut fleet, "app", &with(chart("1.0.0"), "recreate", json!(true)), done), [Ready]);
}
