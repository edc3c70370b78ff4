//! A cluster's Kubernetes API. Keelson's own is reached through SSH, so that no firewall or NAT can lock Keelson out.

use std::time::Duration;

use anyhow::{Result, anyhow};
use base64::{Engine, prelude::BASE64_STANDARD};
use keelson_model::{
    Secret,
    job::{API_PROXY_PORT, Identity, Login},
};
use keelson_ssh::{Host, Tunnel};
use kube::{Config, config::Kubeconfig};
use serde_json::{Value, json};

const CALL_DEADLINE: Duration = Duration::from_secs(30);

/// The configuration works for as long as the tunnel is kept.
pub async fn connect(api_servers: &[Login], ca_certificate: &str, user: &Identity) -> Result<(Config, Tunnel)> {
    let tunnel = Host::connect_to_any(api_servers).await?.tunnel(API_PROXY_PORT).await?;
    let user = json!({
        "client-certificate-data": BASE64_STANDARD.encode(&user.certificate),
        "client-key-data": BASE64_STANDARD.encode(user.key.expose()),
    });
    Ok((configure(&tunnel.address.to_string(), ca_certificate, user).await?, tunnel))
}

/// For a managed cluster, which has no node that Keelson could log in to.
pub async fn dial(endpoint: &str, ca_certificate: &str, token: &Secret) -> Result<Config> {
    configure(endpoint, ca_certificate, json!({"token": token})).await
}

async fn configure(endpoint: &str, ca_certificate: &str, user: Value) -> Result<Config> {
    let kubeconfig: Kubeconfig = serde_json::from_value(json!({
        "clusters": [{"name": "cluster", "cluster": {
            "server": format!("https://{endpoint}"),
            "certificate-authority-data": BASE64_STANDARD.encode(ca_certificate),
        }}],
        "users": [{"name": "worker", "user": user}],
        "contexts": [{"name": "worker", "context": {"cluster": "cluster", "user": "worker"}}],
        "current-context": "worker",
    }))?;
    let mut config = Config::from_custom_kubeconfig(kubeconfig, &Default::default()).await?;
    (config.connect_timeout, config.read_timeout, config.write_timeout) =
        (Some(CALL_DEADLINE), Some(CALL_DEADLINE), Some(CALL_DEADLINE));
    config.proxy_url = None;
    Ok(config)
}

/// The API server's own sentence, without the dump of the whole Status that kube adds.
pub fn explain(error: kube::Error) -> anyhow::Error {
    match error {
        kube::Error::Api(status) => anyhow!("{}", status.message),
        error => anyhow!("the Kubernetes API does not answer ({})", anyhow::Error::new(error).root_cause()),
    }
}
