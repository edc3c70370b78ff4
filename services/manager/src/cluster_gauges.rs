//! The gauges that name a cluster or a node, so that an alert can say which one it is about.

use std::{
    collections::BTreeMap,
    fmt::Write,
    sync::{Arc, Mutex, PoisonError},
};

use jiff::Timestamp;
use keelson_model::{
    names::{ClusterId, NodeName},
    overview::Overview,
    wait::WaitReason,
};
use serde::{Deserialize, Serialize};

use crate::record::ClusterRecord;

/// A cluster's figures, and the start of its oldest wait of each reason.
pub type Cluster = (Figures, BTreeMap<WaitReason, Timestamp>);

/// As of the last census.
static CLUSTERS: Mutex<Option<Arc<[Cluster]>>> = Mutex::new(None);

/// The part of a record's summary that these gauges are made of.
#[derive(Debug, Serialize, Deserialize)]
pub struct Figures {
    cluster: ClusterId,
    manifest: String,
    overview: Overview,
    /// If snapshots are due: the latest, or the cluster's founding while there is none, and their period in seconds.
    snapshots: Option<(Timestamp, i64)>,
    /// Each node that was looked at, with its pending updates and whether it needs a reboot.
    updates: Vec<(NodeName, Option<u32>, bool)>,
}

impl Figures {
    pub fn of(record: &ClusterRecord) -> Self {
        let ClusterRecord { blueprint, inventory, .. } = record;
        let mut overview = Overview::of(record.ready, &record.waits, blueprint, inventory);
        // What is known of a released cluster only gets older, and must raise no alert.
        let is_tended = !blueprint.is_released() && !blueprint.is_destroying();
        let expiries = overview.certificate_expiry.iter().chain(record.expiries.values());
        overview.certificate_expiry = expiries.min().copied().filter(|_| is_tended);
        let policy = blueprint.kubeadm().map(|cluster| &cluster.policy);
        let period = policy
            .filter(|policy| is_tended && policy.snapshots_kept > 0)
            .map(|policy| policy.snapshot_every.as_secs());
        let updates = blueprint.nodes().filter(|_| is_tended).filter_map(|(_, node)| {
            let updates = &inventory.of(node).host.updates.as_ref()?.value;
            Some((node.name.clone(), updates.known_pending(), updates.needs_reboot))
        });
        Self {
            cluster: blueprint.id.clone(),
            manifest: record.key.manifest.to_string(),
            snapshots: overview.last_snapshot.or(inventory.initialised_at).zip(period),
            updates: updates.collect(),
            overview,
        }
    }
}

pub fn publish(clusters: Arc<[Cluster]>) {
    *CLUSTERS.lock().unwrap_or_else(PoisonError::into_inner) = Some(clusters);
    keelson_telemetry::metrics::register_writer(|text| {
        let clusters = CLUSTERS.lock().unwrap_or_else(PoisonError::into_inner).clone();
        write_gauges(text, clusters.as_deref().unwrap_or_default(), Timestamp::now());
    });
}

/// Takes the labels of a series, beside `cluster`, and its value.
type Sample<'a> = &'a mut dyn FnMut(&[(&str, &str)], i64);

/// In Prometheus's text format. Every label's value is a Kubernetes name, which `{:?}` quotes as that format does.
fn write_gauges(text: &mut String, clusters: &[Cluster], now: Timestamp) {
    let mut gauge = |name: &str, help: &str, series: &dyn Fn(&Cluster, Sample)| {
        let _ = writeln!(text, "# HELP {name} {help}\n# TYPE {name} gauge");
        for cluster in clusters {
            series(cluster, &mut |labels, value| {
                let _ = write!(text, "{name}{{cluster={:?}", cluster.0.cluster.as_str());
                labels.iter().for_each(|(label, value)| _ = write!(text, ",{label}={value:?}"));
                let _ = writeln!(text, "}} {value}");
            });
        }
    };
    let age = |since: Timestamp| now.duration_since(since).as_secs();
    gauge("keelson_cluster_health", "1 for the health that it has", &|(own, _), sample| {
        sample(&[("health", &own.overview.health.to_string()), ("manifest", &own.manifest)], 1);
    });
    gauge("keelson_cluster_wait_age_seconds", "The age of the oldest wait", &|(own, waits), sample| {
        for (reason, since) in waits {
            sample(&[("manifest", &own.manifest), ("reason", &reason.to_string())], age(*since));
        }
    });
    gauge("keelson_node_pending_updates", "Packages that lack a security update", &|(own, _), sample| {
        for (node, pending, _) in &own.updates {
            pending.iter().for_each(|pending| sample(&[("node", node.as_str())], (*pending).into()));
        }
    });
    gauge("keelson_node_needs_reboot", "1 if an update has replaced what the node runs", &|(own, _), sample| {
        own.updates
            .iter()
            .for_each(|(node, _, needs_reboot)| sample(&[("node", node.as_str())], (*needs_reboot).into()));
    });
    let mut single = |name: &str, help: &str, value: &dyn Fn(&Figures) -> Option<i64>| {
        gauge(name, help, &|(own, _), sample| {
            value(own).into_iter().for_each(|value| sample(&[("manifest", &own.manifest)], value));
        });
    };
    single("keelson_cluster_unready_nodes", "Nodes that have been ready and are not", &|own| {
        own.overview.unready_nodes.try_into().ok()
    });
    single("keelson_cluster_failing_bundles", "Bundles that fail on it", &|own| {
        own.overview.failing_bundles.try_into().ok()
    });
    single("keelson_cluster_snapshot_age_seconds", "The age of the latest snapshot of etcd", &|own| {
        own.snapshots.map(|(taken_at, _)| age(taken_at))
    });
    single("keelson_cluster_snapshot_period_seconds", "How often etcd is saved", &|own| {
        own.snapshots.map(|(_, period)| period)
    });
    single("keelson_cluster_certificate_expiry_timestamp_seconds", "The earliest expiry", &|own| {
        own.overview.certificate_expiry.map(Timestamp::as_second)
    });
}
