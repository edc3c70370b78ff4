//! `keelson adopt`: takes over a kubeadm cluster as it runs.

mod components;
mod ending;
mod findings;
mod inspection;
mod kubeadm_flags;
mod nodes;
#[cfg(test)]
mod sample;
mod start;
mod survey;
#[cfg(test)]
mod tests;

use std::{
    collections::BTreeMap,
    io::Write,
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::{Context, Result, ensure};
use clap::{Args, Subcommand};

use self::{
    inspection::{Inspection, Place},
    survey::{Door, Source},
};
use crate::{draft::Draft, management::Connection, output};

#[derive(Subcommand)]
pub enum Command {
    /// Read a cluster, write its manifest, and list what would be kept, changed, left alone and refused
    Inspect(Inspect),
    /// Import its keys, save etcd, and give one node after the other Keelson's kubelet
    Start(start::Options),
    /// End the way back, and have Keelson run the cluster like any other
    Commit(ending::Options),
    /// Put every host's files back, and forget the cluster
    Abort(ending::Options),
}

#[derive(Args)]
#[command(after_help = "It changes nothing, and the manifest holds no key. It exits with 1 if anything is refused.")]
pub struct Inspect {
    #[command(flatten)]
    source: Source,
    /// The name of the manifest and its cluster
    #[arg(long)]
    name: String,
    /// The manifest to write; it must not exist
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    /// The SSH user, who must be root or have sudo without a password
    #[arg(long, value_name = "USER", default_value = "root")]
    ssh_user: String,
    /// The SSH port
    #[arg(long, value_name = "PORT", default_value_t = 22)]
    ssh_port: u16,
    /// Where SSH reaches a node, if not at its InternalIP; may be repeated
    #[arg(long, value_name = "NODE=HOST", value_parser = node_and_host)]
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
    let Inspect { source, name, out, ssh_user, ssh_port, host } = options;
    let place = Place { name, namespace: namespace.unwrap_or("claudie") };
    crate::init::check_names(place.name, place.namespace)?;
    let (draft, hosts) = (Draft::new(out)?, BTreeMap::from_iter(host.iter().cloned()));
    let door = |node: &str, address: &str| Door {
        endpoint: hosts.get(node).map_or(address, String::as_str).to_owned(),
        port: *ssh_port,
        username: ssh_user.clone(),
        host_key: None,
    };
    let survey = source.survey(door).await?;
    for node in hosts.keys() {
        ensure!(
            survey.nodes.iter().any(|known| known.name == *node),
            "--host names {node}, and the cluster has no such Node"
        );
    }
    let Inspection { manifest, findings, .. } = Inspection::of(&survey, place);
    output::ignore_closed_pipe(output::print(&findings))?;
    if !findings.refused.is_empty() {
        eprintln!("No manifest was written. Mend what is refused, and inspect again.");
        return Ok(ExitCode::FAILURE);
    }
    writeln!(draft.file(), "{}", output::yaml(&manifest)?).with_context(|| draft.failure())?;
    draft.finish()?;
    eprintln!("Wrote {}. Read it, then run `{}`.", out.display(), start_command(out, source));
    Ok(ExitCode::SUCCESS)
}

fn start_command(file: &Path, Source { from, from_context, ssh_key }: &Source) -> String {
    let context = from_context.as_ref().map(|context| format!(" --from-context {context}")).unwrap_or_default();
    format!(
        "keelson adopt start -f {} --from {}{context} --ssh-key {}",
        file.display(),
        from.display(),
        ssh_key.display()
    )
}
