//! Secrets reach workers through a claim, and nothing else holds them in the clear.

use std::sync::Arc;

use anyhow::{Result, bail};
use base64::{Engine, prelude::BASE64_STANDARD};
use futures::{FutureExt, StreamExt};
use keelson_model::{Secret, infrastructure::TofuJob, state::Submission, work::Worker};
use keelson_planner::tasks;
use keelson_protocol::{Grant, ManagerClient};
use keelson_settings::Settings;
use keelson_worker::{Handler, Runner, Task};
use tokio_util::sync::CancellationToken;

use crate::{
    crew,
    replica::Replica,
    rig::{Rig, eventually},
    sample::{self, ENGINE, HOST_KEY},
    stored,
};

/// Fails as a tool does that echoes its credentials.
struct Indiscreet;

impl Handler for Indiscreet {
    type Job = TofuJob;
    const WORKER: Worker = Worker::Terraformer;

    async fn run(&self, job: TofuJob, _: &Task) -> Result<()> {
        bail!("cannot reach {} with {}", crew::engine_of(job.clone()), job.state_passphrase.expose())
    }
}

async fn fail_once(rig: &Rig, manager: &Replica) {
    let settings = keelson_settings::Terraformer::from_pairs(&[
        ("NATS_CLUSTER_URL", &rig.settings.queue.url),
        ("KEELSON_TLS_DIR", rig.settings.telemetry.tls_folder.to_str().unwrap()),
        ("MANAGER_HOSTNAME", "127.0.0.1"),
        ("MANAGER_PORT", &manager.address.port().to_string()),
    ]);
    let runner = Arc::new(Runner::connect(&settings.unwrap().worker, Indiscreet).await.unwrap());
    let stop = CancellationToken::new();
    tokio::join!(runner.run(stop.clone()), async {
        eventually("the failure", async || rig.record().await?.history.pop()).await;
        stop.cancel();
    });
}

/// The text, and what its quoted strings hold if they are base64.
fn with_decoded(text: String) -> String {
    let decoded: Vec<u8> = text.split('"').filter_map(|part| BASE64_STANDARD.decode(part).ok()).flatten().collect();
    text + &String::from_utf8_lossy(&decoded)
}

#[tokio::test]
async fn no_credential_or_private_key_is_in_mongodb_or_on_nats() {
    let rig = Rig::start().await;
    let mut tap = rig.nats.subscribe(format!("{}.>", rig.settings.queue.stream)).await.unwrap();
    rig.nats.flush().await.unwrap();
    let manager = rig.replica().await;

    manager.client.submit(&sample::hybrid()).await.unwrap();
    fail_once(&rig, &manager).await;
    let grants = crew::work_off(&rig, &manager.client).await;

    let jobs: String = grants.iter().map(|grant| grant.job.expose()).collect();
    let documents = rig.documents().await.into_iter().map(stored::to_json);
    let plain = with_decoded(serde_json::to_string(&Vec::from_iter(documents.clone())).unwrap());
    let opened = with_decoded(documents.map(|document| stored::record(&document).to_string()).collect());
    let mut published = String::new();
    while let Some(Some(message)) = tap.next().now_or_never() {
        published += &with_decoded(format!("{:?} {}", message.headers, String::from_utf8_lossy(&message.payload)));
    }
    let provision = grants.iter().find(|grant| tasks::of(grant.work.step).worker == Worker::Terraformer).unwrap();
    let passphrase = crew::job::<TofuJob>(provision).state_passphrase;
    for secret in [ENGINE, HOST_KEY, "PRIVATE KEY", passphrase.expose()] {
        assert!(jobs.contains(secret), "no job holds {secret}");
        assert!(!plain.contains(secret) && !opened.contains(secret), "MongoDB holds {secret}");
        assert!(!published.contains(secret), "NATS carried {secret}");
    }
    for place in [opened, published] {
        assert!(place.contains("cannot reach [secret] with [secret]"), "{place}");
    }
}

async fn claim(rig: &Rig, manager: &ManagerClient) -> Grant {
    manager.claim(&rig.only_task().await, Worker::Terraformer, "crew").await.unwrap().unwrap()
}

fn engine_of(grant: &Grant) -> String {
    crew::engine_of(crew::job(grant))
}

#[tokio::test]
async fn a_rotated_credential_reaches_the_next_claim_in_a_deletion_too() {
    let rig = Rig::start().await;
    let manager = rig.replica().await;
    let client = &manager.client;
    let rotated = |submission, address| Submission { credentials: vec![sample::engine(address)], ..submission };

    client.submit(&sample::first()).await.unwrap();
    client.submit(&rotated(sample::first(), "second")).await.unwrap();
    assert_eq!(engine_of(&claim(&rig, client).await), "second");
    crew::work_off(&rig, client).await;

    client.submit(&sample::deletion()).await.unwrap();
    crew::take_last_snapshot(&rig, client).await;
    client.submit(&rotated(sample::deletion(), "third")).await.unwrap();
    let grant = claim(&rig, client).await;
    assert_eq!(engine_of(&grant), "third");
    assert_eq!(crew::machines(crew::job(&grant)).remove.len(), 2);
}

#[tokio::test]
async fn a_retired_sealing_key_can_be_dropped_after_one_submission() {
    let mut rig = Rig::start().await;
    let (old, new) = (rig.settings.sealing_keys[0].clone(), Secret::new("b".repeat(64)));
    let manager = rig.replica().await;
    manager.client.submit(&sample::first()).await.unwrap();
    crew::work_off(&rig, &manager.client).await;
    let kubeconfig = async |manager: &Replica| {
        let state = manager.client.submit(&sample::first()).await?;
        anyhow::Ok(crate::operator::outputs(&manager.client, &state).await.kubeconfig)
    };
    let before = kubeconfig(&manager).await.unwrap();
    manager.stop().await;

    rig.settings.sealing_keys = vec![new.clone()];
    let manager = rig.replica().await;
    let refusal = kubeconfig(&manager).await.unwrap_err().to_string();
    assert!(refusal.contains("add that key to KEELSON_SEALING_KEY"), "{refusal}");
    manager.stop().await;

    for keys in [vec![new.clone(), old], vec![new]] {
        rig.settings.sealing_keys = keys;
        let manager = rig.replica().await;
        assert_eq!(kubeconfig(&manager).await.unwrap(), before);
        manager.stop().await;
    }
}
