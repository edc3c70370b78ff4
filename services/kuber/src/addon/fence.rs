//! The way to the API server for a task that changes an add-on. Helm knows nothing of leases, and runs on when its
//! worker is killed, or thaws along with it. No request passes here once another worker may have the task.

use std::{
    io,
    net::{Ipv4Addr, SocketAddr},
};

use anyhow::{Context, Result};
use base64::{Engine, prelude::BASE64_STANDARD};
use keelson_worker::Task;
use kube::Config;
use serde_json::{Value, json};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    task::JoinSet,
};

/// It closes when dropped.
pub struct Fence {
    address: SocketAddr,
    _listening: JoinSet<()>,
}

impl Fence {
    /// Makes `config` lead through the fence. Also returns a kubeconfig that does.
    pub async fn around(task: &Task, config: &mut Config, ca_certificate: &str) -> Result<(Self, Value)> {
        let host = config.cluster_url.host().context("the API server's address has no host")?.to_owned();
        let fence = Self::open(task, format!("{host}:{}", config.cluster_url.port_u16().unwrap_or(443))).await?;
        let server = format!("https://{}", fence.address);
        let cluster = json!({
            "server": server,
            "tls-server-name": host,
            "certificate-authority-data": BASE64_STANDARD.encode(ca_certificate),
        });
        let kubeconfig = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "cluster", "cluster": cluster}],
            "users": [{"name": "worker", "user": config.auth_info}],
            "contexts": [{"name": "worker", "context": {"cluster": "cluster", "user": "worker"}}],
            "current-context": "worker",
        });
        (config.cluster_url, config.tls_server_name) = (server.parse()?, Some(host));
        Ok((fence, kubeconfig))
    }

    async fn open(task: &Task, server: String) -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let (address, task, mut listening) = (listener.local_addr()?, task.clone(), JoinSet::new());
        listening.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((near, _)) = listener.accept().await {
                connections.spawn(relay(task.clone(), near, server.clone()));
            }
        });
        Ok(Self { address, _listening: listening })
    }
}

async fn relay(task: Task, mut near: TcpStream, server: String) -> io::Result<()> {
    let mut far = TcpStream::connect(server).await?;
    near.set_nodelay(true)?;
    far.set_nodelay(true)?;
    let ((mut from_near, mut to_near), (mut from_far, mut to_far)) = (near.split(), far.split());
    let requests = async {
        let mut buffer = vec![0; 16 << 10];
        loop {
            let length = from_near.read(&mut buffer).await?;
            if length == 0 || task.is_stopped() {
                return Ok(());
            }
            to_far.write_all(&buffer[..length]).await?;
        }
    };
    tokio::select! {
        ended = requests => ended,
        ended = tokio::io::copy(&mut from_far, &mut to_near) => ended.map(drop),
    }
}

#[cfg(test)]
mod tests {
    use keelson_model::names::ManifestKey;
    use keelson_model::work::{Step, Work};
    use tokio_util::sync::CancellationToken;

    use super::*;

    #[tokio::test]
    async fn an_open_connection_carries_no_request_once_the_task_has_stopped() {
        let (stop, key) = (CancellationToken::new(), ManifestKey { namespace: "a".into(), name: "b".into() });
        let (task, _reports) = Task::new(
            key.cluster("c"),
            "c-1".into(),
            1,
            Work { step: Step::Deploy, subjects: Default::default() },
            stop.clone(),
        );
        let server = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.unwrap();
        let fence = Fence::open(&task, server.local_addr().unwrap().to_string()).await.unwrap();
        let mut client = TcpStream::connect(fence.address).await.unwrap();
        client.write_u8(1).await.unwrap();
        let (mut served, _) = server.accept().await.unwrap();
        assert_eq!(served.read_u8().await.unwrap(), 1);

        stop.cancel();
        client.write_u8(2).await.unwrap();
        assert_eq!(served.read_u8().await.unwrap_err().kind(), io::ErrorKind::UnexpectedEof);
    }
}
