//! A relay that gives TCP connections the round trip of a distant network. Not every kernel has netem.

use std::{
    net::{IpAddr, SocketAddr},
    time::Duration,
};

use anyhow::Result;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{
        TcpListener, TcpStream,
        tcp::{OwnedReadHalf, OwnedWriteHalf},
    },
    sync::mpsc,
    task::JoinSet,
    time::{Instant, sleep, sleep_until},
};
use tokio_util::task::AbortOnDropHandle;

pub const ROUND_TRIP: Duration = Duration::from_millis(50);

pub struct Relay {
    pub address: SocketAddr,
    _serving: AbortOnDropHandle<()>,
}

impl Relay {
    pub async fn start(own: IpAddr, target: SocketAddr) -> Result<Self> {
        let listener = TcpListener::bind((own, 0)).await?;
        let address = listener.local_addr()?;
        let serving = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((client, _)) = listener.accept().await {
                connections.spawn(relay(client, target));
            }
        });
        Ok(Self { address, _serving: AbortOnDropHandle::new(serving) })
    }
}

async fn relay(client: TcpStream, target: SocketAddr) -> Result<()> {
    // TCP's own handshake.
    sleep(ROUND_TRIP).await;
    let server = TcpStream::connect(target).await?;
    client.set_nodelay(true).and(server.set_nodelay(true))?;
    let ((from_client, to_client), (from_server, to_server)) = (client.into_split(), server.into_split());
    tokio::try_join!(pass_on(from_client, to_server), pass_on(from_server, to_client)).map(drop)
}

async fn pass_on(mut from: OwnedReadHalf, mut to: OwnedWriteHalf) -> Result<()> {
    let (sent, mut under_way) = mpsc::unbounded_channel();
    let read = async move {
        let mut bytes = Vec::with_capacity(1 << 16);
        while from.read_buf(&mut bytes).await? > 0 {
            sent.send((Instant::now() + ROUND_TRIP / 2, bytes.split_off(0)))?;
        }
        anyhow::Ok(())
    };
    let write = async move {
        while let Some((arrival, bytes)) = under_way.recv().await {
            sleep_until(arrival).await;
            to.write_all(&bytes).await?;
        }
        anyhow::Ok(())
    };
    tokio::try_join!(read, write).map(drop)
}
