use jiff::SignedDuration;
use keelson_model::{Dated, blueprint::Node, report::NodeFinding, wait::WaitReason, work::Step};
use keelson_planner::Phase;
use serde_json::json;

use crate::world::{CLUSTER, CONTROL, Manifest, RACK, World, done, failing, hosts, reasons};

const RESTORING: [Step; 5] = [Step::StopControlPlane, Step::RestoreEtcd, Step::Init, Step::Join, Step::LeaveEtcd];

fn three() -> Manifest {
    Manifest::new().set(CONTROL, "count", 3)
}

fn with_snapshot() -> World {
    let mut world = World::built(&three());
    world.spec.requests.snapshot = Some(world.now);
    world.settle();
    world.log.clear();
    world.spec.requests.restore = Some(Dated { value: world.inventory.snapshots[0].value.name.clone(), at: world.now });
    world
}

#[test]
fn certificates_are_renewed_at_half_their_life_and_on_demand_one_node_at_a_time() {
    let mut world = World::built(&three().set(CLUSTER, "certificateLifetime", "2h"));
    let mut certified = world.inventory.of(world.nodes("control")[1]).member.certified.clone().unwrap();
    certified.expires = world.now + SignedDuration::from_hours(2);
    world.find("control", 1, NodeFinding::Certified(certified));
    world.pass(SignedDuration::from_mins(59), done);
    assert_eq!(world.count(Step::RenewCertificates), 0);
    world.pass(SignedDuration::from_mins(1), done);
    assert_eq!(world.story_of(&[Step::RenewCertificates]), ["certify control-02"]);

    world.spec.requests.renewal = Some(world.now);
    world.watch(|world| assert!(world.active.len() <= 1));
    assert_eq!(world.count(Step::RenewCertificates), 4);
}

#[test]
fn snapshots_are_taken_once_the_cluster_is_ready_on_schedule_and_before_its_deletion() {
    let mut world = World::built(&Manifest::new().set(CLUSTER, "etcdSnapshots", json!({"every": "1h"})));
    assert_eq!(world.inventory.snapshots.len(), 1);
    world.pass(SignedDuration::from_mins(150), done);
    assert_eq!(world.inventory.snapshots.len(), 3);
    world.log.clear();
    world.removal_requested = true;
    assert_eq!((world.settle().phase, world.inventory.snapshots.len()), (Phase::Gone, 4));
    assert_eq!(world.story(), ["snapshot the cluster", "provision machines"]);
}

#[test]
fn a_last_snapshot_that_fails_holds_up_no_deletion() {
    let mut world = World::built(&Manifest::new());
    world.pass(SignedDuration::from_mins(1), done);
    world.removal_requested = true;
    assert_eq!(world.pass(SignedDuration::from_secs(10), failing(Step::Snapshot, "")).phase, Phase::Gone);
    assert_eq!((world.count(Step::Snapshot), world.inventory.snapshots.len()), (3, 1));
}

#[test]
fn a_restore_stops_every_member_starts_one_and_joins_the_rest_once() {
    let mut world = with_snapshot();
    assert_eq!(world.pass(SignedDuration::from_mins(5), done).phase, Phase::Ready);
    let expected = [
        "stop the control plane control-01 control-02 control-03",
        "restore the control plane control-01",
        "join control-02",
        "join control-03",
    ];
    assert_eq!(world.story_of(&RESTORING), expected);
}

#[test]
fn a_restore_without_quorum_destroys_the_machines_that_it_cannot_stop() {
    let mut world = with_snapshot();
    (0..2).for_each(|position| world.kill("control", position));
    assert_eq!(world.pass(SignedDuration::from_mins(5), done).phase, Phase::Ready);
    assert_eq!(world.story_of(&[Step::RestoreEtcd, Step::Init]), ["restore the control plane control-03"]);
    assert_eq!((world.dead.len(), world.count(Step::Join)), (0, 2));
}

