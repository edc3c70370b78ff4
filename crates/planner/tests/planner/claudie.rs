//! A cluster of Claudie's keeps its machines and its mesh, and loses a machine only when that node leaves.

use jiff::SignedDuration;
use keelson_model::{
    blueprint::{Adoption, Handover},
    infrastructure::{ProvisionJob, TofuAction},
    job::HostAction,
    report::NodeFinding,
    wait::WaitReason,
    work::{Step, Subject, Work},
};
use keelson_planner::{
    Phase,
    preview::{Existing, Preview, preview},
    tasks::{self, AnyJob, JobContext, NoSecrets},
};
use serde_json::{Value, json};

use crate::world::{CLUSTER, COMPUTE, CONTROL, Manifest, RACK, World, done, failing, hosts, reasons};

const HOUR: SignedDuration = SignedDuration::from_hours(1);
const STATE: &str = "claudie.prod-abc1234-east";

/// One control machine, two workers' machines and a static worker, and two machines of the API's load balancer.
fn manifest() -> Manifest {
    let pool = |owner: &str, id: &str, addresses: &[u8]| {
        let machine = |(index, number): (usize, &u8)| json!({"name": format!("{owner}-{id}-0{}", index + 1), "address": format!("192.168.2.{number}"), "endpoint": format!("203.0.113.{number}"), "sshPort": 22522});
        json!({"id": id, "state": format!("{owner}-east"), "machines": Vec::from_iter(addresses.iter().enumerate().map(machine))})
    };
    let mut pools = [
        pool("prod-abc1234", "control-aaaaaaa", &[7]),
        pool("prod-abc1234", "compute-bbbbbbb", &[2, 3]),
        pool("front-def5678", "edge-ccccccc", &[4, 5]),
    ];
    (pools[0]["control"], pools[2]["loadBalancer"]) = (json!(true), json!("front"));
    let adopt = json!({"secretRef": {"name": "keys", "namespace": "team"}, "addresses": {"rack-04": "192.168.2.9"}, "pools": pools});
    Manifest::new()
        .balanced(&["api", "web"])
        .set("/loadBalancers/clusters/0", "hostname", "api.example.com")
        .set(RACK, "nodes", hosts(&[1]))
        .set("/nodePools/static/0/nodes/0", "name", "rack-04")
        .pools(&["control"], &["compute", "rack"])
        .set(CLUSTER, "cni", "cilium")
        .set("/kubernetes/clusters/0/addons", "cilium", json!({"enabled": false}))
        .set(CLUSTER, "deferHardening", true)
        .set(CLUSTER, "adopt", adopt)
}

fn adopted() -> Manifest {
    manifest().set(CLUSTER, "adopt", Value::Null)
}

fn commit(world: &mut World) -> &mut World {
    world.spec.requests.commit = Some(world.now);
    world
}

fn committed() -> World {
    let mut world = World::built(&manifest());
    commit(&mut world).pass(HOUR, done);
    world.apply(&adopted()).log.clear();
    world
}

fn job(world: &World, work: &Work) -> AnyJob {
    let World { spec, blueprint, inventory, now, .. } = world;
    (tasks::of(work.step).job)(
        &JobContext { spec, blueprint, inventory, keyring: &NoSecrets::default(), now: *now },
        work,
    )
    .unwrap()
}

fn job_of_state(world: &World) -> ProvisionJob {
    let work = Work { step: Step::Provision, subjects: [Subject::Stack(STATE.into())].into() };
    match &job(world, &work).tofu().unwrap().action {
        TofuAction::Provision(job) => job.clone(),
        _ => panic!("it is no job for machines"),
    }
}

fn names(world: &World, pool: &str) -> Vec<String> {
    world.nodes(pool).iter().map(|node| format!("{} {}", node.name, node.address)).collect()
}

