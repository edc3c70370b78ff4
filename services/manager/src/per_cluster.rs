//! One shared value for each cluster, such as a lock, which exists only while someone uses it.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, PoisonError, Weak},
};

use keelson_model::names::ClusterKey;

pub struct PerCluster<T>(Mutex<HashMap<ClusterKey, Weak<T>>>);

impl<T> Default for PerCluster<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T> PerCluster<T> {
    pub fn get_or(&self, key: &ClusterKey, make: impl FnOnce() -> T) -> Arc<T> {
        let mut values = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        values.retain(|_, value| value.strong_count() > 0);
        let value = values.get(key).and_then(Weak::upgrade).unwrap_or_else(|| Arc::new(make()));
        values.insert(key.clone(), Arc::downgrade(&value));
        value
    }
}
