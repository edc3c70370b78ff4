//! Builds, changes and deletes a cluster on a real cloud, from a manifest that its user has filled in.

use std::{
    fs,
    io::Write,
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use keelson_manifest::ProviderType;
use serde_json::{Value, json};

use crate::{
    checks::{eventually, same, step},
    installation::Installation,
    manifest::{EXAMPLE, Manifest, provider_example},
    progress::apply_and_follow,
};

const FOLDER: &str = ".live";

pub async fn run(arguments: &[String]) -> Result<()> {
    let [name] = arguments else { bail!("write: ./dev e2e live PROVIDER") };
    let provider_type = serde_json::from_value(json!(name)).with_context(|| format!("there is no provider {name}"))?;
    let file = Path::new(FOLDER).join(format!("{name}.yaml"));
    let example =
        if provider_type == ProviderType::Docker { EXAMPLE.to_owned() } else { provider_example(provider_type)? };
    if !file.exists() {
        fs::create_dir_all(FOLDER)?;
        fs::File::options().write(true).create_new(true).mode(0o600).open(&file)?.write_all(example.as_bytes())?;
    }
    let text = fs::read_to_string(&file)?;
    ensure!(
        text != example || provider_type == ProviderType::Docker,
        "put your credentials, images and DNS zone into {}, and run this again; the cloud will charge for its machines",
        file.display()
    );

    let mut keelson = Installation::new()?;
    keelson.keelson(&["validate", "-f", "-"]).input(&*text).text().await?;
    let offline = provider_type == ProviderType::Docker;
    fs::write(keelson.folder.path().join(".env"), format!("KEELSON_NODES_OFFLINE={offline}\n"))?;
    // The stack has the only state of what is made, so it outlives anything but a finished deletion.
    keelson.folder.disable_cleanup(true);
    let folder = PathBuf::from(keelson.folder.path());
    eprintln!(
        "If this is cut short, go to {}, delete the InputManifest `local` and run `keelson down`.",
        folder.display()
    );
    keelson.up(None).await?;
    let outcome = tokio::select! {
        outcome = play(&keelson, &text) => outcome,
        _ = tokio::signal::ctrl_c() => Err(anyhow::anyhow!("interrupted")),
    };
    if let Err(error) = &outcome {
        keelson.print_diagnostics().await;
        eprintln!("FAILED: {error:#}");
    }

    step("deletion leaves no state");
    keelson.kubectl(&["delete", "inputmanifests", "--all", "--wait=false"]).text().await?;
    let wait = keelson.kubectl(&["wait", "--for=delete", "inputmanifest/local", "--timeout=45m"]);
    wait.deadline(std::time::Duration::from_hours(1)).text().await?;
    same("the states", keelson.state_objects().await?.len(), 0)?;
    keelson.down().await?;
    fs::remove_dir_all(folder)?;
    outcome.inspect(|()| println!("{name} passed"))
}

async fn play(keelson: &Installation, text: &str) -> Result<()> {
    let mut manifest = None;
    for document in keelson_manifest::yaml::documents(text)? {
        match document["kind"] == "InputManifest" {
            true => manifest = Some(Manifest(document)),
            false => keelson.apply(&document).await?,
        }
    }
    let mut manifest = manifest.context("the file has no InputManifest")?;
    // The names that the checks know.
    manifest.0["metadata"] = json!({"name": "local"});
    manifest.cluster()["name"] = json!("local");
    let balancers = manifest.0.pointer_mut("/spec/loadBalancers/clusters").and_then(Value::as_array_mut);
    balancers.into_iter().flatten().for_each(|balancer| balancer["targetedK8s"] = json!("local"));

    step("the cluster is built, and its kubeconfig works");
    apply_and_follow(keelson, &manifest).await?;
    let first = ready_nodes(keelson).await?;

    step("a node is added and removed, and the others stay");
    let count = manifest.compute()["count"].as_u64().context("give the second dynamic pool a count")?;
    apply_and_follow(keelson, &manifest.clone().with_workers(usize::try_from(count)? + 1)).await?;
    same("the number of nodes", ready_nodes(keelson).await?.len(), first.len() + 1)?;
    apply_and_follow(keelson, &manifest).await?;
    same("the nodes", ready_nodes(keelson).await?, first)
}

/// Through the public endpoint, and so through DNS and the firewall.
async fn ready_nodes(keelson: &Installation) -> Result<Vec<String>> {
    let cluster = keelson.cluster().await?;
    let list = async || cluster.run(&["wait", "--for=condition=Ready", "nodes", "--all", "--timeout=1m"]).await;
    Ok(eventually("all nodes are ready", list).await?.lines().map(str::to_owned).collect())
}
