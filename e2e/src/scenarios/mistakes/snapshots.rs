//! What is listed as a snapshot or written as a backup can be restored, and snapshots outlast their cluster.

use std::{fs, os::unix::fs::PermissionsExt};

use anyhow::{Context, Result, ensure};
use keelson_local_stack::{Process, docker, images};
use serde_json::{Value, json};

use crate::{
    checks::{contains, eventually, same, step},
    etcd::control_containers,
    installation::{Installation, answer, on_node},
    manifest::Manifest,
    progress::{follow, wait_with},
};

const NOISE: &str = r#"printf 'Welcome to the rack'; trap 'echo ::fact checksum goodbye' EXIT"#;
/// Flips bytes in each snapshot once it is saved, as a failing disk would.
const BAD_DISK: &str = r#"mkdir -p /opt/keelson/etcd; cd /opt/keelson/etcd
cat >etcdctl <<'END'
#!/bin/bash
/usr/bin/etcdctl "$@" || exit
[[ $* != *'snapshot save'* ]] || printf damaged | dd status=none conv=notrunc bs=1 seek=4000 of="${!#}"
END
chmod +x etcdctl"#;

pub async fn run(keelson: &Installation) -> Result<()> {
    let (manifest, secret) = Manifest::example()?;
    let mut manifest = manifest.with_workers(0);
    manifest.cluster()["etcdSnapshots"] = json!({"keep": 2});
    keelson.up(Some(&format!("{secret}\n---\n{}", manifest.0))).await?;
    let control = control_containers(keelson).await?.swap_remove(0);
    let id = keelson.status().await?["clusters"]["local"]["id"].as_str().context("it has no id")?.to_owned();

    step("a new cluster has a snapshot at once");
    let first = eventually("it is listed", async || listed(keelson).await?.pop().context("there is none")).await?;

    step("a snapshot that is taken and restored through a noisy login is whole");
    on_node(&control, &format!("cat >/root/.bashrc <<'END'\n{NOISE}\nEND")).await?;
    let cluster = keelson.cluster().await?;
    cluster.run(&["create", "configmap", "earlier"]).await?;
    let noisy = keelson.keelson(&["etcd", "snapshot", "local"]).text().await?;
    cluster.run(&["create", "configmap", "later"]).await?;
    keelson.keelson(&["etcd", "restore", "local", &noisy, "--yes"]).text().await?;
    follow(keelson, |cluster| cluster["state"] == "DONE").await?;
    let names = cluster.run(&["get", "configmaps", "-o=name"]).await?;
    same("the earlier and the later write", (names.contains("earlier"), names.contains("later")), (true, false))?;

    step("a snapshot that the host damages is not listed, and no older one goes for it");
    on_node(&control, BAD_DISK).await?;
    let request = format!("snapshot.keelson.io/{id}={}", jiff::Timestamp::now());
    keelson.kubectl(&["annotate", "--overwrite", "inputmanifest/local", &request]).text().await?;
    wait_with(keelson, &["cannot save a snapshot", "check the host's disk"]).await?;
    same("the snapshots", listed(keelson).await?, [&*first, &noisy])?;
    on_node(&control, "rm /opt/keelson/etcd/etcdctl").await?;
    let newest = keelson.keelson(&["etcd", "snapshot", "local"]).text().await?;

    lose_a_snapshot(keelson, &id, &newest).await?;
    refuse_incomplete_backups(keelson, &id).await?;

    step("a deletion takes a last snapshot, which stays, and so do the keys");
    // Random, so that the snapshot has several parts.
    for index in 0..20 {
        let data = json!({"random": keelson_pki::random_hex(480_000)?});
        let map = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": format!("bulk-{index}")}, "data": data});
        cluster.kubectl(&["create", "-f", "-"]).input(map.to_string()).text().await?;
    }
    cluster.run(&["create", "configmap", "last-words"]).await?;
    let authority = on_node(&control, "cat /etc/kubernetes/pki/{ca.key,sa.key,etcd/ca.crt}").await?;
    keelson.kubectl(&["delete", "inputmanifest/local", "--timeout=5m"]).text().await?;
    same("the nodes and records", (keelson.node_containers().await?.len(), keelson.records().await?.len()), (0, 0))?;
    contains(&keelson.keelson(&["etcd", "list"]).text().await?, &[&id, "deleted; kept until"])?;
    check_export(keelson, &authority).await?;

    step("a purge asks first, and leaves nothing");
    refused(keelson.keelson(&["etcd", "purge", "local"]), &[&id, "--yes"]).await?;
    ensure!(listed(keelson).await?.len() > 1, "the snapshots from before the deletion are gone");
    keelson.keelson(&["etcd", "purge", "local", "--yes"]).text().await?;
    same("the objects in the bucket", keelson.bucket().await?.keys("").await?, [""; 0])?;
    refused(keelson.keelson(&["etcd", "list", "local"]), &["has no cluster"]).await
}

async fn lose_a_snapshot(keelson: &Installation, id: &str, name: &str) -> Result<()> {
    step("a snapshot that the bucket has lost is neither listed nor restored, also for a user who may only read");
    let (bucket, key) = (keelson.bucket().await?, format!("claudie/local/{id}/etcd/{name}/00000"));
    let reader = reader(keelson).await?;
    let read = async || keelson.keelson(&["etcd", "list", "local", "--kubeconfig", &reader]).text().await;
    contains(&read().await?, &[name])?;
    bucket.delete(&key).await?;
    eventually("the manager notices by itself", async || same("it is listed", read().await?.contains(name), false))
        .await?;
    ensure!(!listed(keelson).await?.iter().any(|known| known == name), "{name} is still listed");
    refused(keelson.keelson(&["etcd", "restore", "local", name, "--yes"]), &["there is no snapshot"]).await?;
    let export = keelson.keelson(&["etcd", "export", "local", "--out=stolen.db", "--kubeconfig", &reader]);
    refused(export, &["cannot write a Secret", "forbidden"]).await
}

