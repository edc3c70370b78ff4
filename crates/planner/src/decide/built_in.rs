//! Which add-ons of its own Keelson gives a cluster, and with what values.

use std::collections::{BTreeMap, BTreeSet};

use keelson_artifacts::Chart;
use keelson_manifest::{
    AddonChoice, ChartSource, Cni, NodeProfile, Storage, TaintEffect, Values, labels::SPOT, normalise,
};
use keelson_model::{
    addon::{Addon, Content, Handling, Source},
    blueprint::{Blueprint, KubeadmBlueprint, Pool},
    inventory::Inventory,
    job::API_PROXY_PORT,
    names::AddonName,
    spec::{ClusterSpec, Role},
};
use serde_json::{Value, json};

use crate::{
    desired::{
        addons::{CILIUM, LONGHORN},
        mesh,
    },
    input::Input,
};

const METRICS_SERVER: &str = "metrics-server";
const SYSTEM: &str = "kube-system";

pub fn follow_spec(blueprint: &mut Blueprint, input: &Input) {
    if blueprint.is_destroying() || input.spec.kubeadm().is_none() {
        return;
    }
    let wanted = wanted(blueprint, input.spec, input.inventory);
    let own = blueprint.addons.values_mut().filter(|addon| addon.content.bundle.is_none());
    own.for_each(|addon| addon.is_leaving = true);
    blueprint.addons.extend(wanted);
    drop_withdrawn(blueprint, input.inventory);
}

/// Of Bundles too.
pub fn drop_withdrawn(blueprint: &mut Blueprint, inventory: &Inventory) {
    blueprint.addons.retain(|name, addon| {
        !(addon.is_leaving && (addon.handling.keeps_objects || inventory.of_addon(name).withdrawn))
    });
}

/// A managed cluster gets none.
pub fn wanted(blueprint: &Blueprint, spec: &ClusterSpec, inventory: &Inventory) -> BTreeMap<AddonName, Addon> {
    let mut wanted = BTreeMap::new();
    let Some((cluster, choices)) = blueprint.kubeadm().zip(spec.kubeadm().map(|spec| &spec.addons)) else {
        return wanted;
    };
    let mut add = |name: &str, content, handling| {
        wanted.insert(name.into(), Addon { content, handling, pinned: None, is_leaving: false });
    };
    let of_chart = |chart: Chart, choice: &AddonChoice, namespace: &str, values: Value| {
        // A new release of Keelson must not upgrade a running cluster's network or storage.
        let installed = blueprint.addons.get(&chart.to_string().as_str().into()).map(|addon| addon.content.commit());
        let version = choice.version.clone().or(installed).unwrap_or_else(|| chart.version_for(&cluster.version));
        let values = Values(values.as_object().cloned().unwrap_or_default()).overlaid(&choice.values);
        Content { values, ..content(Source::Chart(ChartSource { version, ..chart.pinned() }), namespace) }
    };
    // Removing these would cut the pods off, or destroy their data.
    let vital = || Handling { keeps_objects: true, ..Default::default() };
    // An adopted cluster may have its own, which Helm would take over and upgrade. So only `enabled: true` installs one.
    let is_default = |name: &str, may_be_foreign: bool| !may_be_foreign || blueprint.addons.contains_key(&name.into());
    let is_claudies = cluster.is_from_claudie();
    if cluster.cni == Cni::Cilium && choices.cilium.enabled.unwrap_or(is_default(CILIUM, is_claudies)) {
        add(CILIUM, of_chart(Chart::Cilium, &choices.cilium, SYSTEM, cilium(cluster, inventory)), vital());
    }
    let has_metrics = cluster.profile == NodeProfile::Machine && is_default(METRICS_SERVER, cluster.is_inherited);
    if choices.metrics_server.enabled.unwrap_or(has_metrics) {
        // Its emptyDir would keep the autoscaler from removing the node that it is on.
        let evictable = json!({"cluster-autoscaler.kubernetes.io/safe-to-evict": "true"});
        let values = json!({"tolerations": on_control_nodes(), "podAnnotations": evictable});
        add(
            METRICS_SERVER,
            of_chart(Chart::MetricsServer, &choices.metrics_server, SYSTEM, values),
            Handling::default(),
        );
    }
    if cluster.node_settings.storage == Storage::Longhorn
        && choices.longhorn.enabled.unwrap_or(is_default(LONGHORN, is_claudies))
    {
        add(
            LONGHORN,
            of_chart(Chart::Longhorn, &choices.longhorn, "longhorn-system", longhorn(cluster, spec)),
            vital(),
        );
        if let Some(classes) = storage_classes(cluster) {
            add("longhorn-classes", content(classes, SYSTEM), Handling::default());
        }
    }
    if cluster.node_settings.storage == Storage::Local {
        let workers = cluster.pools_of(Role::Compute).flat_map(|pool| &pool.nodes);
        let offering = workers.filter(|node| node.is_intact() && inventory.of(node).member.joined);
        let nodes = offering.map(|node| (node.name.clone(), node.incarnation.clone())).collect();
        add("local-storage", content(Source::LocalVolumes(nodes), SYSTEM), Handling::default());
    }
    wanted
}

