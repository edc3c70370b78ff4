//! The commands that look into a cluster: `kubeconfig`, `logs` and `ssh`.

use std::{fs, os::unix::fs::PermissionsExt, process::ExitCode};

use anyhow::{Context, Result, bail};
use clap::Args;
use console::style;
use keelson_model::work::name_some;
use keelson_resources::{outputs::Output, report::ClusterReport, status::ClusterStatus};

use crate::{
    management::Management,
    output::{self, Format},
};

#[derive(Args)]
pub struct ClusterName {
    /// The cluster's name, its id, or MANIFEST/CLUSTER
    cluster: String,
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

pub async fn kubeconfig(management: &Management, name: &ClusterName) -> Result<()> {
    let cluster = management.cluster(&name.cluster).await?;
    output::print(management.secret(&cluster, Output::Kubeconfig).await?.expose().trim_end())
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
        let heading =
            format!("{:.0}  {}: {}  ({seconds:.1} s)", task.started_at, task.step.worker().name(), task.description);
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
    let (cluster, report) = cluster_with_node(management, options).await?;
    let (pool, node) =
        report.blueprint.nodes().find(|(_, node)| is_named(node, &options.node)).context("the node is gone")?;
    let pinned = report.inventory.endpoint(node).zip(report.inventory.of(node).host_key.as_ref());
    let ((address, port), host_key) =
        pinned.with_context(|| format!("Keelson has not reached {} yet; see `keelson status`", node.name))?;
    let metadata: serde_json::Value =
        serde_json::from_str(management.secret(&cluster, Output::Metadata).await?.expose())?;
    let (user, key) = match node.host() {
        Some(host) => (
            &*host.username,
            &metadata["static_nodepools"][pool.id.as_str()]["node_info"][node.full_name()]["node_private_key"],
        ),
        None => ("root", &metadata["dynamic_nodepools"][pool.id.as_str()]["nodepool_private_key"]),
    };
    let key = key
        .as_str()
        .with_context(|| format!("the cluster's metadata Secret has no key for {} yet; try again", node.name))?;

    let folder = tempfile::Builder::new().permissions(fs::Permissions::from_mode(0o700)).tempdir()?;
    let (key_file, hosts_file) = (folder.path().join("key"), folder.path().join("known_hosts"));
    // OpenSSH refuses a key whose last line has no end.
    fs::write(&key_file, format!("{}\n", key.trim_end()))?;
    fs::set_permissions(&key_file, fs::Permissions::from_mode(0o600))?;
    fs::write(&hosts_file, format!("{} {host_key}\n", node.name))?;
    let settings = [
        format!("HostKeyAlias={}", node.name),
        format!("UserKnownHostsFile=\"{}\"", hosts_file.display()),
        "StrictHostKeyChecking=yes".to_owned(),
        "IdentitiesOnly=yes".to_owned(),
        "ConnectTimeout=15".to_owned(),
    ];
    // Ctrl-C is for ssh. Ending this process too would leave the key on disk.
    let _interrupts = tokio::signal::unix::signal(tokio::signal::unix::SignalKind::interrupt())?;
    let mut ssh = tokio::process::Command::new("ssh");
    ssh.arg("-i")
        .arg(&key_file)
        .args(["-l", user, "-p", &port.to_string()])
        .args(settings.iter().flat_map(|setting| ["-o", setting]));
    let status = ssh
        .args(["--", address])
        .args(&options.command)
        .status()
        .await
        .context("cannot run ssh; install the OpenSSH client")?;
    Ok(status.code().and_then(|code| u8::try_from(code).ok()).map_or(ExitCode::FAILURE, ExitCode::from))
}

fn is_named(node: &keelson_model::blueprint::Node, name: &str) -> bool {
    node.name.as_str() == name || node.full_name() == name
}

async fn cluster_with_node(management: &Management, options: &Ssh) -> Result<(ClusterStatus, ClusterReport)> {
    let clusters = match &options.cluster {
        Some(name) => vec![management.cluster(name).await?],
        None => management.clusters().await?.into_iter().map(|(_, _, cluster)| cluster).collect(),
    };
    let mut found = Vec::new();
    for cluster in clusters {
        let report = management.report(&cluster).await?;
        if report.blueprint.nodes().any(|(_, node)| is_named(node, &options.node)) {
            found.push((cluster, report));
        }
    }
    match found.len() {
        1 => Ok(found.remove(0)),
        0 => bail!(
            "no cluster in namespace {} has a node {}; `keelson status` lists them",
            management.namespace,
            options.node
        ),
        _ => bail!(
            "{} each have a node {}; choose one with --cluster",
            name_some(found.iter().map(|(cluster, _)| &cluster.id)),
            options.node
        ),
    }
}
