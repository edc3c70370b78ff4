//! Versioned documents in MongoDB. It may be a standalone server, so nothing here needs a transaction.
//!
//! Each record is sealed whole, since any text of a user's may hold a secret. Only its outline lies plain.

mod cache;
mod installation;
mod leases;

use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use futures::TryStreamExt;
use jiff::Timestamp;
use keelson_cluster_state::stored::Stored;
use keelson_model::{
    Digest, Secret,
    names::{ClusterId, ClusterKey, ManifestKey},
    state::Progress,
    work::Step,
};
use mongodb::{
    Client, Collection, Database, IndexModel,
    bson::{self, Binary, Bson, Document, RawDocumentBuf, doc, spec::BinarySubtype},
    error::{ErrorKind, WriteFailure},
    options::{ClientOptions, FindOptions, WriteConcern},
};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value;

pub use self::leases::LeaseOutline;
use self::{cache::Cache, leases::LeaseFields};
use crate::{blocking::blocking, calls, census::Summary, record::ClusterRecord, seal::Sealer};
pub use keelson_cluster_state::stored::FORMAT;

const DEADLINE: Duration = Duration::from_secs(10);
// A filter on `record` sees only what `Record::outline` has put there.
const HOST_ENDPOINT: &str = "record.blueprint.pools.nodes.origin.host.endpoint";
const NAMESPACE: &str = "record.key.manifest.namespace";
const CLUSTER_ID: &str = "record.blueprint.id";
const SLOT_AT_REST: &str = "record.at_rest.slot";
const LARGEST_DOCUMENT: usize = 16 << 20;
const PARTS_AT_ONCE: u32 = 256;
const DUPLICATE_KEY: i32 = 11000;
/// More than the batches and the operator's calls that run at once, so that a renewal does not wait for a connection.
const CONNECTIONS: u32 = 64;

pub trait Record: Stored + Clone + Send + Sync + 'static {
    const COLLECTION: &'static str;

    fn id(&self) -> String;

    fn manifest(&self) -> &ManifestKey;

    /// What queries need of it, at the paths that the record itself has, so that they find format 1 too.
    fn outline(&self) -> Value {
        Value::Null
    }

    fn summary(&self) -> Option<Summary> {
        None
    }

    /// When the sweep must next visit it.
    fn due_at(&self) -> Option<Timestamp> {
        None
    }

    fn leases(&self) -> Vec<LeaseOutline> {
        Vec::new()
    }

    fn apply_renewal(&mut self, _epoch: u64, _until: Timestamp, _progress: Vec<Progress>) {}
}

/// What a read saw of a document, and so what a write may replace.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Version {
    /// Random and not counted, so that a document that is deleted and made again matches no old one.
    tag: String,
    /// With their renewals, which do not change the tag.
    #[serde(skip)]
    leases: Vec<LeaseOutline>,
    #[serde(skip)]
    due_at: Option<i64>,
}

#[derive(Serialize, Deserialize)]
struct Envelope {
    #[serde(rename = "_id")]
    id: String,
    format: i32,
    version: Version,
    manifest: String,
    due_at: Option<i64>,
    #[serde(default)]
    summary: Value,
    #[serde(default)]
    leases: Vec<LeaseOutline>,
    /// The record's outline. In format 1 it is the whole record.
    record: Value,
    /// Format 1 has none.
    sealed: Option<SealedRecord>,
}

#[derive(Serialize, Deserialize)]
struct SealedRecord {
    key: Digest,
    /// The record in BSON, which gives back every number exactly. Base64 would take a third of a document's room.
    data: Binary,
}

/// A cluster at rest, and its health checks.
#[derive(Deserialize)]
pub struct Resting {
    pub key: ClusterKey,
    pub id: ClusterId,
    pub slot: i64,
    pub steps: Vec<Step>,
}

pub struct Store {
    database: Database,
    sealer: Sealer,
    cache: Cache,
}