fn content(source: Source, namespace: &str) -> Content {
    Content { source, namespace: namespace.to_owned(), values: Values::default(), bundle: None }
}

/// For what must run while a cluster has no compute node.
fn on_control_nodes() -> Value {
    json!([{"key": "node-role.kubernetes.io/control-plane", "operator": "Exists"}])
}

fn cilium(cluster: &KubeadmBlueprint, inventory: &Inventory) -> Value {
    let mut values = json!({
        "kubeProxyReplacement": true,
        "k8sServiceHost": "127.0.0.1",
        "k8sServicePort": API_PROXY_PORT,
        "MTU": mesh::mtu(cluster, inventory),
        "ipam": {"mode": "kubernetes"},
        "rollOutCiliumPods": true,
        "envoy": {"rollOutPods": true},
        // Two never share a node.
        "operator": {"rollOutPods": true, "replicas": cluster.control_nodes().filter(|(_, node)| node.is_wanted()).count().clamp(1, 2)},
        // Helm would make a new authority each time that the chart is rendered, and renew nothing.
        "hubble": {"tls": {"auto": {"method": "cronJob"}}, "relay": {"enabled": true, "tolerations": on_control_nodes()}},
        "certgen": {"tolerations": on_control_nodes()},
    });
    // Cilium serves a NodePort before the host's firewall sees the packet.
    if !cluster.node_settings.exposes_node_ports {
        values["nodePort"] = json!({"addresses": [cluster.network.trunc()]});
    }
    values
}

fn longhorn(cluster: &KubeadmBlueprint, spec: &ClusterSpec) -> Value {
    // A pod can mount a volume only where Longhorn runs. A new toleration takes effect only once no volume is attached,
    // so that of spot pools is there from the start.
    let of_pools = cluster.pools_of(Role::Compute).flat_map(|pool| &pool.metadata.taints);
    let barring = of_pools.filter(|taint| taint.effect != TaintEffect::PreferNoSchedule);
    let taints: BTreeSet<(&str, TaintEffect)> =
        barring.map(|taint| (taint.key.as_str(), taint.effect)).chain([(SPOT, TaintEffect::NoSchedule)]).collect();
    let tolerations = taints.iter().map(|(key, effect)| json!({"key": key, "operator": "Exists", "effect": effect}));
    let setting: Vec<String> = taints.iter().map(|(key, effect)| format!("{key}:{effect}")).collect();
    let on_workers = json!({"nodeSelector": {"claudie.io/node-type": "compute"}});
    json!({
        "global": {"tolerations": Vec::from_iter(tolerations)},
        "defaultSettings": {
            "taintToleration": setting.join(";"),
            "createDefaultDiskLabeledNodes": true,
            "systemManagedComponentsNodeSelector": "claudie.io/node-type:compute",
            "nodeDrainPolicy": "block-for-eviction-if-contains-last-replica",
            "defaultDataPath": "/opt/claudie/data",
            "defaultDataLocality": "best-effort",
            "kubernetesClusterAutoscalerEnabled": spec.is_autoscaled(),
            "upgradeChecker": false,
        },
        "longhornManager": on_workers,
        "longhornDriver": on_workers,
        "longhornUI": on_workers,
    })
}

/// One for each provider that has compute nodes.
fn storage_classes(cluster: &KubeadmBlueprint) -> Option<Source> {
    let zones: BTreeSet<String> = cluster.pools_of(Role::Compute).map(Pool::storage_zone).collect();
    let class = |zone: &String| {
        let name = format!("longhorn-{}", normalise(zone));
        json!({
            "apiVersion": "storage.k8s.io/v1",
            "kind": "StorageClass",
            "metadata": {"name": name, "labels": {"claudie.io/storage-class": name}},
            "provisioner": "driver.longhorn.io",
            "allowVolumeExpansion": true,
            "reclaimPolicy": "Delete",
            "volumeBindingMode": "Immediate",
            "parameters": {"fsType": "xfs", "numberOfReplicas": "3", "staleReplicaTimeout": "28800", "nodeSelector": zone},
        })
    };
    let list = json!({"apiVersion": "v1", "kind": "List", "items": zones.iter().map(class).collect::<Vec<_>>()});
    (!zones.is_empty()).then(|| Source::Inline(list.to_string()))
}
