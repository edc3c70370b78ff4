use std::{sync::LazyLock, time::Instant};

use axum::{extract::Request, middleware::Next, response::Response};
use prometheus::{HistogramVec, IntCounterVec, IntGauge, histogram_opts, opts};
use tonic::{Code, Status};

use crate::metrics::{DURATION_BUCKETS, register};

static IN_FLIGHT: LazyLock<IntGauge> =
    LazyLock::new(|| register(IntGauge::new("claudie_grpc_request_in_flight", "gRPC calls being served")));
static CALLS: LazyLock<IntCounterVec> = LazyLock::new(|| {
    register(IntCounterVec::new(opts!("claudie_grpc_request_count", "gRPC calls served"), &["method"]))
});
static ERRORS: LazyLock<IntCounterVec> =
    LazyLock::new(|| register(IntCounterVec::new(opts!("grpc_error_count", "gRPC calls that failed"), &["method"])));
static LATENCY: LazyLock<HistogramVec> = LazyLock::new(|| {
    let options =
        histogram_opts!("claudie_grpc_call_latency_seconds", "Time to answer a gRPC call", DURATION_BUCKETS.into());
    register(HistogramVec::new(options, &["method"]))
});

/// Counts down when dropped, since a caller that hangs up drops the call half-way.
struct InFlight;

impl Drop for InFlight {
    fn drop(&mut self) {
        IN_FLIGHT.dec();
    }
}

pub async fn observe(request: Request, next: Next) -> Response {
    let (path, started) = (request.uri().path().to_owned(), Instant::now());
    IN_FLIGHT.inc();
    let _in_flight = InFlight;
    let response = next.run(request).await;
    let code = Status::from_header_map(response.headers()).map_or(Code::Ok, |status| status.code());
    // A caller chooses the path, so only a served one may become a label.
    let method = [if code == Code::Unimplemented { "unknown" } else { &path }];
    CALLS.with_label_values(&method).inc();
    ERRORS.with_label_values(&method).inc_by(u64::from(code != Code::Ok));
    LATENCY.with_label_values(&method).observe(started.elapsed().as_secs_f64());
    response
}
