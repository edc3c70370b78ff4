//! A machine to reach over SSH.

use std::net::IpAddr;

use anyhow::{Context, Result};
use keelson_local_stack::{docker, node_run_flags};

use crate::{Network, container::Container, node_image};

/// A container of the node image, with systemd and sshd running.
#[derive(Debug)]
pub struct Node {
    container: Container,
    address: IpAddr,
    _own_network: Option<Network>,
}

impl Node {
    /// `authorized_key` lets root in. With no `network`, the node gets an internal one of its own.
    pub async fn start(authorized_key: &str, network: Option<&str>) -> Result<Self> {
        let image = node_image().await?;
        let (network, own_network) = match network {
            Some(name) => (name.to_owned(), None),
            None => Network::create().await.map(|own| (own.name().to_owned(), Some(own)))?,
        };
        let container = Container::run(node_run_flags(&network, authorized_key).into_iter().chain([image])).await?;
        let format = "--format={{range .NetworkSettings.Networks}}{{.IPAddress}}{{end}}";
        let address = docker::command(["container", "inspect", format, container.name()]).text().await?;
        let Ok(address) = address.parse::<IpAddr>() else {
            anyhow::bail!("the node exits instead of starting:\n{}", docker::log_tail(container.name()).await);
        };
        container.wait_for_answer("the node", (address, 22).into(), "", "SSH-2.0").await?;
        Ok(Self { container, address, _own_network: own_network })
    }

    pub fn address(&self) -> IpAddr {
        self.address
    }

    /// The container's name, for `docker stop` and the like.
    pub fn container(&self) -> &str {
        self.container.name()
    }

    /// Runs a bash script as root, stopping at its first failure. Returns its standard output
    /// without the final line break.
    pub async fn exec(&self, script: &str) -> Result<String> {
        let bash = docker::command(["exec", self.container(), "bash", "-euo", "pipefail", "-c", script]);
        bash.text().await.with_context(|| format!("on the node, this script failed: {script}"))
    }
}
