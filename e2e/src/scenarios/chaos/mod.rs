//! Faults on the real stack while a cluster is created, scaled and deleted. No step mends anything by hand.

mod faults;
mod replicas;

use std::fs;

use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;
use keelson_local_stack::docker;
use keelson_testbed::Node as Host;
use serde_json::json;

pub use self::faults::{Fault, LEASE, Moment, restart, strike};
use crate::{
    checks::{contains, eventually, hold_on_failure, same, step},
    hosts::{self, Key},
    installation::Installation,
    manifest::Manifest,
    progress::{follow, wait_with},
};

type Strikes<'a> = &'a [(Moment, Fault)];

const PREPARING: Moment = Moment::Held("prepare");
const JOINING: Moment = Moment::Held("join");
const RESETTING: Moment = Moment::Held("reset");

/// Each of the six services, in each of the three changes.
pub async fn kills(keelson: &Installation) -> Result<()> {
    let growth = |kubeadm| {
        [
            (Moment::Applying, Fault::Kill("terraformer")),
            (PREPARING, Fault::Kill("ansibler")),
            (Moment::Held("connect"), Fault::Kill("operator")),
            (Moment::Held(kubeadm), Fault::Kill("kube-eleven")),
            (Moment::Held("label"), Fault::Kill("kuber")),
            (Moment::Held("observe"), Fault::Kill("manager")),
        ]
    };
    let deletion = [
        (Moment::Applying, Fault::Kill("terraformer")),
        (RESETTING, Fault::Kill("kube-eleven")),
        (RESETTING, Fault::Kill("operator")),
        (RESETTING, Fault::Kill("kuber")),
        (Moment::Held("release"), Fault::Kill("ansibler")),
        (Moment::Held("release"), Fault::Kill("manager")),
    ];
    start(keelson).await?;
    live_through(keelson, &growth("init"), &growth("join"), &deletion).await
}

/// tofu, MongoDB, the bucket and NATS.
pub async fn servers(keelson: &Installation) -> Result<()> {
    let strikes = |[first, second, third]: [Moment; 3]| {
        [
            (Moment::Applying, Fault::KillTofu),
            (first, Fault::Restart("minio")),
            (second, Fault::Restart("mongodb")),
            (third, Fault::WipeNats),
        ]
    };
    let growth = strikes([Moment::Applying, PREPARING, JOINING]);
    start(keelson).await?;
    live_through(keelson, &growth, &growth, &strikes([Moment::Applying, RESETTING, Moment::Held("release")])).await
}

/// Two of every service, so that a frozen worker's task is taken over, and three NATS servers.
pub async fn replicas(keelson: &Installation) -> Result<()> {
    let creation = [(PREPARING, Fault::Freeze("ansibler")), (Moment::Held("init"), Fault::Lose("nats-1"))];
    let growth = [
        (Moment::Applying, Fault::Freeze("terraformer")),
        (PREPARING, Fault::Lose("nats-2")),
        (JOINING, Fault::Lose("manager")),
    ];
    let deletion = [(RESETTING, Fault::Freeze("kube-eleven")), (Moment::Applying, Fault::Lose("nats-3"))];
    start(keelson).await?;
    replicas::multiply(keelson).await?;
    live_through(keelson, &creation, &growth, &deletion).await
}

pub async fn deletion(keelson: &Installation) -> Result<()> {
    start(keelson).await?;
    let (manifest, engine) = Manifest::example()?;
    let mut manifest = manifest.with_workers(1);
    manifest.control()["preBootstrapCommands"] = json!(["echo planted fault; exit 1"]);
    for secret_goes_first in [false, true] {
        step(&format!(
            "a creation that fails is deleted {} its Secret",
            if secret_goes_first { "after" } else { "before" }
        ));
        keelson.apply(&engine).await?;
        keelson.apply(&manifest.0).await?;
        wait_with(keelson, &["prepare failed", "planted fault"]).await?;
        same("the machines", keelson.node_containers().await?.len(), 2)?;
        if secret_goes_first {
            keelson.kubectl(&["delete", "-f", "-"]).input(engine.to_string()).text().await?;
            eventually("it is missed", async || contains(&keelson.status().await?.to_string(), &["SecretNotFound"]))
                .await?;
            // So that no copy is left but the sealed one.
            faults::restart(&keelson.stack.container("operator").await?).await?;
        }
        delete(keelson).await?;
        check_nothing_is_left(keelson).await?;
    }
    Ok(())
}

