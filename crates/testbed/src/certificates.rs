//! Certificates of one authority, for tests of the manager's API.

use std::path::PathBuf;

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use keelson_model::job::Identity;
use tempfile::TempDir;

/// What a test holds when it plays all services at once.
pub const EVERY_SERVICE: [&str; 6] = keelson_local_stack::SERVICES;

pub struct Authority {
    identity: Identity,
    folder: TempDir,
}

impl Authority {
    pub fn new() -> Result<Self> {
        Ok(Self { identity: keelson_pki::authority("testbed", Timestamp::now())?, folder: TempDir::new()? })
    }

    /// A TLS folder whose certificate has all of `names`. Asking again renews it.
    pub fn folder(&self, names: &[&str]) -> Result<PathBuf> {
        let folder = self.folder.path().join(names.join("+"));
        std::fs::create_dir_all(&folder)?;
        let names: Vec<String> = names.iter().map(|name| (*name).to_owned()).collect();
        let identity = keelson_pki::service(&self.identity, &names, Timestamp::now(), SignedDuration::from_hours(1))?;
        keelson_pki::write_folder(&folder, &self.identity.certificate, &identity)?;
        Ok(folder)
    }
}
