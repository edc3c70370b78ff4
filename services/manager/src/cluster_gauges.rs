//! The gauges that name a cluster or a node, so that an alert can say which one it is about.

use std::{
    collections::{BTreeMap, HashSet},
    sync::LazyLock,
};

use jiff::Timestamp;
use keelson_model::{
    names::{ClusterId, NodeName},
    overview::Overview,
    wait::WaitReason,
};
use keelson_telemetry::metrics::register;
use prometheus::{IntGaugeVec, opts};
use serde::{Deserialize, Serialize};

use crate::record::ClusterRecord;

macro_rules! gauges {
    ($($gauge:ident = $name:literal by $($label:literal)and+, $help:literal;)*) => {
        #[derive(Clone, Copy, PartialEq, Eq, Hash)]
        enum Gauge { $($gauge),* }

        static GAUGES: LazyLock<Vec<IntGaugeVec>> =
            LazyLock::new(|| vec![$(register(IntGaugeVec::new(opts!($name, $help), &[$($label),+]))),*]);
    };
}

gauges! {
    Health = "keelson_cluster_health" by "cluster" and "manifest" and "health", "1 for the health that it has";
    UnreadyNodes = "keelson_cluster_unready_nodes" by "cluster" and "manifest", "Nodes that have been ready and are not";
    WaitAge = "keelson_cluster_wait_age_seconds" by "cluster" and "manifest" and "reason", "The age of the oldest wait";
    SnapshotAge = "keelson_cluster_snapshot_age_seconds" by "cluster" and "manifest", "The age of the latest snapshot of etcd";
    SnapshotPeriod = "keelson_cluster_snapshot_period_seconds" by "cluster" and "manifest", "How often etcd is saved";
    Expiry = "keelson_cluster_certificate_expiry_timestamp_seconds" by "cluster" and "manifest", "The earliest expiry";
    FailingBundles = "keelson_cluster_failing_bundles" by "cluster" and "manifest", "Bundles that fail on it";
    PendingUpdates = "keelson_node_pending_updates" by "cluster" and "node", "Packages that lack a security update";
    NeedsReboot = "keelson_node_needs_reboot" by "cluster" and "node", "1 if an update has replaced what the node runs";
}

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

/// The series that exist now. Resetting the gauges to drop the old ones would leave a gap in a scrape.
#[derive(Default)]
pub struct Published(HashSet<(Gauge, Vec<String>)>);

impl Published {
    /// Each cluster comes with the start of its oldest wait of each reason.
    pub fn renew<'a>(
        &mut self,
        clusters: impl Iterator<Item = (&'a Figures, &'a BTreeMap<WaitReason, Timestamp>)>,
        now: Timestamp,
    ) {
        let mut outdated = std::mem::take(&mut self.0);
        let mut set = |gauge: Gauge, labels: &[&str], value: i64| {
            GAUGES[gauge as usize].with_label_values(labels).set(value);
            let series = (gauge, labels.iter().map(ToString::to_string).collect());
            outdated.remove(&series);
            self.0.insert(series);
        };
        let (age, count) = (
            |since: Timestamp| now.duration_since(since).as_secs(),
            |count: usize| count.try_into().unwrap_or(i64::MAX),
        );
        for (Figures { cluster, manifest, overview, snapshots, updates }, waits) in clusters {
            let cluster = cluster.as_str();
            set(Gauge::Health, &[cluster, manifest, &overview.health.to_string()], 1);
            set(Gauge::UnreadyNodes, &[cluster, manifest], count(overview.unready_nodes));
            set(Gauge::FailingBundles, &[cluster, manifest], count(overview.failing_bundles));
            for (reason, since) in waits {
                set(Gauge::WaitAge, &[cluster, manifest, &reason.to_string()], age(*since));
            }
            if let Some((taken_at, period)) = *snapshots {
                set(Gauge::SnapshotAge, &[cluster, manifest], age(taken_at));
                set(Gauge::SnapshotPeriod, &[cluster, manifest], period);
            }
            if let Some(expiry) = overview.certificate_expiry {
                set(Gauge::Expiry, &[cluster, manifest], expiry.as_second());
            }
            for (node, pending, needs_reboot) in updates {
                pending
                    .iter()
                    .for_each(|pending| set(Gauge::PendingUpdates, &[cluster, node.as_str()], (*pending).into()));
                set(Gauge::NeedsReboot, &[cluster, node.as_str()], (*needs_reboot).into());
            }
        }
        outdated.iter().for_each(|(gauge, labels)| drop(GAUGES[*gauge as usize].remove_label_values(labels)));
    }
}
