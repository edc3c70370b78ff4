//! The Kubernetes objects of a Bundle's source. The validator and kuber read them alike.

use serde_json::Value;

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

/// Each document, or the items of one that is a list such as `kubectl get` prints.
pub fn read(text: &str) -> Result<Vec<Value>, SourceError> {
    let mut objects = Vec::new();
    for mut document in yaml::documents(text)? {
        let is_list = document["kind"].as_str().is_some_and(|kind| kind.ends_with("List"));
        match document.get_mut("items").and_then(Value::as_array_mut).filter(|_| is_list) {
            Some(items) => objects.append(items),
            None => objects.push(document),
        }
    }
    for (object, number) in objects.iter().zip(1..) {
        check(object).map_err(|fault| SourceError::Object { number, fault })?;
    }
    Ok(objects)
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
    Ok(())
}
