//! Logs, and the trace that follows a change from one service to the next.

use std::{collections::HashMap, io::IsTerminal, sync::OnceLock, time::Duration};

use anyhow::{Context, Result};
use keelson_settings::Telemetry;
use opentelemetry::{
    propagation::TextMapPropagator,
    trace::{TraceContextExt, TracerProvider},
};
use opentelemetry_otlp::{SpanExporter, WithExportConfig};
use opentelemetry_sdk::{Resource, propagation::TraceContextPropagator, trace::SdkTracerProvider};
use tracing::{Level, Span};
use tracing_opentelemetry::OpenTelemetrySpanExt;
use tracing_subscriber::{EnvFilter, Layer, filter::Targets, layer::SubscriberExt, util::SubscriberInitExt};

/// The W3C header that carries a span to another process.
pub const HEADER: &str = "traceparent";
const FLUSH_DEADLINE: Duration = Duration::from_secs(2);

static PROVIDER: OnceLock<SdkTracerProvider> = OnceLock::new();

pub(crate) fn install(settings: &Telemetry) -> Result<()> {
    let filter = EnvFilter::try_new(&settings.log_filter)
        .context("RUST_LOG is not valid: set it to a filter such as keelson=debug")?;
    let logs = tracing_subscriber::fmt::layer().with_ansi(std::io::stdout().is_terminal());
    let logs = if settings.json_logs { logs.json().flatten_event(true).boxed() } else { logs.boxed() };

    // Even with nowhere to send them spans get ids, by which the logs of one change can be found.
    let mut provider =
        SdkTracerProvider::builder().with_resource(Resource::builder().with_service_name(settings.service).build());
    if let Some(endpoint) = &settings.otlp_endpoint {
        let exporter = SpanExporter::builder().with_tonic().with_endpoint(endpoint).build();
        provider = provider.with_batch_exporter(exporter.context("cannot use OTEL_EXPORTER_OTLP_ENDPOINT")?);
    }
    let tracer = PROVIDER.get_or_init(|| provider.build()).tracer("keelson");
    let traces = tracing_opentelemetry::layer()
        .with_tracer(tracer)
        .with_filter(Targets::new().with_target("keelson", Level::INFO));
    Ok(tracing_subscriber::registry().with(logs.with_filter(filter)).with(traces).try_init()?)
}

/// Sends the spans that are still buffered, before the process ends.
pub async fn flush() {
    let _ =
        tokio::task::spawn_blocking(|| PROVIDER.get().map(|provider| provider.shutdown_with_timeout(FLUSH_DEADLINE)))
            .await;
}

/// The current span, as the value of `HEADER`.
pub fn current() -> Option<String> {
    let mut headers = HashMap::new();
    TraceContextPropagator::new().inject_context(&Span::current().context(), &mut headers);
    headers.remove(HEADER)
}

/// Makes a new span the child of one in another process, and fills in its `trace_id` field.
pub fn continued(span: Span, parent: Option<&str>) -> Span {
    if let Some(parent) = parent {
        let headers = HashMap::from([(HEADER.to_owned(), parent.to_owned())]);
        let _ = span.set_parent(TraceContextPropagator::new().extract(&headers));
    }
    span.record("trace_id", span.context().span().span_context().trace_id().to_string());
    span
}
