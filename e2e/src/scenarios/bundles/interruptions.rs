//! A worker is killed or frozen while Helm waits for a hook, and hooks that never end hold up nothing else.

use std::{fs, time::Duration};

use anyhow::Result;
use keelson_local_stack::docker;
use serde_json::json;

use super::{
    case::{Case, config_map, hook, job},
    releases::templates,
    rig::Rig,
};
use crate::checks::{TIMEOUT, same, step};

pub async fn play(rig: &Rig<'_>) -> Result<()> {
    rig.keelson.kubectl(&["delete", "bundles", "--all", "--timeout=5m"]).text().await?;
    let case = Case { rig, name: "interrupted" };
    let migration = hook("pre-install,pre-upgrade", job("migrate-{{ .Values.round }}", "sleep {{ .Values.seconds }}"));
    case.offer_chart(&templates(&[&migration, &config_map("settings", json!({"round": "{{ .Values.round }}"}))]), &[])
        .await?;
    kill(&case).await?;
    freeze(&case).await?;
    crowd(&case).await
}

/// Returns the uid of the hook's Job, once that runs.
async fn start(case: &Case<'_>, round: u32, seconds: u32) -> Result<String> {
    let job = format!("job/migrate-{round}");
    case.give_from_git("chart", json!({"values": {"round": round, "seconds": seconds}})).await?;
    case.gets(&job, ".status.active", "1").await?;
    case.uid(&job).await
}

async fn kill(case: &Case<'_>) -> Result<()> {
    step("a release that a killed worker left pending goes on, and its hook runs only once");
    let (uid, worker) = (start(case, 1, 45).await?, case.rig.keelson.stack.container("kuber").await?);
    docker::command(["kill", &worker]).text().await?;
    case.is_listed_as("1 pending-install").await?;
    docker::command(["start", &worker]).text().await?;
    case.is_ready().await?;
    case.is_listed_as("2 deployed").await?;
    case.has("job/migrate-1", ".status.succeeded", "1").await?;
    case.is_still("job/migrate-1", &uid).await
}

async fn freeze(case: &Case<'_>) -> Result<()> {
    step("a worker that thaws after its task has gone to another changes nothing");
    let stack = &case.rig.keelson.stack;
    let worker = stack.container("kuber").await?;
    start(case, 2, 15).await?;
    docker::command(["pause", &worker]).text().await?;
    let another = stack.compose().await?.args(["run", "--detach", "--no-deps", "--rm", "kuber"]).deadline(TIMEOUT);
    let another = another.text().await?;
    case.deploy_chart(json!({"round": 3, "seconds": 0})).await?;
    let versions = ["get", "secrets,configmaps", "-o=jsonpath={.items[*].metadata.resourceVersion}"];
    let before = case.kubectl(&versions).await?;
    docker::command(["unpause", &worker]).text().await?;
    // Its Helm would now see that the hook has ended, and apply the older values.
    tokio::time::sleep(Duration::from_secs(5)).await;
    case.outlast_a_check().await?;
    same("the versions of the objects and of Helm's records", case.kubectl(&versions).await?, before)?;
    case.has("configmap/settings", ".data.round", "3").await?;
    docker::command(["stop", &another]).text().await.map(drop)
}

async fn crowd(case: &Case<'_>) -> Result<()> {
    step("hooks that never end take no slot from other work");
    let (keelson, file) = (case.rig.keelson, case.rig.keelson.folder.path().join(".env"));
    fs::write(&file, fs::read_to_string(&file)? + "KUBER_CONCURRENT_TASKS=2\n")?;
    keelson.up(None).await?;
    let stuck = ["stuck-1", "stuck-2", "stuck-3"].map(|name| Case { name, ..*case });
    for one in &stuck {
        one.offer_chart(&hook("pre-install", job("endless", "sleep 99999")).to_string(), &[]).await?;
        one.give_from_git("chart", json!({"timeout": "1h"})).await?;
        one.gets("job/endless", ".status.active", "1").await?;
    }
    case.deploy_chart(json!({"round": 4, "seconds": 0})).await?;
    stuck[0].delete().await
}
