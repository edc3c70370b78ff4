//! Stores workers' results, and acknowledges each only then.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use anyhow::Result;
use jiff::Timestamp;
use keelson_cluster_state::rest::HealthCheck;
use keelson_model::{names::ClusterKey, report::TaskResult};
use keelson_queue::Delivery;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::{
    Manager, metrics,
    queues::{Place, Priority},
    record::{ClusterRecord, Receipt},
};

const LARGEST_PULL: usize = 256;
const RETRY_PAUSE: Duration = Duration::from_millis(500);

impl Manager {
    /// The next pull waits for no cluster. NATS bounds the messages in flight, with its limit on unacknowledged ones.
    pub(crate) async fn take_results(self: &Arc<Self>, stop: &CancellationToken) {
        let (mut inbox, storing) = (self.queue.results(), TaskTracker::new());
        while let Some(deliveries) = stop.run_until_cancelled(inbox.receive(LARGEST_PULL)).await {
            let mut by_cluster = BTreeMap::<ClusterKey, Vec<_>>::new();
            for delivery in deliveries {
                match HealthCheck::from_id(&delivery.value.task.id) {
                    Some(check) => drop(storing.spawn(judge(Arc::clone(self), check, delivery))),
                    None => by_cluster.entry(delivery.value.task.cluster.clone()).or_default().push(delivery),
                }
            }
            for (cluster, deliveries) in by_cluster {
                // Before the spawn, so that the messages of a result keep their order.
                let place = self.enqueue(&cluster, Priority::Result);
                storing.spawn(store(cluster, place, deliveries));
            }
        }
        storing.close();
        storing.wait().await;
    }
}

async fn judge(manager: Arc<Manager>, check: HealthCheck, delivery: Delivery<TaskResult>) {
    if let Err(error) = manager.judge_check(check, &delivery.value).await {
        tracing::warn!(cluster = %delivery.value.task.cluster, "dropping the result of a health check: {error:#}");
    }
    delivery.acknowledge().await;
}

async fn store(cluster: ClusterKey, place: Result<Place>, mut deliveries: Vec<Delivery<TaskResult>>) {
    deliveries.sort_by_key(|delivery| (delivery.value.epoch, delivery.value.sequence));
    let receipts = receive(place, &deliveries).await.unwrap_or_else(|error| {
        tracing::warn!(%cluster, "cannot store a result, and will try again: {error:#}");
        vec![Receipt::Early; deliveries.len()]
    });
    for (delivery, receipt) in deliveries.iter().zip(receipts) {
        match receipt {
            Receipt::Stored => metrics::count_stored(&delivery.value),
            Receipt::Stale => metrics::DUPLICATE.inc(),
            Receipt::Early => metrics::UNACKNOWLEDGED.inc(),
        }
        match receipt {
            Receipt::Stored | Receipt::Stale => delivery.acknowledge().await,
            Receipt::Early => delivery.retry_after(RETRY_PAUSE).await,
        }
    }
}

async fn receive(place: Result<Place>, deliveries: &[Delivery<TaskResult>]) -> Result<Vec<Receipt>> {
    let stored = place?.apply(|record, now| {
        metrics::UNKNOWN.inc_by(deliveries.iter().map(|_| u64::from(record.is_none())).sum());
        let receive = |delivery: &Delivery<TaskResult>| {
            record.as_mut().map_or(Receipt::Stale, |record| receive_from_holder(record, delivery, now))
        };
        deliveries.iter().map(receive).collect()
    });
    stored.await
}

fn receive_from_holder(record: &mut ClusterRecord, delivery: &Delivery<TaskResult>, now: Timestamp) -> Receipt {
    let TaskResult { task, epoch, .. } = &delivery.value;
    match record.tasks.iter().find_map(|known| known.holder_of(&task.id, *epoch)) {
        Some(holder) if delivery.is_signed_by(holder) => record.receive(&delivery.value, now),
        Some(_) => {
            tracing::warn!(
                cluster = %task.cluster,
                task = task.id,
                "dropping a result that the task's holder did not sign; a worker is of an older release, or forges results"
            );
            Receipt::Stale
        }
        None => Receipt::Stale,
    }
}
