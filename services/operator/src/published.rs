//! What this replica knows to be in place for each manifest, which spares most reconciliations from reading it again.

use std::{
    collections::BTreeMap,
    sync::{Mutex, MutexGuard, PoisonError},
};

use keelson_model::{Digest, names::ManifestKey, state::Outputs};

/// By name.
pub type Objects = BTreeMap<String, Object>;

pub struct Object {
    pub content: Digest,
    /// The content is known only for as long as the watch shows this version.
    pub version: Option<String>,
}

#[derive(Default)]
pub struct Published {
    /// As fetched from the manager, by the cluster's name.
    pub outputs: BTreeMap<String, Outputs>,
    pub secrets: Objects,
    pub reports: Objects,
    /// The Secrets under names without a hash.
    pub aliases: Objects,
}

#[derive(Default)]
pub struct Memory(Mutex<BTreeMap<ManifestKey, Published>>);

impl Memory {
    fn entries(&self) -> MutexGuard<'_, BTreeMap<ManifestKey, Published>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A reconciliation that fails does not give it back, so the next one assumes nothing.
    pub fn take(&self, manifest: &ManifestKey) -> Published {
        self.entries().remove(manifest).unwrap_or_default()
    }

    pub fn keep(&self, manifest: &ManifestKey, published: Published) {
        self.entries().insert(manifest.clone(), published);
    }

    pub fn forget(&self, manifest: &ManifestKey) {
        self.entries().remove(manifest);
    }
}
