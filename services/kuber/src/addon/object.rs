//! A Kubernetes object of any kind, as a source wrote it or the API server has it.

use std::fmt;

use anyhow::{Result, ensure};
use keelson_manifest::{limits::SOURCE_BYTES, objects};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub const HOOK: &str = "helm.sh/hook";

/// Its metadata is a map, and so are its labels and annotations if it has any.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Object(pub Value);

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Kind {
    pub api_version: String,
    pub name: String,
}

/// It has no API version, which a source may change without meaning another object.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Identity {
    pub group: String,
    pub kind: String,
    pub namespace: Option<String>,
    pub name: String,
}

impl Object {
    /// Reads YAML or JSON as kubectl does.
    pub fn parse_all(bytes: &[u8]) -> Result<Vec<Self>> {
        Ok(objects::read(&decode(bytes)?)?.into_iter().map(Self).collect())
    }

    pub fn new(value: Value) -> Result<Self> {
        objects::check(&value)?;
        Ok(Self(value))
    }

    /// Empty if there is none.
    pub fn text(&self, pointer: &str) -> &str {
        self.0.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
    }

    pub fn kind(&self) -> Kind {
        Kind { api_version: self.text("/apiVersion").to_owned(), name: self.text("/kind").to_owned() }
    }

    /// The group of the core kinds is empty.
    pub fn group_and_kind(&self) -> (&str, &str) {
        (group_of(self.text("/apiVersion")), self.text("/kind"))
    }

    pub fn is(&self, group: &str, kind: &str) -> bool {
        self.group_and_kind() == (group, kind)
    }

    pub fn is_definition(&self) -> bool {
        self.is("apiextensions.k8s.io", "CustomResourceDefinition")
    }

    pub fn defines(&self, object: &Self) -> bool {
        self.is_definition() && object.is(self.text("/spec/group"), self.text("/spec/names/kind"))
    }

    pub fn runs_once(&self) -> bool {
        self.is("batch", "Job") || self.is("", "Pod")
    }

    /// Deleting it can delete what no source brings back.
    pub fn holds_data(&self) -> bool {
        self.is_definition()
            || matches!(self.group_and_kind(), ("", "Namespace" | "PersistentVolumeClaim" | "PersistentVolume"))
    }

    pub fn name(&self) -> &str {
        self.text("/metadata/name")
    }

    pub fn namespace(&self) -> Option<&str> {
        Some(self.text("/metadata/namespace")).filter(|namespace| !namespace.is_empty())
    }

    /// With the namespace as it is written.
    pub fn identity(&self) -> Identity {
        let (group, kind) = self.group_and_kind();
        let namespace = self.namespace().map(str::to_owned);
        Identity { group: group.to_owned(), kind: kind.to_owned(), namespace, name: self.name().to_owned() }
    }

    pub fn label_value(&self, key: &str) -> Option<&str> {
        self.0["metadata"]["labels"][key].as_str()
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.0["metadata"]["annotations"][key].as_str()
    }

    /// The words of an annotation that is a list with commas.
    pub fn listed(&self, key: &str) -> impl Iterator<Item = String> {
        self.annotation(key).into_iter().flat_map(|list| list.split(',')).map(|word| word.trim().to_lowercase())
    }

    pub fn is_hook(&self) -> bool {
        self.annotation(HOOK).is_some()
    }

    pub fn runs_at(&self, event: &str) -> bool {
        self.listed(HOOK).any(|listed| listed == event)
    }

    pub fn label(&mut self, key: &str, value: &str) {
        self.0["metadata"]["labels"][key] = json!(value);
    }

    pub fn annotate(&mut self, key: &str, value: &str) {
        self.0["metadata"]["annotations"][key] = json!(value);
    }

    /// Takes a field out of the map at `parent`.
    pub fn take(&mut self, parent: &str, key: &str) -> Option<Value> {
        self.0.pointer_mut(parent)?.as_object_mut()?.remove(key)
    }

    pub fn take_annotation(&mut self, key: &str) -> Option<Value> {
        self.take("/metadata/annotations", key)
    }
}

pub fn decode(bytes: &[u8]) -> Result<String> {
    ensure!(bytes.len() <= SOURCE_BYTES, "it is larger than 16 MiB; split it into several Bundles");
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    ensure!(!is_malformed, "it is not UTF-8 text; save it as UTF-8");
    Ok(text.into_owned())
}

fn group_of(api_version: &str) -> &str {
    api_version.split_once('/').map_or("", |(group, _)| group)
}

impl Kind {
    pub fn group(&self) -> &str {
        group_of(&self.api_version)
    }

    /// Objects are applied in this order, and pruned in the reverse.
    pub fn rank(&self) -> u8 {
        match &*self.name {
            "Namespace" => 0,
            "CustomResourceDefinition" => 1,
            "ServiceAccount" | "ClusterRole" | "Role" => 2,
            "ResourceQuota" | "LimitRange" | "NetworkPolicy" | "ConfigMap" | "Secret" | "PersistentVolume" => 2,
            class if class.ends_with("Class") => 2,
            "ClusterRoleBinding" | "RoleBinding" | "PersistentVolumeClaim" | "Service" => 3,
            // They would refuse the other objects until their server runs.
            "APIService" | "MutatingWebhookConfiguration" | "ValidatingWebhookConfiguration" => 6,
            // The server's own kinds, among them the controllers that the others may need.
            _ if !self.group().contains('.') || self.group().ends_with(".k8s.io") => 4,
            _ => 5,
        }
    }
}

impl fmt::Display for Object {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let namespace = self.namespace().map(|namespace| format!("{namespace}/")).unwrap_or_default();
        write!(formatter, "{} {namespace}{}", self.text("/kind"), self.name())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_is_read_as_kubectl_reads_it() {
        let text = "\u{feff}# a\r\n---\r\nkind: List\r\nitems:\r\n- {apiVersion: v1, kind: A, metadata: {name: a}, mode: 0400, v: '1.30', v: '1.40'}\r\n---\r\n";
        let objects = Object::parse_all(text.as_bytes()).unwrap();
        assert_eq!((objects.len(), &objects[0].0["mode"], &objects[0].0["v"]), (1, &json!(256), &json!("1.40")));
    }

    #[test]
    fn a_commit_hash_stays_text() {
        let objects = Object::parse_all(b"{apiVersion: v1, kind: A, metadata: {name: a}, commit: 4e51729}").unwrap();
        assert_eq!(objects[0].0["commit"], "4e51729");
    }

    #[test]
    fn what_is_no_object_is_named_and_never_quoted() {
        let refusal = |text: &str| format!("{:#}", Object::parse_all(text.as_bytes()).unwrap_err());
        let broken = refusal("a: b\nc: hunter2: 'x");
        assert!(broken.starts_with("line 2: invalid YAML") && !broken.contains("hunter2"), "{broken}");
        assert!(refusal("{apiVersion: v1, kind: A, metadata: 3}").starts_with("object 1: it has no metadata.name"));
        for version in ["apps/", "apps/v1 beta", "a/b/c", "../v1"] {
            let object = format!("{{apiVersion: {version}, kind: A, metadata: {{name: a}}}}");
            assert!(refusal(&object).contains("apiVersion is malformed"), "{version}");
        }
        assert!(refusal("[1]").starts_with("object 1: it has no apiVersion"));
        assert!(refusal("{apiVersion: v1, kind: A, metadata: {name: a, labels: [b]}}").contains("labels are no map"));
    }
}
