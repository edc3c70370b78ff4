//! Faults that users of such tools have met.

use std::collections::BTreeSet;

use jiff::SignedDuration;
use keelson_model::{
    Dated,
    blueprint::Retirement,
    failure::FailureKind,
    inventory::{Machine, MeshCheck},
    report::{Finding, NodeFinding, Outcome},
    scaling::InstanceState,
    spec::ClusterSpec,
    wait::WaitReason,
    work::{Step, Work},
};
use keelson_planner::{
    Phase, Plan,
    autoscaler::node_groups,
    empty_blueprint,
    tasks::{self, JobContext, NoSecrets},
};
use serde_json::json;

use crate::world::{CLUSTER, COMPUTE, CONTROL, Manifest, RACK, World, done, failing, hosts, reasons};

const AN_HOUR: SignedDuration = SignedDuration::from_hours(1);

fn three() -> Manifest {
    Manifest::new().set(CONTROL, "count", 3)
}

fn racked() -> Manifest {
    Manifest::new().pools(&["control"], &["rack"])
}

#[test]
fn a_host_key_stays_with_its_machine_and_not_with_its_address() {
    let key_after = |finding: fn(Machine) -> NodeFinding| {
        let mut world = World::built(&Manifest::new());
        let machine = world.inventory.of(world.nodes("compute")[0]).machine.clone().unwrap();
        world.find("compute", 0, finding(machine));
        world.inventory.host_keys(world.nodes("compute")[0]).0
    };
    assert!(key_after(|old| NodeFinding::Machine(Machine { address: "192.0.2.7".into(), ..old })).is_some());
    assert_eq!(key_after(|old| NodeFinding::Machine(Machine { id: "another".into(), ..old })), None);
    assert_eq!(key_after(|_| NodeFinding::Vanished), None);
}

#[test]
fn a_machine_that_keeps_failing_to_join_is_reported_as_broken() {
    let ranged = |min| {
        Manifest::new().set(COMPUTE, "count", json!(null)).set(COMPUTE, "autoscaler", json!({"min": min, "max": 5}))
    };
    let mut world = World::built(&ranged(1));
    world.apply(&ranged(2));
    for (minutes, expected) in [(1, InstanceState::Creating), (4, InstanceState::Broken("broken".into()))] {
        world.pass(SignedDuration::from_mins(minutes), failing(Step::Join, ""));
        let instances = node_groups(&world.spec, &world.blueprint, &world.inventory).remove(0).instances;
        assert_eq!(Vec::from_iter(instances.into_iter().map(|(_, state)| state)), [InstanceState::Running, expected]);
    }
}

