//! Real servers in containers, for tests.
//!
//! Each `start` builds the local stack's image if Docker lacks it, and returns once the server
//! answers. Dropping the value removes the container. [`sweep`] removes what a killed test left.

mod certificates;
mod container;
mod depot;
mod machine;
mod network;
mod node;
mod ownership;
mod package;
mod proxy;
mod servers;
mod site;
mod stand_in;
mod support;

use anyhow::Result;
use keelson_local_stack::{Cache, images};
pub use keelson_local_stack::{Tofu, images::Debian};

pub use crate::{
    certificates::{Authority, EVERY_SERVICE},
    container::Container,
    depot::Depot,
    machine::{Machine, MachineSetup, System},
    network::{Network, gateway_of},
    node::Node,
    ownership::sweep,
    package::Package,
    proxy::Proxy,
    servers::{Mongo, Nats, S3Server},
    site::Site,
    stand_in::{WorkerJob, sample_login},
};

/// The pinned OpenTofu and its provider mirror, on the host.
pub async fn tofu() -> Result<Tofu> {
    Tofu::install(&Cache::of_user()?).await
}

/// The tag of the node image. `keelson-node:local` then names the same image.
pub async fn node_image() -> Result<String> {
    images::node(&Cache::of_user()?).await
}

/// Installs and builds all that the tests need, so that none of them has to wait for it.
pub async fn prepare() -> Result<()> {
    let cache = Cache::of_user()?;
    tokio::try_join!(node_image(), images::servers(&cache), tofu(), Tofu::install_for_http(&cache))?;
    // It is built from the node image.
    images::support(&cache).await.map(drop)
}
