//! A new configuration of the kubelet reaches one node at a time, and stops at a node that does not come back.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::{
    checks::{eventually, same, step},
    cluster::Cluster,
    installation::{Installation, on_node},
    manifest::Manifest,
    progress::{apply_and_follow, follow, wait_with},
};

const DROP_IN: &str = "/etc/systemd/system/kubelet.service.d/99-broken.conf";

pub async fn run(keelson: &Installation) -> Result<()> {
    let (manifest, secret) = Manifest::example()?;
    let mut manifest = manifest.with_workers(2);
    keelson.up(None).await?;
    keelson.apply(&secret).await?;
    apply_and_follow(keelson, &manifest).await?;
    let cluster = keelson.cluster().await?;
    let nodes = cluster.ready_nodes::<3>().await?;
    let worker = nodes.iter().find(|node| node.name().starts_with("compute")).context("there is no worker")?;
    cluster.start_workload(worker).await?;
    let pod = workload(&cluster).await?;

    step("another maxPodsPerNode restarts one kubelet at a time");
    manifest.cluster()["maxPodsPerNode"] = json!(100);
    keelson.apply(&manifest.0).await?;
    let mut turns = BTreeSet::new();
    follow(keelson, |cluster| {
        turns.insert(restarting(cluster));
        cluster["state"] == "DONE"
    })
    .await?;
    // A quick turn can fall between two looks, so not every node has to be seen.
    ensure!(turns.iter().map(Vec::len).max() == Some(1), "the nodes did not restart one at a time: {turns:?}");
    await_capacities(&cluster, ["100"; 3]).await?;

    step("a kubelet that does not start again halts the rollout, and the other worker keeps running");
    let mut workers = keelson.node_containers().await?;
    workers.retain(|name| name.contains("-compute-"));
    let breaking = format!(
        "mkdir -p $(dirname {DROP_IN}) && printf '[Service]\\nExecStart=\\nExecStart=/bin/sleep 9999\\n' > {DROP_IN}"
    );
    on_each(&workers, &format!("{breaking} && systemctl daemon-reload")).await?;
    manifest.cluster()["maxPodsPerNode"] = json!(90);
    keelson.apply(&manifest.0).await?;
    wait_with(keelson, &["the restart of pool compute", "is halted"]).await?;
    let mut kubelets = on_each(&workers, "pgrep -cx kubelet || true").await?;
    kubelets.sort();
    same("the workers' running kubelets", kubelets, ["0", "1"])?;

    step("once that node is mended the rollout goes on, and no pod has restarted");
    let mending = format!("rm {DROP_IN} && systemctl daemon-reload && (pgrep -x kubelet || systemctl restart kubelet)");
    on_each(&workers, &mending).await?;
    follow(keelson, |cluster| cluster["state"] == "DONE").await?;
    await_capacities(&cluster, ["90"; 3]).await?;
    same("the workload's container", workload(&cluster).await?, pod)
}

fn restarting(cluster: &Value) -> Vec<String> {
    let nodes = cluster["nodes"].as_array().into_iter().flatten();
    nodes.filter(|node| node["stage"] == "Restarting").map(|node| node["name"].to_string()).collect()
}

async fn on_each(containers: &[String], script: &str) -> Result<Vec<String>> {
    futures::future::try_join_all(containers.iter().map(|container| on_node(container, script))).await
}

async fn workload(cluster: &Cluster) -> Result<String> {
    cluster
        .run(&["get", "pods", "-l", "app=work", "-o=jsonpath={.items[*].status.containerStatuses[*].containerID}"])
        .await
}

async fn await_capacities(cluster: &Cluster, wanted: [&str; 3]) -> Result<()> {
    eventually("every kubelet reports its new limit", async || {
        let pods = cluster.run(&["get", "nodes", "-o=jsonpath={.items[*].status.capacity.pods}"]).await?;
        same("the limits", pods, wanted.join(" "))
    })
    .await
}
