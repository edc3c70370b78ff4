//! `keelson backup` and `keelson restore`.

mod coverage;
mod file;
mod objects;

use std::{path::PathBuf, time::Duration};

use anyhow::{Context, Result, anyhow, ensure};
use clap::Args;
use keelson_crds::transfer::{RESTORED, Refusal, Request};
use keelson_model::{
    Secret,
    holdings::{Inquiry, RecordedCluster},
    names::ManifestKey,
};
use kube::ResourceExt;
use serde_json::Map;
use tokio::time::{Instant, sleep};

use self::file::{Backup, Passphrase};
use crate::{
    draft::Draft,
    management::{Connection, Management},
    output,
    transfer::{Operator, TIMEOUT, USUAL_NAMESPACE},
};

const RETRY: Duration = Duration::from_secs(5);

#[derive(Args)]
#[command(after_help = "It covers every namespace. -n names the one that Keelson runs in [default: claudie].")]
pub struct Save {
    /// The file to write; it must not exist
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    #[command(flatten)]
    passphrase: Passphrase,
}

#[derive(Args)]
#[command(
    after_help = "Stop the old installation first. -n names the namespace that Keelson runs in [default: claudie]."
)]
pub struct Restore {
    /// A file that `keelson backup` wrote
    #[arg(short = 'f', long, value_name = "FILE")]
    filename: PathBuf,
    #[command(flatten)]
    passphrase: Passphrase,
}

pub async fn save(connection: &Connection, options: &Save) -> Result<()> {
    let draft = Draft::new(&options.out)?;
    let passphrase = options.passphrase.choose()?;
    let (management, operator) = open(connection).await?;
    let mut backup = Backup { objects: objects::collect(&management).await?, holdings: Vec::new() };
    let recorded: Vec<RecordedCluster> = operator.inquire(Inquiry::Clusters, TIMEOUT).await?;
    coverage::check(&backup.objects.manifests, &recorded, &operator.namespace)?;
    for manifest in std::mem::take(&mut backup.objects.manifests) {
        let key = coverage::key_of(&manifest);
        let holdings = export(&operator, &key).await.with_context(|| format!("cannot back up {key}"))?;
        let has_records = recorded.iter().any(|cluster| cluster.key.manifest == key);
        // Without its status, nothing would keep a restored manifest from building those clusters again.
        if !has_records && !manifest.data["status"]["clusters"].as_object().is_none_or(Map::is_empty) {
            eprintln!("Left out: the clusters of InputManifest {key} belong to another installation.");
        } else if !has_records && manifest.metadata.deletion_timestamp.is_some() {
            eprintln!("Left out: InputManifest {key} is being deleted, and has no cluster.");
        } else {
            backup.objects.manifests.push(objects::as_written(manifest));
            backup.holdings.push((key, holdings));
        }
    }
    let recorded_since: Vec<RecordedCluster> = operator.inquire(Inquiry::Clusters, TIMEOUT).await?;
    coverage::check_none_is_new(&recorded, &recorded_since)?;
    file::write(draft, &backup, &passphrase)?;
    output::print(format_args!("Wrote {}: {}.", options.out.display(), backup.objects))
}

pub async fn restore(connection: &Connection, options: &Restore) -> Result<()> {
    let Backup { objects, holdings } = file::read(&options.filename, &options.passphrase)?;
    let (management, operator) = open(connection).await?;
    objects.create_references(&management).await?;
    let mut failures = 0;
    // One that fails must not keep the others from being run again.
    let mut tell = |outcome: Result<()>| {
        if let Err(error) = outcome {
            eprintln!("{error:#}");
            failures += 1;
        }
    };
    for (manifest, (key, holdings)) in objects.manifests.iter().zip(holdings) {
        let restore = async {
            let mut manifest = manifest.clone();
            if !holdings.expose().is_empty() {
                operator.ask(&Request::Import(holdings), TIMEOUT).await?.map_err(|refusal| anyhow!(refusal.message))?;
                manifest.annotations_mut().insert(RESTORED.to_owned(), "true".to_owned());
            }
            objects::create(&management, &keelson_crds::input_manifest(), &manifest).await
        };
        tell(restore.await.with_context(|| format!("cannot restore {key}")));
    }
    for bundle in &objects.bundles {
        tell(objects::create(&management, &keelson_crds::bundle::resource(), bundle).await);
    }
    ensure!(failures == 0, "{failures} could not be restored; mend the cause and run this again");
    output::print(format_args!("Restored {objects}. `keelson status -A` shows them."))
}

async fn open(connection: &Connection) -> Result<(Management, Operator)> {
    let management = connection.open().await?;
    let namespace = connection.namespace.clone().unwrap_or_else(|| USUAL_NAMESPACE.to_owned());
    let operator = Operator { client: management.client.clone(), namespace, flag: "-n" };
    Ok((management, operator))
}

/// Waits for the manifest's clusters to come to rest.
async fn export(operator: &Operator, key: &ManifestKey) -> Result<Secret> {
    let deadline = Instant::now() + TIMEOUT;
    let mut told = None;
    loop {
        match operator.ask(&Request::Export(key.clone()), TIMEOUT).await? {
            Ok(holdings) => return holdings.context("the operator's answer is empty"),
            Err(Refusal { message, is_lasting }) => {
                ensure!(!is_lasting && Instant::now() < deadline, message);
                if told.replace(message.clone()).as_ref() != Some(&message) {
                    eprintln!("Waiting: {message}");
                }
            }
        }
        sleep(RETRY).await;
    }
}
