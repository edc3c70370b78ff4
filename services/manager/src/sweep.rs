//! Everything that waits for time to pass: lost tickets, expired leases, back-off and drift checks.

use std::{
    collections::{HashMap, HashSet},
    pin::pin,
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use anyhow::Result;
use jiff::Timestamp;
use keelson_model::names::ClusterKey;
use keelson_queue::Incarnation;
use tokio::{
    sync::Semaphore,
    task::{self, JoinSet},
    time::{Instant, sleep, timeout},
};

use crate::{Manager, queues::Priority};

const PERIOD: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// Fewer than the batches that run at once, so that many due clusters leave room for claims and results.
const CLUSTERS_AT_ONCE: usize = 4;
/// The most that one sweep takes on. After an outage, every cluster is due.
const CLUSTERS_IN_A_SWEEP: usize = 256;
const PAUSE_WHILE_BUSY: Duration = Duration::from_millis(20);

#[derive(Clone, Copy, PartialEq)]
enum Purpose {
    Replan,
    /// And publish the tickets of all unclaimed tasks again.
    Republish,
}

/// The visits to clusters that are under way. The sweep waits for none of them.
struct Visits {
    manager: Arc<Manager>,
    slots: Arc<Semaphore>,
    running: JoinSet<Result<()>>,
    clusters: HashMap<task::Id, ClusterKey>,
    /// So that a failure which lasts is logged once.
    failures: HashMap<ClusterKey, String>,
}

impl Manager {
    pub(crate) async fn sweep(self: &Arc<Self>) {
        let (mut stream, mut has_indexes, mut last_failure) = (None, false, None);
        let mut visits = Visits::new(Arc::clone(self));
        loop {
            let started = Instant::now();
            let queue = self.restore_stream(&mut stream, &mut visits).await;
            let swept = async {
                if !has_indexes {
                    self.store.create_indexes().await?;
                    has_indexes = true;
                }
                visits.collect_ended();
                let most = CLUSTERS_IN_A_SWEEP + visits.failures.len();
                visits.start(self.store.clusters_due(Timestamp::now(), most).await?, Purpose::Replan);
                anyhow::Ok(())
            };
            let failure = swept.await.and(queue).err().map(|error| format!("{error:#}"));
            if let Some(failure) = failure.as_ref().filter(|_| failure != last_failure) {
                tracing::warn!("the sweep will try again: {failure}");
            }
            last_failure = failure;
            // A starved manager sweeps less often, which leaves more of its CPU for claims and results.
            sleep((4 * started.elapsed()).clamp(PERIOD, LONGEST_PAUSE)).await;
        }
    }

    /// Recreates a missing stream, and with it the tickets that it held.
    async fn restore_stream(&self, known: &mut Option<Incarnation>, visits: &mut Visits) -> Result<()> {
        let stream = self.queue.ensure_stream().await?;
        let is_new = known.replace(stream) != Some(stream);
        if self.tickets_in_doubt.swap(false, Ordering::Relaxed) || is_new {
            let clusters = self
                .store
                .clusters_with_tasks()
                .await
                .inspect_err(|_| self.tickets_in_doubt.store(true, Ordering::Relaxed))?;
            visits.start(clusters, Purpose::Republish);
        }
        Ok(())
    }

    async fn visit(&self, cluster: &ClusterKey, purpose: Purpose, slots: &Semaphore) -> Result<()> {
        let slot = slots.acquire().await?;
        // A visit leads to many claims and results, which a user's change would have to queue behind.
        let patience = Instant::now() + PERIOD;
        while purpose == Purpose::Replan && self.queues.busy_clusters() >= CLUSTERS_AT_ONCE && Instant::now() < patience
        {
            sleep(PAUSE_WHILE_BUSY).await;
        }
        let mut visit = pin!(self.enqueue(cluster, Priority::Result)?.apply(|record, now| {
            if let Some(record) = record.as_mut().filter(|_| purpose == Purpose::Republish) {
                record.doubt_tickets(now);
            }
        }));
        if let Ok(outcome) = timeout(PERIOD, &mut visit).await {
            return outcome;
        }
        // A slow cluster gives its slot to the next one.
        drop(slot);
        visit.await
    }
}

impl Visits {
    fn new(manager: Arc<Manager>) -> Self {
        Self {
            manager,
            slots: Arc::new(Semaphore::new(CLUSTERS_AT_ONCE)),
            running: JoinSet::new(),
            clusters: HashMap::new(),
            failures: HashMap::new(),
        }
    }

    fn start(&mut self, clusters: Vec<ClusterKey>, purpose: Purpose) {
        let visited: HashSet<ClusterKey> = self.clusters.values().cloned().collect();
        for cluster in
            clusters.into_iter().filter(|cluster| purpose == Purpose::Republish || !visited.contains(cluster))
        {
            let (manager, slots, key) = (Arc::clone(&self.manager), Arc::clone(&self.slots), cluster.clone());
            let visit = self.running.spawn(async move { manager.visit(&key, purpose, &slots).await });
            self.clusters.insert(visit.id(), cluster);
        }
    }

    fn collect_ended(&mut self) {
        while let Some(ended) = self.running.try_join_next_with_id() {
            let (id, outcome) = ended.unwrap_or_else(|error| (error.id(), Err(error.into())));
            let Some(cluster) = self.clusters.remove(&id) else { continue };
            let earlier = self.failures.remove(&cluster);
            if let Err(failure) = outcome.map_err(|error| format!("{error:#}")) {
                if earlier.as_ref() != Some(&failure) {
                    tracing::warn!(%cluster, "the sweep will try again: {failure}");
                }
                self.failures.insert(cluster, failure);
            }
        }
    }
}