#[test]
fn the_states_are_copied_first_and_the_first_plan_is_empty() {
    let mut world = World::new(&manifest());
    world.plan();
    assert!(
        world.log.iter().all(|work| work.step == Step::Provision) && job_of_state(&world).inherited_state.is_some()
    );
    let plan = world.pass(HOUR, done);
    assert_eq!(
        (plan.phase, reasons(&plan), world.count(Step::Provision)),
        (Phase::Ready, vec![WaitReason::OnTrial], 2)
    );
    assert_eq!(
        [names(&world, "control"), names(&world, "rack")],
        [["control-aaaaaaa-01 192.168.2.7"], ["rack-04 192.168.2.9"]]
    );
    assert_eq!(world.cluster().endpoint.as_ref().unwrap().host, "api.example.com");
    let (spec, blueprint, inventory) = (world.spec.clone(), world.blueprint.clone(), world.inventory.clone());
    assert_eq!(
        preview(&manifest().spec(), &[], &[Existing { spec, blueprint, inventory, is_live: true }]),
        Preview::default()
    );
}

#[test]
fn wireguard_is_left_alone_until_the_commit_and_then_configured_on_every_node() {
    let skips_wireguard = |world: &World| {
        let work = Work { step: Step::Connect, subjects: [Subject::Node("rack-04".into())].into() };
        matches!(job(world, &work).host_action(), Some(HostAction::Connect(mesh)) if mesh.skips_wireguard)
    };
    let mut world = World::built(&manifest());
    assert!(skips_wireguard(&world));
    let plan = commit(&mut world).pass(SignedDuration::from_secs(5), done);
    let connected = world.log.iter().filter(|work| work.step == Step::Connect).flat_map(Work::nodes);
    assert_eq!(
        (plan.phase, reasons(&plan), connected.count(), skips_wireguard(&world)),
        (Phase::Ready, vec![], 6, false)
    );
}

#[test]
fn one_load_balancer_node_after_the_other_is_converted_before_any_node_comes() {
    let mut world = World::built(&manifest());
    commit(world.apply(&manifest().set(COMPUTE, "count", 3))).pass(HOUR, failing(Step::ConfigureBalancer, "01"));
    let mut story = world.story_of(&[Step::ConfigureBalancer, Step::Provision]);
    story.dedup();
    assert_eq!(story, ["provision machines", "configure the load balancer edge-01"]);
    assert_eq!((world.nodes("compute").len(), world.blueprint.adoption()), (2, Some(Adoption::Committing)));
    world.pass(HOUR, done);
    assert_eq!(names(&world, "compute")[2], "compute-bbbbbbb-03 192.168.2.1");
    assert_eq!(job_of_state(&world).machines.len(), 3);
}

#[test]
fn an_abort_or_a_deletion_on_trial_destroys_no_machine() {
    let mut world = World::built(&manifest());
    world.removal_requested = true;
    assert_eq!(world.pass(HOUR, done).phase, Phase::Gone);
    assert_eq!((world.count(Step::GiveBack), world.log.len(), world.blueprint.handover), (6, 6, Some(Handover::Done)));
}

#[test]
fn a_machine_is_destroyed_from_the_copied_state_only_once_it_is_drained() {
    let (mut world, mut removed) = (committed(), Vec::new());
    world.apply(&adopted().set(COMPUTE, "count", 1)).watch(|world| {
        let job = job_of_state(world);
        assert!(job.inherited_state.is_none() && (job.remove.is_empty() || world.count(Step::Drain) > 0));
        removed.extend(job.remove.into_keys());
    });
    removed.dedup();
    assert_eq!((removed, world.count(Step::Reset)), (vec!["prod-abc1234-compute-bbbbbbb-02".to_owned()], 0));
    assert_eq!(world.nodes("compute").len(), 1);
}

#[test]
fn a_dead_machine_is_replaced_by_one_of_keelsons() {
    let mut world = committed();
    world.kill("compute", 0);
    assert_eq!(world.pass(HOUR, done).phase, Phase::Ready);
    assert_eq!(Vec::from_iter(world.nodes("compute").iter().map(|node| node.is_inherited)), [true, false]);
}

