//! The labels, annotations and taints that Keelson keeps on nodes.

use std::collections::BTreeMap;

pub use keelson_manifest::STARTUP_TAINT;
use keelson_manifest::{LONGHORN_TAGS, Taint, TaintEffect, normalise};
use serde::{Deserialize, Serialize};

use crate::digest::digested;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct NodeMetadata {
    pub labels: BTreeMap<String, String>,
    pub annotations: BTreeMap<String, String>,
    pub taints: Vec<NodeTaint>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct NodeTaint {
    pub key: String,
    pub value: Option<String>,
    pub effect: TaintEffect,
}

digested!(NodeMetadata { v1 { "labels": labels, "annotations": annotations, "taints": taints } });
digested!(NodeTaint { v1 { "key": key, "value": value, "effect": effect } });

impl NodeMetadata {
    pub(crate) fn from_manifest(
        labels: &BTreeMap<String, String>,
        annotations: &BTreeMap<String, String>,
        taints: &[Taint],
    ) -> Self {
        let taints = taints.iter().map(|taint| NodeTaint {
            key: taint.key.clone(),
            value: taint.value.clone().filter(|value| !value.is_empty()),
            effect: taint.effect,
        });
        Self {
            labels: labels.iter().map(|(key, value)| (normalise(key), normalise(value))).collect(),
            annotations: annotations.clone(),
            taints: taints.collect(),
        }
    }

    pub(crate) fn label(&mut self, key: &str, value: &str) {
        self.labels.insert(key.to_owned(), value.to_owned());
    }

    pub(crate) fn taint(&mut self, key: &str, value: Option<&str>) {
        let effect = TaintEffect::NoSchedule;
        self.taints.retain(|taint| taint.key != key || taint.effect != effect);
        self.taints.push(NodeTaint { key: key.to_owned(), value: value.map(str::to_owned), effect });
    }

    pub(crate) fn tag_storage_zone(&mut self, zone: String) {
        let written = self.annotations.entry(LONGHORN_TAGS.to_owned()).or_default();
        // Validation has refused any value that is not an array.
        let mut tags: Vec<serde_json::Value> = serde_json::from_str(written).unwrap_or_default();
        let zone = zone.into();
        if !tags.contains(&zone) {
            tags.push(zone);
        }
        *written = serde_json::Value::Array(tags).to_string();
    }
}
