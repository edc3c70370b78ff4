//! Keelson loses its database, then its whole installation, and its cluster loses nothing.

use std::{fs, io};

use anyhow::{Result, ensure};
use flate2::read::GzDecoder;
use keelson_local_stack::docker::{self, Kind};
use serde_json::json;

use crate::{
    checks::{contains, eventually, same, step},
    installation::{Installation, answer},
    manifest::Manifest,
};

const BACKUP: [&str; 3] = ["backup", "--out=keelson.backup", "--passphrase-file=passphrase"];
const RESTORE: [&str; 3] = ["restore", "--filename=keelson.backup", "--passphrase-file=passphrase"];

pub async fn run(keelson: &Installation) -> Result<()> {
    let (manifest, engine) = Manifest::example()?;
    let manifest = manifest.with_workers(0);
    keelson.up(None).await?;
    keelson.apply(&engine).await?;
    refuse_claudies_cluster(keelson, &manifest).await?;
    keelson.apply_and_wait(&manifest).await?;
    let (machines, kubeconfig) = (keelson.machine_ids().await?, keelson.output("kubeconfig").await?);

    step("with MongoDB emptied, Keelson stops, and the command that it names brings the record back");
    keelson.empty_database().await?;
    let advice = advice(keelson, "cluster local-").await?;
    same("the records", keelson.records().await?.len(), 0)?;
    same("the kubeconfig", keelson.output("kubeconfig").await?, &*kubeconfig)?;
    keelson.follow_advice(&advice, "recover.keelson.io").await?;
    keelson.wait_until_ready().await?;
    same("the machines", keelson.machine_ids().await?, &*machines)?;

    step("a backup shows nothing, and opens only with its passphrase");
    fs::write(keelson.folder.path().join("passphrase"), "correct horse battery\r\n")?;
    eprintln!("      {}", keelson.keelson(&BACKUP).text().await?);
    let backup = fs::read(keelson.folder.path().join("keelson.backup"))?;
    let has_gzip = (0..backup.len()).any(|start| io::read_to_string(GzDecoder::new(&backup[start..])).is_ok());
    ensure!(!has_gzip && !String::from_utf8_lossy(&backup).contains("docker.sock"), "the backup is not encrypted");
    let wrong = keelson.keelson(&RESTORE[..2]).env("KEELSON_BACKUP_PASSPHRASE", "wrong horse battery");
    contains(&answer(wrong).await?.text, &["the passphrase is wrong"])?;
    same(
        "the Secrets of the transfer",
        keelson.kubectl(&["get", "secrets", "-l=keelson.io/transfer", "-o=name"]).text().await?,
        "",
    )?;

    step("it brings back a tofu state that the bucket has lost");
    keelson.empty_bucket().await?;
    keelson.keelson(&RESTORE).text().await?;
    ensure!(keelson.state_objects().await?.iter().any(|object| object.contains("encrypted_data")), "there is no state");

    step("the installation is destroyed, and a new one with other keys is restored from the backup");
    docker::remove_labelled(Kind::Container, &keelson.stack.label()).await?;
    docker::remove_labelled(Kind::Volume, &keelson.stack.label()).await?;
    fs::remove_dir_all(keelson.folder.path().join(".keelson"))?;
    keelson.up(None).await?;
    same(
        "what the new installation has",
        (keelson.records().await?.len(), keelson.state_objects().await?.len()),
        (0, 0),
    )?;
    for _ in 0..2 {
        eprintln!("      {}", keelson.keelson(&RESTORE).text().await?);
    }
    keelson.wait_until_ready().await?;

    step("the first plan there is empty, and the cluster can be changed and deleted");
    let plan =
        answer(keelson.keelson(&["plan", "-f", "-", "--detailed-exitcode"]).input(manifest.0.to_string())).await?;
    ensure!(plan.code == Some(0), "the plan is not empty:\n{}", plan.text);
    same("the kubeconfig", keelson.output("kubeconfig").await?, &*kubeconfig)?;
    keelson.apply_and_wait(&manifest.with_workers(1)).await?;
    contains(&keelson.machine_ids().await?, &[&machines])?;
    keelson.cluster().await?.ready_nodes::<2>().await?;
    keelson.kubectl(&["delete", "inputmanifest/local"]).text().await?;
    same(
        "the nodes and objects",
        (keelson.node_containers().await?.len(), keelson.state_objects().await?.len()),
        (0, 0),
    )
}

async fn refuse_claudies_cluster(keelson: &Installation, manifest: &Manifest) -> Result<()> {
    step("a cluster that Claudie's output Secret shows is not built until the user says that it is gone");
    let labels = json!({
        "claudie.io/project": "claudie-local", "claudie.io/cluster": "local",
        "claudie.io/cluster-id": "local-abc1234", "claudie.io/output": "kubeconfig",
    });
    let metadata = json!({"name": "local-abc1234-kubeconfig", "namespace": "default", "labels": labels});
    keelson.apply(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata})).await?;
    keelson.apply(&manifest.0).await?;
    let advice = advice(keelson, "Claudie's status or output Secrets show that cluster local-abc1234 exists").await?;
    same("the records and nodes", (keelson.records().await?.len(), keelson.node_containers().await?.len()), (0, 0))?;
    keelson.follow_advice(&advice, "abandon.keelson.io").await
}

async fn advice(keelson: &Installation, part: &str) -> Result<String> {
    // Any edit makes the operator look at once.
    keelson.kubectl(&["annotate", "--overwrite", "inputmanifest/local", &format!("looked-for={part}")]).text().await?;
    let message = r#"-o=jsonpath={.status.conditions[?(@.reason=="RecordLost")].message}"#;
    let advice = eventually("Keelson stops", async || {
        let advice = keelson.kubectl(&["get", "inputmanifest/local", message]).text().await?;
        contains(&advice, &[part, "nothing is built or deleted"]).map(|()| advice)
    });
    let advice = advice.await?;
    contains(&answer(keelson.keelson(&["status"])).await?.text, &[part])?;
    Ok(advice)
}
