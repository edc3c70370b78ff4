//! The outside of a Kubernetes object: its kind, its metadata, and the lists that wrap it.

use std::{collections::BTreeMap, sync::LazyLock};

use schemars::{JsonSchema, Schema, schema_for};
use serde::Deserialize;
use serde_json::Value;

use crate::{
    FieldPath, Problem,
    findings::Findings,
    rules::{
        check_namespace, check_object_name,
        placeholders::{PLACEHOLDER, unfilled},
    },
    spelling,
    structure::Structure,
    yaml::Node,
};

const GROUP: &str = "claudie.io";
const API_VERSION: &str = "claudie.io/v1beta1";
const BUNDLE_API_VERSION: &str = "keelson.io/v1alpha1";
const KINDS: [&str; 2] = ["InputManifest", "TemplateGitReference"];

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Kind {
    InputManifest,
    TemplateGitReference,
    Bundle,
    Other,
}

/// The items of a list such as `kubectl get` prints, or else the document itself.
pub(super) fn unpack(document: &Node) -> Vec<&Node> {
    let is_list = document.text_of("kind").is_some_and(|kind| kind.ends_with("List"));
    match document.items_of("items").filter(|_| is_list) {
        Some(items) => items.iter().flat_map(unpack).collect(),
        None => vec![document],
    }
}

fn meant_kind(node: &Node) -> Option<&'static str> {
    spelling::closest(node.text_of("kind")?, KINDS)
}

/// Whether the object's kind is one of ours, however it is spelled.
pub(super) fn claims_our_kind(node: &Node) -> bool {
    meant_kind(node).is_some()
}

/// Refuses near misses, which would otherwise be passed over as some other kind.
pub(super) fn kind_of(node: &Node) -> Result<Kind, Problem> {
    let field = |name| FieldPath::default().field(name);
    if !node.is_map() {
        return Err(Problem::error(
            FieldPath::default(),
            "the document is not a Kubernetes object",
            "write a map with apiVersion, kind, metadata and spec, and put --- between documents",
        ));
    }
    let Some(written) = node.text_of("kind") else {
        return Err(Problem::error(
            field("kind"),
            "the document names no kind",
            "add kind: InputManifest, or the kind that it is",
        ));
    };
    let api_version = node.text_of("apiVersion").unwrap_or_default();
    let kind = match (written, meant_kind(node)) {
        ("InputManifest", _) => Kind::InputManifest,
        ("TemplateGitReference", _) => Kind::TemplateGitReference,
        // Other projects have a kind of this name.
        ("Bundle", _) if matches!(api_version.split('/').next(), Some("keelson.io" | GROUP | "")) => Kind::Bundle,
        (_, Some(meant)) => {
            return Err(
                Problem::error(field("kind"), "unknown kind", format!("did you mean {meant}?")).with_value(written)
            );
        }
        _ if api_version.split('/').next() == Some(GROUP) => {
            return Err(Problem::error(
                field("kind"),
                format!("{GROUP} has no such kind"),
                format!("use {}", KINDS.join(" or ")),
            )
            .with_value(written));
        }
        _ if api_version == BUNDLE_API_VERSION => {
            return Err(Problem::error(field("kind"), "keelson.io has no such kind", "use Bundle").with_value(written));
        }
        _ => Kind::Other,
    };
    Ok(kind)
}

/// The keys of a Secret that still have the starter's placeholder.
pub(super) fn unfilled_keys(node: &Node) -> Vec<Problem> {
    if node.text_of("kind") != Some("Secret") {
        return Vec::new();
    }
    let keys = node.texts_in("stringData").into_iter().filter(|(_, value)| value.trim() == PLACEHOLDER);
    let path = FieldPath::default().field("stringData");
    keys.map(|(key, _)| unfilled(path.field(key), "write the credential, or remove the Secret from this file"))
        .collect()
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = allow_body)]
struct Envelope {
    api_version: String,
    metadata: Metadata,
}

#[derive(Default, Deserialize, JsonSchema)]
#[schemars(transform = allow_unread_metadata)]
pub(super) struct Metadata {
    pub name: String,
    pub namespace: Option<String>,
    #[serde(default)]
    pub annotations: BTreeMap<String, String>,
}

fn allow_body(schema: &mut Schema) {
    add_fields(schema, &["kind", "spec", "status"], schema_for!(Value));
}

fn allow_unread_metadata(schema: &mut Schema) {
    add_fields(schema, &["labels"], schema_for!(BTreeMap<String, String>));
    add_fields(
        schema,
        &[
            "creationTimestamp",
            "deletionGracePeriodSeconds",
            "deletionTimestamp",
            "finalizers",
            "generateName",
            "generation",
            "managedFields",
            "ownerReferences",
            "resourceVersion",
            "selfLink",
            "uid",
        ],
        schema_for!(Value),
    );
}

fn add_fields(schema: &mut Schema, names: &[&str], field: Schema) {
    if let Some(Value::Object(properties)) = schema.get_mut("properties") {
        properties.extend(names.iter().map(|name| (name.to_string(), field.as_value().clone())));
    }
}

static ENVELOPE: LazyLock<Structure<Envelope>> = LazyLock::new(Structure::new);

/// The metadata of a resource, and the problems outside its spec.
pub(super) fn read_envelope(resource: &Value, kind: Kind) -> (Metadata, Vec<Problem>) {
    let root = FieldPath::default();
    let mut findings = Findings::default();
    let Some(Envelope { api_version, metadata }) = ENVELOPE.read(resource, root.clone(), &mut findings) else {
        return (Metadata::default(), findings.into_problems());
    };
    let served = if kind == Kind::Bundle { BUNDLE_API_VERSION } else { API_VERSION };
    if api_version != served {
        findings.refuse(
            root.field("apiVersion"),
            api_version,
            "this kind is not served under that apiVersion",
            format!("write {served}"),
        );
    }
    let path = root.field("metadata");
    check_object_name(&metadata.name, path.field("name"), &mut findings);
    if let Some(namespace) = &metadata.namespace {
        check_namespace(namespace, path.field("namespace"), &mut findings);
    }
    (metadata, findings.into_problems())
}
