//! tofu's `http` backend, on loopback for one run. tofu never sees the bucket or its keys.

use std::{net::Ipv4Addr, time::Duration};

use anyhow::Result;
use axum::{Router, extract::DefaultBodyLimit, http::StatusCode, routing::get};
use backon::{ExponentialBuilder, Retryable};
use keelson_model::Secret;
use keelson_worker::Task;
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

use crate::state::{Fenced, State};

const LARGEST_STATE: usize = 256 << 20;
/// A state that is not saved forgets machines, so a write outlasts a restart of the bucket.
const WRITE_TIMEOUT: Duration = Duration::from_mins(5);

pub struct Backend {
    /// Its random path keeps out the other processes on this host.
    pub url: Secret,
    _server: AbortOnDropHandle<std::io::Result<()>>,
}

impl Backend {
    pub async fn serve(state: &State, task: &Task) -> Result<Self> {
        let path = format!("/{}", keelson_pki::random_hex(16)?);
        task.keep_secret(&Secret::new(&*path));

        let (readable, writable, task) = (state.clone(), state.clone(), task.clone());
        let read = async move || readable.read().await.ok_or(StatusCode::NOT_FOUND);
        let write = async move |body: String| {
            save(&writable, &task, &body).await.map_err(|error| {
                tracing::error!("cannot save the state: {error:#}");
                (StatusCode::CONFLICT, format!("{error:#}"))
            })
        };
        let router = Router::new().route(&path, get(read).post(write)).layer(DefaultBodyLimit::max(LARGEST_STATE));
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let url = Secret::new(format!("http://{}{path}", listener.local_addr()?));
        Ok(Self { url, _server: AbortOnDropHandle::new(tokio::spawn(axum::serve(listener, router).into_future())) })
    }
}

async fn save(state: &State, task: &Task, body: &str) -> Result<()> {
    let attempt = async || {
        // Some servers, MinIO among them, let a conditional write recreate a deleted object, and only a later epoch deletes it.
        if task.lease_is_lost() {
            state.confirm().await?;
        }
        state.write(body).await
    };
    let pauses = ExponentialBuilder::new()
        .with_max_delay(Duration::from_secs(5))
        .without_max_times()
        .with_total_delay(Some(WRITE_TIMEOUT));
    attempt.retry(pauses).when(|error| !error.is::<Fenced>()).await
}
