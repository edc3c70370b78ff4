//! A TCP proxy on loopback that can hold back the requests which contain a marker.

use std::{net::Ipv4Addr, sync::Arc};

use tokio::{
    io::{self, AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    sync::watch,
};

use crate::rig::eventually;

#[derive(Default)]
struct State {
    marker: Option<&'static [u8]>,
    held: usize,
}

pub struct Gate {
    /// The server's URL, with the proxy's port in it.
    pub url: String,
    state: Arc<watch::Sender<State>>,
}

impl Gate {
    /// `url` is that of a server on 127.0.0.1.
    pub async fn before(url: &str) -> Self {
        let (_, rest) = url.split_once("127.0.0.1:").unwrap();
        let port: u16 = rest.split(|next: char| !next.is_ascii_digit()).next().unwrap().parse().unwrap();
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.unwrap();
        let url = url.replace(&format!("127.0.0.1:{port}"), &listener.local_addr().unwrap().to_string());
        let state = Arc::<watch::Sender<State>>::default();
        let shared = Arc::clone(&state);
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(relay(client, port, Arc::clone(&shared)));
            }
        });
        Self { url, state }
    }

    pub fn hold(&self, marker: &'static [u8]) {
        self.state.send_replace(State { marker: Some(marker), held: 0 });
    }

    /// How many requests have been held back since `hold`.
    pub fn held(&self) -> usize {
        self.state.borrow().held
    }

    pub async fn until_one_is_held(&self) {
        eventually("a request to be held back", async || (self.held() > 0).then_some(())).await;
    }

    pub fn open(&self) {
        self.state.send_modify(|state| state.marker = None);
    }
}

async fn relay(mut client: TcpStream, port: u16, state: Arc<watch::Sender<State>>) -> io::Result<()> {
    let mut server = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let ((mut requests, mut to_client), (mut answers, mut to_server)) = (client.split(), server.split());
    let forward = async {
        let mut chunk = Vec::with_capacity(1 << 20);
        while requests.read_buf(&mut chunk).await? > 0 {
            let marker = state.borrow().marker;
            if marker.is_some_and(|marker| chunk.windows(marker.len()).any(|window| window == marker)) {
                state.send_modify(|state| state.held += 1);
                state.subscribe().wait_for(|state| state.marker.is_none()).await.unwrap();
            }
            to_server.write_all(&chunk).await?;
            chunk.clear();
        }
        Ok(())
    };
    tokio::select! {
        ended = forward => ended,
        ended = io::copy(&mut answers, &mut to_client) => ended.map(drop),
    }
}
