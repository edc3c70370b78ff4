//! Reads which nodes are ready and which hold data, and whether the cluster has DNS and takes writes.

use std::collections::BTreeMap;

use anyhow::Result;
use keelson_model::{
    Digest,
    blueprint::{KubeadmBlueprint, Node},
    inventory::{EtcdAlarm, Health, Inventory},
    job::KuberAction,
    managed::{Census, ManagedFinding},
    names::NodeName,
    report::{Finding, NodeFinding},
    wait::{Wait, WaitReason},
    work::{Step, Subject, Work, Worker, name_some},
};

use super::{
    context::{AnyJob, JobContext, names_of},
    kind::{Lock, TaskKind, on_nodes},
    pass::Pass,
};
use crate::{
    desired::{balancers, death, node::may_hold_data, patching::is_away},
    schedule::Schedule,
};

pub static TASK: TaskKind =
    TaskKind { is_routine: true, job, expected, ..TaskKind::new(Step::Observe, Worker::Kuber, Lock::KubernetesObject) };

/// Whether there is an API to talk to. If there was one and none is left, a wait says so.
pub fn has_api(pass: &mut Pass) -> bool {
    let is_initialised = pass.inventory.is_initialised();
    // A member that was leaving etcd counts only while the API answers through it.
    let is_failing = pass.inventory.failure(TASK.step, &Subject::Cluster).is_some();
    let is_lost = pass.api_servers.iter().all(|server| is_failing && !server.is_intact());
    if is_initialised && is_lost && !pass.is_api_away && pass.cluster.restore().is_none() {
        let remedy = "run `keelson etcd restore`, or delete the cluster; it is never initialised a second time";
        pass.schedule.wait(Wait::new(
            Subject::Cluster,
            WaitReason::ControlPlaneLost,
            "no control node is left",
            remedy,
        ));
    }
    is_initialised && !pass.api_servers.is_empty()
}

pub fn keep_current(pass: &mut Pass) {
    let inventory = pass.inventory;
    let (mut has_unseen, mut has_unwell) = (false, false);
    for (_, node) in pass.cluster.members().filter(|(_, node)| !node.is_removing()) {
        let facts = inventory.of(node);
        // Labelling fails for as long as the Node is missing, and only a look finds that out.
        let was_tried = facts.member.labelled().is_some() || inventory.has_failed(Step::Label, node);
        has_unseen |= node.is_intact() && facts.member.joined && was_tried && facts.health.is_unseen();
        has_unwell |= node.is_intact() && facts.health.is_unwell();
        // Only a look can end the wait of a node that stays for its volumes.
        has_unwell |= !node.is_wanted() && may_hold_data(facts);
        if node.is_wanted() && facts.health.is_unwell() {
            pass.schedule.wait(not_ready(node, inventory));
        }
    }
    let troubles = [no_dns(inventory), inventory.etcd_alarm.map(alarm)];
    has_unwell |= troubles.iter().any(Option::is_some);
    troubles.into_iter().flatten().for_each(|wait| pass.schedule.wait(wait));
    pass.look(&TASK, inventory.observed_at, has_unseen, has_unwell);
}

/// For a cluster that a cloud runs.
pub fn count_managed_nodes(inventory: &Inventory, schedule: &mut Schedule) {
    let last = inventory.managed.census.as_ref();
    let nodes = last.iter().flat_map(|last| &last.value.nodes);
    let unready = name_some(nodes.filter(|node| !node.is_ready).map(|node| &node.name));
    if !unready.is_empty() {
        let blocker = format!("Kubernetes reports {unready} as not ready");
        let remedy = "see `kubectl describe nodes` in the cluster";
        schedule.wait(Wait::new(Subject::Cluster, WaitReason::NodeNotReady, blocker, remedy));
    }
    if last.is_none_or(|last| schedule.is_check_due(&TASK, last.at, !unready.is_empty())) {
        schedule.want(&TASK, Subject::Cluster);
    }
}