async fn start(keelson: &Installation) -> Result<()> {
    fs::write(keelson.folder.path().join(".env"), format!("KEELSON_LEASE={}s\n", LEASE.as_secs()))?;
    keelson.up(None).await.map(drop)
}

/// A control node, a static worker, and then a dynamic one.
async fn live_through(
    keelson: &Installation,
    creation: Strikes<'_>,
    growth: Strikes<'_>,
    deletion: Strikes<'_>,
) -> Result<()> {
    let key = Key::create(keelson, "host", &["-t", "ed25519"]).await?;
    let host = Host::start(&key.public, Some(&keelson.stack.nodes_network())).await?;
    let (mut manifest, engine) = Manifest::example()?;
    manifest.0["spec"]["nodePools"]["static"] = json!([hosts::pool("rack", &[key.node(&host)])]);
    manifest.cluster()["pools"]["compute"] = json!(["compute", "rack"]);
    keelson.apply(&engine).await?;
    let reach = async |workers| {
        keelson.apply(&manifest.clone().with_workers(workers).0).await?;
        follow(keelson, |cluster| cluster["state"] == "DONE").await
    };
    let play = async {
        step("creation");
        amid(keelson, creation, reach(0)).await?;
        let first = check_machines(keelson, 1).await?;
        keelson.cluster().await?.ready_nodes::<2>().await?;

        step("growth");
        amid(keelson, growth, reach(1)).await?;
        ensure!(check_machines(keelson, 2).await?.contains(&first[0]), "the control node was replaced");
        let cluster = keelson.cluster().await?;
        let [control, _, worker] = cluster.ready_nodes().await?;
        cluster.check_traffic(&control, &worker).await?;

        step("deletion");
        amid(keelson, deletion, delete(keelson)).await?;
        same(
            "what the static host keeps",
            host.exec("ls /var/lib/keelson /etc/wireguard | grep -v '^/' || true").await?,
            "",
        )?;
        check_nothing_is_left(keelson).await
    };
    hold_on_failure(play.await).await
}

/// Every strike must land before the change ends.
async fn amid(keelson: &Installation, strikes: Strikes<'_>, change: impl Future<Output = Result<()>>) -> Result<()> {
    let machines = keelson.node_containers().await?.len();
    let strikes =
        try_join_all(strikes.iter().map(|(moment, fault)| faults::strike(keelson, *moment, *fault, machines)));
    let (aftermaths, ()) = tokio::try_join!(strikes, change)?;
    // In reverse, since a thaw asks every manager.
    for aftermath in aftermaths.into_iter().rev() {
        aftermath.undo(keelson).await?;
    }
    Ok(())
}

async fn delete(keelson: &Installation) -> Result<()> {
    eventually("the webhook answers", async || {
        keelson.kubectl(&["delete", "inputmanifest/local", "--wait=false"]).text().await
    })
    .await?;
    keelson.kubectl(&["wait", "--for=delete", "inputmanifest/local", "--timeout=5m"]).text().await.map(drop)
}

/// Without the static host.
async fn machines(keelson: &Installation) -> Result<Vec<String>> {
    Ok(keelson.node_containers().await?.into_iter().filter(|name| name.starts_with("local-")).collect())
}

/// Docker's own listing is that of the record. Returns the containers' ids.
async fn check_machines(keelson: &Installation, count: usize) -> Result<Vec<String>> {
    let inspect = docker::command(["inspect", "--format={{.Id}}"]).args(machines(keelson).await?);
    let mut listed: Vec<String> = inspect.text().await?.lines().map(str::to_owned).collect();
    let record = keelson.record().await?;
    let facts = record["inventory"]["nodes"].as_object().context("the record has no nodes")?.values();
    let mut known: Vec<&str> = facts.filter_map(|facts| facts["machine"]["id"].as_str()).collect();
    listed.sort();
    known.sort_unstable();
    same("the machines", listed.len(), count)?;
    same("their ids", listed.clone(), known).map(|()| listed)
}

async fn check_nothing_is_left(keelson: &Installation) -> Result<()> {
    same("the machines", machines(keelson).await?.len(), 0)?;
    same("the records", keelson.records().await?.len(), 0)?;
    same("the objects in the bucket", keelson.state_objects().await?.len(), 0)
}
