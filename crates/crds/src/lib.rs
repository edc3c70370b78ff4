//! The objects that Keelson defines and writes in the management cluster.

pub mod bundle;
pub mod calls;
pub mod cluster_request;
pub mod outputs;
pub mod parts;
pub mod report;
pub mod requests;
pub mod status;
pub mod transfer;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{CustomResourceDefinition, JSON};
use keelson_manifest::{Spec, TemplateSpec};
use kube::{
    Api, Client, CustomResource, CustomResourceExt,
    api::{ApiResource, DynamicObject},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::status::Status;

pub const FINALIZER: &str = "v1beta1.claudie.io/finalizer";

/// The machines, clusters and load balancers to build.
#[derive(CustomResource, Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "claudie.io",
    version = "v1beta1",
    kind = "InputManifest",
    shortname = "im",
    namespaced,
    status = "Status"
)]
#[kube(doc = "Kubernetes clusters, and the machines that they run on.", label("app.kubernetes.io/part-of", "claudie"))]
#[kube(printcolumn = r#"{"name": "Status", "type": "string", "jsonPath": ".status.state"}"#)]
#[kube(
    printcolumn = r#"{"name": "Ready", "type": "string", "jsonPath": ".status.conditions[?(@.type==\"Ready\")].status"}"#
)]
#[kube(printcolumn = r#"{"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"}"#)]
#[kube(printcolumn = r#"{"name": "Version", "type": "string", "jsonPath": ".status.version"}"#)]
#[kube(printcolumn = r#"{"name": "Nodes", "type": "string", "jsonPath": ".status.nodes"}"#)]
#[kube(
    printcolumn = r#"{"name": "Message", "type": "string", "priority": 1, "jsonPath": ".status.conditions[?(@.type==\"Ready\")].message"}"#
)]
struct InputManifestSpec {
    #[serde(flatten)]
    spec: Spec,
}

/// Where in a git repository the templates are.
#[derive(CustomResource, Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[kube(group = "claudie.io", version = "v1beta1", kind = "TemplateGitReference", namespaced)]
#[kube(doc = "A revision of a git repository with templates.", label("app.kubernetes.io/part-of", "claudie"))]
#[kube(printcolumn = r#"{"name": "URL", "type": "string", "jsonPath": ".spec.endpoint.url"}"#)]
#[kube(printcolumn = r#"{"name": "Commit", "type": "string", "jsonPath": ".spec.commit"}"#)]
struct TemplateGitReferenceSpec {
    #[serde(flatten)]
    spec: TemplateSpec,
}

/// Every kind that an installation has.
pub fn all_crds() -> impl Iterator<Item = CustomResourceDefinition> {
    crds().into_iter().chain([cluster_request::ClusterRequest::crd()])
}

/// The kinds in which users declare what they want.
pub fn crds() -> [CustomResourceDefinition; 3] {
    [InputManifest::crd(), TemplateGitReference::crd(), bundle::Bundle::crd()].map(|mut crd| {
        for schema in
            crd.spec.versions.iter_mut().filter_map(|version| version.schema.as_mut()?.open_api_v3_schema.as_mut())
        {
            // Claudie takes its kinds without a `spec`.
            schema.required = None;
            // kstatus calls an object ready while it has no status at all.
            for status in schema.properties.iter_mut().filter_map(|properties| properties.get_mut("status")) {
                (status.default, status.required) = (Some(JSON(serde_json::json!({"observedGeneration": -1}))), None);
            }
        }
        crd
    })
}

/// InputManifests are read untyped, so that one that does not parse cannot stop the watch on all.
pub fn input_manifest() -> ApiResource {
    ApiResource::erase::<InputManifest>(&())
}

pub fn template_reference() -> ApiResource {
    ApiResource::erase::<TemplateGitReference>(&())
}

/// The InputManifests of a namespace, or with `None` of all.
pub fn manifests(client: &Client, namespace: Option<&str>) -> Api<DynamicObject> {
    api(client, namespace, &input_manifest())
}

pub fn api(client: &Client, namespace: Option<&str>, resource: &ApiResource) -> Api<DynamicObject> {
    match namespace {
        Some(namespace) => Api::namespaced_with(client.clone(), namespace, resource),
        None => Api::all_with(client.clone(), resource),
    }
}
