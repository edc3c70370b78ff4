//! The webhook on a real API server, previews against a live cluster, protection, and the CLI.

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use crate::{
    checks::{contains, eventually, same, step},
    installation::{Answer, Installation, answer},
    manifest::Manifest,
};

pub async fn run(keelson: &Installation) -> Result<()> {
    keelson.up(None).await?;
    let (manifest, secret) = Manifest::example()?;
    let mut manifest = manifest.with_workers(1);

    step("the webhook refuses with every error at once, in the words of keelson validate");
    refuse_invalid(keelson, &manifest).await?;

    step("it admits with warnings, and kubectl explain describes the fields");
    let mut even = manifest.clone();
    even.control()["count"] = json!(2);
    expect(
        dry_run(keelson, &even.0).await?,
        0,
        &["Warning: spec.kubernetes.clusters[0]", "[even-etcd-members]", "the Secret does not exist"],
    )?;
    for field in [
        "inputmanifest.spec.nodePools.dynamic.count",
        "inputmanifest.spec.providers.templates",
        "templategitreference.spec.commit",
    ] {
        let explained =
            eventually("the schema is published", async || keelson.kubectl(&["explain", field]).text().await).await?;
        ensure!(!explained.contains("<empty>"), "{field} has no description:\n{explained}");
    }

    step("a plan says what an apply then does, and nothing once that is done");
    expect(
        plan(keelson, &manifest).await?,
        2,
        &["+ create", "Plan: 3 to create, 0 to update, 0 to replace, 0 to destroy."],
    )?;
    keelson.apply(&secret).await?;
    keelson.apply_and_wait(&manifest).await?;
    expect(plan(keelson, &manifest).await?, 0, &["No changes."])?;
    let exported = keelson.kubectl(&["get", "inputmanifests", "-o", "yaml"]).bytes().await?;
    expect(
        answer(keelson.keelson(&["plan", "--detailed-exitcode", "-f", "-"]).input(exported)).await?,
        0,
        &["No changes."],
    )?;
    let [control, worker] = keelson.cluster().await?.ready_nodes().await?;

    step("a destructive update is named by the plan and by a dry run, and an impossible one is refused");
    let shrunk = manifest.clone().with_workers(0);
    expect(
        plan(keelson, &shrunk).await?,
        2,
        &[&format!("node/{}", worker.name()), "shrinks from 1 to 0  [drained first]  [destructive]", "1 to destroy"],
    )?;
    expect(
        dry_run(keelson, &shrunk.0).await?,
        0,
        &[&format!("Warning: in cluster local, this will destroy node/{}", worker.name())],
    )?;
    let mut moved = manifest.clone();
    moved.control()["image"] = json!("keelson-node:other");
    expect(
        dry_run(keelson, &moved.0).await?,
        0,
        &[&format!("this will replace node/{}", control.name()), "[destructive-change]"],
    )?;
    moved.cluster()["version"] = json!("1.36");
    expect(dry_run(keelson, &moved.0).await?, 1, &["spec.kubernetes.clusters[0].version", "go to 1.35 first"])?;
    expect(plan(keelson, &moved).await?, 1, &["go to 1.35 first"])?;

    step("status, kubeconfig, logs and ssh need only the management cluster");
    use_the_cli(keelson, worker.name()).await?;

    step("a paused cluster is left alone until it is let go");
    manifest.cluster()["paused"] = json!(true);
    manifest.compute()["labels"] = json!({"team": "web"});
    expect(plan(keelson, &manifest).await?, 2, &["label team is set to web", "held: the cluster is paused"])?;
    keelson.apply(&manifest.0).await?;
    expect_wait(keelson, "the cluster is paused").await?;
    same("the label", keelson.cluster().await?.ready_nodes::<2>().await?[1].label("team"), None)?;

    step("protection blocks deleting and renaming, even past the webhook, while updates go on");
    manifest.cluster()["paused"] = json!(false);
    manifest.cluster()["deletionProtection"] = json!(true);
    keelson.apply_and_wait(&manifest).await?;
    same("the label", keelson.cluster().await?.ready_nodes::<2>().await?[1].label("team"), Some("web"))?;
    protect(keelson, manifest).await
}

