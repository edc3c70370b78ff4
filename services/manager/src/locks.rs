//! One async mutex for each cluster, which exists only while it is held or awaited.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, PoisonError, Weak},
};

use keelson_model::names::ClusterKey;
use tokio::sync::OwnedMutexGuard;

#[derive(Default)]
pub struct ClusterLocks(Mutex<HashMap<ClusterKey, Weak<tokio::sync::Mutex<()>>>>);

impl ClusterLocks {
    /// Also returns whether someone else held or awaited the lock.
    pub async fn lock(&self, key: &ClusterKey) -> (OwnedMutexGuard<()>, bool) {
        let (lock, is_contended) = {
            let mut locks = self.0.lock().unwrap_or_else(PoisonError::into_inner);
            locks.retain(|_, lock| lock.strong_count() > 0);
            let existing = locks.get(key).and_then(Weak::upgrade);
            let lock = existing.clone().unwrap_or_default();
            locks.insert(key.clone(), Arc::downgrade(&lock));
            (lock, existing.is_some())
        };
        (lock.lock_owned().await, is_contended)
    }
}
