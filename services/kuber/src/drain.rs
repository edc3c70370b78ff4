//! Moves a node's pods away through the eviction API. It overrides a disruption budget only where the user has asked for that.

use std::time::Duration;

use anyhow::{Context, Result};
use k8s_openapi::{
    api::core::v1::{Node, Pod},
    jiff::Timestamp,
};
use keelson_model::{names::NodeName, work::name_some};
use keelson_worker::{Blocked, Task};
use kube::{
    Api, Client, ResourceExt,
    api::{ListParams, Patch},
};
use serde_json::json;
use tokio::time::Instant;

use crate::{explain, longhorn, or_absent, readiness, status_code};

/// Marks a cordon as Keelson's, which it may lift again.
pub const CORDONED: &str = "keelson.io/cordoned";
/// With this taint the user vouches that the machine is off.
pub const OUT_OF_SERVICE: &str = "node.kubernetes.io/out-of-service";
pub const UPGRADE_LOCK: &str = "claudie.io/upgrade-lock";
/// After this the drain reports what it waits for, and gives up its slot until the next try.
const PATIENCE: Duration = Duration::from_secs(20);
const PAUSE: Duration = Duration::from_millis(500);

pub async fn drain(client: &Client, task: &Task, name: &NodeName, is_forced: bool, is_leaving: bool) -> Result<()> {
    let nodes = Api::<Node>::all(client.clone());
    let Some(node) = nodes.get_opt(name.as_str()).await.map_err(explain)? else { return Ok(()) };
    if node.labels().contains_key(UPGRADE_LOCK) {
        return Err(Blocked(format!("the node has the label {UPGRADE_LOCK}")).into());
    }
    if node.spec.iter().flat_map(|spec| spec.taints.iter().flatten()).any(|taint| taint.key == OUT_OF_SERVICE)
        && readiness(&node).is_none()
    {
        return Ok(());
    }
    if node.spec.as_ref().and_then(|spec| spec.unschedulable) != Some(true) {
        let cordon = json!({"metadata": {"annotations": {CORDONED: "true"}}, "spec": {"unschedulable": true}});
        nodes
            .patch(name.as_str(), &Default::default(), &Patch::Merge(cordon))
            .await
            .map_err(explain)
            .context("cannot cordon the node")?;
    }

    if is_leaving {
        longhorn::evacuate(client, name).await?;
    }

    let (on_node, started) = (ListParams::default().fields(&format!("spec.nodeName={name}")), Instant::now());
    loop {
        let mut pods = Api::<Pod>::all(client.clone()).list(&on_node).await.map_err(explain)?.items;
        pods.retain(|pod| must_move(pod, readiness(&node).is_some(), Timestamp::now()));
        if pods.is_empty() {
            return Ok(());
        }
        task.doing(&name.into(), &format!("evict {}", name_some(pods.iter().map(full_name))));
        let mut refusal = None;
        for pod in pods.iter().filter(|pod| pod.metadata.deletion_timestamp.is_none()) {
            refusal = refusal.or(evict(client, pod, is_forced).await?);
        }
        if let Some(refusal) = refusal {
            return Err(refusal.into());
        }
        if started.elapsed() > PATIENCE {
            return Err(
                Blocked(format!("these pods are still stopping: {}", name_some(pods.iter().map(full_name)))).into()
            );
        }
        tokio::time::sleep(PAUSE).await;
    }
}

async fn evict(client: &Client, pod: &Pod, is_forced: bool) -> Result<Option<Blocked>> {
    let pods = Api::<Pod>::namespaced(client.clone(), &pod.namespace().unwrap_or_default());
    match pods.evict(&pod.name_any(), &Default::default()).await {
        Ok(_) => Ok(None),
        Err(error) => match status_code(&error) {
            Some(404) => Ok(None),
            Some(_) if is_forced => or_absent(pods.delete(&pod.name_any(), &Default::default()).await).map(|()| None),
            Some(_) => Ok(Some(Blocked(format!("pod {} cannot be evicted: {}", full_name(pod), explain(error))))),
            None => Err(explain(error)),
        },
    }
}

fn must_move(pod: &Pod, node_is_ready: bool, now: Timestamp) -> bool {
    let belongs_to_node = pod.annotations().contains_key("kubernetes.io/config.mirror")
        || pod.owner_references().iter().any(|owner| owner.controller == Some(true) && owner.kind == "DaemonSet");
    let finished =
        matches!(pod.status.as_ref().and_then(|status| status.phase.as_deref()), Some("Succeeded" | "Failed"));
    // A silent kubelet never confirms an eviction. The pod's object stays until the machine is gone.
    let unconfirmed = !node_is_ready && pod.metadata.deletion_timestamp.as_ref().is_some_and(|due| due.0 <= now);
    !(belongs_to_node || finished || unconfirmed)
}

fn full_name(pod: &Pod) -> String {
    format!("{}/{}", pod.namespace().unwrap_or_default(), pod.name_any())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn moves(metadata: serde_json::Value, node_is_ready: bool) -> bool {
        let pod = serde_json::from_value(json!({"metadata": metadata})).unwrap();
        must_move(&pod, node_is_ready, "2026-01-01T12:00:00Z".parse().unwrap())
    }

    #[test]
    fn pods_that_belong_to_the_node_stay() {
        let owner = |kind| json!({"ownerReferences": [{"apiVersion": "apps/v1", "kind": kind, "name": "a", "uid": "1", "controller": true}]});
        assert!(!moves(owner("DaemonSet"), true));
        assert!(!moves(json!({"annotations": {"kubernetes.io/config.mirror": "1"}}), true));
        assert!(moves(owner("ReplicaSet"), true));
    }

    #[test]
    fn only_a_dead_node_is_not_waited_for_and_only_after_the_grace_period() {
        let (over, running) = (
            json!({"deletionTimestamp": "2026-01-01T11:59:00Z"}),
            json!({"deletionTimestamp": "2026-01-01T12:01:00Z"}),
        );
        assert!(moves(over.clone(), true));
        assert!(moves(running, false));
        assert!(!moves(over, false));
    }
}
