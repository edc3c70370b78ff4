//! The way into a cluster's nodes, and `keelson ssh`.

use std::{fs, os::unix::fs::PermissionsExt, process::ExitCode};

use anyhow::{Context, Result};
use clap::Args;
use keelson_crds::{outputs::Output, status::ClusterStatus};
use keelson_model::{
    Secret,
    blueprint::{Node, Pool},
    inventory::Inventory,
    job::Login,
};
use keelson_ssh::openssh;
use serde_json::Value;

use crate::{management::Management, node};

#[derive(Args)]
pub struct ClusterName {
    /// The cluster's name, its id, or MANIFEST/CLUSTER
    pub cluster: String,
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

/// The keys of a cluster's nodes, from its metadata Secret.
pub struct Keys(Vec<Value>);

impl Keys {
    pub async fn read(management: &Management, cluster: &ClusterStatus) -> Result<Self> {
        let parts = management.secret(cluster, Output::Metadata).await?;
        Ok(Self(parts.iter().map(|part| serde_json::from_str(part.expose())).collect::<Result<_, _>>()?))
    }

    pub fn login(&self, inventory: &Inventory, pool: &Pool, node: &Node) -> Result<Login> {
        let (host_key, jump_key) = inventory.host_keys(node);
        let (address, port) = inventory
            .endpoint(node)
            .with_context(|| format!("{} has no machine yet; see `keelson status`", node.name))?;
        let mut entries =
            self.0.iter().map(|part| pool.metadata_path().into_iter().fold(part, |parent, key| &parent[key]));
        let has_node =
            |entry: &&Value| ["node_info", "node_ips"].iter().any(|list| entry[list].get(node.full_name()).is_some());
        let of_pool = entries.find(has_node).unwrap_or(&Value::Null);
        let login = |address: &str, port, username: &str, key: &Value, host_key| {
            let key = key.as_str().with_context(|| {
                format!("the cluster's metadata Secret has no key for {} yet; try again", node.name)
            })?;
            anyhow::Ok(Login {
                node: node.name.clone(),
                address: address.to_owned(),
                port,
                username: username.to_owned(),
                private_key: Secret::new(key),
                fallback_key: None,
                host_key,
                jump: None,
            })
        };
        let Some(host) = node.host() else {
            let inherited = of_pool["node_ips"][node.full_name()].get("node_private_key");
            return login(address, port, "root", inherited.unwrap_or(&of_pool["nodepool_private_key"]), host_key);
        };
        let keys = &of_pool["node_info"][node.full_name()];
        let jump = host
            .jump
            .as_ref()
            .map(|jump| login(&jump.endpoint, jump.ssh_port, &jump.username, &keys["jump_private_key"], jump_key));
        Ok(Login {
            jump: jump.transpose()?.map(Box::new),
            ..login(address, port, &host.ssh.username, &keys["node_private_key"], host_key)?
        })
    }
}

pub async fn ssh(management: &Management, options: &Ssh) -> Result<ExitCode> {
    let (_, cluster, report) = node::cluster_with(management, options.cluster.as_deref(), &options.node).await?;
    let (pool, node) =
        report.blueprint.nodes().find(|(_, node)| node.is_named(&options.node)).context("the node is gone")?;
    let login = Keys::read(management, &cluster).await?.login(&report.inventory, pool, node)?;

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
