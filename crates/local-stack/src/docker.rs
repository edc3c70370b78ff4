//! The Docker engine, through its command line.

use std::{ffi::OsStr, net::SocketAddr, time::Duration};

use anyhow::{Context, Result, bail};

use crate::{Process, process::tail};

const REMOVAL_ATTEMPTS: u32 = 5;

pub fn command(arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Process {
    Process::new("docker").args(arguments)
}

#[derive(Debug, Clone, Copy)]
pub enum Kind {
    Container,
    Network,
    Volume,
}

impl Kind {
    pub fn list(self) -> Process {
        match self {
            Self::Container => command(["container", "ls", "--all"]),
            Self::Network => command(["network", "ls"]),
            Self::Volume => command(["volume", "ls"]),
        }
    }

    fn remove(self) -> Process {
        match self {
            Self::Container => command(["container", "rm", "--force", "--volumes"]),
            Self::Network => command(["network", "rm"]),
            Self::Volume => command(["volume", "rm"]),
        }
    }
}

/// The ids of the objects that carry all these labels, each given as `name=value`.
pub async fn find(kind: Kind, labels: &[&str]) -> Result<Vec<String>> {
    let filters = labels.iter().map(|label| format!("--filter=label={label}"));
    let ids = kind.list().arg("--quiet").args(filters).text().await?;
    Ok(ids.lines().map(str::to_owned).collect())
}

/// Removes every object with this label. Containers take their anonymous volumes along.
pub async fn remove_labelled(kind: Kind, label: &str) -> Result<()> {
    let mut complaint = Vec::new();
    // Another client may be creating or removing one of them, so only the listing counts.
    for attempt in 0..REMOVAL_ATTEMPTS {
        let ids = find(kind, &[label]).await?;
        if ids.is_empty() {
            return Ok(());
        }
        tokio::time::sleep(Duration::from_millis(500) * attempt).await;
        complaint = kind.remove().args(ids).output().await?.stderr;
    }
    bail!("Docker keeps a {kind:?} labelled {label}; remove what still uses it and try again:\n{}", tail(&complaint))
}

/// Where a running container's TCP port is on the host.
pub async fn published(container: &str, port: u16) -> Result<SocketAddr> {
    let address = command(["port", container, &format!("{port}/tcp")]).text().await?;
    address.parse().with_context(|| format!("Docker publishes port {port} at {address:?}"))
}

/// The end of a container's log, for an error message.
pub async fn log_tail(container: &str) -> String {
    match command(["logs", "--tail=20", container]).output().await {
        Ok(output) => tail(&[output.stdout, output.stderr].concat()),
        Err(error) => format!("    {error:#}"),
    }
}

pub(crate) async fn has_image(tag: &str) -> Result<bool> {
    Ok(!command(["image", "ls", "--quiet", tag]).text().await?.is_empty())
}
