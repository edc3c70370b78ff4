//! The Bundle resource and its status.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::{CustomResource, api::ApiResource};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub const FINALIZER: &str = "keelson.io/bundle";

/// The software, and the clusters that get it.
#[derive(CustomResource, Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[kube(group = "keelson.io", version = "v1alpha1", kind = "Bundle", namespaced, status = "BundleStatus")]
#[kube(doc = "Software for the clusters of a namespace.", label("app.kubernetes.io/part-of", "claudie"))]
#[kube(printcolumn = r#"{"name": "State", "type": "string", "jsonPath": ".status.state"}"#)]
#[kube(printcolumn = r#"{"name": "Ready", "type": "integer", "jsonPath": ".status.readyClusters"}"#)]
#[kube(printcolumn = r#"{"name": "Clusters", "type": "integer", "jsonPath": ".status.wantedClusters"}"#)]
#[kube(printcolumn = r#"{"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"}"#)]
#[kube(
    printcolumn = r#"{"name": "Message", "type": "string", "priority": 1, "jsonPath": ".status.conditions[0].message"}"#
)]
pub(crate) struct BundleSpec {
    #[serde(flatten)]
    spec: keelson_manifest::BundleSpec,
}

/// How far the Bundle has come.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BundleStatus {
    /// The worst state of any cluster, or Refused while the spec is not in force.
    pub state: String,
    pub ready_clusters: i32,
    pub wanted_clusters: i32,
    /// At most 200; those that need attention come first.
    pub clusters: Vec<DeliveryStatus>,
    /// Ready says whether every selected cluster has the source's latest commit, healthy and unmodified. Until then, Reconciling or Stalled says whether waiting helps.
    pub conditions: Vec<Condition>,
    /// The generation that this status describes.
    pub observed_generation: i64,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct DeliveryStatus {
    /// The InputManifest.
    pub manifest: String,
    pub name: String,
    /// The commit, chart version or digest that the cluster has, or is being given.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub commit: Option<String>,
    /// Ready, Modified, Failed, Applying, Waiting or Removing.
    pub state: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub message: String,
}

pub fn resource() -> ApiResource {
    ApiResource::erase::<Bundle>(&())
}
