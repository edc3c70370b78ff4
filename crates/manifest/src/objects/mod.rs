//! The Kubernetes objects of a Bundle's source. The validator and kuber read them alike.

mod placeholders;

use std::collections::BTreeMap;

use serde_json::Value;

pub(crate) use self::placeholders::check_placeholders;
pub use self::placeholders::{fill, for_each_string};
use crate::yaml::{self, SyntaxError};

/// None quotes the text, which may be a Secret's.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum SourceError {
    #[error(transparent)]
    Syntax(#[from] SyntaxError),
    #[error("object {number}: {fault}")]
    Object { number: usize, fault: ObjectError },
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{cause}; {remedy}")]
pub struct ObjectError {
    cause: String,
    remedy: &'static str,
}

impl SourceError {
    pub(crate) fn cause_and_remedy(self) -> (String, String) {
        match self {
            Self::Syntax(SyntaxError { line, cause, remedy, .. }) => (format!("its line {line}: {cause}"), remedy),
            Self::Object { number, fault } => (format!("object {number}: {}", fault.cause), fault.remedy.to_owned()),
        }
    }
}

pub fn read(text: &str) -> Result<Vec<Value>, SourceError> {
    let objects = unpack(text)?;
    for (object, number) in objects.iter().zip(1..) {
        check(object).map_err(|fault| SourceError::Object { number, fault })?;
    }
    Ok(objects)
}

/// Each document, or the items of one that is a list such as `kubectl get` prints.
pub fn unpack(text: &str) -> Result<Vec<Value>, SourceError> {
    let mut objects = Vec::new();
    for mut document in yaml::documents(text)? {
        let is_list = document["kind"].as_str().is_some_and(|kind| kind.ends_with("List"));
        match document.get_mut("items").and_then(Value::as_array_mut).filter(|_| is_list) {
            Some(items) => objects.append(items),
            None => objects.push(document),
        }
    }
    Ok(objects)
}

/// Two forms of one object would undo each other at every check for drift.
pub fn check_distinct<'a>(
    objects: impl IntoIterator<Item = &'a Value>,
    default_namespace: &str,
) -> Result<(), SourceError> {
    let mut numbers = BTreeMap::new();
    for (object, number) in objects.into_iter().zip(1..) {
        let text = |pointer| object.pointer(pointer).and_then(Value::as_str).filter(|text| !text.is_empty());
        let group = text("/apiVersion").and_then(|version| version.split_once('/')).map(|(group, _)| group);
        let [kind, name] = ["/kind", "/metadata/name"].map(|pointer| text(pointer).unwrap_or_default());
        let namespace = text("/metadata/namespace").unwrap_or(default_namespace);
        if let Some(first) = numbers.insert((group, kind, namespace, name), number) {
            let fault =
                ObjectError { cause: format!("{kind} {name} is object {first} too"), remedy: "rename or remove one" };
            return Err(SourceError::Object { number, fault });
        }
    }
    Ok(())
}

/// An object has a kind, an API version and a name, and its labels and annotations are maps if it has any.
pub fn check(object: &Value) -> Result<(), ObjectError> {
    let refuse = |cause: String, remedy| Err(ObjectError { cause, remedy });
    for field in ["/apiVersion", "/kind", "/metadata/name"] {
        if object.pointer(field).and_then(Value::as_str).is_none_or(str::is_empty) {
            let name = field[1..].replace('/', ".");
            return refuse(format!("it has no {name}"), "add that, or move what is no Kubernetes object");
        }
    }
    // It becomes part of a URL, and is remembered for pruning.
    let version = object["apiVersion"].as_str().unwrap_or_default();
    let is_word = |part: &str| {
        part.starts_with(|first: char| first.is_ascii_alphanumeric())
            && part.chars().all(|letter| letter.is_ascii_alphanumeric() || ".-".contains(letter))
    };
    if !version.splitn(2, '/').all(is_word) {
        return refuse("its apiVersion is malformed".to_owned(), "write it like v1 or apps/v1");
    }
    for field in ["labels", "annotations"] {
        let map = &object["metadata"][field];
        if !map.is_null() && !map.is_object() {
            return refuse(format!("its {field} are no map"), "write them as key: value");
        }
    }
    let name = object["metadata"]["name"].as_str().unwrap_or_default();
    if name.contains(['/', '%', '?', '#']) || name == "." || name == ".." {
        return refuse("no object can have its name".to_owned(), "use letters, digits, '-' and '.'");
    }
    if version.starts_with("kustomize.config.k8s.io/") {
        return refuse("it is a kustomization".to_owned(), "put it into git, in a file named kustomization.yaml");
    }
    if !object["sops"]["mac"].is_null() {
        return refuse("it is encrypted with SOPS".to_owned(), "have an operator in the cluster decrypt such data");
    }
    let holds_texts = version == "v1" && (object["kind"] == "Secret" || object["kind"] == "ConfigMap");
    let data = ["/data", "/stringData"].into_iter().filter(|_| holds_texts);
    for pointer in ["/metadata/labels", "/metadata/annotations"].into_iter().chain(data) {
        let mut entries = object.pointer(pointer).and_then(Value::as_object).into_iter().flatten();
        if let Some((key, _)) = entries.find(|(_, value)| !value.is_string() && !value.is_null()) {
            let field = pointer[1..].replace('/', ".");
            return refuse(format!("the value of {key} in its {field} is not text"), "put it in quotes");
        }
    }
    Ok(())
}
