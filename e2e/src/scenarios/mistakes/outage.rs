//! Workers are cut off and come back, and no repair costs a machine or its data.

use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::json;

use crate::{
    checks::{contains, eventually, same, step},
    cluster::{Cluster, Node, pod_spec},
    installation::Installation,
    manifest::Manifest,
    progress::{apply_and_follow, follow, node_is_ready, wait_with},
};

pub async fn run(keelson: &Installation) -> Result<()> {
    std::fs::write(keelson.folder.path().join(".env"), "MANAGER_TIME_FOR_NODE_DELETION=1\n")?;
    let (mut manifest, secret) = Manifest::example()?;
    manifest.cluster()["storage"] = json!("local");
    keelson.up(Some(&format!("{secret}\n---\n{}", manifest.0))).await?;
    let cluster = keelson.cluster().await?;
    let [_, first, second] = cluster.ready_nodes().await?;
    let machines = keelson.machine_ids().await?;

    step("an outage of both workers ends node by node, and the one that is late is kept");
    for node in [&first, &second] {
        keelson.set_cut_off(node, true).await?;
    }
    wait_with(keelson, &[second.name(), "silent together"]).await?;
    keelson.set_cut_off(&first, false).await?;
    node_is_ready(keelson, first.name()).await?;
    // The delay is the fault itself.
    tokio::time::sleep(Duration::from_secs(20)).await;
    keelson.set_cut_off(&second, false).await?;
    follow(keelson, |cluster| cluster["state"] == "DONE").await?;
    same("the machines", &keelson.machine_ids().await?, &machines)?;
    ensure!(!keelson.events().await?.contains("RepairingNode"), "a repair began");

    step("repair adds a successor for a dead worker, and keeps the machine that has the only copy of a claim");
    start_database(&cluster, &first).await?;
    keelson.set_cut_off(&first, true).await?;
    wait_with(keelson, &[first.name(), "only copy of claim default/data-db-0"]).await?;
    follow(keelson, |cluster| cluster["readyNodes"] == 3).await?;
    same("the number of machines", keelson.node_containers().await?.len(), 4)?;

    step("it comes back and serves its data, and the successor goes");
    keelson.set_cut_off(&first, false).await?;
    follow(keelson, |cluster| cluster["state"] == "DONE").await?;
    same("the machines", &keelson.machine_ids().await?, &machines)?;
    check_data(&cluster).await?;

    step("shrinking takes the empty worker, and stops at the one with the claim, whose pod runs on");
    apply_and_follow(keelson, &manifest.clone().with_workers(1)).await?;
    same("the worker that is left", cluster.ready_nodes::<2>().await?[1].name(), first.name())?;
    let none = manifest.with_workers(0);
    let plan = keelson.keelson(&["plan", "-f", "-"]).input(none.0.to_string()).text().await?;
    contains(&plan, &["held", "only copy of claim default/data-db-0"])?;
    keelson.apply(&none.0).await?;
    wait_with(keelson, &[first.name(), "only copy of claim default/data-db-0"]).await?;
    cluster.run(&["wait", "node", first.name(), "--for=jsonpath={.spec.unschedulable}=true", "--timeout=2m"]).await?;
    check_data(&cluster).await?;

    step("the consent that the wait quotes lets it go, and events say what happened and why");
    let consent = ["annotate", "node", first.name(), "keelson.io/discard-data=true"];
    contains(&keelson.keelson(&["status"]).text().await?, &[&consent.join(" ")])?;
    cluster.run(&consent).await?;
    follow(keelson, |cluster| cluster["state"] == "DONE").await?;
    same("the number of machines", keelson.node_containers().await?.len(), 1)?;
    let name = first.name();
    let expected = [
        &*format!("repairing {name}: nothing was heard for 1m"),
        &format!("keeping {name} after all: the host answers again"),
        &format!("destroyed {name}: pool compute has more nodes than are wanted"),
    ];
    eventually("the events are there", async || contains(&keelson.events().await?, &expected)).await
}

/// Drops all of the node's packets, so that it keeps its address and its processes.
/// A StatefulSet with a claim of the default class, which then has data on `node`.
async fn start_database(cluster: &Cluster, node: &Node) -> Result<()> {
    let mut pod = pod_spec("exec sleep 9999");
    pod["containers"][0]["volumeMounts"] = json!([{"name": "data", "mountPath": "/data"}]);
    pod["nodeSelector"] = json!({"kubernetes.io/hostname": node.name()});
    let labels = json!({"app": "db"});
    let claim = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    let spec = json!({
        "selector": {"matchLabels": labels},
        "template": {"metadata": {"labels": labels}, "spec": pod},
        "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": claim}],
    });
    let database = json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": {"name": "db"}, "spec": spec});
    cluster.apply(&[database]).await?;
    cluster.run(&["rollout", "status", "statefulset/db", "--timeout=3m"]).await?;
    cluster.run(&["exec", "db-0", "--", "sh", "-c", "echo orders > /data/table"]).await.map(drop)
}

async fn check_data(cluster: &Cluster) -> Result<()> {
    let read = async || same("the data", cluster.run(&["exec", "db-0", "--", "cat", "/data/table"]).await?, "orders");
    eventually("the database has its data", read).await
}
