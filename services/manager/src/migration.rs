//! Brings records that nothing else writes to the current format, and under the first sealing key.

use std::time::Duration;

use anyhow::Result;

use crate::{
    Manager,
    record::{BundleRecord, ClusterRecord, ManifestRecord},
    store::Record,
};

/// Migration is repeated after the start, since an older dump may be restored at any time.
const PERIOD: Duration = Duration::from_mins(1);

impl Manager {
    pub(crate) async fn migrate(&self) {
        loop {
            let outcomes = [
                self.rewrite_outdated::<ManifestRecord>().await,
                self.rewrite_outdated::<ClusterRecord>().await,
                self.rewrite_outdated::<BundleRecord>().await,
            ];
            if let Some(error) = outcomes.into_iter().find_map(Result::err) {
                tracing::warn!("some records may still have an older format or a retired key: {error:#}");
            }
            tokio::time::sleep(PERIOD).await;
        }
    }

    /// A record that cannot be opened does not stop the others from being rewritten.
    async fn rewrite_outdated<R: Record>(&self) -> Result<()> {
        let mut outcome = Ok(());
        for id in self.store.outdated::<R>().await? {
            outcome = outcome.and(self.rewrite::<R>(&id).await);
        }
        outcome
    }

    /// A conflict needs no retry, since every write stores the current format with the first key.
    async fn rewrite<R: Record>(&self, id: &str) -> Result<()> {
        if let Some((record, version)) = self.store.load::<R>(id).await?
            && self.store.save(&record, Some(&version)).await?
        {
            tracing::info!(record = id, "it is stored anew, in the current format and with the first key");
        }
        Ok(())
    }
}
