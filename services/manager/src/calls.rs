//! The life of a gRPC call: how many run at once, and what happens when the caller goes.

use std::{cell::Cell, fmt, time::Duration};

use anyhow::{Context, Result};
use tokio::{sync::Semaphore, time::timeout};
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use crate::metrics;

const WAITING: usize = 64;
/// Half of a call's deadline. A call that started any later would be likely to do its work for nobody.
const LONGEST_WAIT: Duration = Duration::from_secs(15);

tokio::task_local! {
    static IS_COMMITTED: Cell<bool>;
}

/// A queue is full, or moves too slowly. The caller should back off.
#[derive(Debug)]
pub struct Busy(String);

impl Busy {
    pub fn counted(queue: impl fmt::Display) -> Self {
        metrics::REFUSED.inc();
        Self(queue.to_string())
    }
}

impl fmt::Display for Busy {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "the queue of {} is full; if this lasts, give the manager more CPU and check MongoDB", self.0)
    }
}

impl std::error::Error for Busy {}

/// Marks that the current call is about to store something, so that [`run`] no longer drops it.
pub fn commit() {
    // The sweep and other background work have no caller.
    let _ = IS_COMMITTED.try_with(|is_committed| is_committed.set(true));
}

/// Runs a call in a task of its own. The server drops this future when the caller hangs up or its deadline passes.
///
/// The call is then dropped too, unless it has reached [`commit`]: a half-done one could leave a cluster without its
/// spec, or a granted task without its copy in the bucket.
pub async fn run<T: Send + 'static>(call: impl Future<Output = Result<T>> + Send + 'static) -> Result<T> {
    let caller_gone = CancellationToken::new();
    let _caller = caller_gone.clone().drop_guard();
    let abandoned = async move {
        caller_gone.cancelled().await;
        if IS_COMMITTED.with(Cell::get) {
            std::future::pending::<()>().await;
        }
        metrics::ABANDONED.inc();
    };
    let guarded = async move {
        tokio::select! {
            biased;
            () = abandoned => None,
            answer = call => Some(answer),
        }
    };
    let answer = tokio::spawn(IS_COMMITTED.scope(Cell::new(false), guarded).in_current_span()).await;
    answer.context("the manager failed in this call; see its log")?.context("the caller has gone")?
}

/// Lets calls of one kind run a few at a time. If all of them shared too little CPU, none would end before its deadline.
pub struct Limit {
    kind: String,
    admitted: Semaphore,
    running: Semaphore,
}

impl Limit {
    pub fn new(kind: String, at_once: usize) -> Self {
        Self { kind, admitted: Semaphore::new(at_once + WAITING), running: Semaphore::new(at_once) }
    }

    pub async fn run<T>(&self, call: impl Future<Output = Result<T>>) -> Result<T> {
        let _admitted = self.admitted.try_acquire().map_err(|_| Busy::counted(&self.kind))?;
        let _running = timeout(LONGEST_WAIT, self.running.acquire()).await.map_err(|_| Busy::counted(&self.kind))??;
        call.await
    }
}