#[test]
fn every_wait_names_its_blocker_and_a_way_out() {
    let manifest = three().set(COMPUTE, "count", 5).set(CLUSTER, "version", "1.33.4");
    let newer = manifest.set(CLUSTER, "version", "1.34.3");
    let check = |reason, hold_up: &dyn Fn(&mut World) -> Plan| {
        let plan = hold_up(&mut World::built(&manifest));
        assert!(reasons(&plan).contains(&reason), "{reason:?}: {:?}", plan.waits);
        for wait in plan.waits {
            assert!(!wait.blocker.is_empty() && !wait.remedy.is_empty(), "{wait:?}");
        }
    };
    check(WaitReason::StepFailed, &|world| world.apply(&newer).settle_with(failing(Step::Snapshot, "")));
    check(WaitReason::StepBlocked, &|world| {
        world.apply(&newer).settle_with(|_, _| Outcome::Failed(FailureKind::Blocked, "busy".into()))
    });
    check(WaitReason::RolloutHalted, &|world| world.apply(&newer).settle_with(failing(Step::Upgrade, "")));
    check(WaitReason::Paused, &|world| world.apply(&newer.set(CLUSTER, "paused", true)).settle());
    check(WaitReason::ControlPlaneAhead, &|world| {
        world.apply(&newer).settle();
        world.apply(&manifest).settle()
    });
    check(WaitReason::Soaking, &|world| {
        world.apply(&newer.set(COMPUTE, "upgrade", json!({"strategy": "BlueGreen", "soak": "1h"}))).settle()
    });
    check(WaitReason::SuccessorsNotReady, &|world| {
        world.apply(&manifest.set(CONTROL, "image", "debian")).settle_with(failing(Step::Join, ""))
    });
    for reason in [WaitReason::NodeNotReady, WaitReason::RepairHeld] {
        check(reason, &|world| {
            (0..3).for_each(|position| world.kill("compute", position));
            world.pass(AN_HOUR, done)
        });
    }
    check(WaitReason::DnsNotReady, &|world| {
        world.inventory.learn(Finding::DnsReady(false), world.now);
        world.plan()
    });
    check(WaitReason::MeshBroken, &|world| {
        let unreached = vec![world.nodes("control")[0].name.clone()];
        world.find("compute", 0, NodeFinding::MeshChecked(MeshCheck { is_complete: true, unreached }));
        world.plan()
    });
    check(WaitReason::ControlPlaneUnhealthy, &|world| {
        world.spec.requests.renewal = Some(world.now);
        world.settle_with(failing(Step::RenewCertificates, "-02"))
    });
    check(WaitReason::Restoring, &|world| {
        world.spec.requests.snapshot = Some(world.now);
        world.settle();
        let snapshot = world.inventory.snapshots[0].value.name.clone();
        world.spec.requests.restore = Some(Dated { value: snapshot, at: world.now });
        world.settle_with(failing(Step::UnpackSnapshot, ""))
    });
    check(WaitReason::DeletionProtected, &|world| {
        world.apply(&manifest.set(CLUSTER, "deletionProtection", true)).removal_requested = true;
        world.settle()
    });
}

#[test]
fn a_dead_node_is_forgotten_only_once_its_machine_is_destroyed() {
    let mut world = World::built(&Manifest::new());
    world.kill("compute", 0);
    world.pass(AN_HOUR, failing(Step::Provision, ""));
    assert_eq!(world.nodes("compute")[0].retiring(), Some(Retirement::Failed));
    assert_eq!(world.count(Step::DeleteNode), 0);
    assert_eq!(world.pass(AN_HOUR, done).phase, Phase::Ready);
    assert_eq!(world.story_of(&[Step::DeleteNode]), ["forget compute-01"]);
}

#[test]
fn a_failing_init_only_ever_goes_to_one_control_node() {
    let mut world = World::new(&three());
    world.pass(AN_HOUR, failing(Step::Init, ""));
    assert!(world.count(Step::Init) > 3);
    assert_eq!(world.pass(AN_HOUR, done).phase, Phase::Ready);
    assert_eq!(BTreeSet::from_iter(world.story_of(&[Step::Init])).len(), 1, "{:?}", world.story_of(&[Step::Init]));
}

#[test]
fn a_renewal_that_fails_on_one_control_node_leaves_the_next_alone() {
    let mut world = World::built(&three());
    world.spec.requests.renewal = Some(world.now);
    world.pass(AN_HOUR, failing(Step::RenewCertificates, "-02"));
    let mut story = world.story_of(&[Step::RenewCertificates]);
    story.dedup();
    assert_eq!(story, ["certify control-01", "certify control-02"]);
    world.log.clear();
    world.pass(AN_HOUR, done);
    assert_eq!(world.story_of(&[Step::RenewCertificates]), ["certify control-02", "certify control-03"]);
}

#[test]
fn a_cluster_stays_as_it_is_when_its_minor_loses_support() {
    let at = |version: &str| {
        let mut spec = Manifest::new().spec();
        spec.kubernetes.clusters[0].version = version.into();
        ClusterSpec::all(&spec, &[]).remove(0)
    };
    let mut world = World::new(&Manifest::new());
    (world.spec, world.blueprint) = (at("1.20.4"), empty_blueprint(&at("1.20.4"), 7));
    world.settle();
    world.log.clear();
    world.spec = at("1.20");
    assert_eq!((world.settle().phase, world.story()), (Phase::Ready, vec![]));
}

