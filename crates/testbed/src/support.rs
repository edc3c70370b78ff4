//! A container of the support image, which scripts turn into a server or a router.

use std::net::IpAddr;

use anyhow::Result;
use keelson_local_stack::{Cache, docker, images};

use crate::container::Container;

#[derive(Debug)]
pub struct Support {
    pub container: Container,
    /// On the network that it started on.
    pub address: IpAddr,
}

impl Support {
    pub async fn start(network: &str, flags: &[&str]) -> Result<Self> {
        Self::run(&images::support(&Cache::of_user()?).await?, network, flags).await
    }

    /// With all that virtual machines need.
    pub async fn start_for_machines(network: &str, flags: &[&str]) -> Result<Self> {
        Self::run(&images::machines(&Cache::of_user()?).await?, network, flags).await
    }

    async fn run(image: &str, network: &str, flags: &[&str]) -> Result<Self> {
        let container = Container::run([&["--init", "--network", network], flags, &[image]].concat()).await?;
        Ok(Self { address: container.address_on(network).await?, container })
    }

    /// Joins one more network, and returns the address there.
    pub async fn connect(&self, network: &str) -> Result<IpAddr> {
        docker::command(["network", "connect", network, self.container.name()]).text().await?;
        self.container.address_on(network).await
    }
}
