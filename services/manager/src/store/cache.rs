//! The records that this replica has opened or written lately. Decoding one costs far more than fetching it.
//!
//! An entry is found only by the version that MongoDB has just returned, so it is never stale.

use std::{
    any::Any,
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use super::Record;

/// Of the documents that the entries stand for.
const CAPACITY_BYTES: usize = 16 << 20;
const IDLE_LIMIT: Duration = Duration::from_secs(30);

/// The record's id and version.
type Key = (String, String);

#[derive(Default)]
pub struct Cache(Mutex<HashMap<Key, Entry>>);

struct Entry {
    record: Arc<dyn Any + Send + Sync>,
    bytes: usize,
    used_at: Instant,
}

impl Cache {
    fn lock(&self) -> MutexGuard<'_, HashMap<Key, Entry>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn get<R: Record>(&self, id: &str, version: &str) -> Option<Arc<R>> {
        let mut entries = self.lock();
        let entry = entries.get_mut(&(id.to_owned(), version.to_owned()))?;
        entry.used_at = Instant::now();
        Arc::clone(&entry.record).downcast().ok()
    }

    pub fn insert<R: Record>(&self, record: &R, version: &str, bytes: usize) {
        let entry = Entry { record: Arc::new(record.clone()), bytes, used_at: Instant::now() };
        let mut entries = self.lock();
        entries.insert((record.id(), version.to_owned()), entry);
        entries.retain(|_, entry| entry.used_at.elapsed() < IDLE_LIMIT);
        while entries.values().map(|entry| entry.bytes).sum::<usize>() > CAPACITY_BYTES {
            let oldest = entries.values().map(|entry| entry.used_at).min();
            entries.retain(|_, entry| Some(entry.used_at) != oldest);
        }
    }

    pub fn remove(&self, id: &str, version: &str) {
        self.lock().remove(&(id.to_owned(), version.to_owned()));
    }
}