impl Store {
    pub async fn connect(url: &Secret, sealer: Sealer) -> Result<Self> {
        // The driver's own error would quote the URL, password and all.
        let mut options =
            ClientOptions::parse(url.expose()).await.map_err(|_| anyhow!("DATABASE_URL is no valid MongoDB URL"))?;
        options.server_selection_timeout.get_or_insert(DEADLINE / 2);
        options.max_pool_size.get_or_insert(CONNECTIONS);
        // A side effect follows each write, so the write must outlive a crash of the server.
        options.write_concern.get_or_insert_with(|| {
            WriteConcern::builder().w(mongodb::options::Acknowledgment::Majority).journal(true).build()
        });
        Ok(Self { database: Client::with_options(options)?.database("keelson"), sealer, cache: Cache::default() })
    }

    fn collection<R: Record>(&self) -> Collection<RawDocumentBuf> {
        self.database.collection(R::COLLECTION)
    }

    pub async fn ping(&self) -> Result<()> {
        call(self.database.run_command(doc! {"ping": 1})).await.map(drop)
    }

    pub async fn create_indexes(&self) -> Result<()> {
        let indexes = ["manifest", "due_at", HOST_ENDPOINT, NAMESPACE, CLUSTER_ID, SLOT_AT_REST]
            .map(|field| IndexModel::builder().keys(doc! {field: 1}).build());
        call(self.collection::<ClusterRecord>().create_indexes(indexes)).await.map(drop)
    }

    pub async fn load<R: Record>(&self, id: &str) -> Result<Option<(R, Version)>> {
        call(self.collection::<R>().find_one(doc! {"_id": id})).await?.map(|document| self.read(&document)).transpose()
    }

    pub async fn all_clusters(&self) -> Result<Vec<ClusterRecord>> {
        self.clusters(doc! {}).await
    }

    pub async fn clusters_of(&self, manifest: &ManifestKey) -> Result<Vec<ClusterRecord>> {
        self.clusters(doc! {"manifest": manifest.to_string()}).await
    }

    pub async fn clusters_in(&self, namespace: &str) -> Result<Vec<ClusterRecord>> {
        self.clusters(doc! {NAMESPACE: namespace}).await
    }

    pub async fn cluster_with_id(&self, id: &ClusterId) -> Result<Option<ClusterRecord>> {
        Ok(self.clusters(doc! {CLUSTER_ID: id.as_str()}).await?.pop())
    }

    /// The clusters of other manifests that have a static host at one of these endpoints.
    pub async fn clusters_with_hosts(
        &self,
        endpoints: Vec<String>,
        except: &ManifestKey,
    ) -> Result<Vec<ClusterRecord>> {
        if endpoints.is_empty() {
            return Ok(Vec::new());
        }
        self.clusters(doc! {HOST_ENDPOINT: {"$in": endpoints}, "manifest": {"$ne": except.to_string()}}).await
    }

    /// Those of the keys that a cluster has.
    pub async fn existing(&self, keys: &[ClusterKey]) -> Result<Vec<ClusterKey>> {
        if keys.is_empty() {
            return Ok(Vec::new());
        }
        self.cluster_keys(doc! {"_id": {"$in": Vec::from_iter(keys.iter().map(ClusterKey::to_string))}}).await
    }

    async fn clusters(&self, filter: Document) -> Result<Vec<ClusterRecord>> {
        let find = async { self.collection::<ClusterRecord>().find(filter).await?.try_collect::<Vec<_>>().await };
        call(find).await?.iter().map(|document| Ok(self.read(document)?.0)).collect()
    }

    /// Those that have been due longest.
    pub async fn clusters_due(&self, now: Timestamp, most: usize) -> Result<Vec<ClusterKey>> {
        self.first_cluster_keys(doc! {"due_at": {"$lte": now.as_millisecond()}}, "due_at", most).await
    }

    /// In the order of their ids.
    pub async fn clusters_after(&self, last: Option<&ClusterKey>, most: usize) -> Result<Vec<ClusterKey>> {
        let last = last.map(ClusterKey::to_string).unwrap_or_default();
        self.first_cluster_keys(doc! {"_id": {"$gt": last}}, "_id", most).await
    }

    pub async fn resting_in(&self, slots: Vec<i64>) -> Result<Vec<Resting>> {
        if slots.is_empty() {
            return Ok(Vec::new());
        }
        let part = doc! {
            "key": "$record.key", "id": format!("${CLUSTER_ID}"),
            "slot": format!("${SLOT_AT_REST}"), "steps": "$record.at_rest.steps",
        };
        self.parts::<ClusterRecord, _>(doc! {SLOT_AT_REST: {"$in": slots}}, part, FindOptions::default()).await
    }

