//! Whether a PersistentVolume's data lies on a node, as far as the volume's own spec tells.

use k8s_openapi::api::core::v1::{Node, NodeSelectorRequirement, NodeSelectorTerm, PersistentVolumeSpec};
use kube::ResourceExt;

use crate::readiness;

/// A topology key with one of these words ties a volume to a site, whose disks outlast any node.
const SITES: [&str; 3] = ["zone", "region", "location"];

pub fn terms(volume: &PersistentVolumeSpec) -> &[NodeSelectorTerm] {
    let required = volume.node_affinity.as_ref().and_then(|affinity| affinity.required.as_ref());
    required.map_or(&[], |selector| &selector.node_selector_terms)
}

/// `node` is `None` if its Node has been deleted. `all` are the Nodes of the cluster.
pub fn is_tied(volume: &PersistentVolumeSpec, name: &str, node: Option<&Node>, all: &[Node]) -> bool {
    let mut own = terms(volume).iter().filter(|term| match node {
        Some(node) => selects(term, node),
        None => requirements(term).any(|wanted| wanted.operator == "In" && has_value(wanted, name)),
    });
    if volume.local.is_some() || volume.host_path.is_some() {
        return own.next().is_some();
    }
    let is_site = |wanted: &NodeSelectorRequirement| SITES.iter().any(|site| wanted.key.to_lowercase().contains(site));
    // A driver that replicates names each node that has a copy.
    let has_copy = |other: &Node| {
        let stays = other.spec.as_ref().and_then(|spec| spec.unschedulable) != Some(true);
        other.name_any() != name
            && stays
            && readiness(other) == Some(true)
            && terms(volume).iter().any(|term| selects(term, other))
    };
    own.any(|term| !requirements(term).all(is_site)) && !all.iter().any(has_copy)
}

fn requirements(term: &NodeSelectorTerm) -> impl Iterator<Item = &NodeSelectorRequirement> {
    term.match_expressions.iter().chain(&term.match_fields).flatten()
}

fn has_value(wanted: &NodeSelectorRequirement, value: &str) -> bool {
    wanted.values.iter().flatten().any(|listed| listed == value)
}

/// As in Kubernetes, a term that requires nothing selects nothing.
fn selects(term: &NodeSelectorTerm, node: &Node) -> bool {
    let mut of_labels = term.match_expressions.iter().flatten();
    let mut of_name = term.match_fields.iter().flatten();
    requirements(term).next().is_some()
        && of_labels.all(|wanted| holds(wanted, node.labels().get(&wanted.key)))
        && of_name.all(|wanted| holds(wanted, node.metadata.name.as_ref()))
}

fn holds(wanted: &NodeSelectorRequirement, value: Option<&String>) -> bool {
    let number = |text: Option<&String>| text?.parse::<i64>().ok();
    let numbers = || number(value).zip(number(wanted.values.iter().flatten().next()));
    match &*wanted.operator {
        "In" => value.is_some_and(|value| has_value(wanted, value)),
        "NotIn" => !value.is_some_and(|value| has_value(wanted, value)),
        "Exists" => value.is_some(),
        "DoesNotExist" => value.is_none(),
        "Gt" => numbers().is_some_and(|(value, bound)| value > bound),
        "Lt" => numbers().is_some_and(|(value, bound)| value < bound),
        // An operator of a later Kubernetes must not cost data.
        _ => true,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn node(name: &str, is_cordoned: bool) -> Node {
        let labels = json!({"kubernetes.io/hostname": name, "lvm/node": format!("id-{name}"), "disk/zone": name});
        let status = json!({"conditions": [{"type": "Ready", "status": "True"}]});
        let metadata = json!({"name": name, "labels": labels});
        serde_json::from_value(json!({"metadata": metadata, "spec": {"unschedulable": is_cordoned}, "status": status}))
            .unwrap()
    }

    fn volume(source: &str, list: &str, key: &str, values: &[&str]) -> PersistentVolumeSpec {
        let term = json!({list: [{"key": key, "operator": "In", "values": values}]});
        let details: Value = json!({"path": "/data", "driver": "any", "volumeHandle": "1"});
        serde_json::from_value(json!({source: details, "nodeAffinity": {"required": {"nodeSelectorTerms": [term]}}}))
            .unwrap()
    }

    #[test]
    fn a_volume_is_tied_to_a_node_unless_it_belongs_to_a_site_or_has_a_copy_that_stays() {
        let nodes = [node("a", true), node("b", false), node("leaving", true)];
        let (labels, host) = ("matchExpressions", "kubernetes.io/hostname");
        for (volume, expected) in [
            (volume("local", labels, host, &["a"]), true),
            (volume("local", labels, host, &["b"]), false),
            (volume("hostPath", labels, "disk/zone", &["a", "b"]), true),
            (volume("local", "matchFields", "metadata.name", &["a"]), true),
            (volume("csi", labels, "lvm/node", &["id-a"]), true),
            (volume("csi", labels, "disk/zone", &["a"]), false),
            (volume("csi", labels, host, &["a", "b"]), false),
            (volume("csi", labels, host, &["a", "leaving"]), true),
        ] {
            assert_eq!(is_tied(&volume, "a", Some(&nodes[0]), &nodes), expected, "{volume:?}");
        }
    }

    #[test]
    fn deleting_a_node_object_does_not_untie_its_volumes() {
        let volume = volume("local", "matchExpressions", "kubernetes.io/hostname", &["a"]);
        assert_eq!(["a", "b"].map(|name| is_tied(&volume, name, None, &[])), [true, false]);
    }
}
