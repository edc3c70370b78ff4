//! The process's Prometheus registry.

use std::{
    path::PathBuf,
    sync::{LazyLock, OnceLock},
};

use axum::{Router, http::StatusCode, http::header::CONTENT_TYPE, routing::get};
use prometheus::{IntGauge, IntGaugeVec, TEXT_FORMAT, TextEncoder, core::Collector, opts};

/// From 5 ms to an hour.
pub const DURATION_BUCKETS: [f64; 14] =
    [0.005, 0.025, 0.1, 0.25, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0, 180.0, 600.0, 1800.0, 3600.0];

/// Registers a metric whose name and labels are constants.
#[expect(clippy::expect_used, reason = "only a misspelt constant fails, and then every start does")]
pub fn register<M: Collector + Clone + 'static>(metric: prometheus::Result<M>) -> M {
    let metric = metric.expect("the metric's name and labels are valid");
    prometheus::register(Box::new(metric.clone())).expect("the metric is registered once");
    metric
}

static WRITER: OnceLock<fn(&mut String)> = OnceLock::new();

/// For series that are too many for the registry, which keeps about 1 KiB for each. `writer` appends them to each scrape.
pub fn register_writer(writer: fn(&mut String)) {
    WRITER.get_or_init(|| writer);
}

pub(crate) static READY: LazyLock<IntGauge> =
    LazyLock::new(|| register(IntGauge::new("keelson_ready", "1 while the service's dependencies answer")));

pub static CERTIFICATE_EXPIRY: LazyLock<IntGaugeVec> = LazyLock::new(|| {
    let options = opts!("keelson_certificate_expiry_timestamp_seconds", "When the first certificate of a kind expires");
    register(IntGaugeVec::new(options, &["certificate"]))
});

fn scrape() -> anyhow::Result<String> {
    let mut text = TextEncoder::new().encode_to_string(&prometheus::gather())?;
    WRITER.get().inspect(|writer| writer(&mut text));
    Ok(text)
}

pub(crate) fn router(tls_folder: PathBuf) -> Router {
    let render = async move || {
        if let Some(expiry) = std::fs::read(tls_folder.join("tls.crt")).ok().and_then(|pem| keelson_tls::expiry(&pem)) {
            CERTIFICATE_EXPIRY.with_label_values(&["service"]).set(expiry);
        }
        match tokio::task::spawn_blocking(scrape).await.map_err(anyhow::Error::from).flatten() {
            Ok(text) => Ok(([(CONTENT_TYPE, TEXT_FORMAT)], text)),
            Err(error) => Err((StatusCode::INTERNAL_SERVER_ERROR, error.to_string())),
        }
    };
    Router::new().route("/metrics", get(render))
}
