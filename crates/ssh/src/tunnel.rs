use std::net::{Ipv4Addr, SocketAddr};

use anyhow::Result;
use tokio::{net::TcpListener, task::JoinSet};
use tokio_util::task::AbortOnDropHandle;

use crate::Host;

/// A port on this side's loopback that leads to one on the host's. It closes when dropped.
pub struct Tunnel {
    pub address: SocketAddr,
    _forwarding: AbortOnDropHandle<()>,
}

impl Host {
    pub async fn tunnel(&self, port: u16) -> Result<Tunnel> {
        // Tried once now, because a later failure would reach the caller only as a closed socket.
        self.dial_loopback(port).await?.close().await?;
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let (address, host) = (listener.local_addr()?, self.clone());
        let forwarding = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((mut local, _)) = listener.accept().await {
                let host = host.clone();
                connections.spawn(async move {
                    local.set_nodelay(true)?;
                    let mut remote = host.dial_loopback(port).await?.into_stream();
                    anyhow::Ok(tokio::io::copy_bidirectional(&mut local, &mut remote).await?)
                });
            }
        });
        Ok(Tunnel { address, _forwarding: AbortOnDropHandle::new(forwarding) })
    }
}
