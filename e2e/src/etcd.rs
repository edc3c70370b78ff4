//! A look at etcd from a control node's container.

use anyhow::{Result, ensure};

use crate::installation::{Installation, on_node};

pub const ETCDCTL: &str = "cd /etc/kubernetes/pki/etcd; etcdctl --cacert ca.crt --cert server.crt --key server.key";

pub async fn control_containers(keelson: &Installation) -> Result<Vec<String>> {
    Ok(keelson.node_containers().await?.into_iter().filter(|name| name.contains("-control-")).collect())
}

/// The control nodes are that many, and they and no others are etcd's voters.
pub async fn check_members(keelson: &Installation, count: usize) -> Result<()> {
    let containers = control_containers(keelson).await?;
    ensure!(containers.len() == count, "the control nodes are {containers:?}");
    let members = on_node(&containers[0], &format!("{ETCDCTL} member list")).await?;
    let is_voter = |line: &str| matches!(line.split(", ").collect::<Vec<_>>()[..], [_, "started", name, _, _, "false"] if containers.iter().any(|own| own.ends_with(name)));
    ensure!(
        members.lines().count() == count && members.lines().all(is_voter),
        "etcd has the wrong members:\n{members}"
    );
    Ok(())
}

/// The printable part of what etcd holds for the Secret `NAMESPACE/NAME`.
pub async fn stored_secret(container: &str, secret: &str) -> Result<String> {
    on_node(container, &format!("{ETCDCTL} get --print-value-only /registry/secrets/{secret} | tr -cd '[:print:]'"))
        .await
}