#[test]
fn a_static_pools_annotations_reach_its_nodes() {
    let mut world = World::built(&racked());
    world.apply(&racked().set(RACK, "annotations", json!({"example.com/row": "7"}))).settle();
    assert_eq!(world.story(), ["label rack-01 rack-02"]);
    let pool = world.blueprint.pools().iter().find(|pool| pool.name == "rack").unwrap();
    assert_eq!(pool.node_metadata().annotations["example.com/row"], "7");
}

#[test]
fn a_static_pool_upgrades_as_many_hosts_at_once_as_max_unavailable_says() {
    for (upgrade, expected) in [(json!(null), 1), (json!({"maxUnavailable": 3}), 3)] {
        let manifest = racked().set(RACK, "nodes", hosts(&[1, 2, 3, 4])).set(RACK, "upgrade", upgrade);
        let mut world = World::built(&manifest.set(CLUSTER, "version", "1.33.4"));
        let mut most = 0;
        world.apply(&manifest).watch(|world| {
            let drained =
                world.nodes("rack").into_iter().filter(|node| world.inventory.of(node).member.drained_at().is_some());
            most = most.max(drained.count());
        });
        assert_eq!(most, expected);
    }
}

#[test]
fn a_jump_host_is_reached_at_its_own_port_and_follows_an_edit() {
    let mut world = World::new(&racked());
    for (port, expected) in [(json!(null), 22), (json!(2200), 2200)] {
        let jump =
            json!({"endpoint": "192.0.2.99", "sshPort": port, "secretRef": {"name": "ssh", "namespace": "team"}});
        world.apply(&racked().set(RACK, "sshPort", 2222).set(RACK, "jumpHost", jump)).settle();
        let host = world.nodes("rack")[0].host().unwrap();
        assert_eq!((host.ssh.ssh_port, host.jump.as_ref().unwrap().ssh_port), (2222, expected));
    }
}

#[test]
fn another_external_network_gives_new_machines_on_openstack_only() {
    for (cloud, network, drains) in [("openstack", Some("other"), 2), ("hetzner", None, 0)] {
        let place =
            |network| json!({"name": "cloud", "region": "fsn1", "zone": "fsn1-dc14", "externalNetworkName": network});
        let manifest = Manifest::new()
            .set("/providers/0", "providerType", cloud)
            .set(CONTROL, "providerSpec", place("public"))
            .set(COMPUTE, "providerSpec", place("public"));
        let mut world = World::built(&manifest);
        assert_eq!(world.apply(&manifest.set(COMPUTE, "providerSpec", place("other"))).settle().phase, Phase::Ready);
        let pool = world.blueprint.pools().iter().find(|pool| pool.name == "compute").unwrap();
        let drained = world.log.iter().filter(|work| work.step == Step::Drain).flat_map(|work| &work.subjects);
        assert_eq!((pool.template().unwrap().external_network.as_deref(), drained.count()), (network, drains));
    }
}

#[test]
fn a_shrinking_control_plane_outlives_the_node_that_was_to_stay() {
    let mut world = World::built(&three());
    world.apply(&Manifest::new()).settle_with(failing(Step::LeaveEtcd, ""));
    let states = Vec::from_iter(world.nodes("control").iter().map(|node| node.lifecycle));
    assert_eq!(states.iter().filter(|state| state.is_leaving_etcd()).count(), 1, "{states:?}");

    world.find("control", 0, NodeFinding::Vanished);
    // The new member is not let in before the one that is leaving lists it.
    let leaver = world.nodes("control")[1].name.to_string();
    let joins = world.count(Step::Join);
    world.settle_with(|step, subject| match step {
        Step::LeaveEtcd | Step::Connect if subject == leaver => Outcome::Failed(FailureKind::Other, "broken".into()),
        _ => Outcome::Done,
    });
    assert_eq!(world.count(Step::Join), joins);
    assert_eq!((world.pass(AN_HOUR, done).phase, world.nodes("control").len()), (Phase::Ready, 1));
}

/// The old control node has begun to leave etcd, and the machine of its successor has vanished.
fn with_only_a_leaving_member() -> World {
    let manifest = Manifest::new().balanced(&["api"]);
    let mut world = World::built(&manifest);
    world.apply(&manifest.set(CONTROL, "image", "debian")).settle_with(failing(Step::LeaveEtcd, ""));
    let successor = world.nodes("control").iter().position(|node| node.is_wanted()).unwrap();
    world.find("control", successor, NodeFinding::Vanished);
    world
}

