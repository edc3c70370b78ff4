//! `keelson adopt`: takes over a cluster that kubeadm or Claudie has built, as it runs.

mod claudie;
mod components;
mod ending;
mod findings;
mod inspection;
mod kubeadm_flags;
mod mismatches;
mod nodes;
mod plain;
#[cfg(test)]
mod sample;
mod source;
mod start;
mod survey;
#[cfg(test)]
mod tests;

use std::{collections::BTreeMap, io::Write, path::PathBuf, process::ExitCode};

use anyhow::{Context, Result, ensure};
use clap::{Args, Subcommand};

use self::{
    claudie::Installation,
    inspection::{Inspection, Place},
    source::Source,
    survey::Door,
};
use crate::{draft::Draft, management::Connection, output};

#[derive(Subcommand)]
pub enum Command {
    /// Read a cluster, write its manifest, and list what would be kept, changed, left alone and refused
    Inspect(Inspect),
    /// Import its keys, save etcd, and give one node after the other Keelson's kubelet
    Start(start::Options),
    /// End the way back, and have Keelson run the cluster like any other
    Commit(ending::Commit),
    /// Put every host's files back, and forget the cluster
    Abort(ending::Options),
}

#[derive(Args)]
#[command(after_help = "It changes nothing, and the manifest holds no key. It exits with 1 if anything is refused.")]
pub struct Inspect {
    #[command(flatten)]
    source: Source,
    /// The name of the manifest and its cluster, or with --claudie, of Claudie's InputManifest
    #[arg(long)]
    name: String,
    /// The manifest to write; it must not exist
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    /// The SSH user, who must be root or have sudo without a password
    #[arg(long, value_name = "USER", default_value = "root", conflicts_with = "claudie")]
    ssh_user: String,
    /// The SSH port
    #[arg(long, value_name = "PORT", default_value_t = 22, conflicts_with = "claudie")]
    ssh_port: u16,
    /// Where SSH reaches a node, if not at its InternalIP; may be repeated
    #[arg(long, value_name = "NODE=HOST", value_parser = node_and_host, conflicts_with = "claudie")]
    host: Vec<(String, String)>,
}

fn node_and_host(text: &str) -> Result<(String, String)> {
    let (node, host) = text.split_once('=').context("write it like worker-1=203.0.113.7")?;
    Ok((node.to_owned(), host.to_owned()))
}

pub async fn run(connection: &Connection, command: Command) -> Result<ExitCode> {
    match command {
        Command::Inspect(options) => return inspect(&options, connection.namespace.as_deref()).await,
        Command::Start(options) => start::run(connection, &options).await?,
        Command::Commit(options) => ending::commit(&connection.open().await?, &options).await?,
        Command::Abort(options) => ending::abort(&connection.open().await?, &options).await?,
    }
    Ok(ExitCode::SUCCESS)
}

async fn inspect(options: &Inspect, namespace: Option<&str>) -> Result<ExitCode> {
    let Inspect { source, name, out, .. } = options;
    let draft = Draft::new(out)?;
    let Inspection { manifest, findings, .. } = match source.claudie {
        true => {
            Installation::open(&source.cluster, name, namespace).await?.inspect(source.bucket_url.as_deref()).await?
        }
        false => inspect_plain(options, Place { name, namespace: namespace.unwrap_or("claudie") }).await?,
    };
    output::ignore_closed_pipe(output::print(&findings))?;
    if !findings.refused.is_empty() {
        eprintln!("No manifest was written. Mend what is refused, and inspect again.");
        return Ok(ExitCode::FAILURE);
    }
    writeln!(draft.file(), "{}", output::yaml(&manifest)?).with_context(|| draft.failure())?;
    draft.finish()?;
    eprintln!("Wrote {0}. Read it, then run `keelson adopt start -f {0} {1}`.", out.display(), source.flags());
    Ok(ExitCode::SUCCESS)
}

async fn inspect_plain(options: &Inspect, place: Place<'_>) -> Result<Inspection> {
    let Inspect { source, ssh_user, ssh_port, host, .. } = options;
    crate::init::check_names(place.name, place.namespace)?;
    let (key, hosts) = (source.key()?, BTreeMap::from_iter(host.iter().cloned()));
    let door = |node: &str, address: &str| {
        let endpoint = hosts.get(node).map_or(address, String::as_str).to_owned();
        Some(Door {
            endpoint,
            port: *ssh_port,
            other_port: None,
            username: ssh_user.clone(),
            key: key.clone(),
            host_key: None,
        })
    };
    let survey =
        survey::survey(&source.cluster.client().await?, door).await.context("the cluster that --from names")?;
    for node in hosts.keys() {
        ensure!(
            survey.nodes.iter().any(|known| known.name == *node),
            "--host names {node}, and the cluster has no such Node"
        );
    }
    Ok(plain::inspect(&survey, &key, place))
}
