//! A tofu state in the bucket, which only the newest epoch can write.
//!
//! The epoch is part of the object's body, because metadata does not change an ETag. Taking a state
//! over therefore changes its ETag, and every conditional write of the earlier holder fails.

use std::{collections::BTreeMap, sync::Arc};

use anyhow::{Context, Result, bail, ensure};
use keelson_bucket::{Bucket, ETag};
use keelson_model::Digest;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::sync::Mutex;

use crate::external::Checkout;

const FORMAT: u32 = 1;
const ATTEMPTS: usize = 5;

#[derive(Clone, Serialize, Deserialize)]
struct Envelope {
    format: u32,
    epoch: u64,
    /// As tofu encrypted it. `None` until tofu first writes.
    state: Option<String>,
    #[serde(flatten)]
    notes: Notes,
}

/// What Keelson keeps beside tofu's own state. It is not encrypted, and holds no credential.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Notes {
    /// The variables of an apply that may have made more than the state lists.
    pub unsettled: Option<Value>,
    /// A digest of the credentials that last found what the state lists.
    pub seen_with: Option<Digest>,
    /// The external templates that were applied, so that a destroy needs no repository.
    pub templates: BTreeMap<String, Checkout>,
}

/// A newer task has the state. Trying again cannot help.
#[derive(Debug, thiserror::Error)]
#[error("a newer task has taken over the state {0}")]
pub struct Fenced(String);

#[derive(Clone)]
pub struct State {
    bucket: Bucket,
    key: String,
    epoch: u64,
    latest: Arc<Mutex<(ETag, Envelope)>>,
}

impl State {
    pub async fn take_over(bucket: Bucket, key: String, epoch: u64) -> Result<Self> {
        for _ in 0..ATTEMPTS {
            let (etag, stored) = fetch(&bucket, &key).await?.unzip();
            ensure!(stored.as_ref().is_none_or(|stored| stored.epoch <= epoch), Fenced(key));
            let (state, notes) = stored.map(|stored| (stored.state, stored.notes)).unwrap_or_default();
            let envelope = Envelope { format: FORMAT, epoch, state, notes };
            if let Some(etag) = bucket.put_if(&key, serde_json::to_vec(&envelope)?, etag.as_ref()).await? {
                return Ok(Self { bucket, key, epoch, latest: Arc::new(Mutex::new((etag, envelope))) });
            }
        }
        bail!("another writer keeps changing the state {key}")
    }

    pub fn key(&self) -> &str {
        &self.key
    }

    pub async fn read(&self) -> Option<String> {
        self.latest.lock().await.1.state.clone()
    }

    pub(crate) async fn notes(&self) -> Notes {
        self.latest.lock().await.1.notes.clone()
    }

    /// Whether nothing can have been made with it.
    pub(crate) async fn is_blank(&self) -> bool {
        let envelope = &self.latest.lock().await.1;
        envelope.state.is_none() && envelope.notes.unsettled.is_none()
    }

    pub(crate) async fn note(&self, edit: impl FnOnce(&mut Notes)) -> Result<()> {
        let before = self.notes().await;
        let mut notes = before.clone();
        edit(&mut notes);
        if notes == before {
            return Ok(());
        }
        // Some servers, MinIO among them, let a conditional write recreate a deleted object.
        self.confirm().await?;
        self.save(|envelope| envelope.notes = notes).await
    }

    pub async fn write(&self, state: &str) -> Result<()> {
        self.save(|envelope| envelope.state = Some(state.to_owned())).await
    }

    async fn save(&self, edit: impl FnOnce(&mut Envelope)) -> Result<()> {
        let mut latest = self.latest.lock().await;
        let mut envelope = latest.1.clone();
        edit(&mut envelope);
        let body = serde_json::to_vec(&envelope)?;
        let mut etag = latest.0.clone();
        for _ in 0..ATTEMPTS {
            if let Some(written) = self.bucket.put_if(&self.key, body.clone(), Some(&etag)).await? {
                *latest = (written, envelope);
                return Ok(());
            }
            // An own write whose answer was lost looks like someone else's.
            etag = self.confirm().await?;
        }
        bail!("another writer keeps changing the state {}", self.key)
    }

    /// Fails unless the stored object is still this epoch's.
    pub async fn confirm(&self) -> Result<ETag> {
        match fetch(&self.bucket, &self.key).await? {
            Some((etag, stored)) if stored.epoch == self.epoch => Ok(etag),
            _ => Err(Fenced(self.key.clone()).into()),
        }
    }

    pub async fn delete(&self) -> Result<()> {
        self.confirm().await?;
        self.bucket.delete(&self.key).await
    }
}

async fn fetch(bucket: &Bucket, key: &str) -> Result<Option<(ETag, Envelope)>> {
    let Some(object) = bucket.get(key).await? else { return Ok(None) };
    let envelope: Envelope = serde_json::from_slice(&object.body)
        .with_context(|| format!("{key} in the bucket is no state of Keelson's; restore it from a backup"))?;
    ensure!(envelope.format <= FORMAT, "the state {key} was written by a newer release of Keelson; run that release");
    Ok(Some((object.etag, envelope)))
}
