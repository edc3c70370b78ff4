//! `storage: local`: a fixed number of folders on each node, which needs no provisioner and so no image.

use keelson_model::{
    addon::{LOCAL_VOLUMES_FOLDER, LOCAL_VOLUMES_PER_NODE},
    names::NodeName,
};
use serde_json::json;

use crate::addon::object::Object;

const CLASS: &str = "local";

pub fn objects(nodes: &[(NodeName, String)]) -> Vec<Object> {
    let class = json!({
        "apiVersion": "storage.k8s.io/v1",
        "kind": "StorageClass",
        "metadata": {"name": CLASS, "annotations": {"storageclass.kubernetes.io/is-default-class": "true"}},
        "provisioner": "kubernetes.io/no-provisioner",
        "volumeBindingMode": "WaitForFirstConsumer",
    });
    let volume = |node: &NodeName, incarnation: &str, number: usize| {
        let on_node =
            json!({"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": [node]}]});
        json!({
            "apiVersion": "v1",
            "kind": "PersistentVolume",
            "metadata": {"name": format!("{node}-{incarnation}-{number}")},
            "spec": {
                "storageClassName": CLASS,
                // Only what a claim may ask for. Nothing enforces it.
                "capacity": {"storage": "100Gi"},
                "accessModes": ["ReadWriteOnce"],
                "local": {"path": format!("{LOCAL_VOLUMES_FOLDER}/{incarnation}/{number}")},
                "nodeAffinity": {"required": {"nodeSelectorTerms": [on_node]}},
            },
        })
    };
    let volumes = nodes.iter().flat_map(|(node, incarnation)| {
        (1..=LOCAL_VOLUMES_PER_NODE).map(move |number| volume(node, incarnation, number))
    });
    [class].into_iter().chain(volumes).map(Object).collect()
}
