//! `keelson up`.

use std::{
    io::Write,
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail};
use clap::Args;
use keelson_crds::outputs::Output;
use keelson_local_stack::{Stack, UpOptions};

use crate::{
    management::{Connection, Management},
    manifest_file::ManifestFile,
    output,
    status::{self, Screen, View},
};

/// Most first failures pass with a retry, so `up` gives up only on one that lasts.
const ERROR_TIMEOUT: Duration = Duration::from_secs(45);
/// kubectl applies a file's objects one by one, so a Secret may come just after its manifest.
const REFUSAL_TIMEOUT: Duration = Duration::from_secs(3);

#[derive(Args)]
pub struct Up {
    /// A file with InputManifests and their Secrets to apply; - is standard input
    #[arg(short = 'f', long, value_name = "FILE")]
    filename: Option<PathBuf>,
    /// How long to wait for the clusters
    #[arg(long, default_value = "20m", value_parser = humantime::parse_duration)]
    timeout: Duration,
}

pub fn here() -> Result<Stack> {
    Stack::in_folder(&std::env::current_dir().context("cannot read the current folder")?)
}

pub async fn up(options: Up) -> Result<()> {
    // Checked first, so that a slip in the file does not cost a whole start.
    let mut file = options.filename.as_deref().map(ManifestFile::read).transpose()?;
    if let Some(file) = &mut file {
        file.expect_manifest();
        file.require_valid()?;
    }
    let stack = here()?;
    stack.up(UpOptions { binary: std::env::current_exe()? }).await?;

    let (kubectl, kubeconfig) = (shown(&stack.kubectl())?, shown(&stack.kubeconfig())?);
    let Some(file) = file else {
        return output::print(format_args!(
            "Keelson is running. Apply a manifest with:\n  {kubectl} --kubeconfig {kubeconfig} apply -f FILE"
        ));
    };
    // kubectl refuses a file with no object, which a folder may well have.
    for part in file.parts.into_iter().filter(|part| !keelson_manifest::file::read("", &part.bytes).is_empty()) {
        let applied = stack.kubectl_with(["apply", "--filename=-"]).input(part.bytes).text().await;
        eprintln!("{}", applied.with_context(|| format!("cannot apply {}", part.name))?.trim_end());
    }

    let management = Connection { kubeconfig: Some(stack.kubeconfig()), ..Default::default() }.open().await?;
    let manifests = file.report.manifests.into_iter();
    let names: Vec<_> = manifests
        .map(|manifest| (manifest.namespace.unwrap_or_else(|| management.namespace.clone()), manifest.name))
        .collect();
    let started = Instant::now();
    let views = tokio::time::timeout(options.timeout, follow(&management, &names)).await;
    let views =
        views.context("the clusters are not ready yet; Keelson goes on, and `keelson status --watch` shows how")??;

    output::print(format_args!("\nReady after {} s. The management cluster:", started.elapsed().as_secs()))?;
    output::print(format_args!("  {kubectl} --kubeconfig {kubeconfig} get inputmanifests -A"))?;
    for (name, cluster) in views.iter().flat_map(|view| &view.status.clusters) {
        let path = stack.kubeconfig().with_file_name(format!("{name}.kubeconfig"));
        let mut file = std::fs::File::options().create(true).write(true).truncate(true).mode(0o600).open(&path)?;
        let kubeconfig = management.secret(cluster, Output::Kubeconfig).await?;
        kubeconfig.iter().try_for_each(|text| file.write_all(text.expose().as_bytes()))?;
        output::print(format_args!("Cluster {name}:\n  {kubectl} --kubeconfig {} get nodes", shown(&path)?))?;
    }
    Ok(())
}

/// Shows progress until all of the manifests are ready.
async fn follow(management: &Management, names: &[(String, String)]) -> Result<Vec<View>> {
    let (mut changes, mut screen) = (status::watch(management, None), Screen::new(status::Layout::Nodes));
    let (mut failing_since, mut time_limit) = (None, ERROR_TIMEOUT);
    loop {
        let left = failing_since.map_or(Duration::MAX, |since: Instant| time_limit.saturating_sub(since.elapsed()));
        let Ok(views) = tokio::time::timeout(left, screen.next(&mut changes)).await else {
            bail!(
                "the manifest cannot be carried out, for the reason above; correct it and run `keelson up` again, or `keelson down`"
            );
        };
        let mut views = views?.context("the watch on the management cluster ended")?;
        views.retain(|view| names.contains(&(view.namespace.clone(), view.name.clone())));
        screen.show(views.clone())?;
        if views.len() == names.len() && views.iter().all(View::is_ready) {
            return Ok(views);
        }
        let failed = views.iter().find(|view| view.current && view.is_failing());
        failing_since = failed.map(|_| failing_since.unwrap_or_else(Instant::now));
        time_limit = if failed.is_some_and(|view| view.is_refused()) { REFUSAL_TIMEOUT } else { ERROR_TIMEOUT };
    }
}

/// A path as the user would type it in this folder.
fn shown(path: &Path) -> Result<String> {
    Ok(path.strip_prefix(std::env::current_dir()?.canonicalize()?).unwrap_or(path).display().to_string())
}
