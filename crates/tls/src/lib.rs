//! TLS from a folder with `tls.crt`, `tls.key` and `ca.crt`.
//!
//! The files are read for each connection, so a renewed certificate takes effect with no restart.

mod broker;
mod listener;

use std::{path::Path, sync::Arc};

use anyhow::{Context, Result};
use rustls::{
    ClientConfig, RootCertStore, ServerConfig,
    crypto::CryptoProvider,
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, pem::PemObject},
    server::{ParsedCertificate, WebPkiClientVerifier},
};
use tokio::net::TcpStream;
use tokio_rustls::{TlsConnector, client::TlsStream};

pub use broker::broker_config;
pub use listener::{Accepted, accept};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Clients {
    Anyone,
    /// Only those with a certificate from `ca.crt`.
    Certified,
}

fn provider() -> Arc<CryptoProvider> {
    rustls::crypto::aws_lc_rs::default_provider().into()
}

fn certificates(file: &Path) -> Result<Vec<CertificateDer<'static>>> {
    CertificateDer::pem_file_iter(file)
        .and_then(Iterator::collect)
        .with_context(|| format!("cannot read {}", file.display()))
}

fn identity(folder: &Path) -> Result<(Vec<CertificateDer<'static>>, PrivateKeyDer<'static>)> {
    let (chain, key_file) = (certificates(&folder.join("tls.crt"))?, folder.join("tls.key"));
    Ok((chain, PrivateKeyDer::from_pem_file(&key_file).with_context(|| format!("cannot read {}", key_file.display()))?))
}

fn authority(folder: &Path) -> Result<RootCertStore> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(certificates(&folder.join("ca.crt"))?);
    Ok(roots)
}

pub fn server_config(folder: &Path, clients: Clients) -> Result<ServerConfig> {
    let verifier = match clients {
        Clients::Anyone => WebPkiClientVerifier::no_client_auth(),
        Clients::Certified => {
            WebPkiClientVerifier::builder_with_provider(authority(folder)?.into(), provider()).build()?
        }
    };
    let (chain, key) = identity(folder)?;
    let config = ServerConfig::builder_with_provider(provider()).with_safe_default_protocol_versions()?;
    let mut config = config.with_client_cert_verifier(verifier).with_single_cert(chain, key)?;
    // These are gRPC clients, and Go's refuses a server that does not say so.
    config.alpn_protocols.extend((clients == Clients::Certified).then(|| b"h2".to_vec()));
    Ok(config)
}

/// Shows this service's certificate, and demands that the other side's names `service`.
pub async fn connect(folder: &Path, service: &'static str, stream: TcpStream) -> Result<TlsStream<TcpStream>> {
    let (chain, key) = identity(folder)?;
    let config = ClientConfig::builder_with_provider(provider()).with_safe_default_protocol_versions()?;
    let config = config.with_root_certificates(authority(folder)?).with_client_auth_cert(chain, key)?;
    Ok(TlsConnector::from(Arc::new(config)).connect(ServerName::try_from(service)?, stream).await?)
}

/// Whether a verified certificate is that of `service`.
pub fn names(certificate: &CertificateDer, service: &str) -> bool {
    let parsed = ParsedCertificate::try_from(certificate).ok().zip(ServerName::try_from(service).ok());
    parsed.is_some_and(|(certificate, name)| rustls::client::verify_server_name(&certificate, &name).is_ok())
}

pub fn common_name(certificate: &CertificateDer) -> Option<String> {
    let (_, parsed) = x509_parser::parse_x509_certificate(certificate).ok()?;
    parsed.subject().iter_common_name().next()?.as_str().ok().map(str::to_owned)
}

/// In seconds since 1970.
pub fn expiry(pem: &[u8]) -> Option<i64> {
    let certificate = CertificateDer::from_pem_slice(pem).ok()?;
    Some(x509_parser::parse_x509_certificate(&certificate).ok()?.1.validity().not_after.timestamp())
}
