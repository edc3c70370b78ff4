use keelson_model::{addon::Source, blueprint::Pool, report::NodeFinding, spec::Role, wait::WaitReason, work::Step};
use keelson_planner::Phase;
use serde_json::{Value, json};

use crate::world::{CLUSTER, COMPUTE, Manifest, World, failing, reasons};

fn with_defaults() -> Manifest {
    ["cni", "storage", "addons"]
        .into_iter()
        .fold(Manifest::new(), |manifest, field| manifest.set(CLUSTER, field, json!(null)))
}

fn values(world: &World, addon: &str) -> Value {
    json!(world.blueprint.addons[&addon.into()].content.values)
}

#[test]
fn nothing_comes_before_the_network_and_no_cluster_is_ready_without_it() {
    let mut world = World::new(&with_defaults());
    let plan = world.settle_with(failing(Step::Deploy, "cilium"));
    assert_eq!(
        (reasons(&plan), world.story_of(&[Step::Deploy])),
        (vec![WaitReason::StepFailed], vec!["deploy add-on cilium".into()])
    );
    assert_eq!(world.apply(&with_defaults()).settle().phase, Phase::Ready);
    assert_eq!(world.count(Step::Deploy), 5);
}

#[test]
fn the_built_in_charts_have_these_values() {
    let world = World::built(&with_defaults().pools(&["control"], &["compute", "rack"]));
    insta::assert_snapshot!(format!("{:#}", json!(world.blueprint.addons)));
}

#[test]
fn cilium_follows_the_measured_mtu_under_the_users_values() {
    let manifest = with_defaults().set(
        CLUSTER,
        "addons",
        json!({"cilium": {"values": {"hubble": {"relay": {"enabled": false}}}}}),
    );
    let mut world = World::built(&manifest);
    world.find("compute", 0, NodeFinding::PathMtu(1300));
    world.settle();
    let values = values(&world, "cilium");
    assert_eq!(
        json!([values["MTU"], values["hubble"]["relay"]["enabled"], values["hubble"]["tls"]["auto"]["method"]]),
        json!([1220, false, "cronJob"])
    );
    assert_eq!(world.story_of(&[Step::Deploy]), ["deploy add-on cilium"]);
}

#[test]
fn turning_off_removes_neither_the_network_nor_the_storage() {
    let off = json!({"enabled": false});
    let mut world = World::built(&with_defaults());
    world.apply(&with_defaults().set(CLUSTER, "addons", json!({"cilium": off, "longhorn": off, "metricsServer": off})));
    assert_eq!(world.settle().phase, Phase::Ready);
    assert_eq!(
        world.story_of(&[Step::Withdraw]),
        ["withdraw add-on longhorn-classes", "withdraw add-on metrics-server"]
    );
}

#[test]
fn a_running_cluster_keeps_its_chart_until_the_manifest_names_another() {
    let mut world = World::built(&with_defaults().set(CLUSTER, "addons", json!({"cilium": {"version": "1.19.6"}})));
    world.apply(&with_defaults()).settle();
    assert!(
        matches!(&world.blueprint.addons[&"cilium".into()].content.source, Source::Chart(chart) if chart.version == "1.19.6")
    );
    assert_eq!(world.story(), [""; 0]);
}

#[test]
fn longhorn_waits_for_a_worker_and_holds_up_no_empty_cluster() {
    let empty = with_defaults().set(COMPUTE, "count", json!(null)).set(COMPUTE, "autoscaler", json!({"max": 3}));
    let mut world = World::new(&empty);
    assert_eq!(world.settle_with(failing(Step::Deploy, "longhorn")).phase, Phase::Ready);
    assert_eq!(values(&world, "longhorn")["defaultSettings"]["kubernetesClusterAutoscalerEnabled"], true);
}

#[test]
fn longhorn_runs_on_tainted_pools_and_tolerates_no_cordon() {
    let taints =
        json!([{"key": "gpu", "value": "large", "effect": "NoExecute"}, {"key": "shy", "effect": "PreferNoSchedule"}]);
    let values = values(&World::built(&with_defaults().set(COMPUTE, "taints", taints)), "longhorn");
    assert_eq!(values["defaultSettings"]["taintToleration"], "claudie.io/spot:NoSchedule;gpu:NoExecute");
    assert_eq!(values["global"]["tolerations"][1], json!({"key": "gpu", "operator": "Exists", "effect": "NoExecute"}));
}

#[test]
fn a_pool_with_no_storage_disk_keeps_no_replicas_unless_no_pool_would() {
    let keeps_replicas = |manifest: &Manifest| {
        let world = World::built(manifest);
        assert_eq!(values(&world, "longhorn")["defaultSettings"]["createDefaultDiskLabeledNodes"], true);
        let label = |pool: &Pool| pool.node_metadata().labels["node.longhorn.io/create-default-disk"].clone();
        Vec::from_iter(world.cluster().pools_of(Role::Compute).map(label))
    };
    let with_rack = with_defaults().pools(&["control"], &["compute", "rack"]);
    assert_eq!(keeps_replicas(&with_rack), ["true", "true"]);
    assert_eq!(keeps_replicas(&with_rack.set(COMPUTE, "storageDiskSize", 0)), ["false", "true"]);
    assert_eq!(keeps_replicas(&with_defaults().set(COMPUTE, "storageDiskSize", 0)), ["true"]);
}

#[test]
fn cilium_serves_node_ports_on_the_mesh_alone_unless_they_are_exposed() {
    let mut world = World::built(&with_defaults());
    assert_eq!(values(&world, "cilium")["nodePort"], json!({"addresses": [world.cluster().network]}));
    world.apply(&with_defaults().set(CLUSTER, "exposeNodePorts", true)).settle();
    assert_eq!(values(&world, "cilium").get("nodePort"), None);
    assert_eq!(world.restarts, []);
}

#[test]
fn a_cluster_on_1_33_gets_a_longhorn_that_supports_it() {
    let world = World::built(&with_defaults().set(CLUSTER, "version", "1.33"));
    assert_eq!(world.blueprint.addons[&"longhorn".into()].content.commit(), "1.11.2");
}