    pub async fn clusters_with_tasks(&self) -> Result<Vec<ClusterKey>> {
        self.cluster_keys(doc! {"record.tasks.0": {"$exists": true}}).await
    }

    pub async fn all_cluster_keys(&self) -> Result<Vec<ClusterKey>> {
        self.cluster_keys(doc! {}).await
    }

    pub async fn summaries(&self) -> Result<Vec<Summary>> {
        #[derive(Deserialize)]
        struct Part {
            summary: Summary,
            #[serde(flatten)]
            leases: LeaseFields,
        }
        let part = doc! {"summary": "$summary", "leases": "$leases", "renewals": "$renewals"};
        let renewed = |Part { mut summary, leases }| {
            summary.apply_renewals(leases.expiries());
            summary
        };
        Ok(self
            .parts::<ClusterRecord, _>(doc! {}, part, FindOptions::default())
            .await?
            .into_iter()
            .map(renewed)
            .collect())
    }

    async fn cluster_keys(&self, filter: Document) -> Result<Vec<ClusterKey>> {
        self.parts::<ClusterRecord, _>(filter, "$record.key", FindOptions::default()).await
    }

    async fn first_cluster_keys(&self, filter: Document, order: &str, most: usize) -> Result<Vec<ClusterKey>> {
        let options = FindOptions::builder().sort(doc! {order: 1}).limit(i64::try_from(most)?).build();
        self.parts::<ClusterRecord, _>(filter, "$record.key", options).await
    }

    /// The ids of the records that have an older format, or are sealed with a retired key.
    pub async fn outdated<R: Record>(&self) -> Result<Vec<String>> {
        let key = self.sealer.current_key()?.to_string();
        let filter = doc! {"$or": [{"format": {"$lt": FORMAT}}, {"format": FORMAT, "sealed.key": {"$ne": key}}]};
        self.parts::<R, _>(filter, "$_id", FindOptions::default()).await
    }

    /// One part of each matching record. A record in which it cannot be read is left out.
    async fn parts<R: Record, T: DeserializeOwned>(
        &self,
        filter: Document,
        part: impl Into<Bson>,
        options: FindOptions,
    ) -> Result<Vec<T>> {
        let records = self.collection::<R>().clone_with_type::<Value>();
        let find = records.find(filter).with_options(options).projection(doc! {"part": part.into()});
        let (mut documents, mut parts) = (call(find.batch_size(PARTS_AT_ONCE)).await?, Vec::new());
        // One by one, since a document takes far more memory than its part.
        while let Some(document) = call(documents.try_next()).await? {
            parts.extend(T::deserialize(&document["part"]).ok());
        }
        Ok(parts)
    }

    /// Writes over `expected`, or where nothing is yet. Returns false if someone else wrote first.
    pub async fn save<R: Record>(&self, record: &R, expected: Option<&Version>) -> Result<bool> {
        let (tag, leases) = (keelson_pki::random_hex(12)?, record.leases());
        let document = bson::serialize_to_raw_document_buf(&Envelope {
            id: record.id(),
            format: FORMAT,
            version: Version { tag: tag.clone(), ..Version::default() },
            manifest: record.manifest().to_string(),
            due_at: record.due_at().map(Timestamp::as_millisecond),
            summary: serde_json::to_value(record.summary())?,
            leases: leases.clone(),
            record: record.outline(),
            sealed: Some(blocking(|| self.seal(record))?),
        })?;
        let bytes = document.as_bytes().len();
        ensure!(
            bytes <= LARGEST_DOCUMENT,
            "the record of {} takes {bytes} bytes, and MongoDB allows 16 MiB; split the manifest, or use shorter keys",
            record.id()
        );
        // Before the write, since a read may see the new version before the write is answered.
        self.cache.insert(record, &tag, bytes);
        calls::commit();
        let (id, collection) = (record.id(), self.collection::<R>());
        let is_stored = match expected {
            Some(version) => {
                let update = version.update(document.try_into()?, &leases);
                call(collection.update_one(version.filter(&id), update)).await?.matched_count == 1
            }
            None => {
                let insert = async {
                    match collection.insert_one(document).await {
                        Err(error) if is_duplicate(&error) => Ok(false),
                        inserted => inserted.map(|_| true),
                    }
                };
                call(insert).await?
            }
        };
        match expected {
            _ if !is_stored => self.cache.remove(&id, &tag),
            Some(replaced) => self.cache.remove(&id, &replaced.tag),
            None => {}
        }
        Ok(is_stored)
    }

