//! `keelson doctor`: looks at one cluster now, from its record and from its hosts. It changes nothing.

mod checks;
mod hosts;
#[cfg(test)]
mod tests;

use std::{path::PathBuf, process::ExitCode};

use anyhow::{Context, Result};
use clap::Args;
use console::style;
use flate2::{Compression, write::GzEncoder};
use jiff::Timestamp;
use serde_json::{Value, json};

use self::checks::{Check, Verdict};
use crate::{
    access::{ClusterName, Keys},
    draft::Draft,
    management::{Management, call},
    output::{self, Format},
    status::View,
};

/// As with `keelson status --exit-code`.
const IS_UNHEALTHY: u8 = 3;

#[derive(Args)]
#[command(
    after_help = "It exits with 3 if a check fails. Without the right to read the metadata Secret, it skips the hosts."
)]
pub struct Options {
    #[command(flatten)]
    name: ClusterName,
    /// Also write a .tar.gz for whoever helps you. It holds names and addresses, and no secret
    #[arg(long, value_name = "FILE")]
    archive: Option<PathBuf>,
    /// Print data instead of text
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
}

pub async fn run(management: &Management, options: &Options) -> Result<ExitCode> {
    let draft = options.archive.as_deref().map(Draft::new).transpose()?;
    let (manifest, status) = management.locate(&options.name.cluster).await?;
    let manifests = management.manifests(Some(&management.namespace));
    let view = View::of(&call(manifests.get(&manifest)).await.with_context(|| format!("cannot read {manifest}"))?);
    let report = management.report(&status).await?;
    let hosts = match report.blueprint.kubeadm().filter(|_| !report.blueprint.is_released()) {
        Some(cluster) => match Keys::read(management, &status).await {
            Ok(keys) => Ok(hosts::examine(cluster, &report.inventory, &keys).await),
            Err(error) => Err(format!("{error:#}")),
        },
        None => Ok(Default::default()),
    };
    let checks = checks::all(&view, &status, &report.blueprint, &report.inventory, &hosts, Timestamp::now());
    output::ignore_closed_pipe(match options.output {
        Some(format) => format.print(&json!({"checks": checks})),
        None => checks.iter().try_for_each(print),
    })?;
    if let Some((draft, path)) = draft.zip(options.archive.as_ref()) {
        // The manager has taken every secret out of the status and the report, and the hosts were asked for none.
        let files = [
            ("checks.json", json!({"keelson": env!("CARGO_PKG_VERSION"), "at": Timestamp::now(), "checks": checks})),
            ("status.json", json!({"conditions": view.status.conditions, "cluster": status})),
            ("hosts.json", json!(hosts.as_ref().ok())),
            ("report.json", json!(report)),
        ];
        write_archive(&draft, &status.id, &files).with_context(|| draft.failure())?;
        draft.finish()?;
        eprintln!("Wrote {}.", path.display());
    }
    Ok(if checks.iter().any(|check| check.verdict == Verdict::Failed) {
        IS_UNHEALTHY.into()
    } else {
        ExitCode::SUCCESS
    })
}

fn print(Check { area, verdict, finding, remedy }: &Check) -> Result<()> {
    let verdict = match verdict {
        Verdict::Ok => style("ok").green(),
        Verdict::Warning => style("warning").yellow(),
        Verdict::Failed => style("failed").red(),
    };
    let remedy = remedy.as_ref().map(|remedy| format!("; {remedy}")).unwrap_or_default();
    output::print(format_args!("{verdict:7}  {area:12}  {finding}{remedy}"))
}

fn write_archive(draft: &Draft, folder: &str, files: &[(&str, Value)]) -> Result<()> {
    let mut archive = tar::Builder::new(GzEncoder::new(draft.file(), Compression::default()));
    for (name, content) in files {
        let (bytes, mut header) = (serde_json::to_vec_pretty(content)?, tar::Header::new_gnu());
        header.set_size(bytes.len().try_into()?);
        header.set_mode(0o600);
        header.set_mtime(Timestamp::now().as_second().try_into()?);
        archive.append_data(&mut header, format!("{folder}/{name}"), &*bytes)?;
    }
    archive.into_inner()?.finish()?;
    Ok(())
}
