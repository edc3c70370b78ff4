//! The gauges over all clusters. Each record is stored with a small summary, so a count reads little.

use std::{
    collections::BTreeMap,
    sync::LazyLock,
    time::{Duration, Instant},
};

use jiff::Timestamp;
use keelson_model::{inventory::Stage, wait::WaitReason, work::Worker};
use keelson_telemetry::metrics::{CERTIFICATE_EXPIRY, register};
use prometheus::{IntGaugeVec, opts};
use serde::{Deserialize, Serialize};
use strum::VariantArray;

use crate::{
    Manager,
    cluster_gauges::{self, Figures},
    record::ClusterRecord,
};

const SHORTEST_PAUSE: Duration = Duration::from_secs(10);
const LONGEST_PAUSE: Duration = Duration::from_mins(1);
/// The pause is this many times as long as the census was, so that one of a large fleet takes little of the CPU.
const IDLENESS: u32 = 100;

macro_rules! gauges {
    ($($gauge:ident = $name:literal by $($label:literal)and+, $help:literal;)*) => {
        $(static $gauge: LazyLock<IntGaugeVec> = LazyLock::new(|| register(IntGaugeVec::new(opts!($name, $help), &[$($label),+])));)*
    };
}

gauges! {
    CLUSTERS = "keelson_clusters" by "state", "Clusters";
    NODES = "keelson_nodes" by "stage", "Nodes";
    QUEUED = "keelson_queue_depth" by "worker", "Tasks that no worker holds";
    RUNNING = "keelson_tasks_running" by "worker", "Tasks that a worker holds";
    WAIT_AGE = "keelson_wait_age_seconds" by "reason", "The age of the oldest wait";
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Summary {
    state: String,
    nodes: BTreeMap<Stage, i64>,
    /// Each task's worker, and the end of its lease.
    tasks: Vec<(Worker, Option<Timestamp>)>,
    oldest_waits: BTreeMap<WaitReason, Timestamp>,
    expiries: BTreeMap<String, Timestamp>,
    /// A summary from before an upgrade of Keelson lacks them until the cluster's next write.
    #[serde(default)]
    figures: Option<Figures>,
}

impl Summary {
    pub fn of(record: &ClusterRecord) -> Self {
        let ClusterRecord { blueprint, inventory, waits, .. } = record;
        let (mut nodes, mut oldest_waits) = (BTreeMap::new(), BTreeMap::new());
        // What is known of a released cluster only gets older, and must raise no alert.
        let is_tended = !blueprint.is_released();
        blueprint
            .nodes()
            .filter(|_| is_tended)
            .for_each(|(_, node)| *nodes.entry(inventory.stage(node)).or_default() += 1);
        for aged in waits {
            let oldest = oldest_waits.entry(aged.wait.reason).or_insert(aged.since);
            *oldest = aged.since.min(*oldest);
        }
        let expiries = blueprint
            .control_nodes()
            .filter_map(|(_, node)| Some(inventory.of(node).member.certified.as_ref()?.expires));
        let control_plane = expiries.min().map(|expires| ("control-plane".to_owned(), expires));
        let failing = waits.iter().any(|aged| aged.wait.reason.is_error());
        Self {
            figures: Some(Figures::of(record)),
            state: STATES[if record.ready { 0 } else { 1 + usize::from(failing) }].to_owned(),
            nodes,
            tasks: record.tasks.iter().map(|task| (task.worker(), task.held_until())).collect(),
            oldest_waits,
            expiries: record.expiries.clone().into_iter().chain(control_plane).filter(|_| is_tended).collect(),
        }
    }

    /// `expiries` has one for each task with a lease, in the order of the tasks.
    pub fn apply_renewals(&mut self, expiries: impl Iterator<Item = Option<Timestamp>>) {
        let leased = self.tasks.iter_mut().filter(|(_, held_until)| held_until.is_some());
        for ((_, held_until), renewed) in leased.zip(expiries) {
            *held_until = renewed.max(*held_until);
        }
    }
}

const STATES: [&str; 3] = ["ready", "converging", "error"];

impl Manager {
    /// While MongoDB is away the gauges keep their last values, and readiness tells why.
    pub(crate) async fn take_census(&self) {
        loop {
            let started = Instant::now();
            let pause = match self.store.summaries().await {
                Ok(summaries) => {
                    publish(&summaries, Timestamp::now());
                    let named = summaries.into_iter().filter_map(|one| Some((one.figures?, one.oldest_waits)));
                    cluster_gauges::publish(named.collect());
                    (IDLENESS * started.elapsed()).clamp(SHORTEST_PAUSE, LONGEST_PAUSE)
                }
                Err(_) => SHORTEST_PAUSE,
            };
            tokio::time::sleep(pause).await;
        }
    }
}

fn publish(clusters: &[Summary], now: Timestamp) {
    for state in STATES {
        CLUSTERS
            .with_label_values(&[state])
            .set(clusters.iter().map(|cluster| i64::from(cluster.state == state)).sum());
    }
    for stage in Stage::VARIANTS {
        NODES
            .with_label_values(&[stage.to_string()])
            .set(clusters.iter().filter_map(|cluster| cluster.nodes.get(stage)).sum());
    }
    for worker in Worker::ALL {
        let tasks = || clusters.iter().flat_map(|cluster| &cluster.tasks).filter(|(kind, _)| *kind == worker);
        RUNNING
            .with_label_values(&[worker.name()])
            .set(tasks().map(|(_, held_until)| i64::from(*held_until > Some(now))).sum());
        QUEUED
            .with_label_values(&[worker.name()])
            .set(tasks().map(|(_, held_until)| i64::from(*held_until <= Some(now))).sum());
    }
    for reason in WaitReason::VARIANTS {
        let oldest = clusters.iter().filter_map(|cluster| cluster.oldest_waits.get(reason)).min();
        WAIT_AGE
            .with_label_values(&[reason.to_string()])
            .set(oldest.map_or(0, |since| now.duration_since(*since).as_secs()));
    }
    for certificate in ["cluster-ca", "kubeconfig", "control-plane"] {
        match clusters.iter().filter_map(|cluster| cluster.expiries.get(certificate)).min() {
            Some(expiry) => CERTIFICATE_EXPIRY.with_label_values(&[certificate]).set(expiry.as_second()),
            None => drop(CERTIFICATE_EXPIRY.remove_label_values(&[certificate])),
        }
    }
}