#[test]
fn a_restore_goes_on_elsewhere_if_the_node_that_has_the_snapshot_dies() {
    for last_step in [Step::UnpackSnapshot, Step::StopControlPlane] {
        let mut world = with_snapshot();
        while world.count(last_step) == 0 {
            world.plan();
            world.finish(done);
        }
        world.kill("control", 0);
        assert_eq!(world.pass(SignedDuration::from_mins(10), done).phase, Phase::Ready, "{last_step}");
        assert_eq!((world.dead.len(), world.count(Step::UnpackSnapshot)), (0, 2), "{last_step}");
    }
}

#[test]
fn a_restore_never_destroys_a_machine_that_answers_ssh() {
    let mut world = with_snapshot();
    let before = world.incarnations("control");
    let plan = world.pass(SignedDuration::from_mins(20), failing(Step::StopControlPlane, "-03"));
    assert!(reasons(&plan).contains(&WaitReason::StepFailed));
    assert_eq!(world.pass(SignedDuration::from_mins(10), done).phase, Phase::Ready);
    assert_eq!(world.incarnations("control"), before);
}

#[test]
fn a_snapshot_that_cannot_be_fetched_stops_nothing_and_its_request_lapses() {
    let mut world = with_snapshot();
    assert!(
        reasons(&world.pass(SignedDuration::from_mins(29), failing(Step::UnpackSnapshot, "")))
            .contains(&WaitReason::Restoring)
    );
    world.pass(SignedDuration::from_mins(2), failing(Step::UnpackSnapshot, ""));
    assert_eq!(world.pass(SignedDuration::from_mins(10), done).phase, Phase::Ready);
    assert_eq!(world.story_of(&RESTORING), [""; 0]);
}

#[test]
fn a_control_node_behind_a_blocked_drain_still_has_its_certificates_renewed() {
    let manifest = three().set(CLUSTER, "certificateLifetime", "2h");
    let mut world = World::built(&manifest);
    let mut certified = world.inventory.of(world.nodes("control")[2]).member.certified.clone().unwrap();
    certified.expires = world.now + SignedDuration::from_hours(2);
    world.find("control", 2, NodeFinding::Certified(certified));
    world.apply(&manifest.set(CONTROL, "count", 1)).pass(SignedDuration::from_mins(59), failing(Step::Drain, "-03"));
    world.log.clear();
    world.pass(SignedDuration::from_mins(2), failing(Step::Drain, "-03"));
    assert_eq!(world.story_of(&[Step::RenewCertificates]), ["certify control-03"]);
}

#[test]
fn a_renewal_that_kept_failing_holds_nothing_up_after_a_restore() {
    let mut world = with_snapshot();
    let restore = world.spec.requests.restore.take();
    world.spec.requests.renewal = Some(world.now);
    world.settle_with(failing(Step::RenewCertificates, "-02"));
    assert_eq!(world.inventory.failures.iter().count(), 1);
    world.spec.requests.restore = restore;
    world.settle_with(failing(Step::RestoreEtcd, ""));
    assert_eq!(world.inventory.failures.iter().map(|(step, ..)| step).collect::<Vec<_>>(), [Step::RestoreEtcd]);
}

#[test]
fn a_static_control_node_that_leaves_during_a_restore_is_stopped_before_the_new_etcd_starts() {
    let manifest = Manifest::new().pools(&["rack"], &["compute"]).set(RACK, "nodes", hosts(&[1, 2, 3]));
    let mut world = World::built(&manifest);
    world.spec.requests.snapshot = Some(world.now);
    world.settle();
    let restore = Dated { value: world.inventory.snapshots[0].value.name.clone(), at: world.now };
    world.apply(&manifest.set(RACK, "nodes", hosts(&[1]))).spec.requests.restore = Some(restore);
    world.watch(|world| {
        let is_stopped = |node: &&Node| {
            !node.lifecycle.join_planned()
                || !world.inventory.of(node).member.joined
                || world.inventory.of(node).removal.reset
        };
        assert!(
            world.active.iter().all(|work| work.step != Step::RestoreEtcd)
                || world.nodes("rack").iter().all(is_stopped)
        );
    });
    assert_eq!((world.count(Step::RestoreEtcd), world.nodes("rack").len()), (1, 1));
}