fn not_ready(node: &Node, inventory: &Inventory) -> Wait {
    let (blocker, remedy) = match inventory.of(node).health {
        Health::Unregistered { .. } => (
            "Kubernetes has no Node of its name",
            "wait; Keelson restarts its kubelet, which registers it again".to_owned(),
        ),
        Health::Silent { .. } if death::unreachable(node, inventory).is_none() => (
            "its kubelet is silent, and a machine is replaced only if SSH is silent too",
            format!("see `keelson ssh {} journalctl -u kubelet`", node.name),
        ),
        _ => {
            ("Kubernetes reports it as not ready", format!("see `kubectl describe node {}` in the cluster", node.name))
        }
    };
    Wait::new(node.subject(), WaitReason::NodeNotReady, blocker, remedy)
}

fn no_dns(inventory: &Inventory) -> Option<Wait> {
    let remedy = "see `kubectl -n kube-system describe pods -l k8s-app=kube-dns` in the cluster";
    (inventory.dns_ready == Some(false))
        .then(|| Wait::new(Subject::Cluster, WaitReason::DnsNotReady, "no CoreDNS pod is ready", remedy))
}

fn alarm(alarm: EtcdAlarm) -> Wait {
    let (name, remedy) = match alarm {
        EtcdAlarm::NoSpace => (
            "NOSPACE",
            "on a control node, run `etcdctl compact`, `etcdctl defrag --cluster` and `etcdctl alarm disarm`",
        ),
        EtcdAlarm::Corrupt => ("CORRUPT", "run `keelson etcd restore` with a snapshot from before the alarm"),
    };
    let blocker = format!("etcd has the alarm {name}, and refuses every write");
    Wait::new(Subject::Cluster, WaitReason::EtcdAlarm, blocker, remedy)
}

fn job(context: &JobContext, _: &Work) -> Result<AnyJob> {
    let Some(cluster) = context.blueprint.kubeadm() else { return context.in_cluster(KuberAction::TakeCensus, &[]) };
    let facts = |node: &Node| context.inventory.of(node);
    let members = Vec::from_iter(cluster.members().filter(|(pool, node)| {
        node.is_intact() && facts(node).member.joined && !is_away(pool, node, context.inventory)
    }));
    let action = KuberAction::Observe {
        patient: members.iter().any(|(_, node)| facts(node).health.is_unseen()),
        known: cluster.members().map(|(_, node)| (node.name.clone(), node.address)).collect(),
        api_names: api_names(cluster, context.inventory),
        // An inherited node counts as labelled, with no digest, before it has Keelson's labels.
        labelled: names_of(&members, |node| {
            facts(node).member.labelled().is_some_and(|labelled| labelled.value != Digest::default())
        }),
        is_read_only: cluster.adoption.is_some(),
        has_foreign_ids: cluster.is_inherited
            || cluster.nodes().any(|(_, node)| node.provider_id() != Some(node.name.provider_id())),
        restarted: names_of(&members, |node| {
            let health = facts(node).health;
            matches!(health, Health::Restarted { .. }) || (node.maintenance().is_some() && health.is_unwell())
        }),
    };
    context.in_cluster(action, &members)
}

fn api_names(cluster: &KubeadmBlueprint, inventory: &Inventory) -> BTreeMap<String, Option<NodeName>> {
    let of_service = cluster.ranges.services.hosts().next().map(|address| address.to_string());
    let shared = balancers::api_names(cluster, inventory).into_iter().chain(of_service).map(|name| (name, None));
    let own = |(_, node): (_, &Node)| Some((inventory.endpoint(node)?.0.to_owned(), Some(node.name.clone())));
    shared.chain(cluster.control_nodes().filter_map(own)).collect()
}

fn expected(job: &AnyJob) -> Vec<Finding> {
    match job.kuber_action() {
        Some(KuberAction::Observe { known, .. }) => {
            let mut findings = on_nodes(known.keys(), |_| [NodeFinding::Claims(Default::default())]);
            findings.extend(on_nodes(job.kubernetes_nodes(), |_| [NodeFinding::Ready(true)]));
            findings.push(Finding::DnsReady(true));
            findings
        }
        _ => vec![Finding::Managed(ManagedFinding::Census(Census::default()))],
    }
}