    pub async fn delete<R: Record>(&self, record: &R, expected: &Version) -> Result<bool> {
        calls::commit();
        Ok(call(self.collection::<R>().delete_one(expected.filter(&record.id()))).await?.deleted_count == 1)
    }

    /// The document's record, with the renewals that lie beside it applied.
    fn read<R: Record>(&self, document: &RawDocumentBuf) -> Result<(R, Version)> {
        let [id, tag] = ["_id", "version"].map(|field| document.get_str(field).unwrap_or_default());
        let is_current = document.get_i32("format").is_ok_and(|format| format == FORMAT);
        let (mut record, version) = match self.cache.get::<R>(id, tag).filter(|_| is_current) {
            Some(cached) => (R::clone(&cached), Version { tag: tag.to_owned(), ..Version::default() }),
            None => {
                let (record, version) = blocking(|| self.open::<R>(document))?;
                self.cache.insert(&record, tag, document.as_bytes().len());
                (record, version)
            }
        };
        self.apply_renewals(&mut record, document)?;
        let version = Version { leases: record.leases(), due_at: document.get_i64("due_at").ok(), ..version };
        Ok((record, version))
    }

    fn seal<R: Record>(&self, record: &R) -> Result<SealedRecord> {
        let plain = bson::serialize_to_vec(&record.store())?;
        let bytes = self.sealer.seal_bytes(plain, &owner(&record.id()))?;
        let data = Binary { subtype: BinarySubtype::Generic, bytes };
        Ok(SealedRecord { key: self.sealer.current_key()?.clone(), data })
    }

    fn open<R: Record>(&self, document: &RawDocumentBuf) -> Result<(R, Version)> {
        let id = document.get_str("_id").unwrap_or_default();
        refuse_newer(&format!("the record of {id}"), document.get_i32("format").unwrap_or_default().into())?;
        let damaged = || format!("the record of {id} is damaged; restore it from a backup");
        let envelope: Envelope = bson::deserialize_from_slice(document.as_bytes()).with_context(damaged)?;
        let record = match envelope.sealed {
            Some(SealedRecord { key, data }) => {
                let plain = self.sealer.open_bytes(&key, &data.bytes, &owner(id))?;
                bson::deserialize_from_slice(&plain).with_context(damaged)?
            }
            None => envelope.record,
        };
        Ok((R::load(record).with_context(damaged)?, envelope.version))
    }
}

/// What a record is sealed for. It differs from the owner of any secret that is sealed inside one.
fn owner(id: &str) -> String {
    format!("record {id}")
}

pub fn refuse_newer(what: &str, format: i64) -> Result<()> {
    ensure!(format <= FORMAT.into(), "{what} has format {format}, from a newer release of Keelson; run that release");
    Ok(())
}

fn is_duplicate(error: &mongodb::error::Error) -> bool {
    matches!(&*error.kind, ErrorKind::Write(WriteFailure::WriteError(error)) if error.code == DUPLICATE_KEY)
}

/// The driver has no deadline of its own. After a failure the write may or may not have happened,
/// so every caller starts again from a fresh read.
async fn call<T>(operation: impl IntoFuture<Output = mongodb::error::Result<T>>) -> Result<T> {
    let cause = match tokio::time::timeout(DEADLINE, operation).await {
        Ok(Ok(answer)) => return Ok(answer),
        Ok(Err(error)) if matches!(*error.kind, ErrorKind::ServerSelection { .. }) => {
            "no server is reachable".to_owned()
        }
        Ok(Err(error)) => error.kind.to_string(),
        Err(_) => "it did not answer in time".to_owned(),
    };
    Err(anyhow!("cannot use MongoDB: {cause}; check the server and DATABASE_URL"))
}
