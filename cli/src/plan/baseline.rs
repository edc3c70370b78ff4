//! What a file is compared with.

use std::collections::BTreeMap;

use keelson_manifest::{BundleSpec, Spec, TemplateSpec, file::Resource};
use keelson_model::{
    consent::{self, Consents},
    provider::Reference,
    spec::ClusterSpec,
};
use keelson_planner::preview::{Edit, Existing};

#[derive(Default)]
pub struct Baseline {
    pub steps: Vec<Step>,
    pub bystanders: Vec<Bystander>,
    /// With those that the file leaves as they are, since a cluster's labels may change.
    pub bundles: Vec<Shared<BundleSpec>>,
    pub templates: Vec<Shared<TemplateSpec>>,
    /// Whether every cluster that a Bundle of the file can select is known.
    pub is_live: bool,
}

/// One manifest's way from what is to what is wanted.
pub struct Step {
    pub name: String,
    pub namespace: Option<String>,
    pub line: usize,
    pub wanted: Spec,
    /// `wanted` as the file has it.
    pub written: serde_json::Value,
    pub in_force: Option<Spec>,
    pub existing: Vec<Existing>,
    /// `None` for the deletion of the manifest, which needs none.
    pub consents: Option<Consents>,
    /// The TemplateGitReferences that `wanted` names, as they are before the file is applied.
    pub references: Vec<Reference>,
}

/// A live manifest that the file does not have.
pub struct Bystander {
    pub name: String,
    pub namespace: String,
    pub cluster_names: Vec<String>,
    /// Read only if the file has a Bundle in its namespace.
    pub clusters: Vec<ClusterSpec>,
}

pub struct Shared<T> {
    pub namespace: Option<String>,
    pub edit: Edit<T>,
}

impl Step {
    /// Takes the consents from the annotations of the manifest before and after.
    pub fn read_consents(&mut self, old_spec: &Spec, old: &BTreeMap<String, String>, new: &BTreeMap<String, String>) {
        self.consents = Some(Consents::of_update(old_spec, &consent::read(old), consent::read(new)));
    }

    /// Of a manifest that does not exist yet.
    pub fn creating(manifest: &Resource, namespace: Option<&String>) -> Self {
        Self {
            name: manifest.name.clone(),
            namespace: namespace.cloned(),
            line: manifest.line,
            wanted: manifest.checked.spec.clone().unwrap_or_default(),
            written: manifest.written.clone(),
            in_force: None,
            existing: Vec::new(),
            consents: None,
            references: Vec::new(),
        }
    }
}

/// `kubectl get -o yaml` names the namespace that a written file leaves out, so one that is left out matches any.
pub fn may_be_one_namespace(one: Option<&String>, other: Option<&String>) -> bool {
    one.zip(other).is_none_or(|(one, other)| one == other)
}
