//! The commands that look into a cluster: `logs` and `ssh`.

use std::{fs, os::unix::fs::PermissionsExt, process::ExitCode};

use anyhow::{Context, Result};
use clap::Args;
use console::style;
use keelson_crds::outputs::Output;
use keelson_model::{Secret, job::Login};
use keelson_planner::tasks;
use keelson_ssh::openssh;
use serde_json::Value;

use crate::{
    management::Management,
    node,
    output::{self, Format},
};

#[derive(Args)]
pub struct ClusterName {
    /// The cluster's name, its id, or MANIFEST/CLUSTER
    pub cluster: String,
}

#[derive(Args)]
pub struct Logs {
    #[command(flatten)]
    name: ClusterName,
    /// Print data instead of text
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
}

#[derive(Args)]
pub struct Ssh {
    /// The node's name in Kubernetes, or its machine's
    node: String,
    /// The node's cluster, if several have such a node
    #[arg(long)]
    cluster: Option<String>,
    /// A command to run instead of a shell
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    command: Vec<String>,
}

pub async fn logs(management: &Management, options: &Logs) -> Result<()> {
    let history = management.report(&management.cluster(&options.name.cluster).await?).await?.history;
    if let Some(format) = options.output {
        return format.print(&serde_json::json!({"tasks": history}));
    }
    if history.is_empty() {
        eprintln!("No task of this cluster has finished yet.");
    }
    for task in history {
        let seconds = task.finished_at.duration_since(task.started_at).as_secs_f64();
        let heading = format!(
            "{:.0}  {}: {}  ({seconds:.1} s)",
            task.started_at,
            tasks::of(task.step).worker.name(),
            task.description
        );
        output::print(style(heading).bold())?;
        for (subject, text) in &task.output {
            let prefix = style(format!("  {subject} |")).dim();
            text.lines().try_for_each(|line| output::print(format_args!("{prefix} {line}")))?;
        }
        task.error.iter().try_for_each(|error| output::print(style(format_args!("  failed: {error}")).red()))?;
    }
    Ok(())
}

pub async fn ssh(management: &Management, options: &Ssh) -> Result<ExitCode> {
    let (_, cluster, report) = node::cluster_with(management, options.cluster.as_deref(), &options.node).await?;
    let (pool, node) =
        report.blueprint.nodes().find(|(_, node)| node.is_named(&options.node)).context("the node is gone")?;
    let (host_key, jump_key) = report.inventory.host_keys(node);
    let (address, port) = report
        .inventory
        .endpoint(node)
        .with_context(|| format!("{} has no machine yet; see `keelson status`", node.name))?;
    let mut of_pool = Value::Null;
    for part in management.secret(&cluster, Output::Metadata).await? {
        let mut metadata: Value = serde_json::from_str(part.expose())?;
        let entry = pool.metadata_path().into_iter().fold(&mut metadata, |parent, key| &mut parent[key]);
        if ["node_info", "node_ips"].iter().any(|list| entry[list].get(node.full_name()).is_some()) {
            of_pool = entry.take();
        }
    }
    let login = |address: &str, port, username: &str, key: &Value, host_key| {
        let key = key
            .as_str()
            .with_context(|| format!("the cluster's metadata Secret has no key for {} yet; try again", node.name))?;
        let (address, username) = (address.to_owned(), username.to_owned());
        anyhow::Ok(Login {
            node: node.name.clone(),
            address,
            port,
            username,
            private_key: Secret::new(key),
            fallback_key: None,
            host_key,
            jump: None,
        })
    };
    let login = match node.host() {
        Some(host) => {
            let keys = &of_pool["node_info"][node.full_name()];
            let jump = host
                .jump
                .as_ref()
                .map(|jump| login(&jump.endpoint, jump.ssh_port, &jump.username, &keys["jump_private_key"], jump_key));
            Login {
                jump: jump.transpose()?.map(Box::new),
                ..login(address, port, &host.ssh.username, &keys["node_private_key"], host_key)?
            }
        }
        None => {
            let inherited = of_pool["node_ips"][node.full_name()].get("node_private_key");
            login(address, port, "root", inherited.unwrap_or(&of_pool["nodepool_private_key"]), host_key)?
        }
    };

    let folder = tempfile::Builder::new().permissions(fs::Permissions::from_mode(0o700)).tempdir()?;
    let config = openssh::write_config(folder.path(), [&login])?;
    // Ctrl-C is for ssh. Ending this process too would leave the key on disk.
    let _interrupts = tokio::signal::unix::signal(tokio::signal::unix::SignalKind::interrupt())?;
    let status = tokio::process::Command::new("ssh")
        .arg("-F")
        .arg(config)
        .args(["--", node.name.as_str()])
        .args(&options.command)
        .status()
        .await
        .context("cannot run ssh; install the OpenSSH client")?;
    Ok(status.code().and_then(|code| u8::try_from(code).ok()).map_or(ExitCode::FAILURE, ExitCode::from))
}
