use keelson_model::{
    failure::FailureKind,
    inventory::MeshCheck,
    mesh::{Link, Mesh, Route},
    report::{NodeFinding, Outcome},
    wait::WaitReason,
    work::{Step, Work},
};
use keelson_planner::Phase;
use serde_json::json;

use crate::world::{CLUSTER, CONTROL, Manifest, RACK, World, failing, hosts, reasons};

impl World {
    fn mesh(&self) -> Mesh {
        keelson_planner::desired::mesh::mesh(self.cluster(), &self.inventory)
    }

    fn route(&self, from: (&str, usize), to: (&str, usize)) -> Route {
        let mesh = self.mesh();
        let [own, peer] = [from, to].map(|(pool, position)| mesh.peer(&self.nodes(pool)[position].name).unwrap());
        mesh.route(own, peer)
    }
}

fn translated(address: &str, router: &str) -> NodeFinding {
    NodeFinding::Link(Link { address: address.parse().ok(), router: router.into(), mtu: 1500, is_translated: true })
}

fn direct(endpoint: Option<&str>, keepalive: Option<u8>) -> Route {
    Route::Direct { endpoint: endpoint.map(String::from), keepalive }
}

/// Two hosts share a router, and the third has the same subnet behind another.
fn two_homes(manifest: Manifest) -> World {
    let mut world = World::built(&manifest.set(RACK, "nodes", hosts(&[1, 2, 3])));
    for (position, router) in ["first", "first", "second"].into_iter().enumerate() {
        world.find("rack", position, translated(&format!("192.168.1.1{position}/24"), router));
    }
    world.settle();
    world
}

#[test]
fn nodes_behind_two_nats_talk_through_a_relay_and_neighbours_do_not() {
    let jump = json!({"endpoint": "192.0.2.99", "secretRef": {"name": "ssh", "namespace": "team"}});
    let world = two_homes(Manifest::new().pools(&["control"], &["rack"]).set(RACK, "jumpHost", jump));
    let control = world.nodes("control")[0];
    assert_eq!(world.mesh().relay.unwrap().node, control.name);
    assert_eq!(world.route(("rack", 0), ("rack", 1)), direct(Some("192.168.1.11"), None));
    assert_eq!(
        [world.route(("rack", 0), ("rack", 2)), world.route(("rack", 2), ("rack", 0))],
        [Route::Relayed, Route::Relayed]
    );
    assert_eq!(
        world.route(("rack", 2), ("control", 0)),
        direct(Some(world.inventory.endpoint(control).unwrap().0), Some(25))
    );
    assert_eq!(world.route(("control", 0), ("rack", 2)), direct(None, None));
}

#[test]
fn hosts_with_public_endpoints_dial_each_other_unless_they_are_said_to_be_behind_nat() {
    let manifest = Manifest::new().pools(&["control"], &["rack"]);
    assert_eq!(two_homes(manifest.clone()).route(("rack", 0), ("rack", 2)), direct(Some("192.0.2.3"), Some(25)));
    assert_eq!(two_homes(manifest.set(RACK, "behindNat", true)).route(("rack", 0), ("rack", 2)), Route::Relayed);
    assert_eq!(
        two_homes(manifest.set(RACK, "site", "one")).route(("rack", 0), ("rack", 2)),
        direct(Some("192.168.1.12"), None)
    );
}

#[test]
fn cloud_nodes_on_one_network_use_private_endpoints() {
    let mut world = World::built(&Manifest::new());
    world.find("control", 0, translated("10.0.0.4/24", "router"));
    world.find("compute", 0, translated("10.0.0.5/24", "router"));
    assert_eq!(world.route(("control", 0), ("compute", 0)), direct(Some("10.0.0.5"), Some(30)));
}

#[test]
fn a_relay_that_fails_is_replaced() {
    let mut world = two_homes(Manifest::new().pools(&["control"], &["compute", "rack"]).set(RACK, "behindNat", true));
    world.find("control", 0, NodeFinding::Ready(false));
    assert_eq!(world.mesh().relay.unwrap().node, world.nodes("compute")[0].name);
}

#[test]
fn the_mtu_follows_the_narrowest_path_unless_it_is_set() {
    let mut world = World::built(&Manifest::new());
    assert_eq!(world.mesh().mtu, 1420);
    world.find("compute", 1, NodeFinding::PathMtu(1300));
    world.settle();
    assert_eq!((world.mesh().mtu, world.story()), (1220, vec!["connect compute-01 compute-02 control-01".to_owned()]));
    world.apply(&Manifest::new().set(CLUSTER, "mtu", 1380)).settle();
    assert_eq!(world.mesh().mtu, 1380);
}

#[test]
fn etcd_does_not_start_before_the_mesh_is_proved() {
    let mut world = World::new(&Manifest::new().set(CONTROL, "count", 3));
    assert_eq!(reasons(&world.settle_with(failing(Step::CheckMesh, ""))), [WaitReason::StepFailed]);
    assert_eq!(world.count(Step::Init), 0);
}

#[test]
fn the_quickest_control_node_waits_to_try_one_that_is_still_being_prepared() {
    let mut world = World::new(&Manifest::new().pools(&["rack"], &[]).set("/nodePools", "dynamic", json!([])));
    world.plan();
    let slow = world.active[0].subjects.pop_last().unwrap();
    let slow = Work { step: Step::Prepare, subjects: [slow].into() };
    for _ in 0..5 {
        world.finish(|_, _| Outcome::Done);
        world.active.push(slow.clone());
        world.plan();
        world.active.retain(|work| *work != slow);
    }
    assert_eq!((world.count(Step::Connect), world.count(Step::Init)), (1, 0), "{:?}", world.story());

    world.active.push(slow);
    world.settle_with(failing(Step::Prepare, "rack-02"));
    assert_eq!(world.count(Step::Init), 1);
}

#[test]
fn a_pair_that_cannot_talk_is_named_until_it_can() {
    let mut world = World::built(&Manifest::new());
    let [first, second] = [0, 1].map(|position| world.nodes("compute")[position].name.clone());
    world.find(
        "compute",
        0,
        NodeFinding::MeshChecked(MeshCheck { is_complete: true, unreached: vec![second.clone()] }),
    );
    let plan = world.settle();
    assert_eq!(plan.waits[0].blocker, format!("{first} does not reach {second} over the mesh"));
    world.now = plan.wake_at.unwrap();
    assert_eq!(world.settle().phase, Phase::Ready);
}

#[test]
fn a_proxy_reaches_one_control_node_at_a_time_and_halts_at_one_that_fails() {
    let three = Manifest::new().set(CONTROL, "count", 3).pools(&["control"], &[]);
    let proxied =
        three.set(CLUSTER, "installationProxy", json!({"mode": "on", "endpoint": "http://proxy.example.com"}));
    let mut world = World::built(&three);
    world.apply(&proxied);
    for expected in [1, 2] {
        assert_eq!(world.plan().tasks.len(), 1);
        assert_eq!(world.plan().tasks.len(), 0);
        world.finish(
            |_, _| if expected == 1 { Outcome::Done } else { Outcome::Failed(FailureKind::Other, "no API".into()) },
        );
    }
    assert_eq!(reasons(&world.settle()), [WaitReason::StepFailed, WaitReason::ControlPlaneUnhealthy]);
    assert_eq!(world.story(), ["prepare control-01"; 2], "the second time it restarts");
    assert_eq!(world.apply(&proxied).settle().phase, Phase::Ready);
}
