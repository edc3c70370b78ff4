//! Faults show in the status and in events, harm nothing, and need no step but their correction.

use anyhow::Result;
use serde_json::json;

use crate::{
    checks::{contains, eventually, same, step},
    installation::Installation,
    manifest::Manifest,
};

pub async fn run(keelson: &Installation) -> Result<()> {
    keelson.up(None).await?;
    // The webhook would refuse these at once, and the operator must hold without it.
    keelson.kubectl(&["delete", "validatingwebhookconfiguration/claudie-webhook"]).text().await?;
    let (manifest, mut secret) = Manifest::example()?;
    let mut manifest = manifest.with_workers(0);
    let mut invalid = manifest.clone();
    invalid.cluster()["pools"]["control"] = json!(["contrl"]);

    step("an invalid manifest builds nothing");
    eventually("the webhook is gone", async || keelson.apply(&invalid.0).await).await?;
    expect_error(keelson, "ProvisioningFailed ValidatingInputManifest", "spec.kubernetes.clusters[0].pools.control[0]")
        .await?;

    step("nor does one whose Secret is missing, or lacks a key");
    keelson.apply(&manifest.0).await?;
    expect_error(
        keelson,
        "SecretNotFound FetchingSecrets",
        "spec.providers[0].secretRef = claudie/docker: the Secret does not exist",
    )
    .await?;
    let keys = std::mem::replace(&mut secret["stringData"], json!({"hots": "unix:///var/run/docker.sock"}));
    keelson.apply(&secret).await?;
    expect_error(
        keelson,
        "ProvisioningFailed FetchingSecrets",
        "spec.providers[0].secretRef = claudie/docker: the Secret's key host",
    )
    .await?;
    same("the records", keelson.records().await?.len(), 0)?;
    same("the containers", keelson.node_containers().await?.len(), 0)?;

    step("a machine that cannot be made says why, and a corrected manifest supersedes it");
    // No image can have this name, so the engine asks no registry for it.
    let image = std::mem::replace(&mut manifest.control()["image"], json!("MISTYPED"));
    keelson.apply(&manifest.0).await?;
    eventually("the edit is seen", async || {
        same("the generation", keelson.status().await?["observedGeneration"].as_i64(), Some(3))
    })
    .await?;
    secret["stringData"] = keys;
    keelson.apply(&secret).await?;
    expect_error(keelson, "ProvisioningFailed WorkflowFailed cluster local", "MISTYPED").await?;
    manifest.control()["image"] = image;
    keelson.apply_and_wait(&manifest).await?;
    let containers = keelson.node_containers().await?;
    same("the number of containers", containers.len(), 1)?;

    step("an invalid edit of a running cluster destroys nothing");
    let tasks = eventually("the first snapshot is taken", async || {
        let tasks = keelson.keelson(&["logs", "local"]).text().await?;
        contains(&tasks, &["snapshot the cluster"]).map(|()| tasks)
    })
    .await?;
    invalid.cluster()["pools"]["control"] = json!(["control"]);
    invalid.cluster()["name"] = json!("renamed");
    invalid.cluster()["version"] = json!("1.99.0");
    keelson.apply(&invalid.0).await?;
    expect_error(keelson, "ProvisioningFailed ValidatingInputManifest", "spec.kubernetes.clusters[0].version").await?;
    keelson.cluster().await?.ready_nodes::<1>().await?;
    keelson.apply_and_wait(&manifest).await?;
    same("the containers", keelson.node_containers().await?, containers)?;
    same("the tasks", keelson.keelson(&["logs", "local"]).text().await?, tasks)?;

    step("deletion works after the Secret is gone");
    keelson.kubectl(&["delete", "secret/docker", "inputmanifest/local", "--timeout=5m"]).text().await?;
    same("the containers", keelson.node_containers().await?.len(), 0)?;
    same("the state objects", keelson.state_objects().await?.len(), 0)
}

async fn expect_error(keelson: &Installation, event: &str, cause: &str) -> Result<()> {
    eventually(&format!("the status and an event show {cause}"), async || {
        let status = keelson.status().await?;
        let ready = &status["conditions"][1];
        same(
            "the state",
            json!([status["state"], ready["type"], ready["status"]]),
            json!(["ERROR", "Ready", "False"]),
        )?;
        contains(ready["message"].as_str().unwrap_or_default(), &[cause])?;
        let events = keelson.events().await?;
        contains(
            events.lines().find(|line| line.contains(cause)).unwrap_or(&events),
            &[&format!("Warning {event}"), cause],
        )
    })
    .await
}
