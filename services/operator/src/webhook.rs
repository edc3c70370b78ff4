//! The HTTPS server of the validating webhook.

use std::{
    io,
    net::SocketAddr,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result};
use axum::{
    Json, Router,
    extract::{DefaultBodyLimit, State},
    routing::post,
};
use kube::{
    api::DynamicObject,
    core::admission::{AdmissionRequest, AdmissionResponse, AdmissionReview},
};
use rustls::{
    ServerConfig,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};
use tokio::{
    net::{TcpListener, TcpStream},
    task::JoinSet,
};
use tokio_rustls::{TlsAcceptor, server::TlsStream};

use crate::Operator;

const HANDSHAKE_DEADLINE: Duration = Duration::from_secs(10);
/// A review holds the old and the new object, each of which the API server limits to 3 MiB.
const LARGEST_REVIEW: usize = 7 << 20;

pub async fn serve(settings: &keelson_settings::Webhook, operator: Arc<Operator>) -> Result<()> {
    if let Err(error) = acceptor(&settings.certificate_folder) {
        tracing::warn!("the webhook answers nobody until it has a certificate: {error:#}");
    }
    let tcp =
        keelson_telemetry::listen(settings.port).await.context("cannot serve the webhook; change WEBHOOK_TLS_PORT")?;
    let listener = TlsListener { tcp, folder: settings.certificate_folder.clone(), handshakes: JoinSet::new() };
    let router = Router::new().route(&settings.path, post(review)).layer(DefaultBodyLimit::max(LARGEST_REVIEW));
    tokio::spawn(axum::serve(listener, router.with_state(operator)).into_future());
    Ok(())
}

async fn review(
    State(operator): State<Arc<Operator>>,
    Json(review): Json<AdmissionReview<DynamicObject>>,
) -> Json<AdmissionReview<DynamicObject>> {
    let response = match TryInto::<AdmissionRequest<DynamicObject>>::try_into(review) {
        Ok(request) => {
            let verdict = operator.admit(&request).await;
            let mut response = AdmissionResponse::from(&request);
            response.warnings = Some(verdict.warnings);
            if verdict.errors.is_empty() { response } else { response.deny(format!("\n{}", verdict.errors.join("\n"))) }
        }
        Err(error) => AdmissionResponse::invalid(error),
    };
    Json(response.into_review())
}

/// Read for each connection, so that a renewed certificate is served with no restart.
fn acceptor(folder: &Path) -> Result<TlsAcceptor> {
    let load = || {
        let chain = CertificateDer::pem_file_iter(folder.join("tls.crt"))?.collect::<Result<_, _>>()?;
        let key = PrivateKeyDer::from_pem_file(folder.join("tls.key"))?;
        let config = ServerConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into());
        anyhow::Ok(
            Arc::new(config.with_safe_default_protocol_versions()?.with_no_client_auth().with_single_cert(chain, key)?)
                .into(),
        )
    };
    load().with_context(|| format!("cannot use tls.crt and tls.key in {}; check WEBHOOK_CERT_DIR", folder.display()))
}

struct TlsListener {
    tcp: TcpListener,
    folder: PathBuf,
    /// They run side by side, so that one silent client holds up no other.
    handshakes: JoinSet<Result<(TlsStream<TcpStream>, SocketAddr)>>,
}

impl axum::serve::Listener for TlsListener {
    type Io = TlsStream<TcpStream>;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Self::Io, SocketAddr) {
        loop {
            tokio::select! {
                (stream, peer) = axum::serve::Listener::accept(&mut self.tcp) => {
                    let acceptor = acceptor(&self.folder);
                    self.handshakes.spawn(async move { Ok((tokio::time::timeout(HANDSHAKE_DEADLINE, acceptor?.accept(stream)).await??, peer)) });
                }
                Some(Ok(handshake)) = self.handshakes.join_next() => match handshake {
                    Ok(connection) => return connection,
                    Err(error) => tracing::warn!("a call to the webhook failed: {error:#}"),
                },
            }
        }
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        self.tcp.local_addr()
    }
}