/// Returns the kubeconfig of a user who may read manifests and reports, and nothing else.
async fn reader(keelson: &Installation) -> Result<String> {
    let role = ["create", "role", "reader", "--verb=get,list", "--resource=inputmanifests,configmaps"];
    keelson.kubectl(&role).text().await?;
    keelson.kubectl(&["create", "rolebinding", "reader", "--role=reader", "--user=reader"]).text().await?;
    let mut config: Value =
        serde_json::from_str(&keelson.kubectl(&["config", "view", "--flatten", "-o=json"]).text().await?)?;
    config["users"][0]["user"]["as"] = json!("reader");
    fs::write(keelson.folder.path().join("reader.json"), config.to_string())?;
    Ok("reader.json".to_owned())
}

async fn refuse_incomplete_backups(keelson: &Installation, id: &str) -> Result<()> {
    step("a backup that would lack a state fails, and writes over no other");
    let command =
        |arguments: &[&str]| keelson.keelson(arguments).env("KEELSON_BACKUP_PASSPHRASE", "correct horse battery");
    command(&["backup", "--out=good.backup"]).text().await?;
    let bucket = keelson.bucket().await?;
    let state = bucket.keys(&format!("claudie/local/{id}/")).await?.into_iter().find(|key| key.ends_with(".json"));
    let state = state.context("the bucket has no state")?;
    bucket.delete(&state).await?;
    refused(command(&["backup", "--out=bad.backup"]), &["the bucket lacks the state", &state]).await?;
    same("bad.backup exists", keelson.folder.path().join("bad.backup").exists(), false)?;
    refused(command(&["backup", "--out=good.backup"]), &["exists"]).await?;
    command(&["restore", "--filename=good.backup"]).text().await?;

    step("nor does one succeed that would lack a cluster whose manifest is gone");
    let mut manifest = keelson.get(&["inputmanifest/local"]).await?;
    let operator = keelson.stack.container("operator").await?;
    docker::command(["stop", &operator]).text().await?;
    keelson.kubectl(&["delete", "validatingwebhookconfigurations", "--all"]).text().await?;
    keelson
        .kubectl(&["patch", "inputmanifest/local", "--type=merge", r#"-p={"metadata":{"finalizers":null}}"#])
        .text()
        .await?;
    keelson.kubectl(&["delete", "inputmanifest/local"]).text().await?;
    docker::command(["start", &operator]).text().await?;
    refused(command(&["backup", "--out=bad.backup"]), &["cluster claudie/local/local has no InputManifest"]).await?;
    manifest["metadata"] = json!({"name": "local", "namespace": "claudie"});
    manifest["status"].take();
    eventually("the manifest is back", async || keelson.apply(&manifest).await).await?;
    keelson.wait_until_ready().await?;
    command(&["backup", "--out=again.backup"]).text().await.map(drop)
}

async fn check_export(keelson: &Installation, authority: &str) -> Result<()> {
    step("etcd's own tool restores the exported file, which has the cluster's last write");
    let export = answer(keelson.keelson(&["etcd", "export", "local", "--out=last.db", "--pki=pki"])).await?;
    contains(&export.text, &["Fetching part 2 of", "Wrote last.db"])?;
    let path = |name: &str| keelson.folder.path().join(name);
    for (name, mode) in [("last.db", 0o600), ("pki", 0o700), ("pki/ca.key", 0o600)] {
        same(&format!("the mode of {name}"), fs::metadata(path(name))?.permissions().mode() & 0o777, mode)?;
    }
    let written: Vec<String> = ["pki/ca.key", "pki/sa.key", "pki/etcd/ca.crt"]
        .iter()
        .map(|name| fs::read_to_string(path(name)))
        .collect::<Result<_, _>>()?;
    ensure!(written.concat().split_whitespace().eq(authority.split_whitespace()), "the keys are not the cluster's");
    let check = "cat >/tmp/db; etcdctl snapshot restore /tmp/db --data-dir /tmp/data; grep -c last-words /tmp/data/member/snap/db";
    let image = images::NODE_IMAGE;
    let restore =
        docker::command(["run", "--rm", "--interactive", "--network=none", "--entrypoint=bash", image, "-ec", check]);
    restore.input(fs::read(path("last.db"))?).text().await?;
    let left = keelson.kubectl(&["get", "secrets", "-l=keelson.io/transfer", "-o=name"]).text().await?;
    same("the Secrets of the transfer", left, "")
}

async fn listed(keelson: &Installation) -> Result<Vec<String>> {
    let list: Value = serde_json::from_str(&keelson.keelson(&["etcd", "list", "local", "-o=json"]).text().await?)?;
    let snapshots = list["snapshots"].as_array().context("there is no list")?;
    Ok(snapshots.iter().filter_map(|snapshot| snapshot["name"].as_str().map(str::to_owned)).collect())
}

async fn refused(command: Process, parts: &[&str]) -> Result<()> {
    let answer = answer(command).await?;
    ensure!(answer.code == Some(1), "the command was not refused:\n{}", answer.text);
    contains(&answer.text, parts)
}
