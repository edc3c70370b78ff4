//! Keeps Keelson's labels, annotations and taints on a node, and leaves everyone else's alone.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use k8s_openapi::api::core::v1::{Node, Taint};
use keelson_manifest::labels::{LONGHORN_DISK, NODE_TYPE};
use keelson_model::{
    metadata::{NodeMetadata, NodeTaint, STARTUP_TAINT},
    names::NodeName,
    spec::Role,
};
use kube::{
    Api, Client, ResourceExt,
    api::{Patch, PatchParams},
};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use crate::{
    drain::{CORDONED, DRAIN_BEGAN},
    explain, finalizers_of, longhorn, status_code,
};

/// Taints are one atomic list, so server-side apply cannot tell whose each is. This annotation does.
const OWNED_TAINTS: &str = "keelson.io/taints";
const CONTROL_PLANE: &str = "node-role.kubernetes.io/control-plane";
const CRI_SOCKET: &str = "kubeadm.alpha.kubernetes.io/cri-socket";
/// The node controller edits the taints of a new node several times in its first seconds.
const ATTEMPTS: usize = 10;
const REGISTRATION_TIMEOUT: Duration = Duration::from_secs(5);
const REGISTRATION_PAUSE: Duration = Duration::from_millis(150);

pub async fn apply(client: &Client, name: &NodeName, metadata: &NodeMetadata) -> Result<()> {
    mark(client, name, metadata).await?;
    // Afterwards, since Longhorn's webhook may need this very node to run on.
    longhorn::keep(client, name, metadata.labels.get(LONGHORN_DISK).is_none_or(|value| value != "false")).await
}

async fn mark(client: &Client, name: &NodeName, metadata: &NodeMetadata) -> Result<()> {
    let nodes = Api::<Node>::all(client.clone());
    for _ in 0..ATTEMPTS {
        let node = registered(&nodes, name).await?;
        if node.metadata.deletion_timestamp.is_some() {
            return Err(finalizers_of(&node).into());
        }
        if let Some(patch) = kubeadms_marks(&node, metadata) {
            let patched = nodes.patch(name.as_str(), &PatchParams::default(), &Patch::Merge(patch)).await;
            patched.map_err(explain).context("cannot restore kubeadm's labels")?;
        }
        // The uid keeps the apply from creating a Node that has just been deleted.
        let owned = json!({"apiVersion": "v1", "kind": "Node", "metadata": {
            "name": name, "uid": node.uid(), "labels": metadata.labels, "annotations": metadata.annotations,
        }});
        let applied = nodes.patch(name.as_str(), &crate::applying(), &Patch::Apply(owned)).await;
        let node = applied.map_err(explain).context("cannot set the labels and annotations")?;
        let Some(patch) = scheduling_patch(&node, &metadata.taints) else { return Ok(()) };
        match nodes.patch(name.as_str(), &PatchParams::default(), &Patch::Merge(patch)).await {
            Ok(_) => return Ok(()),
            Err(error) if status_code(&error) == Some(409) => {}
            Err(error) => return Err(explain(error)).context("cannot set the taints"),
        }
    }
    bail!("something else keeps changing the Node")
}

/// `kubeadm join` can end before the kubelet has registered.
async fn registered(nodes: &Api<Node>, name: &NodeName) -> Result<Node> {
    let deadline = Instant::now() + REGISTRATION_TIMEOUT;
    loop {
        match nodes.get_opt(name.as_str()).await.map_err(explain)? {
            Some(node) => return Ok(node),
            None if Instant::now() < deadline => sleep(REGISTRATION_PAUSE).await,
            None => bail!("Kubernetes has no such Node yet"),
        }
    }
}

/// What kubeadm put on the Node at the join, which one that has registered again lacks. `None` if it has them.
fn kubeadms_marks(node: &Node, metadata: &NodeMetadata) -> Option<Value> {
    let mut marks = json!({});
    let is_control = metadata.labels.get(NODE_TYPE) == Some(&Role::Control.to_string());
    if is_control && !node.labels().contains_key(CONTROL_PLANE) {
        marks["labels"] = json!({CONTROL_PLANE: "", "node.kubernetes.io/exclude-from-external-load-balancers": ""});
    }
    // From 1.34 on, kubeadm keeps this in a file on the host.
    let version = node.status.as_ref().and_then(|status| status.node_info.as_ref()).map(|info| &info.kubelet_version);
    if version.is_some_and(|version| version.starts_with("v1.33.")) && !node.annotations().contains_key(CRI_SOCKET) {
        marks["annotations"] = json!({CRI_SOCKET: "unix:///run/containerd/containerd.sock"});
    }
    (marks != json!({})).then(|| json!({"metadata": marks}))
}

