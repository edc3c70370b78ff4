//! 2,000 hosts with a key each, against the limits of NATS, gRPC, MongoDB and Secrets. The workers are stand-ins.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use anyhow::{Context, Result, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use futures::{StreamExt, TryStreamExt};
use k8s_openapi::api::core::v1::Secret;
use keelson_model::job::Target;
use keelson_worker::Task;
use kube::{Api, ResourceExt, api::ListParams};
use serde_json::{Value, json};

use crate::{
    checks::{contains, eventually, same, step},
    hosts,
    installation::{Installation, answer},
    manifest::Manifest,
    progress::follow,
    stand_ins::{Referee, replace_workers},
};

const POOLS: [(&str, usize); 3] = [("control", 3), ("first", 997), ("second", 1000)];
const HOSTS: usize = 2000;
/// In base64, that is the size of a 4,096-bit RSA key.
const KEY_BYTES: usize = 2540;
const MIB: f64 = (1 << 20) as f64;

/// The hosts' keys, by their endpoints.
type Keys = BTreeMap<String, String>;

pub async fn run(keelson: &Installation) -> Result<()> {
    keelson.up(None).await?;
    let hosts = Arc::new(Hosts { keys: store_keys(keelson).await?, are_broken: AtomicBool::new(true) });
    let _workers = replace_workers(keelson, Arc::<Hosts>::clone(&hosts)).await?;

    step("every host fails, with the longest message and output that a worker sends");
    let mut manifest = manifest()?;
    apply(keelson, &manifest).await?;
    eventually("all the failures are stored", async || {
        let failures = keelson.record().await?["inventory"]["failures"].take();
        same("the failures", failures.as_array().map(Vec::len), Some(HOSTS))
    })
    .await?;
    follow(keelson, |cluster| cluster["state"] == "ERROR").await?;
    print_sizes(keelson).await?;

    step("mended, they all join");
    hosts.are_broken.store(false, Ordering::Relaxed);
    manifest.static_pool(0)["annotations"] = json!({"mended": "true"});
    apply(keelson, &manifest).await?;
    follow(keelson, |cluster| cluster["state"] == "DONE" && cluster["readyNodes"] == HOSTS).await?;
    print_sizes(keelson).await?;
    check_metadata(keelson, &hosts.keys).await?;

    step("the plan is empty, and a backup brings all of it back");
    check_empty_plan(keelson, &manifest).await?;
    let with_passphrase =
        |arguments| keelson.keelson(arguments).env("KEELSON_BACKUP_PASSPHRASE", "correct horse battery");
    eprintln!("      {}", with_passphrase(&["backup", "--out=keelson.backup"]).text().await?);
    keelson.empty_database().await?;
    keelson.empty_bucket().await?;
    eprintln!("      {}", with_passphrase(&["restore", "--filename=keelson.backup"]).text().await?);
    keelson.wait_until_ready().await?;
    check_empty_plan(keelson, &manifest).await?;

    step("a deletion leaves nothing");
    keelson.kubectl(&["delete", "inputmanifest/local"]).text().await?;
    let outputs = keelson.kubectl(&["get", "secrets,configmaps", "-l=claudie.io/output", "-o=name"]).text().await?;
    same("what is left", (&*outputs, keelson.records().await?.len(), keelson.state_objects().await?.len()), ("", 0, 0))
}

struct Hosts {
    keys: Keys,
    are_broken: AtomicBool,
}

impl Referee for Hosts {
    fn judge(&self, Target { login, .. }: &Target, task: &Task) -> Result<()> {
        ensure!(
            self.keys.get(&login.address).is_some_and(|key| key == login.private_key.expose()),
            "it has another's key"
        );
        if self.are_broken.load(Ordering::Relaxed) {
            // Quotes take two bytes each in JSON.
            task.output(&(&login.node).into(), &"\"".repeat(1 << 14));
            bail!("{}", "planted fault ".repeat(1 << 10));
        }
        Ok(())
    }
}

