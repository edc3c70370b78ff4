//! Backs off from objects whose reconciliation fails.

use std::{
    collections::HashMap,
    sync::{Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use keelson_model::names::ManifestKey;
use keelson_protocol::{backoff, is_overloaded};

#[derive(Debug, thiserror::Error)]
#[error("the manager cannot {action}: {}", status.message())]
pub struct ManagerError {
    pub action: &'static str,
    pub status: tonic::Status,
}

#[derive(Default)]
pub struct Retries(Mutex<HashMap<ManifestKey, Failing>>);

#[derive(Default)]
struct Failing {
    count: usize,
    /// Set while the manager is overloaded. After any other failure a trigger may bring the remedy, and counts at once.
    not_before: Option<Instant>,
}

impl Retries {
    fn lock(&self) -> MutexGuard<'_, HashMap<ManifestKey, Failing>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// How long the object must still be left alone, whatever triggers it.
    pub fn remaining(&self, key: &ManifestKey) -> Option<Duration> {
        self.lock().get(key)?.not_before?.checked_duration_since(Instant::now())
    }

    /// Returns when to try again.
    pub fn note_failure(&self, key: &ManifestKey, error: &anyhow::Error) -> Duration {
        let mut failing = self.lock();
        let failing = failing.entry(key.clone()).or_default();
        failing.count += 1;
        let pause = backoff(failing.count);
        let must_wait = error.downcast_ref().is_some_and(|ManagerError { status, .. }| is_overloaded(status));
        failing.not_before = must_wait.then(|| Instant::now() + pause);
        pause
    }

    pub fn note_success(&self, key: &ManifestKey) {
        self.lock().remove(key);
    }
}

#[cfg(test)]
mod tests {
    use tonic::Status;

    use super::*;

    #[test]
    fn only_an_overloaded_manager_makes_triggers_wait() {
        let (retries, key) = (Retries::default(), ManifestKey { namespace: "team".into(), name: "shop".into() });
        let fail = |status| retries.note_failure(&key, &ManagerError { action: "answer", status }.into());
        let pauses = [(); 5].map(|()| fail(Status::unavailable("MongoDB is away")));
        assert!(pauses[4] > pauses[0] && retries.remaining(&key).is_none());
        fail(Status::resource_exhausted("the queue is full"));
        assert!(retries.remaining(&key).is_some());
        retries.note_success(&key);
        assert!(retries.remaining(&key).is_none());
    }
}
