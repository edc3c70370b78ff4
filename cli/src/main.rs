//! The one binary: the commands that users run, and `keelson serve` for the six services.

mod access;
mod adopt;
mod artifacts;
mod backup;
mod cluster_request;
mod credentials;
mod doctor;
mod down;
mod draft;
mod etcd;
mod init;
mod kubeconfig;
mod logs;
mod management;
mod manifest_file;
mod node;
mod output;
mod plan;
mod release;
mod render;
mod requests;
mod serve;
mod stack;
mod status;
mod transfer;
mod ui;
mod validate;

use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};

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
    Down {
        /// Go ahead though the stack does not answer, has a released cluster, or has clusters on clouds or hosts, which then lose their keys and state
        #[arg(long)]
        abandon: bool,
    },
    /// Write a commented starter manifest and its Secret
    Init(init::Options),
    /// Check a file, offline
    Validate(validate::Options),
    /// Show what applying a file would create, change, replace and destroy
    Plan(plan::Options),
    /// Write the OpenTofu root modules of a file's clusters, with placeholder credentials
    Render(render::Options),
    /// List all that a file's clusters download, and from where, for filling a mirror
    Artifacts(artifacts::Options),
    /// Show each cluster's nodes, what is being done, and what is waited for
    Status(status::Options),
    /// Print a cluster's admin kubeconfig, a short-lived one in your own name, or one for single sign-on
    Kubeconfig(kubeconfig::Options),
    /// Print the output of a cluster's recent tasks, with secrets removed
    Logs(logs::Options),
    /// Check a cluster's hosts, mesh, etcd, certificates and snapshots, and write a support archive
    Doctor(doctor::Options),
    /// Serve a read-only console for the browser, on this machine alone
    Ui(ui::Options),
    /// Log in to a node with its key and its pinned host key
    Ssh(access::Ssh),
    /// Take, list, restore, export and purge snapshots of a cluster's etcd
    Etcd(etcd::Options),
    /// Renew a cluster's certificates
    #[command(subcommand)]
    Certificates(requests::Certificates),
    /// Rotate a cluster's authorities and keys
    #[command(subcommand)]
    Credentials(credentials::Credentials),
    /// Reboot, replace or remove chosen nodes
    #[command(subcommand)]
    Node(node::Command),
    /// Set the target size of an autoscaled pool
    Scale(requests::Scale),
    /// Take over a running cluster of kubeadm's or Claudie's, with a way back
    #[command(subcommand)]
    Adopt(adopt::Command),
    /// Let go of a cluster, which keeps running, and save its keys and OpenTofu states
    Release(release::Options),
    /// Write all manifests, their Secrets and Keelson's own state to an encrypted file, or list the scheduled backups
    Backup(backup::Save),
    /// Bring a backup into this installation, which then runs its clusters
    Restore(backup::Restore),
    /// Print the script that completes keelson's commands in a shell
    Completions { shell: clap_complete::Shell },
    /// Print the CustomResourceDefinitions
    Crd,
    /// Run one of the six services
    Serve { service: Service },
    /// Exit with 0 if the service on this host is ready
    Probe { service: Service },
    /// The post-renderer that kuber gives Helm
    #[command(hide = true)]
    PostRender { socket: std::path::PathBuf },
}

#[tokio::main]
async fn main() -> ExitCode {
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        // Not clap's own exit code 2, which `plan --detailed-exitcode` uses for changes.
        Err(error) => {
            return if error.print().is_ok() && !error.use_stderr() { ExitCode::SUCCESS } else { ExitCode::FAILURE };
        }
    };
    match run(cli).await {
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
        Command::Down { abandon } => down::run(abandon).await?,
        Command::Init(options) => init::run(&options, connection.namespace.as_deref())?,
        Command::Validate(options) => return validate::run(options),
        Command::Plan(options) => return plan::run(&connection, options).await,
        Command::Render(options) => render::run(&options)?,
        Command::Artifacts(options) => artifacts::run(&options)?,
        Command::Logs(options) => logs::run(&connection.open().await?, &options).await?,
        Command::Doctor(options) => return doctor::run(&connection.open().await?, &options).await,
        Command::Ui(options) => ui::run(&connection, &options).await?,
        Command::Ssh(options) => return access::ssh(&connection.open().await?, &options).await,
        Command::Etcd(options) => etcd::run(&connection.open().await?, &options).await?,
        Command::Certificates(command) => requests::certificates(&connection.open().await?, &command).await?,
        Command::Credentials(command) => credentials::run(&connection.open().await?, &command).await?,
        Command::Node(command) => node::run(&connection.open().await?, command).await?,
        Command::Scale(options) => requests::scale(&connection.open().await?, &options).await?,
        Command::Adopt(command) => return adopt::run(&connection, command).await,
        Command::Release(options) => release::run(&connection.open().await?, &options).await?,
        Command::Backup(options) => backup::save(&connection, &options).await?,
        Command::Restore(options) => backup::restore(&connection, &options).await?,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "keelson", &mut script);
            output::print(String::from_utf8(script)?.trim_end())?;
        }
        Command::Status(options) => return status::run(&connection.open().await?, options).await,
        Command::Kubeconfig(options) => kubeconfig::run(&connection.open().await?, &options).await?,
        Command::Crd => {
            keelson_crds::all_crds().try_for_each(|crd| output::print(format_args!("---\n{}", output::yaml(&crd)?)))?
        }
        Command::Serve { service } => {
            service.serve().await?;
            keelson_telemetry::trace::flush().await;
        }
        Command::Probe { service } => service.probe().await?,
        Command::PostRender { socket } => keelson_kuber::post_render(&socket)?,
    }
    Ok(ExitCode::SUCCESS)
}
