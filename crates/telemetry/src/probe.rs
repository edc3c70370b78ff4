use std::time::Duration;

use anyhow::{Context, Result, ensure};
use keelson_settings::Telemetry;
use tonic::transport::Endpoint;
use tonic_health::pb::{HealthCheckRequest, health_check_response::ServingStatus, health_client::HealthClient};

const DEADLINE: Duration = Duration::from_secs(3);

/// Asks the service on this host whether it is ready, as a kubelet's gRPC probe would.
pub async fn probe(settings: &Telemetry) -> Result<()> {
    let Telemetry { service, grpc_port, .. } = settings;
    let endpoint =
        Endpoint::from_shared(format!("http://127.0.0.1:{grpc_port}"))?.connect_timeout(DEADLINE).timeout(DEADLINE);
    let channel = endpoint.connect().await.with_context(|| format!("{service} does not answer on port {grpc_port}"))?;
    let answer =
        HealthClient::new(channel).check(HealthCheckRequest { service: settings.readiness_name.clone() }).await?;
    ensure!(answer.get_ref().status() == ServingStatus::Serving, "{service} is not ready; its log says why");
    Ok(())
}