async fn refuse_invalid(keelson: &Installation, valid: &Manifest) -> Result<()> {
    let mut invalid = valid.clone();
    invalid.compute()["providerSpec"]["name"] = json!("dokcer");
    invalid.compute()["labels"] = json!({"not a key!": "x"});
    invalid.cluster()["version"] = json!("1.20.1");
    let validated =
        answer(keelson.keelson(&["validate", "-o", "json", "-f", "-"]).input(invalid.0.to_string())).await?;
    let report: Value = serde_json::from_str(&validated.text)?;
    let problems = report["problems"].as_array().cloned().unwrap_or_default();
    same("the exit code and the number of problems", (validated.code, problems.len()), (Some(1), 3))?;
    let words: Vec<&str> = problems
        .iter()
        .flat_map(|problem| ["path", "cause", "remedy"].map(|key| problem[key].as_str().unwrap_or("?")))
        .collect();
    // The API server learns of a new webhook a moment after it has stored it.
    eventually("the webhook refuses", async || expect(dry_run(keelson, &invalid.0).await?, 1, &words)).await?;
    expect(
        answer(keelson.kubectl(&["apply", "-f", "-"]).input(invalid.0.to_string())).await?,
        1,
        &["denied the request"],
    )?;
    same("the manifests", keelson.kubectl(&["get", "inputmanifests", "-o=name"]).text().await?, "")?;

    let paths = json!({"terraformer": "a", "playbooks": "b", "configLb": "c", "configK8s": "d", "manifestsK8s": "e"});
    let spec = json!({"endpoint": {"url": "https://git.example/templates", "protocol": "https"}, "commit": "main", "paths": paths});
    let reference = json!({"apiVersion": "claudie.io/v1beta1", "kind": "TemplateGitReference", "metadata": {"name": "own"}, "spec": spec});
    expect(dry_run(keelson, &reference).await?, 1, &["denied the request", "spec.endpoint.url"])
}

async fn use_the_cli(keelson: &Installation, worker: &str) -> Result<()> {
    let status = keelson.keelson(&["status", "-n", "claudie", "--context", "keelson"]).text().await?;
    contains(&status, &["claudie/local  Ready", "2/2 nodes ready", worker])?;
    ensure!(!status.contains('\x1b'), "piped output must be plain:\n{status}");
    let data: Value = serde_json::from_str(&keelson.keelson(&["status", "-A", "-o", "json"]).text().await?)?;
    same("the status as data", &data["items"][0]["status"], &keelson.status().await?)?;
    expect(
        answer(keelson.keelson(&["kubeconfig", "local", "-n", "default"])).await?,
        1,
        &["namespace default has no cluster"],
    )?;
    ensure!(
        keelson.keelson(&["kubeconfig", "local"]).text().await? == keelson.output("kubeconfig").await?,
        "the kubeconfig differs from its Secret"
    );

    let logs = keelson.keelson(&["logs", "local"]).text().await?;
    contains(
        &logs,
        &[
            "Apply complete! Resources: 2 added",
            "control-plane has initialized successfully",
            "This node has joined the cluster",
        ],
    )?;
    let token = keelson
        .keelson(&["ssh", worker, "sed -n 's/.*tlsBootstrapToken.*[.]\\(.*\\)\"/\\1/p' /var/lib/keelson/kubeadm.yaml"])
        .text()
        .await?;
    ensure!(
        token.len() == 16 && !logs.contains(&token) && !logs.contains("docker.sock"),
        "the logs must hold no token or credential"
    );
    expect(answer(keelson.keelson(&["ssh", worker, "--", "hostname; exit 7"])).await?, 7, &[worker])
}

async fn protect(keelson: &Installation, mut manifest: Manifest) -> Result<()> {
    let delete = || keelson.kubectl(&["delete", "inputmanifest/local", "--wait=false"]);
    expect(answer(delete()).await?, 1, &["spec.kubernetes.clusters[0].deletionProtection"])?;
    let mut renamed = manifest.clone();
    renamed.cluster()["name"] = json!("other");
    renamed.cluster()["deletionProtection"] = json!(false);
    expect(dry_run(keelson, &renamed.0).await?, 1, &["deletionProtection forbids that"])?;

    keelson.kubectl(&["delete", "validatingwebhookconfiguration/claudie-webhook"]).text().await?;
    eventually("the webhook is gone", async || keelson.apply(&renamed.0).await).await?;
    expect_wait(keelson, "deletionProtection forbids that").await?;
    delete().text().await?;
    expect_wait(keelson, "the cluster is protected").await?;
    keelson.cluster().await?.ready_nodes::<2>().await?;

    manifest.cluster()["deletionProtection"] = json!(false);
    keelson.apply(&manifest.0).await?;
    keelson.kubectl(&["wait", "--for=delete", "inputmanifest/local", "--timeout=5m"]).text().await?;
    same("the containers", keelson.node_containers().await?.len(), 0)
}

async fn dry_run(keelson: &Installation, object: &Value) -> Result<Answer> {
    answer(keelson.kubectl(&["apply", "--dry-run=server", "-f", "-"]).input(object.to_string())).await
}

async fn plan(keelson: &Installation, manifest: &Manifest) -> Result<Answer> {
    answer(keelson.keelson(&["plan", "--detailed-exitcode", "-f", "-"]).input(manifest.0.to_string())).await
}

fn expect(answer: Answer, code: i32, parts: &[&str]) -> Result<()> {
    same(&format!("the exit code after:\n{}", answer.text), answer.code, Some(code))?;
    contains(&answer.text, parts)
}

async fn expect_wait(keelson: &Installation, blocker: &str) -> Result<()> {
    eventually(&format!("the status says: {blocker}"), async || {
        contains(&keelson.keelson(&["status"]).text().await?, &[blocker])
    })
    .await
}
