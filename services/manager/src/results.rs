//! Stores workers' results, and acknowledges each only then.

use std::{collections::BTreeMap, time::Duration};

use futures::StreamExt;
use keelson_model::{names::ClusterKey, report::TaskResult};
use keelson_queue::Delivery;
use tokio_util::sync::CancellationToken;

use crate::{Manager, metrics, record::Receipt};

const LARGEST_BATCH: usize = 256;
const CLUSTERS_AT_ONCE: usize = 16;
const RETRY_PAUSE: Duration = Duration::from_millis(500);

impl Manager {
    pub(crate) async fn take_results(&self, stop: &CancellationToken) {
        let mut inbox = self.queue.results();
        while let Some(deliveries) = stop.run_until_cancelled(inbox.receive(LARGEST_BATCH)).await {
            // All of a cluster's messages in a batch cost one plan and one write.
            let mut by_cluster = BTreeMap::<ClusterKey, Vec<_>>::new();
            for delivery in deliveries {
                by_cluster.entry(delivery.value.task.cluster.clone()).or_default().push(delivery);
            }
            let stores = futures::stream::iter(by_cluster);
            stores
                .for_each_concurrent(CLUSTERS_AT_ONCE, |(cluster, deliveries)| self.store_results(cluster, deliveries))
                .await;
        }
    }

    async fn store_results(&self, cluster: ClusterKey, mut deliveries: Vec<Delivery<TaskResult>>) {
        deliveries.sort_by_key(|delivery| (delivery.value.epoch, delivery.value.sequence));
        let stored = self.update(&cluster, |record, now| {
            metrics::UNKNOWN.inc_by(deliveries.iter().map(|_| u64::from(record.is_none())).sum());
            let receive = |delivery: &Delivery<TaskResult>| {
                record.as_mut().map_or(Receipt::Stale, |record| record.receive(&delivery.value, now))
            };
            deliveries.iter().map(receive).collect()
        });
        let receipts: Vec<Receipt> = stored.await.unwrap_or_else(|error| {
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
}
