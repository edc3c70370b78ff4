//! Keelson's own state is put back to an earlier time, or is about to be discarded.

use anyhow::{Context, Result};
use keelson_local_stack::docker;
use mongodb::bson::{Document, doc};
use serde_json::json;

use crate::{
    checks::{contains, eventually, same, step},
    installation::{Installation, answer},
    manifest::Manifest,
};

const COLLECTIONS: [&str; 2] = ["manifests", "clusters"];

pub async fn run(keelson: &Installation) -> Result<()> {
    let (manifest, engine) = Manifest::example()?;
    let manifest = manifest.with_workers(0);
    keelson.up(None).await?;
    keelson.apply(&engine).await?;
    keelson.apply_and_wait(&manifest).await?;
    let dump = dump(keelson).await?;
    restore_etcd(keelson, &manifest).await?;

    step("a dump from before the cluster was rebuilt is noticed, and the quoted command brings the live one back");
    keelson.apply_and_wait(&manifest).await?;
    let (machines, kubeconfig) = (keelson.machine_ids().await?, keelson.output("kubeconfig").await?);
    let database = keelson.database().await?;
    for (name, document) in COLLECTIONS.into_iter().zip(dump) {
        database.collection(name).replace_one(doc! {}, document).await?;
    }
    // Any edit makes the operator look at once.
    keelson.kubectl(&["annotate", "inputmanifest/local", "dump=restored"]).text().await?;
    let advice = keelson.await_reason("RecordLost", &["MongoDB has no record of it"]).await?;
    keelson.follow_advice(&advice, "recover.keelson.io").await?;
    keelson.wait_until_ready().await?;
    same("the machines", keelson.machine_ids().await?, &*machines)?;
    same("the kubeconfig", keelson.output("kubeconfig").await?, &*kubeconfig)?;

    keep_outside_keys(keelson).await
}

async fn dump(keelson: &Installation) -> Result<Vec<Document>> {
    let (database, mut documents) = (keelson.database().await?, Vec::new());
    for name in COLLECTIONS {
        documents.push(database.collection(name).find_one(doc! {}).await?.context("there is no record")?);
    }
    Ok(documents)
}

async fn restore_etcd(keelson: &Installation, manifest: &Manifest) -> Result<()> {
    let labelled = |edit: &str| {
        let mut manifest = manifest.clone();
        manifest.control()["labels"] = json!({"edit": edit});
        manifest
    };
    let label = async || {
        let [node] = keelson.cluster().await?.ready_nodes().await?;
        anyhow::Ok(node.label("edit").unwrap_or_default().to_owned())
    };
    step("after the management cluster's etcd is restored, the status says that the object is behind");
    with_etcd_stopped(keelson, "cp -a member copy").await?;
    for edit in ["first", "second", "third", "fourth"] {
        keelson.apply(&labelled(edit).0).await?;
    }
    keelson.wait_until_ready().await?;
    with_etcd_stopped(keelson, "rm -r member; mv copy member").await?;
    keelson.await_reason("ManifestBehind", &["older than the spec in force"]).await?;
    same("the label", label().await?, "fourth")?;

    step("the next edit counts, and so does a deletion");
    keelson.apply_and_wait(&labelled("fifth")).await?;
    same("the label", label().await?, "fifth")?;
    keelson.kubectl(&["delete", "inputmanifest/local", "--timeout=5m"]).text().await?;
    same("the containers", keelson.node_containers().await?.len(), 0)
}

/// Runs a script in etcd's data folder.
async fn with_etcd_stopped(keelson: &Installation, script: &str) -> Result<()> {
    let (etcd, apiserver) = (keelson.stack.container("etcd").await?, keelson.stack.container("apiserver").await?);
    let image = docker::command(["inspect", "--format={{.Image}}", &etcd]).text().await?;
    docker::command(["kill", &apiserver]).text().await?;
    docker::command(["stop", &etcd]).text().await?;
    let beside = ["run", "--rm", "--network=none", "--workdir=/data", "--volumes-from", &etcd, &image];
    docker::command(beside).args(["bash", "-ec", script]).text().await?;
    docker::command(["start", &etcd, &apiserver]).text().await?;
    await_api_server(keelson).await
}

async fn await_api_server(keelson: &Installation) -> Result<()> {
    let is_ready = async || keelson.kubectl(&["get", "--raw=/readyz"]).text().await;
    eventually("the API server is ready", is_ready).await.map(drop)
}

async fn keep_outside_keys(keelson: &Installation) -> Result<()> {
    let refusal = async |words: &[&str]| {
        let down = answer(keelson.keelson(&["down"])).await?;
        same("the exit code", down.code, Some(1))?;
        contains(&down.text, words)?;
        contains(&down.text, &["nothing was removed", "--abandon"])?;
        same("the nodes", keelson.node_containers().await?.len(), 1)
    };
    step("keelson down needs --abandon when the stack does not answer");
    let apiserver = keelson.stack.container("apiserver").await?;
    docker::command(["kill", &apiserver]).text().await?;
    refusal(&["the stack does not say"]).await?;
    docker::command(["start", &apiserver]).text().await?;
    await_api_server(keelson).await?;

    step("and, with no terminal, when it has the keys of a host outside it");
    let secret = json!({"name": "rack", "namespace": "claudie"});
    let key = keelson_pki::ssh_key()?.private;
    let secret_object =
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": secret, "stringData": {"privatekey": key}});
    let spec = json!({
        "nodePools": {"static": [{"name": "rack", "nodes": [{"endpoint": "rack.invalid", "secretRef": secret}]}]},
        "kubernetes": {"clusters": [{"name": "rack", "version": "1.34", "network": "10.78.0.0/24", "pools": {"control": ["rack"]}}]},
    });
    let rack = json!({"apiVersion": "claudie.io/v1beta1", "kind": "InputManifest", "metadata": {"name": "rack"}, "spec": spec});
    keelson.apply(&secret_object).await?;
    // There is no such host, so no worker may look for it.
    docker::command(["stop", &keelson.stack.container("ansibler").await?]).text().await?;
    keelson.apply(&rack).await?;
    keelson.kubectl(&["wait", "--for=condition=Accepted", "inputmanifest/rack", "--timeout=3m"]).text().await?;
    refusal(&["machines outside the stack, which would stay running: claudie/rack/rack\n"]).await?;

    step("a stack with only its own containers is removed unasked");
    keelson.kubectl(&["delete", "inputmanifest/rack", "--timeout=3m"]).text().await?;
    keelson.keelson(&["down"]).text().await?;
    same("the nodes", keelson.node_containers().await?.len(), 0)
}
