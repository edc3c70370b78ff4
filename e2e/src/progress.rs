//! Follows a cluster through the manifest's status.

use std::{
    collections::BTreeSet,
    time::{Duration, Instant, SystemTime},
};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::{
    checks::{TIMEOUT, eventually},
    installation::Installation,
    manifest::Manifest,
};

/// A list in the status of the cluster `local`.
async fn list(keelson: &Installation, name: &str) -> Result<Vec<Value>> {
    Ok(keelson.status().await?["clusters"]["local"][name].as_array().cloned().unwrap_or_default())
}

/// Each wait as a line, with its subject first.
pub async fn waits(keelson: &Installation) -> Result<Vec<String>> {
    let line = |wait: &Value| ["subject", "blocker"].map(|key| wait[key].as_str().unwrap_or_default()).join(": ");
    Ok(list(keelson, "waits").await?.iter().map(line).collect())
}

/// Returns once a single wait has all of `parts`.
pub async fn wait_with(keelson: &Installation, parts: &[&str]) -> Result<String> {
    eventually(&format!("a wait names {parts:?}"), async || {
        let waits = waits(keelson).await?;
        let found = waits.iter().find(|wait| parts.iter().all(|part| wait.contains(part)));
        found.cloned().with_context(|| format!("the waits are {waits:#?}"))
    })
    .await
}

pub async fn node_is_ready(keelson: &Installation, name: &str) -> Result<()> {
    eventually(&format!("{name} is ready"), async || {
        let nodes = list(keelson, "nodes").await?;
        ensure!(nodes.iter().any(|node| node["name"] == name && node["stage"] == "Ready"), "{}", json!(nodes));
        Ok(())
    })
    .await
}

/// Makes a harmless edit, since a new spec ends the pause before the next attempt.
pub async fn retry_now(keelson: &Installation, manifest: &mut Manifest) -> Result<()> {
    let now = SystemTime::UNIX_EPOCH.elapsed()?.as_millis().to_string();
    manifest.static_pool(0)["annotations"] = json!({"retried": now});
    keelson.apply(&manifest.0).await
}

/// For changes that take longer than one `eventually`. It prints each new state, and fails once none has come for that long.
pub async fn follow(keelson: &Installation, mut is_done: impl FnMut(&Value) -> bool) -> Result<()> {
    let mut seen = BTreeSet::new();
    let mut news_at = Instant::now();
    loop {
        let manifest = keelson.get(&["inputmanifest/local"]).await?;
        let (status, cluster) = (&manifest["status"], &manifest["status"]["clusters"]["local"]);
        if status["observedGeneration"] == manifest["metadata"]["generation"] && is_done(cluster) {
            return Ok(());
        }
        for line in
            cluster["message"].as_str().unwrap_or_default().lines().filter(|line| seen.insert((*line).to_owned()))
        {
            eprintln!("      {line:.200}");
            news_at = Instant::now();
        }
        ensure!(news_at.elapsed() < 2 * TIMEOUT, "the cluster makes no progress: {}", cluster["message"]);
        tokio::time::sleep(Duration::from_secs(3)).await;
    }
}

pub async fn apply_and_follow(keelson: &Installation, manifest: &Manifest) -> Result<()> {
    keelson.apply(&manifest.0).await?;
    follow(keelson, |cluster| cluster["state"] == "DONE").await
}
