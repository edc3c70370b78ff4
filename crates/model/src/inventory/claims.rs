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
    named: Vec<String>,
    more: usize,
}

impl Claims {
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
        Self { named: claims.by_ref().take(NAMED).collect(), more: claims.count() }
    }
}

impl fmt::Display for Claims {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let noun = if self.named.len() > 1 { "claims" } else { "claim" };
        write!(formatter, "{noun} {}", self.named.join(", "))?;
        if self.more > 0 {
            write!(formatter, " and {} more", self.more)?;
        }
        Ok(())
    }
}
