//! Plans every cluster, stores the outcome, and hands out its tasks.
//!
//! Replicas share nothing but MongoDB and the bucket, where every write is a compare-and-swap.

mod admission;
mod api;
mod autoscaling;
mod backup;
mod blocking;
mod bundles;
mod calls;
mod census;
mod claims;
mod cluster_gauges;
mod clusters;
mod consent;
mod credentials;
mod etcd;
mod freshness;
mod generations;
mod handover;
mod health_checks;
mod inheritance;
mod inquiries;
mod keyring;
mod keys;
mod lost;
mod manifests;
mod metrics;
mod migration;
mod outputs;
mod per_cluster;
mod queues;
pub mod record;
mod renewals;
mod results;
mod scheduled_backups;
mod seal;
mod snapshots;
mod status;
mod store;
mod sweep;
mod user_certificates;
mod watch;

use std::sync::{Arc, Weak, atomic::AtomicBool};

use anyhow::{Context, Result};
use keelson_bucket::Bucket;
use keelson_model::Secret;
use keelson_planner::Intervals;
use keelson_queue::Queue;
use tokio::sync::{Mutex, Semaphore};
use tokio_util::sync::CancellationToken;
use tonic::service::Routes;

use crate::{
    per_cluster::PerCluster,
    record::{ClusterRecord, Timing},
    seal::Sealer,
    store::Store,
};

const OPERATOR_CALLS_AT_ONCE: usize = 16;

pub async fn serve(settings: keelson_settings::Manager) -> Result<()> {
    let stop = keelson_telemetry::start(&settings.telemetry)?;
    keelson_tls::server_config(&settings.telemetry.tls_folder, keelson_tls::Clients::Certified)
        .context("the manager needs its certificate; check KEELSON_TLS_DIR")?;
    let manager = Manager::connect(&settings).await?;
    let (checked, bucket) = (Arc::clone(&manager), manager.bucket.clone());
    // The manager serves without the bucket. Each write to it probes again, and its cluster shows the error.
    tokio::spawn(async move { bucket.check().await.inspect_err(|error| tracing::error!("{error:#}")) });
    keelson_telemetry::serve(&settings.telemetry, manager.routes(), move || {
        let manager = Arc::clone(&checked);
        async move {
            manager.queue.ensure_stream().await?;
            manager.store.ping().await
        }
    })
    .await?;
    manager.run(stop).await;
    Ok(())
}

/// Every cluster's record, for whoever is about to discard the database.
pub async fn stored_clusters(database_url: &Secret, sealing_keys: &[Secret]) -> Result<Vec<ClusterRecord>> {
    Store::connect(database_url, Sealer::new(sealing_keys)?).await?.all_clusters().await
}

pub struct Manager {
    /// For the tasks that it spawns.
    this: Weak<Self>,
    store: Store,
    bucket: Bucket,
    queue: Queue,
    sealer: Sealer,
    spare_keys: keys::SpareKeys,
    timing: Timing,
    policy: admission::Policy,
    queues: queues::Queues,
    batch_slots: Arc<Semaphore>,
    operator_calls: calls::Limit,
    claim_calls: PerCluster<calls::Limit>,
    snapshot_locks: PerCluster<Mutex<()>>,
    saved: snapshots::Saved,
    recent_groups: autoscaling::RecentGroups,
    health_checks: health_checks::HealthChecks,
    watches: watch::Watches,
    /// Tickets may have been lost, so the sweep issues all of them again.
    tickets_in_doubt: AtomicBool,
}

impl Manager {
    /// Returns at once; MongoDB and NATS are reached in the background.
    pub async fn connect(settings: &keelson_settings::Manager) -> Result<Arc<Self>> {
        metrics::register_all();
        let intervals = Intervals {
            recheck: settings.recheck.try_into()?,
            refresh: settings.refresh.try_into()?,
            repair: settings.repair.try_into()?,
        };
        let timing = Timing { lease: settings.lease.try_into()?, intervals };
        let store = Store::connect(&settings.database_url, Sealer::new(&settings.sealing_keys)?).await?;
        let queue = Queue::connect(&settings.queue).await?;
        let (sealer, spare_keys) = (Sealer::new(&settings.sealing_keys)?, keys::SpareKeys::start()?);
        Ok(Arc::new_cyclic(|this| Self {
            this: Weak::clone(this),
            store,
            bucket: Bucket::new(&settings.bucket),
            queue,
            sealer,
            spare_keys,
            timing,
            policy: admission::Policy { docker_provider: settings.docker_provider, prereleases: settings.use_alpha },
            queues: Default::default(),
            batch_slots: Arc::new(Semaphore::new(clusters::BATCHES_AT_ONCE)),
            operator_calls: calls::Limit::new("the operator's calls".to_owned(), OPERATOR_CALLS_AT_ONCE),
            claim_calls: Default::default(),
            snapshot_locks: Default::default(),
            saved: Default::default(),
            recent_groups: Default::default(),
            health_checks: Default::default(),
            watches: Default::default(),
            tickets_in_doubt: AtomicBool::new(true),
        }))
    }

    pub fn routes(self: &Arc<Self>) -> Routes {
        let api = || api::Api(Arc::clone(self));
        let routes = keelson_protocol::with_autoscaling(keelson_protocol::service(api()), api());
        keelson_protocol::with_backups(routes, api())
    }

    /// Takes results and sweeps until `stop`.
    pub async fn run(self: &Arc<Self>, stop: CancellationToken) {
        tokio::join!(
            self.take_results(&stop),
            stop.run_until_cancelled(self.take_census()),
            stop.run_until_cancelled(self.sweep()),
            stop.run_until_cancelled(self.issue_health_checks()),
            stop.run_until_cancelled(self.migrate()),
            stop.run_until_cancelled(self.tend_etcd_snapshots()),
            stop.run_until_cancelled(self.relay_changes())
        );
    }
}
