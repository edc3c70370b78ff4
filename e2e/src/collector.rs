//! Receives the services' traces, as Jaeger would.

use std::{
    net::{IpAddr, SocketAddr},
    sync::Arc,
};

use anyhow::Result;
use opentelemetry_proto::tonic::collector::trace::v1::{
    ExportTraceServiceRequest, ExportTraceServiceResponse,
    trace_service_server::{TraceService, TraceServiceServer},
};
use tokio::{net::TcpListener, sync::Mutex};
use tonic::{
    Request, Response, Status,
    transport::{Server, server::TcpIncoming},
};

#[derive(Clone, Default)]
pub struct Collector(Arc<Mutex<Vec<Span>>>);

#[derive(Debug, Clone)]
pub struct Span {
    pub trace_id: String,
    pub name: String,
    /// All that was sent of it, with its service's resource.
    pub text: String,
}

impl Collector {
    pub async fn listen(&self, address: IpAddr) -> Result<SocketAddr> {
        let listener = TcpListener::bind((address, 0)).await?;
        let address = listener.local_addr()?;
        tokio::spawn(
            Server::builder().serve_with_incoming(TraceServiceServer::new(self.clone()), TcpIncoming::from(listener)),
        );
        Ok(address)
    }

    pub async fn spans(&self) -> Vec<Span> {
        self.0.lock().await.clone()
    }
}

#[tonic::async_trait]
impl TraceService for Collector {
    async fn export(
        &self,
        request: Request<ExportTraceServiceRequest>,
    ) -> Result<Response<ExportTraceServiceResponse>, Status> {
        let mut spans = self.0.lock().await;
        for batch in request.into_inner().resource_spans {
            for span in batch.scope_spans.iter().flat_map(|scope| &scope.spans) {
                let text = format!("{:?} {span:?}", batch.resource);
                spans.push(Span { trace_id: hex::encode(&span.trace_id), name: span.name.clone(), text });
            }
        }
        Ok(Response::new(ExportTraceServiceResponse::default()))
    }
}
