//! Which Secrets each manifest reads or writes, and so which manifests a change of a Secret concerns.

use std::collections::{BTreeMap, BTreeSet};

use keelson_manifest::SecretRef;
use keelson_model::names::ManifestKey;

/// The keys that are read from each Secret. None are read from an output, which is only watched.
pub type SecretKeys = BTreeMap<SecretRef, BTreeSet<String>>;

#[derive(Default)]
pub struct SecretUsers {
    by_manifest: BTreeMap<ManifestKey, SecretKeys>,
    by_secret: BTreeMap<SecretRef, BTreeSet<ManifestKey>>,
}

impl SecretUsers {
    pub fn secrets_of(&self, manifest: &ManifestKey) -> SecretKeys {
        self.by_manifest.get(manifest).cloned().unwrap_or_default()
    }

    pub fn set(&mut self, manifest: &ManifestKey, secrets: SecretKeys) {
        for secret in self.by_manifest.remove(manifest).unwrap_or_default().keys() {
            if self.by_secret.get_mut(secret).is_some_and(|users| users.remove(manifest) && users.is_empty()) {
                self.by_secret.remove(secret);
            }
        }
        for secret in secrets.keys() {
            self.by_secret.entry(secret.clone()).or_default().insert(manifest.clone());
        }
        if !secrets.is_empty() {
            self.by_manifest.insert(manifest.clone(), secrets);
        }
    }

    /// Each with whether it reads from the Secret.
    pub fn users_of(&self, secret: &SecretRef) -> impl Iterator<Item = (&ManifestKey, bool)> {
        let users = self.by_secret.get(secret).into_iter().flatten();
        users.filter_map(move |manifest| Some((manifest, !self.by_manifest.get(manifest)?.get(secret)?.is_empty())))
    }
}
