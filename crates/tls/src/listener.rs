use std::{path::PathBuf, sync::Arc, time::Duration};

use anyhow::Result;
use tokio::{
    net::{TcpListener, TcpStream},
    sync::mpsc,
};
use tokio_rustls::{TlsAcceptor, server::TlsStream};

use crate::{Clients, server_config};

const HANDSHAKE_DEADLINE: Duration = Duration::from_secs(10);
/// Out of file descriptors, `accept` fails at once and for a while.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);
const TLS_HANDSHAKE_RECORD: u8 = 0x16;

/// The connections of one port. It closes when `secured` is dropped.
pub struct Accepted {
    pub secured: mpsc::Receiver<TlsStream<TcpStream>>,
    /// The kubelet's gRPC probes speak no TLS, and Claudie's users point them at the API's port.
    pub plain: mpsc::Receiver<TcpStream>,
}

/// Handshakes run side by side, so that one silent client holds up no other.
pub fn accept(listener: TcpListener, folder: PathBuf, clients: Clients) -> Accepted {
    let ((secure, secured), (pass, plain)) = (mpsc::channel(1), mpsc::channel(1));
    tokio::spawn(async move {
        loop {
            let accepted = tokio::select! {
                accepted = listener.accept() => accepted,
                () = secure.closed() => return,
            };
            let Ok((stream, peer)) = accepted else {
                tokio::time::sleep(ACCEPT_PAUSE).await;
                continue;
            };
            let handshake = sort(stream, folder.clone(), clients, secure.clone(), pass.clone());
            tokio::spawn(async move {
                if let Ok(Err(error)) = tokio::time::timeout(HANDSHAKE_DEADLINE, handshake).await {
                    tracing::warn!("the TLS handshake with {peer} failed: {error:#}");
                }
            });
        }
    });
    Accepted { secured, plain }
}

async fn sort(
    stream: TcpStream,
    folder: PathBuf,
    clients: Clients,
    secure: mpsc::Sender<TlsStream<TcpStream>>,
    pass: mpsc::Sender<TcpStream>,
) -> Result<()> {
    stream.set_nodelay(true)?;
    let mut first = [0];
    stream.peek(&mut first).await?;
    // Where nobody takes a kind of connection, it is closed.
    if first == [TLS_HANDSHAKE_RECORD] {
        let _ = secure.send(TlsAcceptor::from(Arc::new(server_config(&folder, clients)?)).accept(stream).await?).await;
    } else {
        let _ = pass.send(stream).await;
    }
    Ok(())
}
