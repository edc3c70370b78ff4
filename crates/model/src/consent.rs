//! The user's word that a cluster may be destroyed: an annotation on the manifest that names the cluster's id.

use std::collections::{BTreeMap, BTreeSet};

use keelson_manifest::Spec;
use serde::{Deserialize, Serialize};

use crate::names::{ClusterId, ManifestKey};

const PREFIX: &str = "destroy.keelson.io/";

/// The consents on a manifest.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Consents {
    pub valid: BTreeSet<ClusterId>,
    /// Those that the manifest had while it listed their cluster. If they counted, one that was forgotten would let
    /// any later slip through.
    pub void: BTreeSet<ClusterId>,
}

/// Why an update may not destroy a cluster.
pub struct Objection {
    pub blocker: String,
    pub remedy: String,
}

/// The clusters that these annotations name.
pub fn read(annotations: &BTreeMap<String, String>) -> BTreeSet<ClusterId> {
    let given = annotations.iter().filter(|(_, value)| *value == "true");
    given.filter_map(|(key, _)| key.strip_prefix(PREFIX)).map(ClusterId::from).collect()
}

pub fn key(id: &ClusterId) -> String {
    format!("{PREFIX}{id}")
}

pub fn command(ManifestKey { namespace, name }: &ManifestKey, id: &ClusterId) -> String {
    format!("kubectl -n {namespace} annotate --overwrite inputmanifest {name} {}=true", key(id))
}

/// Whether the spec lists a cluster of the name in this id.
pub fn is_listed(spec: &Spec, id: &ClusterId) -> bool {
    spec.cluster_names().any(|name| name == id.name_and_hash().0)
}

impl Consents {
    /// Sorts the consents that an update carries, by the spec and the consents that the manifest had before.
    pub fn of_update(old_spec: &Spec, old: &BTreeSet<ClusterId>, new: BTreeSet<ClusterId>) -> Self {
        let (void, valid) = new.into_iter().partition(|id| old.contains(id) && is_listed(old_spec, id));
        Self { valid, void }
    }

    pub fn is_empty(&self) -> bool {
        self.valid.is_empty() && self.void.is_empty()
    }

    /// `None` if an update may destroy this cluster.
    pub fn objection(&self, id: &ClusterId) -> Option<Objection> {
        let (name, key) = (id.name_and_hash().0, key(id));
        if self.valid.contains(id) {
            None
        } else if self.void.contains(id) {
            Some(Objection {
                blocker: format!(
                    "this update would destroy cluster {name}, and its consent is void, since the manifest had it \
                     while it still listed the cluster"
                ),
                remedy: format!("list the cluster again, or remove the annotation {key} first and then add it anew"),
            })
        } else {
            Some(Objection {
                blocker: format!("this update would destroy cluster {name}, and carries no consent to that"),
                remedy: format!("list the cluster again, or add `{key}: \"true\"` to the manifest's annotations"),
            })
        }
    }
}