fn name(host: usize) -> String {
    format!("host-{host:04}")
}

fn endpoint(host: usize) -> String {
    format!("{}.rack.invalid", name(host))
}

async fn store_keys(keelson: &Installation) -> Result<Keys> {
    let secrets = &Api::<Secret>::namespaced(keelson.client().await?, "claudie");
    let store = async |host| {
        let key = BASE64_STANDARD.encode(hex::decode(keelson_pki::random_hex(KEY_BYTES)?)?);
        let secret = json!({"metadata": {"name": name(host)}, "stringData": {"privatekey": key}});
        secrets.create(&Default::default(), &serde_json::from_value(secret)?).await?;
        Ok((endpoint(host), key))
    };
    futures::stream::iter(0..HOSTS).map(store).buffer_unordered(16).try_collect().await
}

fn manifest() -> Result<Manifest> {
    let mut nodes = (0..)
        .map(|host| json!({"endpoint": endpoint(host), "secretRef": {"name": name(host), "namespace": "claudie"}}));
    let pools = POOLS.map(|(name, size)| hosts::pool(name, &Vec::from_iter(nodes.by_ref().take(size))));
    let mut manifest = Manifest::of_static_pools(&pools)?;
    manifest.cluster()["network"] = json!("10.77.0.0/20");
    manifest.cluster()["podCidr"] = json!("10.128.0.0/12");
    Ok(manifest)
}

/// On the server's side, since kubectl's copy of the manifest would not fit into an annotation.
async fn apply(keelson: &Installation, manifest: &Manifest) -> Result<()> {
    keelson.kubectl(&["apply", "--server-side", "-f", "-"]).input(manifest.0.to_string()).text().await.map(drop)
}

async fn check_empty_plan(keelson: &Installation, manifest: &Manifest) -> Result<()> {
    let plan =
        answer(keelson.keelson(&["plan", "-f", "-", "--detailed-exitcode"]).input(manifest.0.to_string())).await?;
    ensure!(plan.code == Some(0), "the plan is not empty:\n{:.2000}", plan.text);
    contains(&answer(keelson.keelson(&["status"])).await?.text, &["2000/2000"])
}

async fn check_metadata(keelson: &Installation, keys: &Keys) -> Result<()> {
    let secrets = Api::<Secret>::namespaced(keelson.client().await?, "claudie");
    let parts = secrets.list(&ListParams::default().labels("claudie.io/output=metadata")).await?.items;
    let first = format!("{}-metadata", keelson.status().await?["clusters"]["local"]["id"].as_str().unwrap_or_default());
    let names = (2..=parts.len()).map(|number| format!("{first}-{number}")).chain([first.clone()]);
    same("the Secrets", BTreeSet::from_iter(parts.iter().map(ResourceExt::name_any)), BTreeSet::from_iter(names))?;
    let mut listed = Keys::new();
    for part in &parts {
        let document: Value = serde_json::from_slice(
            &part.data.as_ref().and_then(|data| data.get("metadata")).context("it is empty")?.0,
        )?;
        let nodes = POOLS.iter().filter_map(|(pool, _)| document["static_nodepools"][pool]["node_info"].as_object());
        for node in nodes.flat_map(|nodes| nodes.values()) {
            let text = |field: &str| node[field].as_str().unwrap_or_default().to_owned();
            listed.insert(text("endpoint"), text("node_private_key"));
        }
    }
    eprintln!("      the metadata is in {} Secrets", parts.len());
    ensure!(listed == *keys, "the metadata has {} hosts, or a wrong key", listed.len());
    Ok(())
}

async fn print_sizes(keelson: &Installation) -> Result<()> {
    for document in keelson.records().await? {
        eprintln!(
            "      MongoDB has {:.1} MiB for {}",
            document.to_vec()?.len() as f64 / MIB,
            document.get_str("_id")?
        );
    }
    Ok(())
}
