use jiff::SignedDuration;
use keelson_manifest::Spec;
use keelson_model::{
    managed::{AdminCertificate, Census, ManagedFinding, SeenNode},
    report::Finding,
    wait::WaitReason,
    work::Step,
};
use keelson_planner::{
    Phase,
    preview::{Existing, check_update},
};
use serde_json::json;

use crate::{
    golden::lines,
    world::{Manifest, REFRESH, World, done, failing, reasons},
};

const GKE: &str = "/managedClusters/0";
const POOL: &str = "/managedClusters/0/pools/0";

fn steps(world: &mut World) -> Vec<Step> {
    world.log.drain(..).map(|work| work.step).collect()
}

#[test]
fn it_is_made_then_authorised_and_then_only_checked() {
    let mut world = World::new(&Manifest::managed());
    assert_eq!(world.settle().phase, Phase::Ready);
    assert_eq!(steps(&mut world), [Step::Provision, Step::Authorise, Step::Observe]);
    world.apply(&Manifest::managed().set(GKE, "shareWith", json!(["shop"]))).settle();
    assert_eq!(steps(&mut world), []);
    assert_eq!(world.pass(REFRESH, done).phase, Phase::Ready);
    assert_eq!([Step::Provision, Step::Authorise].map(|step| world.count(step)), [1, 0]);
}

#[test]
fn going_back_after_a_failed_change_applies_again() {
    let mut world = World::built(&Manifest::managed());
    let plan = world.apply(&Manifest::managed().set(POOL, "count", 9)).settle_with(failing(Step::Provision, ""));
    assert_eq!((plan.phase, reasons(&plan)), (Phase::Converging, vec![WaitReason::StepFailed]));
    assert_eq!(world.apply(&Manifest::managed()).settle().phase, Phase::Ready);
    assert_eq!(steps(&mut world), [Step::Provision, Step::Provision]);
}

#[test]
fn a_node_that_is_not_ready_is_named_and_left_to_gke() {
    let mut world = World::built(&Manifest::managed());
    let node = SeenNode { name: "gke-a".into(), address: String::new(), is_ready: false };
    let census = Census { total: 2, ready: 1, nodes: vec![node] };
    world.inventory.learn(Finding::Managed(ManagedFinding::Census(census)), world.now);
    let plan = world.plan();
    assert!(plan.waits[0].blocker.contains("gke-a") && plan.tasks.is_empty() && plan.phase == Phase::Converging);
    assert_eq!(world.pass(SignedDuration::from_secs(15), done).phase, Phase::Ready);
}

#[test]
fn the_kubeconfig_is_renewed_at_half_of_what_the_cluster_granted() {
    let mut world = World::built(&Manifest::managed());
    let (occasion, hour) = (world.inventory.managed.occasion(None), SignedDuration::from_hours(1));
    let granted = AdminCertificate { occasion, certificate: String::new(), expires: world.now + 4 * hour };
    world.inventory.learn(Finding::Managed(ManagedFinding::Admin(granted)), world.now);
    world.pass(2 * hour - SignedDuration::from_secs(1), done);
    assert_eq!(world.count(Step::Authorise), 0);
    world.pass(SignedDuration::from_secs(1), done);
    assert_eq!(world.count(Step::Authorise), 1);
}

#[test]
fn one_that_was_never_reported_is_destroyed_all_the_same() {
    let mut world = World::new(&Manifest::managed());
    world.settle_with(failing(Step::Provision, ""));
    world.removal_requested = true;
    assert_eq!(world.pass(REFRESH, failing(Step::Provision, "")).phase, Phase::Converging);
    assert_eq!(world.pass(REFRESH, done).phase, Phase::Gone);
}

#[test]
fn protection_and_a_pause_hold_it() {
    for (field, reason) in [("deletionProtection", WaitReason::DeletionProtected), ("paused", WaitReason::Paused)] {
        let mut world = World::built(&Manifest::managed());
        world.apply(&Manifest::managed().set(GKE, field, true)).removal_requested = true;
        assert_eq!((reasons(&world.settle()), steps(&mut world)), (vec![reason], vec![]));
    }
}

#[test]
fn a_permanent_field_can_be_corrected_until_the_cluster_exists() {
    let (old, new) = (Manifest::managed(), Manifest::managed().set(&format!("{GKE}/network"), "subnet", "other"));
    let errors = |World { spec, blueprint, inventory, .. }: World| {
        let problems =
            check_update(&old.spec(), &new.spec(), &[Existing { spec, blueprint, inventory, is_live: true }]);
        problems.iter().filter(|problem| problem.is_error()).count()
    };
    let mut refused = World::new(&old);
    refused.settle_with(failing(Step::Provision, ""));
    assert_eq!([errors(refused), errors(World::built(&old))], [0, 1]);
}

#[test]
fn a_permanent_field_that_changed_during_the_first_apply_can_go_back() {
    let (built, in_force) =
        (Manifest::managed(), Manifest::managed().set(&format!("{GKE}/network"), "subnet", "other"));
    let World { spec, blueprint, inventory, .. } = World::built(&built);
    let existing = [Existing { spec, blueprint, inventory, is_live: true }];
    let errors = |wanted: &Manifest| check_update(&in_force.spec(), &wanted.spec(), &existing).len();
    assert_eq!([errors(&built), errors(&in_force)], [0, 1]);
}

#[test]
fn each_kind_of_change() {
    let base = Manifest::managed();
    let in_zones = |zones: &[&str]| {
        let zones = Vec::from_iter(zones.iter().map(|zone| format!("europe-west1-{zone}")));
        base.set(&format!("{GKE}/location"), "nodeZones", zones).spec()
    };
    let cases = [
        ("create", Spec::default(), base.spec()),
        ("nothing", base.spec(), base.spec()),
        ("version", base.spec(), base.set(GKE, "version", "1.35").spec()),
        ("a feature", base.spec(), base.set(GKE, "features", json!({"backup": true})).spec()),
        ("grow", base.spec(), base.set(POOL, "count", 3).spec()),
        ("shrink", base.spec(), base.set(POOL, "count", 1).spec()),
        (
            "a lower range",
            base.spec(),
            base.set(POOL, "count", json!(null)).set(POOL, "autoscaler", json!({"max": 1})).spec(),
        ),
        ("a zone more", in_zones(&["b"]), in_zones(&["b", "c"])),
        ("a zone less", in_zones(&["b", "c"]), in_zones(&["b"])),
        (
            "a default written out",
            base.spec(),
            base.set(POOL, "machineType", "e2-medium").set(POOL, "bootDiskSize", 100).spec(),
        ),
        ("workload identity", base.spec(), base.set(GKE, "security", json!({"workloadIdentity": true})).spec()),
        ("other machines", base.spec(), base.set(POOL, "machineType", "n2-standard-4").spec()),
        ("rename a pool", base.spec(), base.set(POOL, "name", "other").spec()),
        ("destroy", base.spec(), Spec::default()),
    ];
    let previews = cases.map(|(name, old, new)| format!("# {name}\n{}", lines(&Existing::reached_by(&old, &[]), &new)));
    insta::assert_snapshot!(previews.join("\n"));
}