#[test]
fn the_control_plane_is_lost_if_a_member_that_was_leaving_cannot_serve_either() {
    let without_etcd = |step, _: &str| match step {
        Step::Observe | Step::Join | Step::LeaveEtcd => Outcome::Failed(FailureKind::Other, "no etcd".into()),
        _ => Outcome::Done,
    };
    let plan = with_only_a_leaving_member().pass(AN_HOUR, without_etcd);
    assert!(reasons(&plan).contains(&WaitReason::ControlPlaneLost), "{:?}", plan.waits);
}

#[test]
fn a_member_that_was_leaving_serves_the_load_balancer_and_the_last_snapshot_when_no_other_does() {
    let mut world = with_only_a_leaving_member();
    world.settle_with(failing(Step::Join, ""));
    let work = Work { step: Step::ConfigureBalancer, subjects: [world.nodes("edge")[0].subject()].into() };
    let World { spec, blueprint, inventory, now, .. } = &world;
    let context = JobContext { spec, blueprint, inventory, keyring: &NoSecrets::default(), now: *now };
    let job = serde_json::to_string(&(tasks::of(work.step).job)(&context, &work).unwrap()).unwrap();
    let leaving = world.nodes("control").into_iter().find(|node| !node.is_wanted()).unwrap();
    assert!(job.contains(leaving.name.as_str()), "{job}");

    world.log.clear();
    world.removal_requested = true;
    world.settle();
    assert_eq!(world.count(Step::Snapshot), 1);
}

#[test]
fn two_replaced_pools_that_were_never_labelled_do_not_wait_for_each_other() {
    let first = Manifest::new().set(COMPUTE, "count", 1).set(COMPUTE, "upgrade", json!({"strategy": "Surge"}));
    let mut world = World::new(&first);
    world.settle_with(failing(Step::Label, ""));
    world.apply(&first.set(COMPUTE, "image", "second")).settle_with(failing(Step::Label, ""));
    assert_eq!(world.apply(&first.set(COMPUTE, "image", "third")).pass(AN_HOUR, done).phase, Phase::Ready);
}

#[test]
fn control_nodes_whose_joins_were_never_reported_carry_on_without_the_founder() {
    let mut world = World::built(&Manifest::new());
    world.apply(&Manifest::new().set(CONTROL, "count", 3)).settle_with(failing(Step::Join, ""));
    world.find("control", 0, NodeFinding::Vanished);
    assert_eq!((world.pass(SignedDuration::from_mins(10), done).phase, world.count(Step::Init)), (Phase::Ready, 0));
}

#[test]
fn a_node_does_not_join_with_half_of_a_change_that_was_reverted() {
    let grown = Manifest::new().set(COMPUTE, "count", 3);
    let mut world = World::built(&Manifest::new());
    world.apply(&grown).settle_with(failing(Step::Join, ""));
    world.apply(&grown.set(CLUSTER, "maxPodsPerNode", 50)).settle_with(failing(Step::Prepare, "-03"));
    let joins = world.count(Step::Join);
    world.apply(&grown).settle_with(failing(Step::Prepare, "-03"));
    assert_eq!(world.count(Step::Join), joins);
    assert_eq!(world.pass(SignedDuration::from_mins(10), done).phase, Phase::Ready);
}

#[test]
fn the_late_end_of_an_earlier_node_does_not_release_its_namesake() {
    let mut world = World::built(&Manifest::new());
    world.find("compute", 1, NodeFinding::Released);
    world.settle();
    world.apply(&Manifest::new().set(COMPUTE, "count", 0)).settle_with(failing(Step::Provision, ""));
    assert_eq!(world.nodes("compute").len(), 2);
}

#[test]
fn a_cluster_is_looked_at_again_if_the_first_result_was_cut() {
    let mut world = World::built(&Manifest::new());
    (world.inventory.dns_ready, world.inventory.observed_at) = (None, None);
    assert_eq!((world.settle().phase, world.count(Step::Observe)), (Phase::Ready, 1));
}
