//! The Node that a pool would add, on which the autoscaler tries the pods that wait.

use std::collections::HashMap;

use keelson_model::scaling::NodeGroup;

use super::wire::{Node, node};

/// A machine has less than is advertised. Promising too much would add nodes that take no pod.
const USABLE_MIB_PER_GIB: i64 = 940;
const EVICTION_MIB: i64 = 100;
/// The system disk's size is not known, and hardly ever leaves less.
const EPHEMERAL_STORAGE: &str = "10Gi";

pub fn node(group: &NodeGroup) -> Option<Node> {
    let (machine, name) = (group.range.machine.as_ref()?, format!("{}-template", group.id));
    let mut labels: HashMap<String, String> = group.metadata.labels.clone().into_iter().collect();
    labels.insert("kubernetes.io/arch".to_owned(), if machine.is_arm { "arm64" } else { "amd64" }.to_owned());
    labels.insert("kubernetes.io/hostname".to_owned(), name.clone());
    let taints = group.metadata.taints.iter().map(|taint| node::Taint {
        key: taint.key.clone(),
        value: taint.value.clone().unwrap_or_default(),
        effect: taint.effect.to_string(),
    });
    let resources = |memory_mib: i64| {
        let amounts = [
            ("cpu", machine.cpus.to_string()),
            ("memory", format!("{memory_mib}Mi")),
            ("pods", group.max_pods.to_string()),
            ("ephemeral-storage", EPHEMERAL_STORAGE.to_owned()),
        ];
        let gpus = (machine.gpus > 0).then(|| ("nvidia.com/gpu", machine.gpus.to_string()));
        amounts.into_iter().chain(gpus).map(|(name, text)| (name.to_owned(), node::Quantity { text })).collect()
    };
    let memory = machine.memory_gib.saturating_mul(USABLE_MIB_PER_GIB);
    Some(Node {
        metadata: Some(node::Metadata { name, labels }),
        spec: Some(node::Spec { taints: taints.collect() }),
        status: Some(node::Status {
            capacity: resources(memory),
            allocatable: resources(memory - EVICTION_MIB),
            conditions: vec![node::Condition { r#type: "Ready".to_owned(), status: "True".to_owned() }],
        }),
    })
}
