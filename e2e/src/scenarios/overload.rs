//! A manager with far too little CPU for its load gets slower, but does not jam.

use std::{thread::available_parallelism, time::Instant};

use anyhow::{Context, Result, ensure};
use keelson_local_stack::docker;
use serde_json::{Value, json};

use crate::{
    checks::{eventually, same, step},
    cluster::Cluster,
    installation::Installation,
    manifest::Manifest,
};

const BUNDLES: usize = 15;
const SHARE_OF_A_CORE: &str = "0.02";
/// Each Bundle has one ConfigMap, with this label.
const LABEL: &str = "overload";

pub async fn run(keelson: &Installation) -> Result<()> {
    let (manifest, engine) = Manifest::example()?;
    keelson.up(None).await?;
    keelson.apply(&engine).await?;
    keelson.apply_and_wait(&manifest.with_workers(0)).await?;
    let (cluster, manager) = (keelson.cluster().await?, keelson.stack.container("manager").await?);
    let limit = async |cpus: &str| docker::command(["update", "--cpus", cpus, &manager]).text().await;

    step(&format!("{BUNDLES} Bundles are checked for drift every 10 s"));
    keelson.apply(&bundles("first")).await?;
    await_rollout(keelson, &cluster, "first").await?;

    step(&format!("with {SHARE_OF_A_CORE} of a core for the manager, an edit of every Bundle is rolled out"));
    limit(SHARE_OF_A_CORE).await?;
    keelson.apply(&bundles("second")).await?;
    await_config_maps(&cluster, "second").await?;

    step("and drift is still corrected");
    cluster.run(&["delete", "configmaps", "--namespace=default", "--selector", LABEL]).await?;
    await_config_maps(&cluster, "second").await?;

    step("the backlog clears once the limit is lifted");
    keelson.apply(&bundles("third")).await?;
    limit(&available_parallelism()?.to_string()).await?;
    await_rollout(keelson, &cluster, "third").await?;
    keelson.wait_until_ready().await?;
    eventually("no task waits for kuber", async || {
        let metrics = keelson.metrics("manager").await?;
        let depth = metrics.lines().find_map(|line| line.strip_prefix(r#"keelson_queue_depth{worker="kuber"} "#));
        same("the depth of the queue", depth, Some("0"))
    })
    .await?;
    report_losses(keelson).await
}

fn bundles(edit: &str) -> Value {
    let bundle = |number| {
        let name = format!("load-{number}");
        let metadata = json!({"name": name, "labels": {LABEL: "true"}});
        let object = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"edit": edit}});
        let spec = json!({
            "source": {"inline": object.to_string()},
            "namespace": "default",
            "clusterSelector": {},
            "interval": "10s",
        });
        json!({"apiVersion": "keelson.io/v1alpha1", "kind": "Bundle", "metadata": {"name": name}, "spec": spec})
    };
    json!({"apiVersion": "v1", "kind": "List", "items": Vec::from_iter((0..BUNDLES).map(bundle))})
}

/// Waits until the cluster has this edit of every Bundle. It may take any time, as long as one follows another.
async fn await_config_maps(cluster: &Cluster, edit: &str) -> Result<()> {
    let (started, mut delivered) = (Instant::now(), 0);
    let list = ["get", "configmaps", "--namespace=default", "--selector", LABEL, "-o=jsonpath={..data.edit}"];
    while delivered < BUNDLES {
        delivered = eventually(&format!("more than {delivered} ConfigMaps have the {edit} edit"), async || {
            let count = cluster.run(&list).await?.matches(edit).count();
            ensure!(count > delivered, "no task finishes");
            Ok(count)
        })
        .await?;
    }
    step(&format!("  it took {} s", started.elapsed().as_secs()));
    Ok(())
}

/// As [`await_config_maps`], and until every Bundle's status says so.
async fn await_rollout(keelson: &Installation, cluster: &Cluster, edit: &str) -> Result<()> {
    await_config_maps(cluster, edit).await?;
    eventually(&format!("every Bundle is ready with the {edit} edit"), async || {
        let listed = keelson.get(&["bundles"]).await?;
        let ready = listed["items"].as_array().context("there are no Bundles")?.iter().filter(|bundle| {
            let status = &bundle["status"];
            status["state"] == "Ready" && status["observedGeneration"] == bundle["metadata"]["generation"]
        });
        same("the ready Bundles", ready.count(), BUNDLES)
    })
    .await
}

/// These figures depend on the machine, so they are shown and not checked.
async fn report_losses(keelson: &Installation) -> Result<()> {
    let log = docker::command(["logs", &keelson.stack.container("kuber").await?]).output().await?;
    let log = String::from_utf8([log.stdout, log.stderr].concat())?;
    let [claims, leases] = ["cannot claim the task", "the lease is lost"].map(|line| log.matches(line).count());
    step(&format!("  kuber gave up {claims} claims and lost {leases} leases"));
    Ok(())
}