/// Sets the taints, and lifts a cordon of Keelson's own. `None` if all is as it should be.
fn scheduling_patch(node: &Node, wanted: &[NodeTaint]) -> Option<Value> {
    let present = node.spec.as_ref().and_then(|spec| spec.taints.as_deref()).unwrap_or_default();
    let recorded = node.annotations().get(OWNED_TAINTS).map_or("", String::as_str);
    let wanted: Vec<Taint> = wanted
        .iter()
        .map(|taint| Taint {
            key: taint.key.clone(),
            value: taint.value.clone(),
            effect: taint.effect.to_string(),
            time_added: None,
        })
        .collect();
    let identity = |taint: &Taint| format!("{}:{}", taint.key, taint.effect);
    let is_same = |one: &Taint, other: &Taint| identity(one) == identity(other) && one.value == other.value;
    let owned: Vec<String> = wanted.iter().map(identity).collect();
    let is_foreign = |taint: &Taint| {
        let identity = identity(taint);
        taint.key != STARTUP_TAINT
            && !owned.contains(&identity)
            && !recorded.split(',').any(|earlier| earlier == identity)
    };

    let kept = present.iter().filter(|taint| is_foreign(taint) || wanted.iter().any(|wanted| is_same(wanted, taint)));
    let added = wanted.iter().filter(|wanted| !present.iter().any(|taint| is_same(wanted, taint)));
    let taints: Vec<Taint> = kept.chain(added).cloned().collect();
    let (record, cordoned) = (owned.join(","), node.annotations().contains_key(CORDONED));
    if taints == present && record == recorded && !cordoned && !node.annotations().contains_key(DRAIN_BEGAN) {
        return None;
    }
    let annotations =
        json!({OWNED_TAINTS: Some(record).filter(|record| !record.is_empty()), CORDONED: null, DRAIN_BEGAN: null});
    let mut patch = json!({"metadata": {"resourceVersion": node.resource_version(), "annotations": annotations}, "spec": {"taints": taints}});
    if cordoned {
        patch["spec"]["unschedulable"] = Value::Null;
    }
    Some(patch)
}

#[cfg(test)]
mod tests {
    use keelson_manifest::TaintEffect;

    use super::*;

    fn node(annotations: Value, taints: Value) -> Node {
        serde_json::from_value(
            json!({"metadata": {"annotations": annotations}, "spec": {"taints": taints, "unschedulable": true}}),
        )
        .unwrap()
    }

    fn gpu(value: &str) -> [NodeTaint; 1] {
        [NodeTaint { key: "gpu".into(), value: Some(value.into()), effect: TaintEffect::NoSchedule }]
    }

    #[test]
    fn foreign_taints_stay_while_keelsons_change() {
        let taints = json!([
            {"key": STARTUP_TAINT, "effect": "NoSchedule"},
            {"key": "old", "effect": "NoExecute"},
            {"key": "old", "effect": "NoSchedule"},
            {"key": "gpu", "value": "small", "effect": "NoSchedule"},
        ]);
        let patch =
            scheduling_patch(&node(json!({OWNED_TAINTS: "old:NoExecute,gpu:NoSchedule"}), taints), &gpu("large"))
                .unwrap();
        let expected =
            json!([{"key": "old", "effect": "NoSchedule"}, {"key": "gpu", "value": "large", "effect": "NoSchedule"}]);
        assert_eq!(patch["spec"], json!({"taints": expected}));
        assert_eq!(patch["metadata"]["annotations"][OWNED_TAINTS], "gpu:NoSchedule");
    }

    #[test]
    fn a_node_that_is_as_wanted_is_not_written_and_keeps_a_users_cordon() {
        let node = node(
            json!({OWNED_TAINTS: "gpu:NoSchedule"}),
            json!([{"key": "gpu", "value": "large", "effect": "NoSchedule"}]),
        );
        assert_eq!(scheduling_patch(&node, &gpu("large")), None);
    }

    #[test]
    fn a_node_that_is_kept_after_all_is_uncordoned() {
        let patch = scheduling_patch(&node(json!({CORDONED: "true"}), json!([])), &[]).unwrap();
        assert_eq!(patch["spec"], json!({"taints": [], "unschedulable": null}));
    }
}
