//! Which Docker engine a node is on.

use std::collections::{BTreeMap, BTreeSet};

use keelson_manifest::SecretRef;
use serde::{Deserialize, Serialize};

use crate::{Dated, names::StackId};

/// An engine of a provider, as the manifest has it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Engine {
    pub name: String,
    pub secret_ref: SecretRef,
    /// `None` where nodes may take all that it has.
    pub cpus: Option<i64>,
    /// `None` where nodes may take all that it has.
    pub memory_gb: Option<i64>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Placement {
    Awaited,
    /// Still awaited. It has the cause, and the time of the first refusal.
    Refused(Dated<String>),
    /// For the rest of the node's life.
    On(Box<Assignment>),
}

/// The engine that a node is on. It has all that a removal needs, since the engine may leave the manifest first.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Assignment {
    pub engine: String,
    /// Each engine has a state of its own, so one that is down holds up no other.
    pub stack: StackId,
    pub secret_ref: SecretRef,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Resources {
    pub cpus: i64,
    pub memory_gb: i64,
}

/// By the name of the engine.
pub type Survey = BTreeMap<String, EngineState>;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum EngineState {
    /// With the cause.
    Down(String),
    Up {
        runtimes: BTreeSet<String>,
        total: Resources,
        /// By the nodes that the cluster's own placements on this engine do not account for.
        taken: Resources,
    },
}

/// What a node's container is marked with, so that a survey can tell whose capacity it takes.
pub fn engine_label(provider: &str, engine: &str) -> String {
    format!("{provider}/{engine}")
}

impl std::ops::Add for Resources {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { cpus: self.cpus.saturating_add(other.cpus), memory_gb: self.memory_gb.saturating_add(other.memory_gb) }
    }
}
