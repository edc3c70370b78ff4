//! The backing servers, each on a loopback port of its own.

use std::net::SocketAddr;

use anyhow::Result;
use keelson_local_stack::{Cache, docker, images, wait_until_ready};

use crate::container::Container;

const ACCESS_KEY: &str = "testbed";
const SECRET_KEY: &str = "testbed-secret";
const S3_PORT: u16 = 9000;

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

/// The bundled S3 server, with no bucket.
#[derive(Debug)]
pub struct S3Server(Server);

impl S3Server {
    pub async fn start() -> Result<Self> {
        Self::start_with(&[]).await
    }

    /// With more flags of `docker run`.
    pub async fn start_with(flags: &[&str]) -> Result<Self> {
        let server = Self::run(flags, &["serve-bucket"]).await?;
        server.await_health().await.map(|()| server)
    }

    /// The MinIO that the first release bundled.
    pub async fn start_minio() -> Result<Self> {
        let command = "MINIO_ROOT_USER=$AWS_ACCESS_KEY_ID MINIO_ROOT_PASSWORD=$AWS_SECRET_ACCESS_KEY \
            MINIO_UPDATE=off MINIO_CALLHOME_ENABLE=off MINIO_BROWSER=off exec minio server /data";
        let server = Self::run(&[], &["sh", "-c", command]).await?.0;
        let request = "GET /minio/health/cluster HTTP/1.0\r\nHost: localhost\r\n\r\n";
        server.answering("MinIO", request, "HTTP/1.0 200").await.map(Self)
    }

    /// Kills this server, and starts the bundled one on its data. It may not answer yet.
    pub async fn succeed(&self) -> Result<Self> {
        let container = self.0.container.name();
        docker::command(["stop", "--signal=KILL", container]).text().await?;
        Self::run(&[&format!("--volumes-from={container}")], &["serve-bucket"]).await
    }

    async fn run(flags: &[&str], command: &[&str]) -> Result<Self> {
        let keys =
            [format!("--env=AWS_ACCESS_KEY_ID={ACCESS_KEY}"), format!("--env=AWS_SECRET_ACCESS_KEY={SECRET_KEY}")];
        Server::run(S3_PORT, &[flags, &[&keys[0], &keys[1]]].concat(), command).await.map(Self)
    }

    pub async fn await_health(&self) -> Result<()> {
        let request = "GET /healthz HTTP/1.0\r\nHost: localhost\r\n\r\n";
        self.0.container.wait_for_answer("SeaweedFS", self.0.address, request, "HTTP/1.0 200").await
    }

    /// Like [`crate::Node::exec`].
    pub async fn exec(&self, script: &str) -> Result<String> {
        self.0.container.exec(script, &[]).await
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.0.address)
    }

    pub fn access_key(&self) -> &'static str {
        ACCESS_KEY
    }

    pub fn secret_key(&self) -> &'static str {
        SECRET_KEY
    }
}
