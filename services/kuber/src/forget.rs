//! Deletes the Node of a machine that is gone.

use std::time::Duration;

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::{Node, Pod};
use keelson_model::names::NodeName;
use kube::{
    Api, Client, ResourceExt,
    api::{DeleteParams, ListParams, Patch},
};
use serde_json::json;
use tokio::time::Instant;

use crate::{drain::OUT_OF_SERVICE, explain, finalizers_of, longhorn, or_absent};

const TIMEOUT: Duration = Duration::from_secs(30);
const PAUSE: Duration = Duration::from_secs(1);

pub async fn forget(client: &Client, name: &NodeName, has_pods: bool) -> Result<()> {
    let nodes = Api::<Node>::all(client.clone());
    if has_pods {
        release_workloads(client, &nodes, name).await?;
    }
    or_absent(nodes.delete(name.as_str(), &Default::default()).await).context("cannot delete the Node")?;
    // The name stays taken meanwhile, or the next machine would inherit this Node.
    if let Some(node) = nodes.get_opt(name.as_str()).await.map_err(explain)? {
        return Err(finalizers_of(&node).into());
    }
    longhorn::forget(client, name).await;
    Ok(())
}

/// The machine is destroyed, so its pods may start elsewhere and its volumes be detached without its word.
async fn release_workloads(client: &Client, nodes: &Api<Node>, name: &NodeName) -> Result<()> {
    let taint = json!({"spec": {"unschedulable": true, "taints": [{"key": OUT_OF_SERVICE, "value": "nodeshutdown", "effect": "NoExecute"}]}});
    or_absent(nodes.patch(name.as_str(), &Default::default(), &Patch::Merge(taint)).await)
        .context("cannot taint the Node")?;
    let on_node = ListParams::default().fields(&format!("spec.nodeName={name}"));
    for pod in Api::<Pod>::all(client.clone()).list_metadata(&on_node).await.map_err(explain)? {
        let pods = Api::<Pod>::namespaced(client.clone(), &pod.namespace().unwrap_or_default());
        or_absent(pods.delete(&pod.name_any(), &DeleteParams::default().grace_period(0)).await)?;
    }
    // The taint counts only while the Node exists.
    let started = Instant::now();
    let has_volumes =
        |node: Node| node.status.and_then(|status| status.volumes_attached).is_some_and(|volumes| !volumes.is_empty());
    while nodes.get_opt(name.as_str()).await.map_err(explain)?.is_some_and(has_volumes) && started.elapsed() < TIMEOUT {
        tokio::time::sleep(PAUSE).await;
    }
    Ok(())
}
