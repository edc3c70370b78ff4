//! One manager, served on loopback.

use std::net::{Ipv4Addr, SocketAddr};

use keelson_manager::Manager;
use keelson_protocol::ManagerClient;
use tokio::{net::TcpListener, task::JoinHandle};
use tokio_util::sync::{CancellationToken, DropGuard};

pub struct Replica {
    pub address: SocketAddr,
    pub client: ManagerClient,
    stop: DropGuard,
    running: JoinHandle<()>,
}

impl Replica {
    pub async fn start(settings: &keelson_settings::Manager) -> Self {
        let manager = Manager::connect(settings).await.unwrap();
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.unwrap();
        let address = listener.local_addr().unwrap();
        let (stop, tls_folder) = (CancellationToken::new(), &settings.telemetry.tls_folder);
        tokio::spawn(keelson_telemetry::serve_grpc(listener, manager.routes(), tls_folder.clone(), stop.clone()));
        let stopped = stop.clone();
        let running = tokio::spawn(async move { manager.run(stopped).await });
        let client = ManagerClient::new(&format!("http://{address}"), tls_folder).unwrap();
        Self { address, client, stop: stop.drop_guard(), running }
    }

    pub async fn stop(self) {
        drop(self.stop);
        self.running.await.unwrap();
    }
}
