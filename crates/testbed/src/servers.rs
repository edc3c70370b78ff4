//! The backing servers, each on a loopback port of its own.

use std::net::SocketAddr;

use anyhow::Result;
use keelson_local_stack::{Cache, docker, images, wait_until_ready};

use crate::container::Container;

const MINIO_ACCESS_KEY: &str = "testbed";
const MINIO_SECRET_KEY: &str = "testbed-secret";

#[derive(Debug)]
struct Server {
    container: Container,
    address: SocketAddr,
}

impl Server {
    async fn run(port: u16, flags: &[&str], command: &[&str]) -> Result<Self> {
        let image = images::servers(&Cache::of_user()?).await?;
        let publish = format!("--publish=127.0.0.1::{port}");
        let container = Container::run([flags, &[&publish, "--volume=/data", &image], command].concat()).await?;
        Ok(Self { address: docker::published(container.name(), port).await?, container })
    }

    async fn answering(self, name: &str, request: &str, expected: &str) -> Result<Self> {
        self.container.wait_for_answer(name, self.address, request, expected).await?;
        Ok(self)
    }
}

/// NATS with JetStream and no authentication.
#[derive(Debug)]
pub struct Nats(Server);

impl Nats {
    pub async fn start() -> Result<Self> {
        let server = Server::run(4222, &[], &["nats-server", "--jetstream", "--store_dir=/data"]).await?;
        server.answering("NATS", "", "INFO ").await.map(Self)
    }

    /// On 127.0.0.1.
    pub fn port(&self) -> u16 {
        self.0.address.port()
    }
}

/// MongoDB with no authentication.
#[derive(Debug)]
pub struct Mongo(Server);

impl Mongo {
    pub async fn start() -> Result<Self> {
        let command = ["mongod", "--bind_ip_all", "--dbpath=/data", "--quiet", "--wiredTigerCacheSizeGB=0.25"];
        let server = Server::run(27017, &[], &command).await?;
        let container = server.container.name();
        // It sends no greeting, so its port is tried from inside, where Docker's proxy is not in between.
        let connect = ["exec", container, "bash", "-c", ": </dev/tcp/127.0.0.1/27017"];
        wait_until_ready("MongoDB", container, || async { docker::command(connect).text().await.map(drop) }).await?;
        Ok(Self(server))
    }

    pub fn url(&self) -> String {
        format!("mongodb://{}", self.0.address)
    }
}

/// MinIO with no bucket.
#[derive(Debug)]
pub struct Minio(Server);

impl Minio {
    pub async fn start() -> Result<Self> {
        let user = format!("--env=MINIO_ROOT_USER={MINIO_ACCESS_KEY}");
        let password = format!("--env=MINIO_ROOT_PASSWORD={MINIO_SECRET_KEY}");
        let server = Server::run(9000, &[&user, &password], &["minio", "server", "/data"]).await?;
        let request = "GET /minio/health/cluster HTTP/1.0\r\nHost: localhost\r\n\r\n";
        server.answering("MinIO", request, "HTTP/1.0 200").await.map(Self)
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.0.address)
    }

    pub fn access_key(&self) -> &'static str {
        MINIO_ACCESS_KEY
    }

    pub fn secret_key(&self) -> &'static str {
        MINIO_SECRET_KEY
    }
}
