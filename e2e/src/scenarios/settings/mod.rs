//! A stack whose `.env` leaves nothing at its default builds a cluster, and the drift check mends it.

mod overlap;

use std::time::Duration;

use anyhow::{Result, ensure};
use secrecy::ExposeSecret;
use serde_json::json;
use tokio::time::Instant;

use crate::{
    checks::{contains, eventually, same, step},
    collector::Collector,
    installation::{Installation, answer, on_node},
    manifest::Manifest,
};

const SETTINGS: &str = "
CLAUDIE_NAMESPACES=claudie,team
OPERATOR_RUNNER_COUNT=1
KEELSON_REVIEW_SECRET_ACCESS=false
WEBHOOK_TLS_PORT=8443
WEBHOOK_PATH=/elsewhere
MANAGER_PORT=6001
NATS_CLUSTER_JETSTREAM_NAME=work
KUBER_DURABLE_NAME=labeller
KUBER_ACK_WAIT_TIME=3
ANSIBLER_FORKS=1
ANSIBLER_CONCURRENT_CLUSTERS=1
KUBE_ELEVEN_CONCURRENT_CLUSTERS=1
TERRAFORMER_TOFU_PARALLELISM=1
";

/// What `MANAGER_TICK_FOR_INFRA_REFRESH=1` means.
const REFRESH: Duration = Duration::from_secs(20);

async fn up_with(keelson: &Installation, more: &[&str]) -> Result<()> {
    std::fs::write(keelson.folder.path().join(".env"), format!("{SETTINGS}{}\n", more.join("\n")))?;
    keelson.up(None).await.map(drop)
}

/// One edit of both pools gives kuber one task with both nodes.
async fn relabel(keelson: &Installation, manifest: &mut Manifest, round: &str) -> Result<()> {
    manifest.control()["labels"]["round"] = json!(round);
    manifest.compute()["labels"]["round"] = json!(round);
    keelson.apply_and_wait(manifest).await
}

pub async fn run(keelson: &Installation) -> Result<()> {
    up_with(keelson, &[]).await?;
    let traces = Collector::beside(keelson).await?;
    up_with(keelson, &[&traces.setting, "KUBER_CONCURRENT_WORKERS=1"]).await?;
    let (manifest, secret) = Manifest::example()?;
    let mut manifest = manifest.with_workers(1);
    manifest.compute()["labels"] = json!({"team": "web"});

    step("the webhook answers at its own port and path, and asks nothing about the author");
    keelson
        .kubectl(&["create", "clusterrole", "author", "--verb=get,create", "--resource=inputmanifests"])
        .text()
        .await?;
    keelson
        .kubectl(&["create", "clusterrolebinding", "author", "--clusterrole=author", "--user=author"])
        .text()
        .await?;
    let dry_run = async || {
        answer(keelson.kubectl(&["apply", "--as=author", "--dry-run=server", "-f", "-"]).input(manifest.0.to_string()))
            .await
    };
    eventually("it admits", async || {
        contains(&dry_run().await?.text, &["the Secret does not exist", "created (server dry run)"])
    })
    .await?;

    step("a cluster is built one thing at a time, and a manifest in an unwatched namespace is ignored");
    let mut unwatched = manifest.clone();
    unwatched.0["metadata"]["namespace"] = json!("default");
    keelson.apply(&secret).await?;
    keelson.apply(&unwatched.0).await?;
    keelson.apply_and_wait(&manifest).await?;
    let built = Instant::now();
    same(
        "the ignored status",
        keelson.get(&["inputmanifest/local", "-n", "default"]).await?["status"].take(),
        json!({"observedGeneration": -1}),
    )?;
    let logs = keelson.keelson(&["logs", "local"]).text().await?;
    let creation: Vec<bool> = logs
        .lines()
        .filter(|line| line.contains(": Creating...") || line.contains(": Creation complete"))
        .map(|line| line.contains("complete"))
        .collect();
    same("whether each of tofu's lines is an end", creation, [false, true, false, true])?;

    step("the queue has the chosen names");
    let login = keelson.stack.credentials()?.nats;
    let options =
        async_nats::ConnectOptions::with_user_and_password(login.user.into(), login.password.expose_secret().into());
    let nats = options.connect(keelson.stack.published("nats", 4222).await?.to_string()).await?;
    let consumer = async_nats::jetstream::new(nats).get_stream("work").await?.consumer_info("labeller").await?.config;
    same("kuber's consumer", (&*consumer.filter_subject, consumer.ack_wait.as_secs()), ("work.tickets.kuber", 180))?;

    step("kuber patches one node at a time");
    relabel(keelson, &mut manifest, "one").await?;
    same("the nodes patched at once", overlap::nodes_at_once(&traces, "kuber").await?, 1)?;

    step("with one call in flight instead, it works on both nodes and their calls take turns");
    up_with(keelson, &[&traces.setting, "KUBER_CONCURRENT_CALLS=1"]).await?;
    traces.forget().await;
    relabel(keelson, &mut manifest, "two").await?;
    same("the nodes patched at once", overlap::nodes_at_once(&traces, "kuber").await?, 2)?;
    same("the calls in flight", overlap::calls_at_once(&traces).await, 1)?;

    step("ansibler works on one host at a time");
    // By then both hosts are due for the drift check, so one task gets both.
    tokio::time::sleep_until(built + REFRESH).await;
    up_with(keelson, &[&traces.setting, "MANAGER_TICK_FOR_INFRA_REFRESH=1"]).await?;
    relabel(keelson, &mut manifest, "three").await?;
    same("the hosts at once", overlap::nodes_at_once(&traces, "ansibler").await?, 1)?;

    step("the drift check brings back a label, a peer and a stopped proxy, and restarts nothing else");
    let (cluster, containers) = (keelson.cluster().await?, keelson.node_containers().await?);
    let [_, worker] = cluster.ready_nodes().await?;
    let lifetimes = async || {
        on_node(&containers[0], "systemctl show --property InvocationID kubelet containerd wg-quick@wg0").await
    };
    let before = lifetimes().await?;
    cluster.run(&["label", "node", worker.name(), "team-"]).await?;
    on_node(&containers[0], "wg set wg0 peer $(wg show wg0 peers) remove; systemctl stop keelson-api-proxy").await?;
    let mended = "systemctl is-active keelson-api-proxy; wg show wg0 peers | wc -l";
    eventually("the host is mended", async || same("its state", on_node(&containers[0], mended).await?, "active\n1"))
        .await?;
    eventually("the label is back", async || {
        same("it", cluster.ready_nodes::<2>().await?[1].label("team"), Some("web"))
    })
    .await?;
    ensure!(
        lifetimes().await? == before && keelson.node_containers().await? == containers,
        "the drift check restarted something"
    );
    keelson.wait_until_ready().await
}
