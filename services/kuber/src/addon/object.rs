//! A Kubernetes object of any kind, as a source wrote it.

use std::fmt;

use anyhow::{Result, ensure};
use keelson_manifest::{limits::SOURCE_BYTES, objects};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// It has a kind, an API version and a name, and its labels and annotations are maps if it has any.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Object(pub Value);

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Kind {
    pub api_version: String,
    pub name: String,
}

impl Object {
    /// Reads YAML or JSON as kubectl does.
    pub fn parse_all(text: &[u8]) -> Result<Vec<Self>> {
        ensure!(text.len() <= SOURCE_BYTES, "it is larger than 16 MiB; split it into several Bundles");
        let (text, _, is_malformed) = encoding_rs::UTF_8.decode(text);
        ensure!(!is_malformed, "it is not UTF-8 text; save it as UTF-8");
        Ok(objects::read(&text)?.into_iter().map(Self).collect())
    }

    pub fn new(value: Value) -> Result<Self> {
        objects::check(&value)?;
        Ok(Self(value))
    }

    fn text(&self, pointer: &str) -> &str {
        self.0.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
    }

    pub fn kind(&self) -> Kind {
        Kind { api_version: self.text("/apiVersion").to_owned(), name: self.text("/kind").to_owned() }
    }

    pub fn is(&self, kind: &str) -> bool {
        self.text("/kind") == kind
    }

    pub fn is_definition(&self) -> bool {
        self.is("CustomResourceDefinition")
    }

    pub fn name(&self) -> &str {
        self.text("/metadata/name")
    }

    pub fn namespace(&self) -> Option<&str> {
        Some(self.text("/metadata/namespace")).filter(|namespace| !namespace.is_empty())
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.0["metadata"]["annotations"][key].as_str()
    }

    /// `map` is `labels` or `annotations`.
    pub fn mark(&mut self, map: &str, key: &str, value: &str) {
        self.0["metadata"][map][key] = json!(value);
    }
}

impl Kind {
    /// Objects are applied in this order, and pruned in the reverse.
    pub fn rank(&self) -> u8 {
        match &*self.name {
            "Namespace" => 0,
            "CustomResourceDefinition" => 1,
            "ServiceAccount" | "ClusterRole" | "Role" | "PriorityClass" | "RuntimeClass" | "StorageClass" => 2,
            "ResourceQuota" | "LimitRange" | "NetworkPolicy" | "ConfigMap" | "Secret" | "PersistentVolume" => 2,
            "ClusterRoleBinding" | "RoleBinding" | "PersistentVolumeClaim" | "Service" => 3,
            // They would refuse the other objects until their server runs.
            "APIService" | "MutatingWebhookConfiguration" | "ValidatingWebhookConfiguration" => 5,
            _ => 4,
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
