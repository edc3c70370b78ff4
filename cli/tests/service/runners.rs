//! `OPERATOR_RUNNER_COUNT`, against an API server that holds each read of a manifest until it is let go.

use std::{collections::BTreeSet, time::Duration};

use axum::{
    Json, Router,
    extract::Path,
    http::{StatusCode, Uri},
    routing::get,
};
use serde_json::json;
use tokio::{
    net::TcpListener,
    sync::{mpsc, oneshot},
};

use crate::{free_port, serve};

const MANIFESTS: usize = 8;

/// A manifest's name. Its read is answered when the sender is dropped.
type HeldRead = (String, oneshot::Sender<()>);

fn api_server(reads: mpsc::UnboundedSender<HeldRead>) -> Router {
    let list = async |uri: Uri| {
        if uri.query().is_some_and(|query| query.contains("watch=true")) {
            std::future::pending::<()>().await;
        }
        let manifest = |number| {
            let metadata = json!({"name": format!("m{number}"), "namespace": "team", "resourceVersion": "1"});
            json!({"apiVersion": "claudie.io/v1beta1", "kind": "InputManifest", "metadata": metadata})
        };
        Json(json!({"metadata": {"resourceVersion": "1"}, "items": Vec::from_iter((0..MANIFESTS).map(manifest))}))
    };
    let read = async move |Path(name): Path<String>| {
        let (hold, released) = oneshot::channel();
        let _ = reads.send((name, hold));
        let _ = released.await;
        (StatusCode::NOT_FOUND, Json(json!({"kind": "Status", "status": "Failure", "reason": "NotFound", "code": 404})))
    };
    Router::new()
        .route("/apis/claudie.io/v1beta1/inputmanifests", get(list))
        .route("/apis/claudie.io/v1beta1/namespaces/team/inputmanifests/{name}", get(read))
}

/// The most manifests that an operator with this many runners is seen to work on at once.
async fn most_at_once(runners: usize) -> usize {
    let (sender, mut reads) = mpsc::unbounded_channel();
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let kubeconfig = json!({
        "clusters": [{"name": "test", "cluster": {"server": format!("http://{}", listener.local_addr().unwrap())}}],
        "contexts": [{"name": "test", "context": {"cluster": "test"}}],
        "current-context": "test",
    });
    tokio::spawn(axum::serve(listener, api_server(sender)).into_future());
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, kubeconfig.to_string()).unwrap();
    let silent_manager = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let _operator = serve(
        "operator",
        &[
            ("OPERATOR_RUNNER_COUNT", &runners.to_string()),
            ("KUBECONFIG", file.path().to_str().unwrap()),
            ("MANAGER_HOSTNAME", "127.0.0.1"),
            ("MANAGER_PORT", &silent_manager.local_addr().unwrap().port().to_string()),
            ("OPERATOR_PORT", &free_port()),
            ("OPERATOR_HEALTHZ_PORT", &free_port()),
            ("WEBHOOK_TLS_PORT", &free_port()),
            ("GOLANG_LOG", "disabled"),
        ],
    );

    let (mut held, mut seen, mut most) = (Vec::new(), BTreeSet::new(), 0);
    while seen.len() < MANIFESTS {
        // With every runner held, any further read is one too many. The pause only gives it time to show.
        let is_full = held.len() >= runners;
        let time_limit = if is_full { Duration::from_millis(200) } else { Duration::from_secs(90) };
        match tokio::time::timeout(time_limit, reads.recv()).await {
            Ok(read) => {
                let (name, hold) = read.unwrap();
                seen.insert(name);
                held.push(hold);
                most = most.max(held.len());
            }
            Err(_) if is_full => held.clear(),
            Err(_) => break,
        }
    }
    most
}

#[tokio::test]
async fn the_operator_reconciles_as_many_manifests_at_once_as_it_has_runners() {
    assert_eq!(tokio::join!(most_at_once(1), most_at_once(5)), (1, 5));
}
