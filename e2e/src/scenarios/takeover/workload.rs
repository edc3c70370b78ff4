//! A client that sends requests to a Service on another node, and holds one connection to it.

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use crate::{
    checks::{eventually, same},
    cluster::{Cluster, pod_spec},
};

pub const NODE_PORT: u16 = 30080;
const SERVER: &str = "echo hello > /tmp/index.html; httpd -p 8080 -h /tmp; exec nc -ll -p 9000 -e cat";
const REQUESTS: &str =
    "while sleep 0.5; do timeout 10 wget -qO- server.default.svc.cluster.local:8080 || echo failed; done";
/// It ends with its connection.
const CONNECTION: &str = "while sleep 0.5; do echo hello; done | nc server.default.svc.cluster.local 9000";

fn pod(name: &str, node: &str, script: &str) -> Value {
    let mut spec = pod_spec(script);
    (spec["nodeName"], spec["restartPolicy"]) = (json!(node), json!("Never"));
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "labels": {"app": name}}, "spec": spec})
}

pub async fn start(cluster: &Cluster, of_server: &str, of_client: &str) -> Result<()> {
    let ports = json!([{"name": "http", "port": 8080, "nodePort": NODE_PORT}, {"name": "echo", "port": 9000}]);
    let service = json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "server"}, "spec": {"type": "NodePort", "selector": {"app": "server"}, "ports": ports}});
    cluster.apply(&[pod("server", of_server, SERVER), pod("probe", of_client, "exec sleep 9999"), service]).await?;
    let fetch = ["exec", "probe", "--", "timeout", "5", "wget", "-qO-", "server.default.svc.cluster.local:8080"];
    eventually("the Service answers", async || same("the page", cluster.run(&fetch).await?, "hello")).await?;
    cluster.apply(&[pod("requests", of_client, REQUESTS), pod("connection", of_client, CONNECTION)]).await?;
    cluster.run(&["wait", "--for=condition=Ready", "pods", "--all", "--timeout=3m"]).await.map(drop)
}

/// Both clients are still being answered, and neither has ever failed.
pub async fn check(cluster: &Cluster) -> Result<()> {
    for client in ["requests", "connection"] {
        let log = eventually("the log can be read", async || cluster.run(&["logs", client]).await).await?;
        let failures = Vec::from_iter(log.lines().filter(|line| *line != "hello"));
        ensure!(failures.is_empty(), "the pod {client} has met {failures:?}");
        eventually(&format!("the pod {client} gets more answers"), async || {
            ensure!(cluster.run(&["logs", client]).await?.len() > log.len(), "it has got none");
            Ok(())
        })
        .await?;
        eprintln!("   {client}: {} answers, 0 failed", log.lines().count());
    }
    Ok(())
}

pub async fn stop(cluster: &Cluster) -> Result<()> {
    cluster.run(&["delete", "pods,service", "server", "--wait=false"]).await?;
    cluster.run(&["delete", "pods", "--all"]).await.map(drop)
}
