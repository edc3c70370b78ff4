//! The example manifest, for scenarios to edit.

use anyhow::{Context, Result};
use serde_json::{Value, json};

pub const EXAMPLE: &str = include_str!("../../examples/local.yaml");

#[derive(Clone)]
pub struct Manifest(pub Value);

impl Manifest {
    /// The example's InputManifest, and its Secret.
    pub fn example() -> Result<(Self, Value)> {
        let mut documents = EXAMPLE.split("\n---\n").map(serde_saphyr::from_str::<Value>);
        let mut next = || documents.next().context("the example must have two documents");
        let secret = next()??;
        Ok((Self(next()??), secret))
    }

    pub fn control(&mut self) -> &mut Value {
        &mut self.0["spec"]["nodePools"]["dynamic"][0]
    }

    pub fn compute(&mut self) -> &mut Value {
        &mut self.0["spec"]["nodePools"]["dynamic"][1]
    }

    pub fn cluster(&mut self) -> &mut Value {
        &mut self.0["spec"]["kubernetes"]["clusters"][0]
    }

    pub fn with_workers(mut self, count: usize) -> Self {
        self.compute()["count"] = json!(count);
        self
    }
}
