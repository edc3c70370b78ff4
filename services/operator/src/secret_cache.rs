//! Spares a submission from reading all its Secrets again.

use std::{
    collections::BTreeMap,
    sync::{Mutex, MutexGuard, PoisonError},
};

use k8s_openapi::{ByteString, api::core::v1::Secret};
use keelson_manifest::SecretRef;

use crate::secret_limits;

#[derive(Clone)]
pub struct Data {
    pub values: BTreeMap<String, ByteString>,
    /// The namespaces that the Secret is lent to.
    pub borrowers: Vec<String>,
}

/// A copy counts only while the watch shows the very version that was read.
#[derive(Default)]
pub struct SecretCache(Mutex<BTreeMap<SecretRef, Entry>>);

struct Entry {
    version: Option<String>,
    data: Option<Data>,
}

impl SecretCache {
    fn entries(&self) -> MutexGuard<'_, BTreeMap<SecretRef, Entry>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn note_version(&self, secret: SecretRef, version: Option<String>) {
        self.entries().insert(secret, Entry { version, data: None });
    }

    pub fn note_deletion(&self, secret: &SecretRef) {
        self.entries().remove(secret);
    }

    /// For when the watch has missed changes.
    pub fn clear(&self) {
        self.entries().clear();
    }

    pub fn get(&self, secret: &SecretRef) -> Option<Data> {
        self.entries().get(secret)?.data.clone()
    }

    pub fn keep(&self, reference: &SecretRef, secret: Secret) -> Data {
        let data = Data { borrowers: secret_limits::borrowers(&secret), values: secret.data.unwrap_or_default() };
        if let Some(entry) =
            self.entries().get_mut(reference).filter(|entry| entry.version == secret.metadata.resource_version)
        {
            entry.data = Some(data.clone());
        }
        data
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_copy_counts_only_for_the_version_that_the_watch_shows() {
        let (cache, name) = (SecretCache::default(), SecretRef { name: "keys".into(), namespace: "team".into() });
        let read = |version: &str| {
            let secret = json!({"metadata": {"resourceVersion": version}, "data": {"token": "YWJj"}});
            cache.keep(&name, serde_json::from_value(secret).unwrap());
            cache.get(&name).is_some()
        };
        assert!(!read("1"));
        cache.note_version(name.clone(), Some("2".into()));
        assert_eq!([read("1"), read("3"), read("2")], [false, false, true]);
        cache.note_version(name.clone(), Some("3".into()));
        assert!(cache.get(&name).is_none() && read("3"));
        cache.note_deletion(&name);
        assert!(cache.get(&name).is_none());
    }
}
