//! `keelson serve`, as a process with its own environment.
#![cfg(test)]

mod cpu_profile;
mod runners;

use std::{
    net::TcpListener,
    process::Stdio,
    sync::atomic::{AtomicU16, Ordering},
    time::Duration,
};

use axum::{Json, Router, routing::get};
use keelson_settings::Settings;
use keelson_testbed::{Nats, S3Server};
use serde_json::json;
use tokio::process::{Child, Command};
use tonic::transport::Endpoint;
use tonic_health::pb::{HealthCheckRequest, health_check_response::ServingStatus, health_client::HealthClient};

/// Each is handed out once, and lies below the ports that the kernel gives to other sockets before the service binds it.
fn free_port() -> String {
    static NEXT: AtomicU16 = AtomicU16::new(14_000);
    let mut ports = std::iter::repeat_with(|| NEXT.fetch_add(1, Ordering::Relaxed)).take(1000);
    ports.find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok()).unwrap().to_string()
}

fn serve(service: &str, settings: &[(&str, &str)]) -> Child {
    let mut command = Command::new(env!("CARGO_BIN_EXE_keelson"));
    command
        .args(["serve", service])
        .env_clear()
        .env("AWS_EC2_METADATA_DISABLED", "true")
        .env("PROMETHEUS_PORT", free_port());
    command.envs(settings.iter().copied()).stdout(Stdio::piped()).kill_on_drop(true).spawn().unwrap()
}

async fn await_health(port: &str, name: &str, expected: ServingStatus) {
    let health = async || {
        let channel = Endpoint::from_shared(format!("http://127.0.0.1:{port}")).ok()?.connect().await.ok()?;
        Some(
            HealthClient::new(channel)
                .check(HealthCheckRequest { service: name.into() })
                .await
                .ok()?
                .get_ref()
                .status(),
        )
    };
    let polling = async {
        while health().await != Some(expected) {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(90), polling)
        .await
        .unwrap_or_else(|_| panic!("{name} never is {expected:?}"));
}

#[tokio::test]
async fn readiness_follows_nats_and_liveness_does_not() {
    let (nats, port) = (Nats::start().await.unwrap(), free_port());
    let service = serve(
        "kuber",
        &[
            ("NATS_CLUSTER_PORT", &nats.port().to_string()),
            ("KUBER_PORT", &port),
            ("KUBER_HEALTHCHECK_READINESS_SERVICE_NAME", "up"),
            ("KUBER_HEALTHCHECK_LIVENESS_SERVICE_NAME", "alive"),
            ("GOLANG_LOG", "warn"),
        ],
    );
    await_health(&port, "up", ServingStatus::Serving).await;
    drop(nats);
    await_health(&port, "up", ServingStatus::NotServing).await;
    await_health(&port, "alive", ServingStatus::Serving).await;

    let process = rustix::process::Pid::from_raw(service.id().unwrap().try_into().unwrap()).unwrap();
    rustix::process::kill_process(process, rustix::process::Signal::TERM).unwrap();
    let output = service.wait_with_output().await.unwrap();
    let log = String::from_utf8(output.stdout).unwrap();
    assert!(output.status.success() && log.contains("not ready: NATS") && !log.contains("starting"), "{log}");
}

#[tokio::test]
async fn terraformer_creates_its_bucket_with_the_keys_of_its_role() {
    let (nats, s3) = tokio::try_join!(Nats::start(), S3Server::start()).unwrap();
    // In the place of the endpoint that a pod's role comes from.
    let keys = json!({"AccessKeyId": s3.access_key(), "SecretAccessKey": s3.secret_key(), "Token": "", "Expiration": "2999-01-01T00:00:00Z"});
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let endpoint = format!("http://{}/role", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, Router::new().route("/role", get(Json(keys)))).into_future());

    let (port, url) = (free_port(), s3.url());
    let bucket = [("BUCKET_URL", &*url), ("BUCKET_NAME", "chosen")];
    let nats_port = nats.port().to_string();
    let own = [
        ("NATS_CLUSTER_PORT", &*nats_port),
        ("TERRAFORMER_PORT", &port),
        ("KEELSON_BUCKET_USE_ROLE", "true"),
        ("AWS_CONTAINER_CREDENTIALS_FULL_URI", &endpoint),
    ];
    let _service = serve("terraformer", &[&bucket[..], &own].concat());
    await_health(&port, "terraformer-readiness", ServingStatus::Serving).await;

    let keys = [("AWS_ACCESS_KEY_ID", s3.access_key()), ("AWS_SECRET_ACCESS_KEY", s3.secret_key())];
    let bucket = keelson_bucket::Bucket::new(&Settings::from_pairs(&[bucket, keys].concat()).unwrap());
    assert_eq!(bucket.keys("").await.unwrap(), [""; 0]);
}

#[tokio::test]
async fn the_brokers_certificate_is_verified_unless_that_is_turned_off() {
    let (own, other) = (keelson_testbed::Authority::new().unwrap(), keelson_testbed::Authority::new().unwrap());
    let (own, broker) = (own.folder(&["kuber"]).unwrap(), other.folder(&["nats"]).unwrap());
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    let _server = keelson_tls::accept(listener, broker.clone(), keelson_tls::Clients::Anyone);
    let connects = async |folder, ca_file, verify| {
        let config = std::sync::Arc::new(keelson_tls::broker_config(folder, ca_file, verify).unwrap());
        let stream = tokio::net::TcpStream::connect(address).await.unwrap();
        tokio_rustls::TlsConnector::from(config).connect("nats".try_into().unwrap(), stream).await.is_ok()
    };
    let ca_file = broker.join("ca.crt");
    assert!(!connects(&own, None, true).await);
    assert!(connects(&own, None, false).await);
    assert!(connects(&own, Some(&*ca_file), true).await);
    assert!(connects(&broker, None, true).await);
}
