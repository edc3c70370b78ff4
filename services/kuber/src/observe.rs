//! Reads which nodes are ready and which hold data, and whether the cluster has DNS and takes writes.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::Ipv4Addr,
    time::Duration,
};

use anyhow::{Result, bail};
use k8s_openapi::api::core::v1::Node;
use keelson_manifest::labels::POOL;
use keelson_model::{
    names::NodeName,
    report::{Finding, NodeFinding},
    work::Subject,
};
use keelson_worker::Task;
use kube::{Api, Client, ResourceExt};
use tokio::time::Instant;

use crate::{
    alarm, coredns, drain::UPGRADE_LOCK, explain, heartbeats::Heartbeats, or_absent, readiness, serving,
    volumes::Volumes,
};

const TIMEOUT: Duration = Duration::from_secs(30);
const PAUSE: Duration = Duration::from_millis(300);

/// The job's nodes, and the fields of `KuberAction::Observe`.
#[derive(Clone, Copy)]
pub struct Look<'a> {
    pub nodes: &'a [NodeName],
    pub known: &'a BTreeMap<NodeName, Ipv4Addr>,
    pub api_names: &'a BTreeMap<String, Option<NodeName>>,
    pub labelled: &'a BTreeSet<NodeName>,
    pub restarted: &'a BTreeSet<NodeName>,
    pub patient: bool,
    pub is_read_only: bool,
    pub has_foreign_ids: bool,
}

pub async fn observe(client: &Client, task: &Task, look: Look<'_>) -> Result<()> {
    let Look { nodes, known, api_names, labelled, restarted, patient, is_read_only, has_foreign_ids } = look;
    task.found(Finding::EtcdAlarm(alarm::probe(client).await?));
    let volumes = Volumes::read(client).await?;
    for node in known.keys() {
        task.found_on(node, NodeFinding::Claims(volumes.only_on(node)));
    }
    let mut heartbeats = Heartbeats::of(client, restarted).await?;
    let deadline = Instant::now() + if patient || !restarted.is_empty() { TIMEOUT } else { Duration::ZERO };
    let mut awaited: Vec<&NodeName> = nodes.iter().collect();
    let mut listed = BTreeMap::<String, Node>::new();
    loop {
        let last_look = Instant::now() >= deadline;
        if !awaited.is_empty() {
            heartbeats.listen().await?;
            let all = Api::<Node>::all(client.clone()).list(&Default::default()).await.map_err(explain)?;
            listed = all.into_iter().map(|node| (node.name_any(), node)).collect();
            if let Some(name) = listed.keys().find(|name| is_read_only && !known.contains_key(&name.as_str().into())) {
                bail!("the Node {name} has joined since the adoption began; remove it, or abort and inspect again");
            }
            let names = serving::Names { known, api_names, listed: has_foreign_ids.then_some(&listed) };
            let approved = if is_read_only { None } else { Some(serving::approve(client, names).await?) };
            awaited.retain(|node| {
                let finding = match judge(listed.get(node.as_str())) {
                    NodeFinding::Ready(true) if heartbeats.is_unheard(node) => NodeFinding::Ready(false),
                    finding => finding,
                };
                // Until it has a certificate, its pods' logs cannot be read.
                let is_ready = finding == NodeFinding::Ready(true)
                    && listed
                        .get(node.as_str())
                        .is_some_and(|node| approved.as_ref().is_none_or(|all| all.covers(node)));
                if is_ready || last_look {
                    if labelled.contains(*node) && listed.get(node.as_str()).is_some_and(needs_labelling) {
                        task.found_on(node, NodeFinding::Unlabelled);
                    }
                    task.found_on(node, finding);
                }
                !is_ready
            });
            for (name, _) in
                listed.iter().filter(|(name, node)| !is_read_only && is_stray(name, node, known, has_foreign_ids))
            {
                or_absent(Api::<Node>::all(client.clone()).delete(name, &Default::default()).await)?;
            }
        }
        let dns_ready = coredns::is_serving(client).await?;
        if last_look || (dns_ready && awaited.is_empty()) {
            // A cluster that takes no writes must still be seen, and the next look tries again.
            if dns_ready
                && !is_read_only
                && let Err(error) = coredns::protect(client, &Vec::from_iter(listed.values())).await
            {
                tracing::warn!("cannot give CoreDNS a budget, or spread its pods: {error:#}");
            }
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

/// A locked node never counts as silent, so that it is never replaced.
fn judge(node: Option<&Node>) -> NodeFinding {
    let Some(node) = node else { return NodeFinding::Unregistered };
    match readiness(node) {
        None if !node.labels().contains_key(UPGRADE_LOCK) => NodeFinding::Silent,
        ready => NodeFinding::Ready(ready == Some(true)),
    }
}

/// A Node that has registered again has none of Keelson's labels. Of one that is being deleted, labelling says why.
fn needs_labelling(node: &Node) -> bool {
    !node.labels().contains_key(POOL) || node.metadata.deletion_timestamp.is_some()
}

/// A restore brings back the Nodes of machines that are long gone.
fn is_stray(name: &str, node: &Node, known: &BTreeMap<NodeName, Ipv4Addr>, has_foreign_ids: bool) -> bool {
    let name = NodeName::from(name);
    let is_keelsons = node.spec.as_ref().and_then(|spec| spec.provider_id.as_ref()) == Some(&name.provider_id());
    (is_keelsons || (has_foreign_ids && node.labels().contains_key(POOL)))
        && !known.contains_key(&name)
        && readiness(node).is_none()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const NAME: &str = "pool-01";

    /// One of Keelson's, with this status of its `Ready` condition.
    fn node(ready: &str) -> Node {
        let spec = json!({"providerID": NodeName::from(NAME).provider_id()});
        let status = json!({"conditions": [{"type": "Ready", "status": ready}]});
        serde_json::from_value(json!({"metadata": {"name": NAME}, "spec": spec, "status": status})).unwrap()
    }

    #[test]
    fn only_a_silent_node_that_keelson_made_and_no_longer_has_is_stray() {
        let (none, known) = (BTreeMap::new(), [(NAME.into(), Ipv4Addr::new(192, 168, 2, 1))].into());
        assert!(is_stray(NAME, &node("Unknown"), &none, false));
        assert!(!is_stray(NAME, &node("Unknown"), &known, false));
        for live in [node("True"), node("False"), Node { status: None, ..node("Unknown") }] {
            assert!(!is_stray(NAME, &live, &none, false), "{:?}", live.status);
        }
        for id in [None, Some(format!("other://{NAME}")), Some(NodeName::from("pool-010").provider_id())] {
            let mut foreign = node("Unknown");
            foreign.spec.as_mut().unwrap().provider_id = id;
            assert!(!is_stray(NAME, &foreign, &none, true), "{:?}", foreign.spec);
            foreign.labels_mut().insert(POOL.into(), "pool".into());
            assert!(is_stray(NAME, &foreign, &none, true) && !is_stray(NAME, &foreign, &none, false));
        }
    }

    #[test]
    fn a_node_is_silent_only_if_its_kubelet_says_nothing_and_it_is_not_locked() {
        assert_eq!(judge(Some(&node("True"))), NodeFinding::Ready(true));
        assert_eq!(judge(Some(&node("False"))), NodeFinding::Ready(false));
        assert_eq!(judge(Some(&node("Unknown"))), NodeFinding::Silent);
        assert_eq!(judge(None), NodeFinding::Unregistered);
        let mut locked = node("Unknown");
        locked.labels_mut().insert(UPGRADE_LOCK.into(), String::new());
        assert_eq!(judge(Some(&locked)), NodeFinding::Ready(false));
    }
}
