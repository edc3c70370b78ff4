//! The process's Prometheus registry.

use axum::{Router, http::StatusCode, http::header::CONTENT_TYPE, routing::get};
use prometheus::{TEXT_FORMAT, TextEncoder, core::Collector};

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

pub(crate) fn router() -> Router {
    let render = async || match TextEncoder::new().encode_to_string(&prometheus::gather()) {
        Ok(text) => Ok(([(CONTENT_TYPE, TEXT_FORMAT)], text)),
        Err(error) => Err((StatusCode::INTERNAL_SERVER_ERROR, error.to_string())),
    };
    Router::new().route("/metrics", get(render))
}
