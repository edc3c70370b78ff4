//! What a user of the stack does not look at: containers, records, state objects and metrics.

use anyhow::{Context, Result};
use futures::TryStreamExt;
use keelson_bucket::Bucket;
use keelson_local_stack::docker;
use keelson_model::Secret;
use keelson_pki::Cipher;
use keelson_settings::Settings;
use mongodb::bson::{self, Document, doc};
use secrecy::ExposeSecret;
use serde_json::Value;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::{
    checks::{TIMEOUT, eventually, same},
    installation::Installation,
};

impl Installation {
    /// The names of the containers on the nodes' network that are nodes, sorted.
    pub async fn node_containers(&self) -> Result<Vec<String>> {
        self.stack.node_containers().await
    }

    /// It changes when a node's container is replaced or restarted.
    pub async fn machine_ids(&self) -> Result<String> {
        let inspect = docker::command(["inspect", "--format={{.Id}} {{.State.StartedAt}}"]);
        inspect.args(self.node_containers().await?).text().await
    }

    /// The container whose name has `part`, which may be a node's whole name.
    pub async fn container_of(&self, part: &str) -> Result<String> {
        let containers = self.node_containers().await?;
        containers.into_iter().find(|name| name.contains(part)).with_context(|| format!("no container is of {part}"))
    }

    /// Of a service's container, on the stack's own network.
    pub async fn address(&self, service: &str) -> Result<String> {
        let format = "--format={{range .NetworkSettings.Networks}}{{.IPAddress}}{{end}}";
        docker::command(["inspect", format, &self.stack.container(service).await?]).text().await
    }

    /// Replaces one service's container. `keelson up` would also bring back the workers that mocks have replaced.
    pub async fn restart_with(&self, service: &str, variable: &str, value: &str) -> Result<()> {
        let path = self.stack.kubeconfig().with_file_name("compose.override.yaml");
        let mut overrides: serde_json::Value = serde_json::from_slice(&std::fs::read(&path)?)?;
        overrides["services"][service]["environment"][variable] = value.into();
        std::fs::write(path, overrides.to_string())?;
        self.stack.compose().await?.args(["up", "--detach", "--no-deps", service]).text().await.map(drop)
    }

    pub async fn database(&self) -> Result<mongodb::Database> {
        let url = self.stack.database_url().await?;
        Ok(mongodb::Client::with_uri_str(url.expose_secret()).await?.database("keelson"))
    }

    pub async fn records(&self) -> Result<Vec<Document>> {
        let database = self.database().await?;
        let mut records = Vec::new();
        for name in database.list_collection_names().await? {
            records.extend(database.collection::<Document>(&name).find(doc! {}).await?.try_collect::<Vec<_>>().await?);
        }
        records.sort_by_key(|record| record.get_str("_id").map(str::to_owned).ok());
        Ok(records)
    }

    pub async fn empty_database(&self) -> Result<()> {
        let database = self.database().await?;
        for name in database.list_collection_names().await? {
            database.collection::<Document>(&name).delete_many(doc! {}).await?;
        }
        Ok(())
    }

    /// That of the only cluster.
    pub async fn record(&self) -> Result<Value> {
        self.record_in(&self.database().await?).await
    }

    /// Null if there is no cluster.
    pub async fn record_in(&self, database: &mongodb::Database) -> Result<Value> {
        let document = database.collection::<Document>("clusters").find_one(doc! {}).await?;
        document.map_or(Ok(Value::Null), |document| self.unseal(&document))
    }

    /// The record in a document, opened with the first sealing key.
    pub fn unseal(&self, document: &Document) -> Result<Value> {
        let keys = self.stack.credentials()?.sealing_key;
        let cipher = Cipher::from_hex(&Secret::new(keys.expose_secret().split(',').next().unwrap_or_default()))?;
        let (id, data) = (document.get_str("_id")?, document.get_document("sealed")?.get_binary_generic("data")?);
        let plain = cipher.open(data, format!("record {id}").as_bytes());
        Ok(bson::deserialize_from_slice(&plain.with_context(|| format!("the record of {id} does not open"))?)?)
    }

    pub async fn bucket(&self) -> Result<Bucket> {
        let (keys, url) = (self.stack.credentials()?, format!("http://{}", self.stack.published("minio", 9000).await?));
        let settings = [
            ("BUCKET_URL", &*url),
            ("AWS_ACCESS_KEY_ID", &keys.bucket_access_key),
            ("AWS_SECRET_ACCESS_KEY", keys.bucket_secret_key.expose_secret()),
        ];
        Ok(Bucket::new(&Settings::from_pairs(&settings)?))
    }

    /// The tofu states and the copies of records. etcd's snapshots come and go by the clock, and outlast their cluster.
    pub async fn state_objects(&self) -> Result<Vec<String>> {
        // The first snapshot has kube-eleven probe the bucket, just when the cluster has become ready.
        let bucket = self.bucket().await?;
        eventually("no probe is left in the bucket", async || {
            same("the probes", bucket.keys("_probe-").await?.len(), 0)
        })
        .await?;
        self.bucket_objects(|key| {
            !key.contains("/etcd/")
                && !["_deleted/", "_released/", "_probe-"].iter().any(|start| key.starts_with(start))
        })
        .await
    }

    pub async fn bucket_objects(&self, is_wanted: fn(&str) -> bool) -> Result<Vec<String>> {
        let (bucket, mut objects) = (self.bucket().await?, Vec::new());
        for key in bucket.keys("").await?.into_iter().filter(|key| is_wanted(key)) {
            objects.push(
                String::from_utf8_lossy(&bucket.get(&key).await?.context("the object vanished")?.body).into_owned(),
            );
        }
        Ok(objects)
    }

    pub async fn empty_bucket(&self) -> Result<()> {
        let bucket = self.bucket().await?;
        for key in bucket.keys("").await? {
            bucket.delete(&key).await?;
        }
        Ok(())
    }

    /// Of all its replicas.
    pub async fn metrics(&self, service: &str) -> Result<String> {
        let mut pages = String::new();
        for container in self.stack.containers(service).await? {
            let mut connection = tokio::net::TcpStream::connect(docker::published(&container, 9090).await?).await?;
            connection.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").await?;
            tokio::time::timeout(TIMEOUT, connection.read_to_string(&mut pages)).await??;
        }
        Ok(pages)
    }
}
