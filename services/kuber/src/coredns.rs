//! Keeps the cluster's DNS through a drain and through the loss of a node.
//!
//! kubeadm starts both of CoreDNS's pods on the first node, and gives them no disruption budget.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use k8s_openapi::api::{
    apps::v1::Deployment,
    core::v1::{Node, Pod, Taint, Toleration},
    policy::v1::PodDisruptionBudget,
};
use keelson_model::Digest;
use kube::{
    Api, Client, ResourceExt,
    api::{ListParams, Patch},
    core::{Selector, SelectorExt},
};
use serde_json::json;

use crate::{applying, drain::has_ended, explain, or_absent, readiness, status_code};

const NAMESPACE: &str = "kube-system";
const LABEL: (&str, &str) = ("k8s-app", "kube-dns");
const BUDGET: &str = "keelson-coredns";
/// On the Deployment: a digest of the nodes that a pod was last offered. The scheduler may have reasons to refuse them.
const OFFERED: &str = "keelson.io/spread-over";

/// Returns whether the cluster has DNS. A user who has removed CoreDNS, or scaled it to nothing, runs DNS some other way.
pub async fn is_serving(client: &Client) -> Result<bool> {
    Ok(deployment(client).await?.is_none_or(|coredns| {
        coredns.spec.and_then(|spec| spec.replicas) == Some(0)
            || coredns.status.and_then(|status| status.ready_replicas) > Some(0)
    }))
}

/// Gives CoreDNS a budget, and moves one of its pods if they share a node and another could take it.
pub async fn protect(client: &Client, nodes: &[&Node]) -> Result<()> {
    let Some(coredns) = deployment(client).await? else { return Ok(()) };
    keep_budget(client, &coredns).await?;
    let pods = Api::<Pod>::namespaced(client.clone(), NAMESPACE);
    let listed =
        pods.list(&ListParams::default().labels(&format!("{}={}", LABEL.0, LABEL.1))).await.map_err(explain)?;
    let Some(pod) = crowded(&listed.items) else { return Ok(()) };
    let others = other_places(pod, nodes.iter().copied());
    let offer = Digest::of_any(&(node_of(pod), &others)).to_string();
    if others.is_empty() || coredns.annotations().get(OFFERED) == Some(&offer) {
        return Ok(());
    }
    match pods.evict(&pod.name_any(), &Default::default()).await {
        // The budget refuses, so the next look tries again.
        Err(error) if status_code(&error) == Some(429) => return Ok(()),
        outcome => or_absent(outcome)?,
    }
    let note = Patch::Merge(json!({"metadata": {"annotations": {OFFERED: offer}}}));
    or_absent(deployments(client).patch("coredns", &Default::default(), &note).await)
}

pub fn is_pod(pod: &Pod) -> bool {
    pod.namespace().as_deref() == Some(NAMESPACE) && has_label(pod.labels())
}

/// Whether no other node would take the pod, so that Keelson's own budget would hold a drain for ever.
pub async fn has_nowhere_to_go(client: &Client, pod: &Pod) -> Result<bool> {
    if budgets(client).get_opt(BUDGET).await.map_err(explain)?.is_none() {
        return Ok(false);
    }
    let nodes = Api::<Node>::all(client.clone()).list(&Default::default()).await.map_err(explain)?;
    Ok(other_places(pod, nodes.iter()).is_empty())
}

fn budgets(client: &Client) -> Api<PodDisruptionBudget> {
    Api::namespaced(client.clone(), NAMESPACE)
}

fn deployments(client: &Client) -> Api<Deployment> {
    Api::namespaced(client.clone(), NAMESPACE)
}

async fn deployment(client: &Client) -> Result<Option<Deployment>> {
    deployments(client).get_opt("coredns").await.map_err(explain)
}

/// The API server evicts no pod that has two budgets, so Keelson's gives way to one of the user's.
async fn keep_budget(client: &Client, coredns: &Deployment) -> Result<()> {
    let budgets = budgets(client);
    let template = coredns.spec.as_ref().and_then(|spec| spec.template.metadata.as_ref());
    let labels = template.and_then(|metadata| metadata.labels.clone()).unwrap_or_default();
    let listed = budgets.list(&Default::default()).await.map_err(explain)?;
    let (own, others): (Vec<_>, Vec<_>) = listed.iter().partition(|budget| budget.name_any() == BUDGET);
    let is_wanted = has_label(&labels) && !others.iter().any(|budget| covers(budget, &labels));
    if is_wanted && own.is_empty() {
        let budget = json!({"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": BUDGET}, "spec": {
            "selector": {"matchLabels": {LABEL.0: LABEL.1}},
            "maxUnavailable": 1,
            "unhealthyPodEvictionPolicy": "AlwaysAllow",
        }});
        budgets.patch(BUDGET, &applying(), &Patch::Apply(budget)).await.map_err(explain)?;
    } else if !is_wanted && !own.is_empty() {
        or_absent(budgets.delete(BUDGET, &Default::default()).await)?;
    }
    Ok(())
}

fn covers(budget: &PodDisruptionBudget, labels: &BTreeMap<String, String>) -> bool {
    let selector = budget.spec.as_ref().and_then(|spec| spec.selector.clone());
    selector.and_then(|selector| Selector::try_from(selector).ok()).is_some_and(|selector| selector.matches(labels))
}

