//! The commands that let a user into a cluster.

use anyhow::Result;
use clap::Args;
use keelson_resources::outputs::Output;

use crate::{management::Management, output};

#[derive(Args)]
pub struct ClusterName {
    /// The cluster's name, its id, or MANIFEST/CLUSTER
    pub cluster: String,
}

pub async fn kubeconfig(management: &Management, name: &ClusterName) -> Result<()> {
    let cluster = management.cluster(&name.cluster).await?;
    output::print(management.secret(&cluster, Output::Kubeconfig).await?.expose().trim_end())
}
