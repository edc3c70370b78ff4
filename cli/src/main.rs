//! The one binary: the commands that users run, and `keelson serve` for the six services.

mod access;
mod management;
mod manifest_file;
mod output;
mod serve;
mod stack;
mod status;

use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, Subcommand};

use crate::{management::Connection, serve::Service};

/// Builds and runs Kubernetes clusters across clouds and your own machines.
#[derive(Parser)]
#[command(name = "keelson", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    connection: Connection,
}

#[derive(Subcommand)]
enum Command {
    /// Start Keelson on this machine in Docker Compose, and build the clusters of a file
    Up(stack::Up),
    /// Remove the local stack of this folder, with its nodes and data
    Down,
    /// Show each cluster's nodes, what is being done, and what is waited for
    Status(status::Options),
    /// Print a cluster's admin kubeconfig
    Kubeconfig(access::ClusterName),
    /// Print the CustomResourceDefinitions
    Crd,
    /// Run one of the six services
    Serve { service: Service },
    /// Exit with 0 if the service on this host is ready
    Probe { service: Service },
}

#[tokio::main]
async fn main() -> ExitCode {
    match run(Cli::parse()).await {
        Ok(code) => code,
        Err(error) if output::is_closed_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("{} {error:#}", console::style("error:").for_stderr().red().bold());
            ExitCode::FAILURE
        }
    }
}

async fn run(Cli { command, connection }: Cli) -> Result<ExitCode> {
    match command {
        Command::Up(options) => stack::up(options).await?,
        Command::Down => stack::down().await?,
        Command::Status(options) => status::run(&connection.open().await?, options).await?,
        Command::Kubeconfig(cluster) => access::kubeconfig(&connection.open().await?, &cluster).await?,
        Command::Crd => keelson_resources::crds()
            .iter()
            .try_for_each(|crd| output::print(format_args!("---\n{}", output::yaml(crd)?)))?,
        Command::Serve { service } => service.serve().await?,
        Command::Probe { service } => service.probe().await?,
    }
    Ok(ExitCode::SUCCESS)
}
