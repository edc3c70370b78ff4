//! One cluster's entry in the status.

use std::collections::BTreeMap;

use keelson_crds::status::{
    BalancerStatus, ClusterStatus, EventStatus, NodeStatus, PreviousTask, TargetStatus, WaitStatus,
};
use keelson_model::{
    inventory::Stage,
    job::host_and_port,
    managed::{Census, SeenNode},
    overview::Overview,
    patching::Updates,
    spec::Role,
    state::{AgedWait, ClusterState, FinishedTask, event::Event},
    work::{Step, Subject, Worker},
};
use keelson_planner::tasks;

use crate::status::{list_some, time};

const LISTED_NODES: usize = 100;
const LISTED_WAITS: usize = 20;
const LISTED_TASKS: usize = 3;

pub fn describe(cluster: &ClusterState, namespace: &str) -> ClusterStatus {
    let mut waits: Vec<&AgedWait> = cluster.waits.iter().collect();
    waits.sort_by_key(|aged| !aged.wait.reason.is_error());
    let state = if cluster.ready {
        "DONE"
    } else if waits.iter().any(|aged| aged.wait.reason.is_error()) {
        "ERROR"
    } else if !cluster.tasks.is_empty() && cluster.tasks.iter().all(|task| !task.claimed) {
        "WAIT_FOR_PICKUP"
    } else {
        "IN_PROGRESS"
    };
    // The drift check of a ready cluster is not news.
    let tasks = || cluster.tasks.iter().filter(|task| !cluster.ready && !task.work.subjects.is_empty());
    let waiting =
        waits.iter().map(|AgedWait { wait, .. }| format!("{}: {}; {}", wait.subject, wait.blocker, wait.remedy));
    let working = tasks().map(|task| match task.claimed {
        true => task.work.to_string(),
        false => format!("{} (waits for {})", task.work, tasks::of(task.work.step).worker.name()),
    });
    let wanted = || cluster.blueprint.nodes().filter(|(_, node)| node.is_wanted());
    let count = |nodes: usize| i32::try_from(nodes).unwrap_or(i32::MAX);
    let kubeadm = cluster.blueprint.kubeadm();
    let overview = Overview::of(cluster.ready, &cluster.waits, &cluster.blueprint, &cluster.inventory);
    let mut status = ClusterStatus {
        state: state.to_owned(),
        health: overview.health.to_string(),
        last_snapshot: overview.last_snapshot.map(time),
        certificate_expiry: overview.certificate_expiry.map(time),
        phase: tasks().next().map_or("None".to_owned(), |task| format!("{:?}", tasks::of(task.work.step).worker)),
        message: list_some(waiting.chain(working)).join("\n"),
        previous: cluster
            .history
            .iter()
            .skip(cluster.history.len().saturating_sub(LISTED_TASKS))
            .map(previous)
            .collect(),
        id: cluster.blueprint.id.to_string(),
        output_namespace: namespace.to_owned(),
        version: kubeadm.map(|own| own.version.to_string()).unwrap_or_default(),
        api_endpoint: kubeadm.and_then(|own| own.endpoint.as_ref()).map(|endpoint| match endpoint.port {
            Some(port) => host_and_port(&endpoint.host, port),
            None => endpoint.host.clone(),
        }),
        load_balancers: balancers(cluster),
        autoscaled_pools: kubeadm
            .into_iter()
            .flat_map(|own| &own.targets)
            .map(|(pool, target)| {
                (pool.clone(), TargetStatus { target_size: count(target.size), shortfall: target.shortfall.clone() })
            })
            .collect(),
        template_commits: cluster
            .inventory
            .pools
            .iter()
            .filter_map(|(pool, facts)| Some((pool.to_string(), facts.commit.clone()?)))
            .collect(),
        ready_nodes: count(wanted().filter(|(_, node)| cluster.inventory.of(node).health.is_ready()).count()),
        wanted_nodes: count(wanted().count()),
        nodes: nodes(cluster),
        waits: waits.into_iter().take(LISTED_WAITS).map(wait).collect(),
        events: cluster.events.iter().map(event).collect(),
    };
    if let Some(managed) = cluster.blueprint.managed() {
        let (running, census) = (cluster.inventory.managed.running(), cluster.inventory.managed.census());
        let Census { total, ready, nodes } = census.cloned().unwrap_or_default();
        status.version = running.map_or(&managed.cluster.version, |running| &running.version).clone();
        status.api_endpoint = running.map(|running| running.endpoint.clone());
        (status.ready_nodes, status.wanted_nodes) = (count(ready), count(total));
        status.nodes = nodes.into_iter().map(managed_node).collect();
    }
    // Nobody looks at the nodes any more, so their last stages would mislead.
    if cluster.blueprint.is_released() {
        (status.ready_nodes, status.wanted_nodes, status.nodes) = (0, 0, Vec::new());
    }
    status
}

