//! Reads which nodes are ready, and whether the cluster has DNS.

use std::{collections::BTreeMap, time::Duration};

use anyhow::Result;
use k8s_openapi::api::{apps::v1::Deployment, core::v1::Node};
use keelson_model::{
    names::NodeName,
    report::{Finding, NodeFinding},
    work::Subject,
};
use keelson_worker::Task;
use kube::{Api, Client, ResourceExt};
use tokio::time::Instant;

use crate::{explain, is_ready};

const PATIENCE: Duration = Duration::from_secs(30);
const PAUSE: Duration = Duration::from_millis(300);

pub async fn observe(client: &Client, task: &Task, nodes: &[NodeName], patient: bool) -> Result<()> {
    let deadline = Instant::now() + if patient { PATIENCE } else { Duration::ZERO };
    let mut awaited: Vec<&NodeName> = nodes.iter().collect();
    loop {
        let last_look = Instant::now() >= deadline;
        if !awaited.is_empty() {
            let listed = Api::<Node>::all(client.clone()).list(&Default::default()).await.map_err(explain)?;
            let readiness: BTreeMap<String, bool> =
                listed.iter().map(|node| (node.name_any(), is_ready(node))).collect();
            awaited.retain(|node| {
                let ready = readiness.get(node.as_str()) == Some(&true);
                if ready || last_look {
                    task.found_on(node, NodeFinding::Ready(ready));
                }
                !ready
            });
        }
        let dns_ready = has_dns(client).await?;
        if last_look || (dns_ready && awaited.is_empty()) {
            task.found(Finding::DnsReady(dns_ready));
            task.conclude(&Subject::Cluster, &Ok(()));
            return Ok(());
        }
        task.doing(
            &Subject::Cluster,
            if awaited.is_empty() { "wait for CoreDNS" } else { "wait for nodes to be ready" },
        );
        tokio::time::sleep(PAUSE).await;
    }
}

/// A user who has removed CoreDNS, or scaled it to nothing, runs DNS some other way.
async fn has_dns(client: &Client) -> Result<bool> {
    let coredns =
        Api::<Deployment>::namespaced(client.clone(), "kube-system").get_opt("coredns").await.map_err(explain)?;
    Ok(coredns.is_none_or(|coredns| {
        coredns.spec.and_then(|spec| spec.replicas) == Some(0)
            || coredns.status.and_then(|status| status.ready_replicas) > Some(0)
    }))
}
