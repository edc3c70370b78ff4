//! The software that runs on a cluster: what Keelson brings, and what a Bundle does.

use std::{borrow::Cow, collections::BTreeMap};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::is_default;

/// The names of Keelson's own add-ons, which no Bundle may have.
pub const BUILT_IN_ADDONS: [&str; 5] = ["cilium", "local-storage", "longhorn", "longhorn-classes", "metrics-server"];

/// The charts that Keelson installs by itself.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Addons {
    /// Installed with `cni: cilium`. Turned off, it stays as it is and is yours to manage.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cilium: AddonChoice,
    /// Installed with `storage: longhorn`. Turned off, it stays as it is and is yours to manage.
    #[serde(default, skip_serializing_if = "is_default")]
    pub longhorn: AddonChoice,
    /// Installed unless the control nodes are containers. Turned off, it is removed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub metrics_server: AddonChoice,
}

/// Your say in one of Keelson's charts.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AddonChoice {
    /// False turns it off.
    #[serde(default, skip_serializing_if = "is_default")]
    pub enabled: Option<bool>,
    /// The chart's version. The default is the one installed, or at first the one that Keelson pins.
    #[serde(default, skip_serializing_if = "is_default")]
    pub version: Option<String>,
    /// Laid over Keelson's values for the chart.
    #[serde(default, skip_serializing_if = "is_default")]
    pub values: Values,
}

/// The Bundle without which a cluster is not ready.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BlueprintRef {
    /// The name of a Bundle in the manifest's namespace.
    pub bundle: String,
    /// The git revision or chart version for this cluster. The default is the Bundle's own.
    #[serde(default, skip_serializing_if = "is_default")]
    pub version: Option<String>,
}

/// Software for the clusters of a namespace.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BundleSpec {
    /// Where the objects come from.
    pub source: BundleSource,
    /// The clusters that get it, by their `labels`. `{}` selects all. Without it, only those that name it as their `blueprint` do.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cluster_selector: Option<Selector>,
    /// In each cluster, the namespace of objects that name none. It is created. The default is `default`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub namespace: Option<String>,
    /// A chart's values. Other objects take them as `${values.a.b}`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub values: Values,
    /// Laid over `values` in order, each on the clusters that it selects.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cluster_values: Vec<ClusterValues>,
    /// The Bundles, or add-ons of Keelson's, that must be healthy on a cluster first.
    #[serde(default, skip_serializing_if = "is_default")]
    pub depends_on: Vec<String>,
    /// How many clusters take a change at once. The default is 1.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(with = "Option<i32>", range(min = 1, max = 10000))]
    pub max_at_once: Option<u16>,
    /// The time between looks for a new commit, and for drift. The default is `5m`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub interval: Option<String>,
    /// How long the objects may be unhealthy before the cluster counts as failed, and a chart's hook may run. The default is `10m`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub timeout: Option<String>,
    /// Report drift as `Modified`, and leave it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub keep_drift: bool,
    /// Leave the objects on a cluster that is no longer selected, and when the Bundle is deleted.
    #[serde(default, skip_serializing_if = "is_default")]
    pub keep_objects: bool,
    /// Fields that get the source's value when their object is made, and are then left to others.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ignore: Vec<IgnoreRule>,
    /// Delete an object and make it anew when an immutable field changes. One that may hold data never is.
    #[serde(default, skip_serializing_if = "is_default")]
    pub recreate: bool,
}

/// Some fields of some objects.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct IgnoreRule {
    /// JSON pointers, such as `/spec/replicas`. A `/` within a key is written `~1`.
    pub paths: Vec<String>,
    /// The objects. The default is all of the Bundle's.
    #[serde(default, skip_serializing_if = "is_default")]
    pub target: Target,
}

/// The objects that match all that is given.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Target {
    /// The API group, such as `apps`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub group: Option<String>,
    /// The kind, such as `Deployment`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub kind: Option<String>,
    /// The object's name.
    #[serde(default, skip_serializing_if = "is_default")]
    pub name: Option<String>,
    /// The object's namespace.
    #[serde(default, skip_serializing_if = "is_default")]
    pub namespace: Option<String>,
}

/// Give one of `git`, `chart` and `inline`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BundleSource {
    /// A folder of a git repository.
    #[serde(default, skip_serializing_if = "is_default")]
    pub git: Option<GitSource>,
    /// A chart of a repository.
    #[serde(default, skip_serializing_if = "is_default")]
    pub chart: Option<ChartSource>,
    /// Kubernetes objects, as YAML.
    #[serde(default, skip_serializing_if = "is_default")]
    pub inline: Option<String>,
    /// A Secret beside the Bundle, with the key `token` and optionally `username`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub secret_name: Option<String>,
}

/// A folder with a `Chart.yaml`, a `kustomization.yaml`, or plain manifests.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct GitSource {
    /// The repository's URL, with `https://`.
    pub url: String,
    /// A commit hash, else a tag, else a branch. The default is the repository's default branch.
    #[serde(default, skip_serializing_if = "is_default")]
    pub revision: Option<String>,
    /// The folder. The default is the repository's root.
    #[serde(default, skip_serializing_if = "is_default")]
    pub path: Option<String>,
}

/// A Helm chart.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ChartSource {
    /// The repository's URL, with `https://`, `http://` or `oci://`.
    pub repository: String,
    /// The chart's name.
    pub name: String,
    /// One exact version.
    pub version: String,
}

/// Values for some clusters.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClusterValues {
    /// The clusters. Each also has the label `keelson.io/cluster`, with its name.
    pub selector: Selector,
    /// Maps are merged, and anything else replaces what was there.
    pub values: Values,
}

/// A Kubernetes label selector.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Selector {
    /// Labels that must all be there.
    #[serde(default, skip_serializing_if = "is_default")]
    pub match_labels: BTreeMap<String, String>,
    /// Conditions that must all hold.
    #[serde(default, skip_serializing_if = "is_default")]
    pub match_expressions: Vec<Requirement>,
}

/// A condition on one label.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Requirement {
    /// The label's key.
    pub key: String,
    /// How it is tested.
    pub operator: Operator,
    /// For `In` and `NotIn`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub values: Vec<String>,
}

/// A test of a label.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
}

impl BundleSpec {
    pub fn namespace(&self) -> &str {
        self.namespace.as_deref().unwrap_or("default")
    }
}

impl Selector {
    pub fn matches(&self, labels: &BTreeMap<String, String>) -> bool {
        let holds = |Requirement { key, operator, values }: &Requirement| match operator {
            Operator::In => labels.get(key).is_some_and(|value| values.contains(value)),
            Operator::NotIn => labels.get(key).is_none_or(|value| !values.contains(value)),
            Operator::Exists => labels.contains_key(key),
            Operator::DoesNotExist => !labels.contains_key(key),
        };
        self.match_labels.iter().all(|(key, value)| labels.get(key) == Some(value))
            && self.match_expressions.iter().all(holds)
    }
}

/// A map of anything.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Values(pub Map<String, Value>);

impl Values {
    /// As Helm lays one file of values over another.
    pub fn overlaid(mut self, over: &Self) -> Self {
        merge(&mut self.0, &over.0);
        self
    }
}

fn merge(base: &mut Map<String, Value>, over: &Map<String, Value>) {
    for (key, value) in over {
        match (base.get_mut(key), value) {
            (Some(Value::Object(base)), Value::Object(over)) => merge(base, over),
            _ => drop(base.insert(key.clone(), value.clone())),
        }
    }
}

impl JsonSchema for Values {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        "Values".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
    }
}
