//! The data that would be lost with a node.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::names::NodeName;

/// With this annotation set to `true`, on a claim or on a Node, the user consents to the loss.
pub const DISCARD_DATA: &str = "keelson.io/discard-data";
/// Keeps the record of 2,000 nodes within its document.
const NAMED: usize = 3;

/// The claims whose only copy is on one node, and whose loss the user has not consented to.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Claims {
    /// The first few, as `namespace/name`.
    pub named: Vec<String>,
    pub more: usize,
    pub origin: Origin,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    #[default]
    Seen,
    /// The user has given up all data on the node.
    GivenUp,
    /// A restore may have taken the claims out of the cluster, which deletes no data and is no consent to its loss.
    BeforeRestore,
}

impl Claims {
    pub fn given_up() -> Self {
        Self { origin: Origin::GivenUp, ..Self::default() }
    }

    /// What still holds after etcd has gone back in time. A restore may also bring claims back, so none is unknown.
    pub(super) fn after_restore(self) -> Option<Self> {
        (!self.is_empty()).then_some(Self { origin: Origin::BeforeRestore, ..self })
    }

    /// Whether these still stand after a look that has found `seen`.
    pub(super) fn outlast(&self, seen: &Self) -> bool {
        self.origin == Origin::BeforeRestore && seen.is_empty() && seen.origin != Origin::GivenUp
    }

    pub fn is_empty(&self) -> bool {
        self.named.is_empty()
    }

    pub fn remedy(node: &NodeName) -> String {
        format!(
            "save the data and delete the claim; or give the data up with \
             `kubectl annotate node {node} {DISCARD_DATA}=true` in the cluster, or the same annotation on the claim"
        )
    }
}

impl FromIterator<String> for Claims {
    fn from_iter<I: IntoIterator<Item = String>>(claims: I) -> Self {
        let mut claims = claims.into_iter();
        Self { named: claims.by_ref().take(NAMED).collect(), more: claims.count(), origin: Origin::Seen }
    }
}

impl fmt::Display for Claims {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let noun = if self.named.len() > 1 { "claims" } else { "claim" };
        write!(formatter, "{noun} {}", self.named.join(", "))?;
        if self.more > 0 {
            write!(formatter, " and {} more", self.more)?;
        }
        if self.origin == Origin::BeforeRestore {
            formatter.write_str(", which the restore of etcd has taken out of the cluster")?;
        }
        Ok(())
    }
}
