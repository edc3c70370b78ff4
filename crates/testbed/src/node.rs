//! A machine to reach over SSH.

use std::net::IpAddr;

use anyhow::{Result, ensure};
use keelson_local_stack::{
    Cache, docker,
    images::{self, Debian},
    node_run_flags, wait_until_ready,
};

use crate::{Network, container::Container, node_image};

/// A container of the node image or of a bare host, with systemd and sshd running.
#[derive(Debug)]
pub struct Node {
    container: Container,
    address: IpAddr,
    network: String,
    _own_network: Option<Network>,
}

impl Node {
    /// `authorized_key` lets root in. With no `network`, the node gets an internal one of its own.
    pub async fn start(authorized_key: &str, network: Option<&str>) -> Result<Self> {
        Self::boot(&[], node_image().await?, authorized_key, network).await
    }

    /// A host with only systemd, sshd and sudo.
    pub async fn start_bare(release: Debian, authorized_key: &str, network: &str) -> Result<Self> {
        Self::boot(&[], images::bare_host(&Cache::of_user()?, release).await?, authorized_key, Some(network)).await
    }

    pub async fn start_from(image: &str, authorized_key: &str, network: &str) -> Result<Self> {
        Self::boot(&[], image.to_owned(), authorized_key, Some(network)).await
    }

    pub async fn start_with_ansible(authorized_key: &str, network: &str) -> Result<Self> {
        Self::boot(&[], images::node_with_ansible(&Cache::of_user()?).await?, authorized_key, Some(network)).await
    }

    /// It may make loop devices, which stand for a cloud's disks.
    pub async fn start_with_disks(authorized_key: &str, network: &str) -> Result<Self> {
        let flags = ["--device=/dev/loop-control", "--device-cgroup-rule=b 7:* rwm"];
        Self::boot(&flags, node_image().await?, authorized_key, Some(network)).await
    }

    async fn boot(flags: &[&str], image: String, authorized_key: &str, network: Option<&str>) -> Result<Self> {
        let (network, own_network) = match network {
            Some(name) => (name.to_owned(), None),
            None => Network::create().await.map(|own| (own.name().to_owned(), Some(own)))?,
        };
        let flags = flags.iter().map(|flag| (*flag).to_owned());
        let container = Container::run(flags.chain(node_run_flags(&network, authorized_key)).chain([image])).await?;
        let address = container.address_on(&network).await?;
        let node = Self { container, address, network, _own_network: own_network };
        node.wait_for_sshd().await?;
        Ok(node)
    }

    /// Asks from inside, since a node behind NAT cannot be dialled.
    async fn wait_for_sshd(&self) -> Result<()> {
        let check = || async { self.exec("systemctl is-active ssh").await.map(drop) };
        wait_until_ready("the node", self.container(), check).await
    }

    /// Shuts down and boots. Reboot one node at a time, or Docker may swap their addresses.
    pub async fn reboot(&self) -> Result<()> {
        docker::command(["restart", "--time=30", self.container()]).text().await?;
        let address = self.container.address_on(&self.network).await?;
        ensure!(address == self.address, "Docker moved the node from {} to {address}", self.address);
        self.wait_for_sshd().await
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
        self.container.exec(script, &[]).await
    }
}
