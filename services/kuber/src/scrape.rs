//! The Secret from which a cluster's Prometheus learns of its load balancers.

use std::net::Ipv4Addr;

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::{Namespace, Secret};
use keelson_model::{
    WithDigest,
    balancer::{HOST_METRICS_PORT, PROXY_METRICS_PORT},
    report::Finding,
    work::Subject,
};
use keelson_worker::Task;
use kube::{Api, Client, api::Patch};
use serde_json::{Value, json};

use crate::{explain, or_absent};

const NAMESPACE: &str = "monitoring";
const SECRET: &str = "loadbalancers-scrape-config";

pub async fn publish(client: &Client, task: &Task, targets: &WithDigest<Vec<(String, Ipv4Addr)>>) -> Result<()> {
    let (secrets, options) = (Api::<Secret>::namespaced(client.clone(), NAMESPACE), crate::applying());
    let outcome = async {
        if targets.is_empty() {
            return or_absent(secrets.delete(SECRET, &Default::default()).await);
        }
        let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": NAMESPACE}});
        Api::<Namespace>::all(client.clone())
            .patch(NAMESPACE, &options, &Patch::Apply(namespace))
            .await
            .map_err(explain)?;
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": SECRET}, "stringData": {"scrape-config.yaml": format!("{:#}", jobs(targets))}});
        secrets.patch(SECRET, &options, &Patch::Apply(secret)).await.map(drop).map_err(explain)
    };
    outcome.await.with_context(|| format!("cannot update Secret {NAMESPACE}/{SECRET}"))?;
    task.found(Finding::ScrapeConfigPublished(targets.digest.clone()));
    task.conclude(&Subject::Cluster, &Ok(()));
    Ok(())
}

/// As JSON, which is YAML too.
fn jobs(targets: &[(String, Ipv4Addr)]) -> Value {
    let exporters = [
        (HOST_METRICS_PORT, "/metrics", "loadbalancer"),
        (PROXY_METRICS_PORT, "/stats/prometheus", "loadbalancer-haproxy"),
    ];
    let groups = targets.iter().flat_map(|(name, address)| {
        exporters.map(|(port, path, service)| {
            let labels =
                json!({"__metrics_path__": path, "instance": name, "component": "claudie", "service": service});
            json!({"targets": [format!("{address}:{port}")], "labels": labels})
        })
    });
    json!([{"job_name": "claudie-loadbalancers", "scrape_interval": "30s", "scrape_timeout": "10s", "static_configs": groups.collect::<Vec<_>>()}])
}