#[test]
fn machines_that_were_deleted_together_are_replaced_although_repair_is_held() {
    let mut world = committed();
    (0..2).for_each(|position| world.kill("compute", position));
    assert!(reasons(&world.pass(HOUR, done)).contains(&WaitReason::RepairHeld));
    (0..2).for_each(|position| world.find("compute", position, NodeFinding::Missing));
    assert_eq!(world.pass(HOUR, done).phase, Phase::Ready);
    assert_eq!(Vec::from_iter(world.nodes("compute").iter().map(|node| node.is_inherited)), [false, false]);
}

#[test]
fn an_autoscaled_pool_keeps_its_size_and_no_machine_is_patched_unasked() {
    let scaled = manifest().set(COMPUTE, "count", Value::Null).set(COMPUTE, "autoscaler", json!({"min": 1, "max": 5}));
    let mut world = World::built(&scaled.set(COMPUTE, "machineSpec", json!({"cpuCount": 2, "memory": 4})));
    commit(&mut world).pass(HOUR, done);
    assert_eq!((world.nodes("compute").len(), world.count(Step::Drain)), (2, 0));
    assert!(world.cluster().pools.iter().all(|pool| !world.cluster().is_patched(pool)));
}

#[test]
fn a_port_that_claudies_firewall_lacks_is_a_notice_until_the_machines_are_replaced() {
    let (mut world, edited) = (committed(), adopted().set("/loadBalancers/roles/1", "port", 8080));
    assert_eq!(reasons(&world.apply(&edited).pass(HOUR, done)), [WaitReason::Drifted]);
    let replaced = edited.set("/nodePools/dynamic/2", "serverType", "large").set(CONTROL, "serverType", "large");
    let held = world.apply(&replaced).pass(HOUR, done);
    assert_eq!((reasons(&held), world.nodes("edge").len()), (vec![WaitReason::SuccessorsNotReady], 4));
    world.spec.requests.checked = held.waits[0].remedy.rsplit('=').next().unwrap().parse().ok();
    assert_eq!((reasons(&world.pass(HOUR, done)), world.nodes("edge").len()), (vec![], 2));
}

#[test]
fn the_endpoint_does_not_move_to_a_port_that_claudies_firewall_closes() {
    let (mut world, dropped) = (committed(), adopted().set("/loadBalancers", "clusters", json!([])));
    assert!(reasons(&world.apply(&dropped).pass(HOUR, done)).contains(&WaitReason::Drifted));
    assert_eq!((&*world.cluster().endpoint.clone().unwrap().host, world.nodes("edge").len()), ("api.example.com", 2));
    assert_eq!(world.apply(&dropped.set(CONTROL, "serverType", "large")).pass(HOUR, done).phase, Phase::Ready);
    assert_eq!((world.cluster().endpoint.clone().unwrap().balancer, world.nodes("edge").len()), (None, 0));
}

#[test]
fn claudies_own_manifest_installs_no_add_on_over_those_that_run() {
    let (mut world, plain) =
        (committed(), adopted().set(CLUSTER, "addons", json!({})).set(CLUSTER, "storage", "longhorn"));
    world.apply(&plain).pass(HOUR, done);
    assert_eq!(world.blueprint.addons.len(), 0);
}

#[test]
fn the_commit_waits_until_the_provider_shows_the_machines_again() {
    let mut world = World::built(&manifest());
    commit(&mut world).pass(HOUR, failing(Step::Provision, ""));
    assert!(matches!(world.blueprint.adoption(), Some(Adoption::Checking(_))));
    assert!(job_of_state(&world).inherited_state.is_some());
}

#[test]
fn a_deletion_after_the_commit_destroys_claudies_machines_too() {
    let mut world = committed();
    world.removal_requested = true;
    assert_eq!(world.pass(HOUR, done).phase, Phase::Gone);
    assert_eq!(world.count(Step::Provision), 2);
}
