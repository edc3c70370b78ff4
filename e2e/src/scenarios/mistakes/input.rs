//! What a file says arrives as it was written, a live plan shows all that it does, and a slip in it replaces no node.

use anyhow::Result;
use serde_json::{Value, json};

use crate::{
    checks::{contains, eventually, same, step},
    installation::{Answer, Installation, answer},
    manifest::{EXAMPLE, Manifest},
};

/// Without quotes, it has the form of a number that is too large for a float.
const COMMIT: &str = "4e51729";
const RENAMED: &str = "renaming provider docker would replace every node of pool control";
const NO_SPEC: &str = "the spec is missing or empty";

pub async fn run(keelson: &Installation) -> Result<()> {
    step("a commit hash stays text in a label and in an inline Bundle");
    let file = EXAMPLE
        .replace("count: 2", "count: 0")
        .replace("cell: local", &format!("cell: local\n        labels: {{build: {COMMIT}}}"));
    keelson.up(Some(&file)).await?;
    let mut manifest = Manifest::example()?.0.with_workers(0);
    manifest.control()["labels"] = json!({"build": COMMIT});
    manifest.cluster()["labels"] = json!({"tier": "shop"});
    keelson.apply(&manifest.0).await?;
    let cluster = keelson.cluster().await?;
    let [node] = cluster.ready_nodes().await?;
    same("the label", node.label("build"), Some(COMMIT))?;
    let inline = format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: build}}, data: {{commit: {COMMIT}}}}}");
    keelson.apply(&bundle("shop", &inline)).await?;
    let read = async || cluster.run(&["get", "configmap/build", "-o=jsonpath={.data.commit}"]).await;
    same("the ConfigMap's commit", eventually("the Bundle is applied", read).await?, COMMIT)?;
    refused(apply(keelson, &bundle("shop", "a: b: c")).await?, &["spec.source.inline", "invalid YAML"])?;

    step("a live plan shows the Bundle that an edit would withdraw, and the cluster that a rename would lose");
    let unchanged = [&manifest.0, &bundle("shop", &inline)];
    eventually("the plan is empty", async || contains(&plan(keelson, &unchanged).await?.text, &["No changes."]))
        .await?;
    let withdrawal = ["Cluster local of manifest local", "bundle/app", "no longer selects the cluster", "is denied"];
    refused(plan(keelson, &[&bundle("lab", &inline)]).await?, &withdrawal)?;
    let mut relabelled = manifest.clone();
    relabelled.cluster()["labels"] = json!({"tier": "lab"});
    refused(plan(keelson, &[&relabelled.0]).await?, &withdrawal)?;
    let mut successor = manifest.clone();
    successor.0["metadata"]["name"] = json!("next");
    refused(plan(keelson, &[&successor.0]).await?, &["if local was renamed to next", "is denied"])?;

    step("a zone on docker only labels the node");
    let containers = keelson.node_containers().await?;
    manifest.control()["providerSpec"]["zone"] = json!("b");
    contains(&plan(keelson, &[&manifest.0]).await?.text, &["1 to update, 0 to replace, 0 to destroy"])?;
    keelson.apply_and_wait(&manifest).await?;
    eventually("the node has the zone", async || {
        let [relabelled] = cluster.ready_nodes().await?;
        same("the node", (relabelled.name(), relabelled.label("topology.kubernetes.io/zone")), (node.name(), Some("b")))
    })
    .await?;

    step("the plan and the webhook refuse a renamed provider and a missing spec");
    let mut renamed = manifest.clone();
    renamed.0["spec"]["providers"][0]["name"] = json!("engine");
    renamed.control()["providerSpec"]["name"] = json!("engine");
    renamed.compute()["providerSpec"]["name"] = json!("engine");
    let mut cut_off = manifest.0.clone();
    cut_off.as_object_mut().and_then(|object| object.remove("spec"));
    let slips = [(&renamed.0, RENAMED), (&cut_off, NO_SPEC)];
    for (slip, cause) in slips {
        refused(plan(keelson, &[slip]).await?, &[cause])?;
        refused(apply(keelson, slip).await?, &[cause])?;
    }

    step("without the webhook they are stored, and do not come into force");
    let webhook = "validatingwebhookconfiguration/claudie-webhook";
    let mut registration = keelson.get(&[webhook]).await?;
    registration["metadata"] = json!({"name": registration["metadata"]["name"]});
    keelson.kubectl(&["delete", webhook]).text().await?;
    for (slip, cause) in slips {
        eventually("the webhook is gone", async || keelson.apply(slip).await).await?;
        eventually("the status refuses it", async || contains(&keelson.status().await?.to_string(), &[cause])).await?;
    }
    same("the containers", keelson.node_containers().await?, containers)?;

    step("a manifest with no spec can still be deleted, through the webhook");
    keelson.apply(&registration).await?;
    eventually("the webhook is back", async || {
        let dry_run = keelson.kubectl(&["apply", "--dry-run=server", "-f", "-"]);
        refused(answer(dry_run.input(bundle("shop", "a: b: c").to_string())).await?, &["invalid YAML"])
    })
    .await?;
    keelson.kubectl(&["delete", "inputmanifest/local", "--timeout=5m"]).text().await?;
    same("the containers", keelson.node_containers().await?.len(), 0)
}

fn bundle(tier: &str, inline: &str) -> Value {
    let spec = json!({"source": {"inline": inline}, "clusterSelector": {"matchLabels": {"tier": tier}}});
    json!({"apiVersion": "keelson.io/v1alpha1", "kind": "Bundle", "metadata": {"name": "app"}, "spec": spec})
}

async fn plan(keelson: &Installation, objects: &[&Value]) -> Result<Answer> {
    let list = json!({"apiVersion": "v1", "kind": "List", "items": objects});
    answer(keelson.keelson(&["plan", "--deny=destructive-change", "-f", "-"]).input(list.to_string())).await
}

async fn apply(keelson: &Installation, object: &Value) -> Result<Answer> {
    answer(keelson.kubectl(&["apply", "-f", "-"]).input(object.to_string())).await
}

fn refused(answer: Answer, parts: &[&str]) -> Result<()> {
    contains(&answer.text, parts)?;
    same(&format!("the exit code after:\n{}", answer.text), answer.code, Some(1))
}
