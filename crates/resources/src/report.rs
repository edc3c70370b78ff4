//! All that the CLI needs of a cluster beyond its status. It holds no secret.

use anyhow::{Context, Result};
use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use keelson_manifest::Spec;
use keelson_model::{blueprint::Blueprint, inventory::Inventory, state::FinishedTask};
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ClusterReport {
    /// The manifest's spec in force, which is not the object's while an edit is refused.
    pub spec: Spec,
    pub blueprint: Blueprint,
    pub inventory: Inventory,
    pub history: Vec<FinishedTask>,
}

impl ClusterReport {
    /// Compressed, so that the largest cluster fits a ConfigMap.
    pub fn pack(&self) -> Result<Vec<u8>> {
        let mut packed = GzEncoder::new(Vec::new(), Compression::fast());
        std::io::Write::write_all(&mut packed, &serde_json::to_vec(self)?)?;
        Ok(packed.finish()?)
    }

    pub fn unpack(packed: &[u8]) -> Result<Self> {
        serde_json::from_reader(std::io::BufReader::new(GzDecoder::new(packed)))
            .context("cannot read the cluster's report; use the release of keelson that the management cluster runs")
    }
}
