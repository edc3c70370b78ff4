//! Signs that a cluster exists, for a manager that has no record of it, and what the user says to do about them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::names::{ClusterId, ManifestKey};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Evidence {
    pub signs: Vec<Sign>,
    pub overrides: BTreeMap<ClusterId, Override>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Sign {
    pub cluster: String,
    /// The name, where nothing shows the id.
    pub id: ClusterId,
    pub source: SignSource,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum SignSource {
    Bucket,
    Status,
    Outputs,
    /// Its status or its output Secrets.
    Claudie,
}

/// An annotation on the manifest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Override {
    /// From the bucket's snapshot of this epoch, so that an annotation that stays does nothing a second time.
    Recover(u64),
    Abandon,
}

impl Override {
    pub fn read(key: &str, value: &str) -> Option<(ClusterId, Self)> {
        match key.split_once(".keelson.io/")? {
            ("recover", id) => Some((id.into(), Self::Recover(value.parse().ok()?))),
            ("abandon", id) if value == "true" => Some((id.into(), Self::Abandon)),
            _ => None,
        }
    }

    pub fn command(self, ManifestKey { namespace, name }: &ManifestKey, id: &ClusterId) -> String {
        let annotation = match self {
            Self::Recover(epoch) => format!("recover.keelson.io/{id}={epoch}"),
            Self::Abandon => format!("abandon.keelson.io/{id}=true"),
        };
        format!("kubectl -n {namespace} annotate --overwrite inputmanifest {name} {annotation}")
    }
}
