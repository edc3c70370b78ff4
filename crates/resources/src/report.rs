//! All that the CLI needs of a cluster beyond its status. It holds no secret.

use anyhow::{Context, Result};
use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use k8s_openapi::api::core::v1::ConfigMap;
use keelson_manifest::Spec;
use keelson_model::{blueprint::Blueprint, inventory::Inventory, spec::ClusterSpec, state::FinishedTask};
use keelson_planner::preview::Existing;
use serde::{Deserialize, Serialize};

use crate::outputs::Output;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ClusterReport {
    /// The manifest's spec in force, which is not the object's while an edit is refused.
    pub manifest: Spec,
    pub spec: ClusterSpec,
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

    pub fn existing(self) -> Existing {
        Existing { spec: self.spec, blueprint: self.blueprint, inventory: self.inventory, is_live: true }
    }

    pub fn unpack(report: &ConfigMap) -> Result<Self> {
        let packed = report
            .binary_data
            .as_ref()
            .and_then(|data| data.get(Output::Report.key()))
            .map_or(&[][..], |packed| &packed.0);
        serde_json::from_reader(std::io::BufReader::new(GzDecoder::new(packed)))
            .context("cannot read the cluster's report; use the release of keelson that the management cluster runs")
    }
}
