//! One bounded queue of events for each cluster.
//!
//! An event is a closure that stays with its caller. The cluster's one writer takes all waiting events as a batch, lends
//! the record to each caller in turn, and stores it once. A caller that has gone is passed over.

use std::{
    collections::HashMap,
    sync::{Mutex, MutexGuard, PoisonError},
};

use anyhow::{Context, Result, anyhow};
use jiff::Timestamp;
use keelson_model::names::ClusterKey;
use keelson_telemetry::trace;
use tokio::sync::{mpsc, oneshot};

use crate::{
    blocking::blocking,
    calls::{self, Busy},
    record::ClusterRecord,
};

/// For each cluster and priority, so that a flood of requests keeps no result out.
const CAPACITY: usize = 64;

/// The order of events in a batch. Renewals need no place in the queue.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Priority {
    /// Workers' results, and the sweep.
    Result,
    /// What a manifest, a Bundle, an autoscaler or the CLI asks for.
    Request,
    /// Last, so that no task is granted that an earlier event has made obsolete.
    Claim,
}

/// A cluster has an entry for as long as it has a writer.
#[derive(Default)]
pub struct Queues(Mutex<HashMap<ClusterKey, Vec<Waiter>>>);

/// The writer's end of a place in the queue.
pub struct Waiter {
    pub priority: Priority,
    notices: mpsc::UnboundedSender<Notice>,
}

/// The caller's end of a place in the queue. Dropping it gives the place up.
pub struct Place(mpsc::UnboundedReceiver<Notice>);

enum Notice {
    Apply(Box<Loan>),
    Finished(Result<(), String>),
}

/// The record, on loan to a caller. It goes back to the writer when this is dropped, used or not.
struct Loan {
    record: Option<ClusterRecord>,
    now: Timestamp,
    writer: Option<oneshot::Sender<Option<ClusterRecord>>>,
}

impl Drop for Loan {
    fn drop(&mut self) {
        // An event that panicked may have left the record half changed.
        if let Some(writer) = self.writer.take().filter(|_| !std::thread::panicking()) {
            let _ = writer.send(self.record.take());
        }
    }
}

impl Queues {
    fn lock(&self) -> MutexGuard<'_, HashMap<ClusterKey, Vec<Waiter>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Calls `start_writer` if the cluster has none.
    pub fn join(&self, cluster: &ClusterKey, priority: Priority, start_writer: impl FnOnce()) -> Result<Place, Busy> {
        let mut queues = self.lock();
        let has_writer = queues.contains_key(cluster);
        let queue = queues.entry(cluster.clone()).or_default();
        queue.retain(Waiter::is_present);
        if queue.iter().filter(|waiter| waiter.priority == priority).count() >= CAPACITY {
            return Err(Busy::counted(format_args!("cluster {cluster}")));
        }
        let (notices, place) = mpsc::unbounded_channel();
        queue.push(Waiter { priority, notices });
        drop(queues);
        if !has_writer {
            start_writer();
        }
        Ok(Place(place))
    }

    /// How many clusters have events that wait or are being stored.
    pub fn busy_clusters(&self) -> usize {
        self.lock().len()
    }

    /// Everything that waits, by priority and then by arrival.
    pub fn take_batch(&self, cluster: &ClusterKey) -> Vec<Waiter> {
        let mut batch = self.lock().get_mut(cluster).map(std::mem::take).unwrap_or_default();
        batch.retain(Waiter::is_present);
        batch.sort_by_key(|waiter| waiter.priority);
        batch
    }

    /// Returns true if nothing waits. The writer must then end, since the next event starts another.
    pub fn close_if_empty(&self, cluster: &ClusterKey) -> bool {
        let mut queues = self.lock();
        let is_empty = queues.get(cluster).is_none_or(Vec::is_empty);
        if is_empty {
            queues.remove(cluster);
        }
        is_empty
    }
}

impl Waiter {
    fn is_present(&self) -> bool {
        !self.notices.is_closed()
    }

    /// Returns the record with the caller's event applied, or unchanged if the caller has gone.
    pub async fn lend(&self, record: Option<ClusterRecord>, now: Timestamp) -> Result<Option<ClusterRecord>> {
        let (writer, returned) = oneshot::channel();
        drop(self.notices.send(Notice::Apply(Box::new(Loan { record, now, writer: Some(writer) }))));
        returned.await.context("the manager failed while it changed the record; see its log")
    }

    pub fn finish(self, outcome: &Result<()>) {
        let outcome = outcome.as_ref().copied().map_err(|error| format!("{error:#}"));
        drop(self.notices.send(Notice::Finished(outcome)));
    }
}

impl Place {
    /// Returns the event's answer once the record is stored. The event runs again after a conflict with another replica.
    pub async fn apply<T>(mut self, mut event: impl FnMut(&mut Option<ClusterRecord>, Timestamp) -> T) -> Result<T> {
        let revision = |record: &Option<ClusterRecord>| record.as_ref().map(|record| record.intent.revision);
        let mut answer = None;
        while let Some(notice) = self.0.recv().await {
            match notice {
                Notice::Apply(mut loan) => {
                    calls::commit();
                    let (before, now) = (revision(&loan.record), loan.now);
                    answer = Some(blocking(|| event(&mut loan.record, now)));
                    // The tasks of a new spec belong to the trace of the call that brought it.
                    if let Some(record) = loan.record.as_mut().filter(|record| Some(record.intent.revision) != before) {
                        record.trace = trace::current();
                    }
                }
                Notice::Finished(Ok(())) => return answer.context("the event was passed over"),
                Notice::Finished(Err(cause)) => return Err(anyhow!(cause)),
            }
        }
        Err(anyhow!("the manager failed while it planned the cluster; see its log"))
    }
}