fn managed_node(SeenNode { name, address, is_ready }: SeenNode) -> NodeStatus {
    let stage = if is_ready { Stage::Ready } else { Stage::NotReady };
    NodeStatus {
        name,
        role: Role::Compute.to_string(),
        address,
        stage: stage.to_string(),
        activity: None,
        engine: None,
        pending_updates: None,
        needs_reboot: None,
    }
}

fn balancers(ClusterState { blueprint, inventory, .. }: &ClusterState) -> BTreeMap<String, BalancerStatus> {
    let Some(blueprint) = blueprint.kubeadm() else { return BTreeMap::new() };
    let addresses =
        |name| inventory.healthy_addresses(blueprint, name).map(|(_, address)| address.to_owned()).collect();
    let balancers = blueprint.balancers.iter();
    balancers
        .map(|(name, balancer)| {
            (name.clone(), BalancerStatus { hostname: balancer.hostname.clone(), addresses: addresses(name) })
        })
        .collect()
}

fn nodes(cluster: &ClusterState) -> Vec<NodeStatus> {
    let tasks = cluster.tasks.iter().filter(|task| !cluster.ready && task.claimed && task.work.step != Step::Observe);
    let mut activities = BTreeMap::<&Subject, String>::new();
    for task in tasks {
        activities.extend(task.work.subjects.iter().map(|subject| (subject, task.work.step.to_string())));
        activities.extend(task.progress.iter().map(|progress| (&progress.subject, progress.activity.clone())));
    }
    let mut nodes: Vec<NodeStatus> = cluster
        .blueprint
        .nodes()
        .map(|(pool, node)| {
            let stage = cluster.inventory.stage(node);
            let stack = pool
                .stack_of(node)
                .filter(|_| matches!(stage, Stage::Provisioning | Stage::Removing))
                .cloned()
                .map(Subject::Stack);
            let activity = activities.get(&Subject::from(&node.name)).or_else(|| activities.get(&stack?)).cloned();
            let updates = cluster.inventory.of(node).host.updates.as_ref().map(|known| &known.value);
            NodeStatus {
                name: node.name.to_string(),
                role: pool.role.to_string(),
                address: node.address.to_string(),
                stage: stage.to_string(),
                activity,
                engine: node.assignment().map(|assignment| assignment.engine.clone()),
                pending_updates: updates.and_then(Updates::known_pending).map(i64::from),
                needs_reboot: updates.map(|updates| updates.needs_reboot),
            }
        })
        .collect();
    if nodes.len() > LISTED_NODES {
        nodes.sort_by_key(|node| {
            (node.stage == "Ready", node.pending_updates <= Some(0) && node.needs_reboot != Some(true))
        });
        nodes.truncate(LISTED_NODES);
    }
    nodes
}

fn previous(task: &FinishedTask) -> PreviousTask {
    let stage = match tasks::of(task.step).worker {
        Worker::Terraformer => "TERRAFORMER",
        Worker::Ansibler => "ANSIBLER",
        Worker::KubeEleven => "KUBE_ELEVEN",
        Worker::Kuber => "KUBER",
    };
    PreviousTask {
        status: if task.error.is_some() { "ERROR" } else { "DONE" }.to_owned(),
        stage: stage.to_owned(),
        task_description: task
            .error
            .as_ref()
            .map_or_else(|| task.description.clone(), |error| format!("{}: {error}", task.description)),
        timestamp: time(task.finished_at),
    }
}

fn event(Event { at, reason, message }: &Event) -> EventStatus {
    EventStatus { reason: reason.to_string(), message: message.clone(), timestamp: time(*at) }
}

fn wait(AgedWait { wait, since }: &AgedWait) -> WaitStatus {
    WaitStatus {
        subject: wait.subject.to_string(),
        reason: wait.reason.to_string(),
        blocker: wait.blocker.clone(),
        way_out: wait.remedy.clone(),
        since: time(*since),
    }
}
