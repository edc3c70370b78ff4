//! A Prometheus in the cluster, with the shipped scrape configuration.

use std::{collections::BTreeMap, time::Duration};

use anyhow::{Context, Result};
use keelson_local_stack::{Cache, PROMETHEUS, docker};
use serde_json::{Value, json};

use crate::{
    checks::{eventually, same, step},
    cluster::Cluster,
};

const SCRAPE: &str = include_str!("../../../../manifests/monitoring/scrape.yaml");
const SERVICES: [&str; 6] = ["ansibler", "claudie-operator", "kube-eleven", "kuber", "manager", "terraformer"];
/// Longer than the kubelet takes to refresh its figures.
const SETTLE: Duration = Duration::from_secs(30);
const MIB: f64 = 1024.0 * 1024.0;

/// The program comes from the node's disk, so any Debian `image` will do.
pub async fn start(management: &Cluster, node: &str, image: &str) -> Result<()> {
    let (program, path) = (PROMETHEUS.program(&Cache::of_user()?, "prometheus").await?, "/opt/prometheus");
    docker::command(["cp", "--follow-link"]).arg(program).arg(format!("{node}:{path}")).text().await?;
    management.run(&["create", "clusterrole", "prometheus", "--verb=list,watch", "--resource=pods"]).await?;
    let binding = ["--clusterrole=prometheus", "--serviceaccount=default:default"];
    management.kubectl(&["create", "clusterrolebinding", "prometheus"]).args(binding).text().await?;
    management.run(&["create", "configmap", "prometheus", &format!("--from-literal=scrape.yaml={SCRAPE}")]).await?;
    let container = json!({
        "name": "prometheus",
        "image": image,
        "command": [path, "--config.file=/etc/prometheus/scrape.yaml", "--storage.tsdb.path=/tmp/data"],
        "volumeMounts": [{"name": "program", "mountPath": path}, {"name": "config", "mountPath": "/etc/prometheus"}],
    });
    let volumes = json!([{"name": "program", "hostPath": {"path": path}}, {"name": "config", "configMap": {"name": "prometheus"}}]);
    let spec = json!({"containers": [container], "volumes": volumes});
    management
        .apply(&[json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "prometheus"}, "spec": spec})])
        .await
}

async fn get(management: &Cluster, path: &str) -> Result<Value> {
    Ok(serde_json::from_str(&management.run(&["get", "--raw", path]).await?)?)
}

/// A metric's value for each pod.
async fn query(management: &Cluster, metric: &str) -> Result<BTreeMap<String, f64>> {
    let path = format!("/api/v1/namespaces/default/pods/prometheus:9090/proxy/api/v1/query?query={metric}");
    let answer = get(management, &path).await?;
    let sample = |sample: &Value| {
        Some((sample["metric"]["pod"].as_str()?.to_owned(), sample["value"][1].as_str()?.parse().ok()?))
    };
    let samples = answer["data"]["result"].as_array().and_then(|samples| samples.iter().map(sample).collect());
    samples.with_context(|| format!("Prometheus answers {answer}"))
}

pub async fn check_targets(management: &Cluster) -> Result<()> {
    eventually("six targets are up", async || {
        let up = query(management, "up").await?;
        // A Deployment's pods have two suffixes.
        let targets: Vec<_> = up.iter().map(|(pod, up)| (pod.rsplitn(3, '-').last(), *up)).collect();
        same("the targets", targets, SERVICES.map(|service| (Some(service), 1.0)))
    })
    .await
}

/// The working set is what Kubernetes compares with a request. The resident size also counts shared pages.
pub async fn print_idle_use(management: &Cluster) -> Result<()> {
    tokio::time::sleep(SETTLE).await;
    let resident = query(management, "process_resident_memory_bytes").await?;
    let [_, worker] = management.ready_nodes().await?;
    let summary = get(management, &format!("/api/v1/nodes/{}/proxy/stats/summary", worker.name())).await?;
    let mut services_working = 0.0;
    for pod in summary["pods"].as_array().into_iter().flatten().filter(|pod| pod["podRef"]["namespace"] == "claudie") {
        let name = pod["podRef"]["name"].as_str().unwrap_or_default();
        let figure =
            |path: &str| pod.pointer(path).and_then(Value::as_f64).with_context(|| format!("no {path} for {name}"));
        let (working, millicores) = (figure("/memory/workingSetBytes")? / MIB, figure("/cpu/usageNanoCores")? / 1e6);
        let mut line = format!("  {name:36} {millicores:3.0}m CPU, {working:5.1} MiB working set");
        if let Some(bytes) = resident.get(name) {
            services_working += working;
            line += &format!(", {:.1} MiB resident", bytes / MIB);
        }
        step(&line);
    }
    let services_resident = resident.values().sum::<f64>() / MIB;
    step(&format!(
        "  the six services, idle: {services_working:.0} MiB working set, {services_resident:.0} MiB resident"
    ));
    Ok(())
}
