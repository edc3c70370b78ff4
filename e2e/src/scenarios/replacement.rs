//! A blocked drain can be called off, and a change of machine fields replaces nodes, control nodes too.

use anyhow::{Result, ensure};
use serde_json::json;

use crate::{
    checks::{contains, eventually, same, step},
    etcd,
    installation::Installation,
    manifest::Manifest,
};

pub async fn run(keelson: &Installation) -> Result<()> {
    let (manifest, secret) = Manifest::example()?;
    let mut manifest = manifest.with_workers(1);
    keelson.up(Some(&format!("{secret}\n---\n{}", manifest.0))).await?;
    let cluster = keelson.cluster().await?;
    let [control, worker] = cluster.ready_nodes().await?;
    cluster.start_workload(&worker).await?;

    step("a disruption budget holds a drain up, and reverting the manifest keeps the node");
    cluster.run(&["create", "poddisruptionbudget", "work", "--selector=app=work", "--min-available=1"]).await?;
    keelson.apply(&manifest.clone().with_workers(0).0).await?;
    let status = async || {
        contains(&keelson.keelson(&["status"]).text().await?, &["Retiring", "pod default/work-", "disruption budget"])
    };
    eventually("the status names the pod", status).await?;
    keelson.apply_and_wait(&manifest).await?;
    let [_, kept] = cluster.ready_nodes().await?;
    same(
        "the worker, and its cordon",
        (kept.name(), kept.0["spec"]["unschedulable"].as_bool()),
        (worker.name(), None),
    )?;
    same("the workload's node", cluster.workload_node().await?, worker.name())?;
    cluster.run(&["delete", "poddisruptionbudget/work"]).await?;

    step("a new size replaces the worker and the only control node, and the cluster's objects stay");
    manifest.control()["machineSpec"] = json!({"cpuCount": 2, "memory": 4});
    manifest.compute()["machineSpec"] = json!({"cpuCount": 2, "memory": 4});
    let plan = keelson.keelson(&["plan", "-f", "-"]).input(manifest.0.to_string()).text().await?;
    contains(&plan, &[control.name(), worker.name(), "machineSpec is set to", "2 to replace"])?;
    keelson.apply_and_wait(&manifest).await?;
    let cluster = keelson.cluster().await?;
    let [new_control, new_worker] = cluster.ready_nodes().await?;
    ensure!(new_control.name() != control.name() && new_worker.name() != worker.name(), "the nodes were not replaced");
    eventually("the workload has moved", async || same("its node", cluster.workload_node().await?, new_worker.name()))
        .await?;
    let containers = keelson.node_containers().await?;
    same("the number of containers", containers.len(), 2)?;
    etcd::check_members(keelson, 1).await?;
    cluster.check_traffic(&new_control, &new_worker).await?;

    step("a drain overrides a budget only where the manifest says so");
    cluster.run(&["create", "poddisruptionbudget", "work", "--selector=app=work", "--min-available=1"]).await?;
    manifest.cluster()["forceDrainAfter"] = json!("5s");
    keelson.apply_and_wait(&manifest.with_workers(0)).await?;
    cluster.ready_nodes::<1>().await.map(drop)
}
