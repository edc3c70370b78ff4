//! A cluster that plain kubeadm has built is adopted, given back, adopted for good, changed in every way, and released.

pub mod claudie;
mod rack;
mod running;
pub mod single;
mod trial;
mod workload;

use anyhow::Result;

use self::rack::{NAMES, Rack};
use super::chaos::LEASE;
use crate::{
    checks::{hold_on_failure, step},
    installation::Installation,
};

pub async fn run(keelson: &Installation) -> Result<()> {
    std::fs::write(keelson.folder.path().join(".env"), format!("KEELSON_LEASE={}s\n", LEASE.as_secs()))?;
    keelson.up(None).await?;
    step("a script builds the cluster");
    let rack = Rack::with_three_control_nodes(keelson).await?;
    hold_on_failure(play(keelson, &rack).await).await
}

async fn play(keelson: &Installation, rack: &Rack) -> Result<()> {
    rack.cluster.run(&["create", "secret", "generic", "old", "--from-literal=word=precious"]).await?;
    workload::start(&rack.cluster, NAMES[1], NAMES[3]).await?;
    trial::abort_one(keelson, rack).await?;
    let manifest = trial::commit_one(keelson, rack).await?;
    workload::check(&rack.cluster).await?;
    workload::stop(&rack.cluster).await?;
    running::change_and_release(keelson, rack, manifest).await
}