fn has_label(labels: &BTreeMap<String, String>) -> bool {
    labels.get(LABEL.0).is_some_and(|value| value == LABEL.1)
}

fn node_of(pod: &Pod) -> Option<&str> {
    pod.spec.as_ref()?.node_name.as_deref()
}

/// One of the pods, if there are several, all are ready, and all are on one node.
fn crowded(pods: &[Pod]) -> Option<&Pod> {
    let is_ready = |pod: &Pod| {
        let mut conditions = pod.status.iter().flat_map(|status| status.conditions.iter().flatten());
        pod.metadata.deletion_timestamp.is_none()
            && conditions.any(|condition| condition.type_ == "Ready" && condition.status == "True")
    };
    let live: Vec<&Pod> = pods.iter().filter(|pod| !has_ended(pod)).collect();
    let (first, rest) = live.split_first()?;
    (!rest.is_empty() && live.iter().all(|pod| is_ready(pod) && node_of(pod) == node_of(first))).then_some(*first)
}

/// The other nodes that are ready and open to the pod.
fn other_places<'a>(pod: &Pod, nodes: impl Iterator<Item = &'a Node>) -> BTreeSet<String> {
    let spec = pod.spec.clone().unwrap_or_default();
    let is_tolerated = |taint: &Taint| {
        taint.effect == "PreferNoSchedule" || spec.tolerations.iter().flatten().any(|one| tolerates(one, taint))
    };
    let is_open = |node: &&Node| {
        let is_selected = spec.node_selector.iter().flatten().all(|(key, value)| node.labels().get(key) == Some(value));
        let is_schedulable = node
            .spec
            .as_ref()
            .is_none_or(|node| node.unschedulable != Some(true) && node.taints.iter().flatten().all(is_tolerated));
        is_selected && is_schedulable && readiness(node) == Some(true)
    };
    nodes.filter(is_open).map(ResourceExt::name_any).filter(|name| Some(&**name) != node_of(pod)).collect()
}

fn tolerates(toleration: &Toleration, taint: &Taint) -> bool {
    let fits = |own: &Option<String>, other: &str| own.as_deref().is_none_or(|own| own.is_empty() || own == other);
    let has_value = toleration.operator.as_deref() == Some("Exists")
        || toleration.value.as_deref().unwrap_or_default() == taint.value.as_deref().unwrap_or_default();
    fits(&toleration.key, &taint.key) && fits(&toleration.effect, &taint.effect) && has_value
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    fn pod(node: &str, ready: &str) -> Pod {
        let tolerations = json!([{"key": "node-role.kubernetes.io/control-plane", "effect": "NoSchedule"}]);
        let spec = json!({"containers": [], "nodeName": node, "tolerations": tolerations});
        let status = json!({"conditions": [{"type": "Ready", "status": ready}]});
        serde_json::from_value(json!({"metadata": {}, "spec": spec, "status": status})).unwrap()
    }

    #[test]
    fn a_pod_moves_only_while_another_on_its_node_is_ready() {
        assert!(crowded(&[pod("a", "True"), pod("a", "True")]).is_some());
        for pods in
            [&[pod("a", "True"), pod("b", "True")][..], &[pod("a", "True"), pod("a", "False")], &[pod("a", "True")]]
        {
            assert!(crowded(pods).is_none(), "{pods:?}");
        }
    }

    #[test]
    fn only_a_ready_node_whose_taints_the_pod_tolerates_is_a_place_for_it() {
        let node = |name: &str, spec: Value, ready: &str| -> Node {
            let status = json!({"conditions": [{"type": "Ready", "status": ready}]});
            serde_json::from_value(json!({"metadata": {"name": name}, "spec": spec, "status": status})).unwrap()
        };
        let tainted = |key: &str, effect: &str| json!({"taints": [{"key": key, "effect": effect}]});
        let nodes = [
            node("own", json!({}), "True"),
            node("control", tainted("node-role.kubernetes.io/control-plane", "NoSchedule"), "True"),
            node("reluctant", tainted("gpu", "PreferNoSchedule"), "True"),
            node("gpu", tainted("gpu", "NoSchedule"), "True"),
            node("cordoned", json!({"unschedulable": true}), "True"),
            node("silent", json!({}), "Unknown"),
        ];
        assert_eq!(Vec::from_iter(other_places(&pod("own", "True"), nodes.iter())), ["control", "reluctant"]);
    }

    #[test]
    fn a_budget_of_the_users_is_found_by_any_selector_that_covers_the_pods() {
        let labels = BTreeMap::from([(LABEL.0.to_owned(), LABEL.1.to_owned())]);
        let is_found = |selector: Value| {
            covers(&serde_json::from_value(json!({"metadata": {}, "spec": {"selector": selector}})).unwrap(), &labels)
        };
        assert!(
            is_found(json!({})) && is_found(json!({"matchExpressions": [{"key": "k8s-app", "operator": "Exists"}]}))
        );
        assert!(!is_found(Value::Null) && !is_found(json!({"matchLabels": {"k8s-app": "cilium"}})));
    }
}
