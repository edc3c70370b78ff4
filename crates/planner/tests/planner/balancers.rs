use keelson_model::{Digest, work::Subject};
use keelson_planner::desired::{
    balancers::listeners,
    node::{certification, config},
};

use crate::world::{COMPUTE, CONTROL, Manifest, World};

const FRONT: &str = "/loadBalancers/clusters/0";

/// Whoever has just read the kubeconfig Secret reaches the API.
fn assert_endpoint_serves(world: &World) {
    let (blueprint, inventory) = (world.cluster(), &world.inventory);
    let endpoint = blueprint.endpoint.as_ref().unwrap();
    let Some(name) = &endpoint.balancer else {
        let (pool, node) =
            blueprint.control_nodes().find(|(_, node)| Some(&node.name) == endpoint.node.as_ref()).unwrap();
        let open = config(blueprint, inventory, pool);
        assert!(node.is_intact() && open.api_clients.is_none());
        return assert_eq!(inventory.of(node).host.prepared.as_ref().unwrap().value, Digest::of(&open));
    };
    assert!(certification(blueprint, inventory).names.contains(&endpoint.host));
    assert!(
        listeners(blueprint, inventory, name)
            .iter()
            .any(|listener| listener.port == 6443 && !listener.backends.is_empty())
    );
    let mut serving = inventory.healthy_addresses(blueprint, name);
    assert!(serving.any(|(node, _)| endpoint.node.as_ref().is_none_or(|own| *own == node.name)));
}

#[test]
fn the_api_stays_reachable_through_every_move_of_its_endpoint() {
    let (plain, api) = (Manifest::new(), Manifest::new().balanced(&["api"]));
    let named = |name: &str| api.set(FRONT, "hostname", name);
    let mut world = World::built(&plain);
    for (manifest, balancer, hostname) in [
        (api.clone(), Some("front"), None),
        (api.set("/nodePools/dynamic/2", "image", "debian"), Some("front"), None),
        (named("one.example.com"), Some("front"), Some("one.example.com")),
        (named("two.example.com").set(CONTROL, "image", "debian"), Some("front"), Some("two.example.com")),
        (api.set(FRONT, "name", "back"), Some("back"), None),
        (plain.balanced(&["web"]), None, None),
        (api.clone(), Some("front"), None),
        (plain.clone(), None, None),
        (plain.set(CONTROL, "serverType", "large"), None, None),
    ] {
        world.apply(&manifest).watch(assert_endpoint_serves);
        let endpoint = world.cluster().endpoint.as_ref().unwrap();
        assert_eq!(
            (endpoint.balancer.as_deref(), endpoint.node.is_none().then_some(&*endpoint.host)),
            (balancer, hostname)
        );
        let (control, _) = world.blueprint.control_nodes().next().unwrap();
        assert_eq!(config(world.cluster(), &world.inventory, control).api_clients.is_some(), balancer.is_some());
    }
    assert!(world.cluster().balancers.is_empty() && world.blueprint.nodes().all(|(_, node)| node.is_wanted()));
}

#[test]
fn a_worker_leaves_every_load_balancer_before_it_is_drained() {
    let manifest = Manifest::new().balanced(&["web"]);
    let mut world = World::built(&manifest);
    let leaver = Subject::from(&world.nodes("compute")[1].name);
    world.apply(&manifest.set(COMPUTE, "count", 1)).plan();
    let backends = &listeners(world.cluster(), &world.inventory, "front")[0].backends;
    assert!(backends.len() == 1 && Subject::from(&backends[0].0) != leaver);
    world.settle();
    assert_eq!(world.story()[..2], ["configure the load balancer edge-01 edge-02", "drain compute-02"]);
}

#[test]
fn a_random_name_is_kept_while_its_zone_is() {
    let in_zone = |zone: &str| {
        Manifest::new().balanced(&["web"]).set(FRONT, "dns", serde_json::json!({"dnsZone": zone, "provider": "cloud"}))
    };
    let mut world = World::built(&in_zone("example.com"));
    let name = |world: &World| world.cluster().balancers["front"].hostname.clone().unwrap();
    let first = name(&world);
    world.apply(&in_zone("example.com").set(COMPUTE, "count", 3)).settle();
    assert_eq!((name(&world), first.find(".example.com")), (first.clone(), Some(17)));
    world.apply(&in_zone("example.org")).settle();
    assert!(name(&world).ends_with(".example.org"));
}
