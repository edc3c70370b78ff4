//! Edits `metadata.managedFields`. An apply removes a field only if the one who applies it is its sole owner.

use serde_json::{Map, Value, json};

use super::Style;
use crate::{MANAGER, addon::object::Object};

/// A tree in the form `FieldsV1`.
type Fields = Map<String, Value>;

/// What becomes of a field that somebody added with kubectl, and that the source does not have.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Additions {
    Remove,
    Keep,
    /// It stays, and no longer counts as kubectl's.
    Disown,
}

impl Additions {
    pub fn unless(self, are_kept: bool) -> Self {
        if are_kept && self == Self::Remove { Self::Keep } else { self }
    }
}

pub struct Owners {
    pub entries: Vec<Value>,
    /// Whether the next apply then removes what somebody added.
    pub removes_additions: bool,
}

/// Gives `manager` the fields that it should own alone. `None` if it has them.
///
/// `is_ours` says that the add-on has applied the object before. If not, it is being taken over from anybody.
pub fn settle(live: &Object, source: &Object, manager: &str, is_ours: bool, additions: Additions) -> Option<Owners> {
    let (mut others, mut own, mut removes_additions) = (Vec::new(), Fields::new(), false);
    let before = entries(live).find(|entry| is_own(entry, manager)).map(fields_of).unwrap_or_default();
    for entry in entries(live) {
        let (name, fields) = (entry["manager"].as_str().unwrap_or_default(), fields_of(entry));
        // Removing what `kubectl rollout restart` adds would restart the pods again.
        let is_kubectl = (name.starts_with("kubectl") && name != "kubectl-rollout") || name == "before-first-apply";
        let is_predecessor = is_ours && entry["operation"] == "Apply" && [MANAGER, Style::HELM.manager].contains(&name);
        if is_own(entry, manager) || is_predecessor {
            unite(&mut own, as_data(fields));
        } else if entry["subresource"].is_null() && (is_kubectl || !is_ours) {
            let (within, beyond) = split(&fields, &source.0);
            unite(&mut own, within);
            match additions {
                _ if beyond.is_empty() => {}
                Additions::Remove if is_kubectl => {
                    removes_additions = true;
                    unite(&mut own, beyond);
                }
                Additions::Disown if is_kubectl => {}
                _ => others.push(with_fields(entry, beyond)),
            }
        } else {
            others.push(entry.clone());
        }
    }
    let is_same = own == before && others.iter().eq(entries(live).filter(|entry| !is_own(entry, manager)));
    (!is_same).then(|| Owners { entries: with_own(others, own, live, manager), removes_additions })
}

/// Gives `manager` those of the `refused` fields that the server filled in, so that its apply removes them. An example
/// is `spec.strategy.rollingUpdate`, once the strategy is `Recreate`.
pub fn claim_defaults(live: &Object, sent: &Object, manager: &str, refused: &[&str]) -> Option<Owners> {
    let mut claimed = Fields::new();
    for field in refused {
        let (path, pointer): (Vec<&str>, _) = (field.split('.').collect(), format!("/{}", field.replace('.', "/")));
        let is_default = sent.0.pointer(&pointer).is_none_or(Value::is_null) && !owns(live, &path, |_| true);
        if let Some(value) = live.0.pointer(&pointer).filter(|_| is_default && path.first() == Some(&"spec")) {
            let tree = path.iter().rev().fold(all_of(value), |below, name| json!({format!("f:{name}"): below}));
            unite(&mut claimed, tree.as_object().cloned().unwrap_or_default());
        }
    }
    (!claimed.is_empty()).then(|| {
        let (own, others): (Vec<&Value>, Vec<&Value>) = entries(live).partition(|entry| is_own(entry, manager));
        own.into_iter().for_each(|entry| unite(&mut claimed, fields_of(entry)));
        let entries = with_own(others.into_iter().cloned().collect(), claimed, live, manager);
        Owners { entries, removes_additions: false }
    })
}

/// Whether a manager that `is_meant` has the field at `path`, or some below it. A list's items go by their index.
pub fn owns(live: &Object, path: &[&str], is_meant: impl Fn(&str) -> bool) -> bool {
    let has = |entry: &Value| {
        path.iter()
            .try_fold((&entry["fieldsV1"], &live.0), |(fields, value), part| descend(fields, value, part))
            .is_some()
    };
    entries(live).any(|entry| is_meant(entry["manager"].as_str().unwrap_or_default()) && has(entry))
}

fn descend<'a>(fields: &'a Value, value: &'a Value, part: &str) -> Option<(&'a Value, &'a Value)> {
    if value.is_object() {
        return fields.get(format!("f:{part}")).zip(value.get(part));
    }
    let item = value.get(part.parse::<usize>().ok()?)?;
    let (_, below) = fields.as_object()?.iter().find(|(key, _)| child(value, key) == Some(item))?;
    Some((below, item))
}

fn entries(live: &Object) -> impl Iterator<Item = &Value> {
    live.0["metadata"]["managedFields"].as_array().into_iter().flatten()
}

fn is_own(entry: &Value, manager: &str) -> bool {
    entry["manager"] == manager && entry["operation"] == "Apply" && entry["subresource"].is_null()
}

fn fields_of(entry: &Value) -> Fields {
    entry["fieldsV1"].as_object().cloned().unwrap_or_default()
}

fn with_fields(entry: &Value, fields: Fields) -> Value {
    let mut entry = entry.clone();
    entry["fieldsV1"] = fields.into();
    entry
}

fn with_own(mut others: Vec<Value>, own: Fields, live: &Object, manager: &str) -> Vec<Value> {
    let new =
        json!({"manager": manager, "operation": "Apply", "apiVersion": live.0["apiVersion"], "fieldsType": "FieldsV1"});
    others.push(with_fields(entries(live).find(|entry| is_own(entry, manager)).unwrap_or(&new), own));
    others
}

/// Whoever applied a Secret's `stringData` owns those keys, and nobody owns them in `data`.
fn as_data(mut fields: Fields) -> Fields {
    if let Some(keys) = fields.remove("f:stringData") {
        unite(&mut fields, Fields::from_iter([("f:data".to_owned(), keys)]));
    }
    fields
}

/// The part of `value` that a key of a tree stands for.
fn child<'a>(value: &'a Value, key: &str) -> Option<&'a Value> {
    let (form, text) = key.split_once(':')?;
    if form == "f" {
        return value.get(text).filter(|field| !field.is_null());
    }
    let (wanted, mut items): (Value, _) = (serde_json::from_str(text).ok()?, value.as_array()?.iter());
    // A source may leave out a port's protocol, which is part of its key.
    let has = |item: &Value, (name, value): (&String, &Value)| {
        item[name] == *value || (item[name].is_null() && value == "TCP")
    };
    match form {
        "k" => items.find(|item| wanted.as_object().into_iter().flatten().all(|field| has(item, field))),
        "v" => items.find(|item| **item == wanted),
        _ => None,
    }
}

/// The fields that `value` has, and the others.
fn split(fields: &Fields, value: &Value) -> (Fields, Fields) {
    let (mut within, mut beyond) = (Fields::new(), Fields::new());
    for (key, below) in fields {
        match (child(value, key), below.as_object().filter(|below| !below.is_empty())) {
            (Some(value), Some(below)) => {
                let parts = <[Fields; 2]>::from(split(below, value));
                for (side, part) in
                    [&mut within, &mut beyond].into_iter().zip(parts).filter(|(_, part)| !part.is_empty())
                {
                    side.insert(key.clone(), part.into());
                }
            }
            (None, _) if key != "." => drop(beyond.insert(key.clone(), below.clone())),
            _ => drop(within.insert(key.clone(), below.clone())),
        }
    }
    (within, beyond)
}

fn unite(fields: &mut Fields, more: Fields) {
    for (key, below) in more {
        match (fields.get_mut(&key), below) {
            (Some(Value::Object(known)), Value::Object(below)) => {
                // An empty tree stands for the field itself, as `.` does in one with children.
                if known.is_empty() != below.is_empty() {
                    known.insert(".".to_owned(), json!({}));
                }
                unite(known, below);
            }
            (_, below) => drop(fields.insert(key, below)),
        }
    }
}

fn all_of(value: &Value) -> Value {
    let Some(fields) = value.as_object().filter(|fields| !fields.is_empty()) else { return json!({}) };
    let below = fields.iter().map(|(name, value)| (format!("f:{name}"), all_of(value)));
    below.chain([(".".to_owned(), json!({}))]).collect::<Fields>().into()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn live(entries: &[(&str, &str, Value)], content: Value) -> Object {
        let entry = |(manager, operation, fields): &(&str, &str, Value)| json!({"manager": manager, "operation": operation, "fieldsV1": fields});
        let mut object = content;
        object["metadata"] = json!({"managedFields": Vec::from_iter(entries.iter().map(entry))});
        Object(object)
    }

    fn keys(names: &[&str]) -> Value {
        json!({"f:data": Fields::from_iter(names.iter().map(|name| (format!("f:{name}"), json!({}))))})
    }

    fn owners(owners: Option<Owners>) -> Value {
        let entries = owners.into_iter().flat_map(|owners| owners.entries);
        Fields::from_iter(entries.map(|entry| (entry["manager"].as_str().unwrap().into(), entry["fieldsV1"].clone())))
            .into()
    }

    #[test]
    fn what_kubectl_added_is_removed_kept_or_disowned() {
        let entries = [("keelson", "Apply", keys(&["a"])), ("kubectl-edit", "Update", keys(&["b", "added"]))];
        let (live, source) = (live(&entries, json!({})), Object(json!({"data": {"a": "", "b": ""}})));
        let after = |additions| owners(settle(&live, &source, "keelson", true, additions));
        assert_eq!(after(Additions::Remove), json!({"keelson": keys(&["a", "b", "added"])}));
        assert_eq!(after(Additions::Keep), json!({"keelson": keys(&["a", "b"]), "kubectl-edit": keys(&["added"])}));
        assert_eq!(after(Additions::Disown), json!({"keelson": keys(&["a", "b"])}));
    }

    #[test]
    fn a_controller_and_a_restart_keep_their_fields() {
        for other in ["injector", "kubectl-rollout"] {
            let live = live(&[("keelson", "Apply", keys(&["a"])), (other, "Update", keys(&["a", "b"]))], json!({}));
            assert!(settle(&live, &Object(json!({"data": {"a": ""}})), "keelson", true, Additions::Remove).is_none());
        }
    }

    #[test]
    fn an_object_is_taken_over_with_the_fields_that_the_source_has() {
        let (live, source) =
            (live(&[("helm", "Apply", keys(&["a", "b"]))], json!({})), Object(json!({"data": {"a": ""}})));
        let after = |is_ours| owners(settle(&live, &source, "keelson", is_ours, Additions::Remove));
        assert_eq!(after(false), json!({"keelson": keys(&["a"]), "helm": keys(&["b"])}));
        assert_eq!(after(true), json!({"keelson": keys(&["a", "b"])}));
    }

    #[test]
    fn keys_that_were_applied_as_string_data_are_owned_as_data() {
        let live = live(&[("keelson", "Apply", json!({"f:stringData": {"f:a": {}}}))], json!({}));
        let after = settle(&live, &Object(json!({})), "keelson", true, Additions::Keep);
        assert_eq!(owners(after), json!({"keelson": keys(&["a"])}));
    }

    #[test]
    fn a_list_item_is_found_by_its_key() {
        let fields = json!({"f:ports": {r#"k:{"port":80,"protocol":"TCP"}"#: {"f:name": {}}}});
        let live = live(
            &[("mesh", "Apply", fields)],
            json!({"ports": [{"port": 22, "name": "a"}, {"port": 80, "name": "b"}]}),
        );
        assert_eq!(["0", "1"].map(|index| owns(&live, &["ports", index, "name"], |_| true)), [false, true]);
    }

    #[test]
    fn only_a_field_that_nobody_set_is_claimed() {
        let content = json!({"spec": {"default": {"surge": 1}, "theirs": 1, "sent": 1}});
        let live = live(&[("other", "Update", json!({"f:spec": {"f:theirs": {}}}))], content);
        let claim = |field| claim_defaults(&live, &Object(json!({"spec": {"sent": 2}})), "keelson", &[field]);
        assert_eq!(
            owners(claim("spec.default"))["keelson"],
            json!({"f:spec": {"f:default": {".": {}, "f:surge": {}}}})
        );
        assert!(
            ["spec.theirs", "spec.sent", "spec", "spec.list[0]", ""].into_iter().all(|field| claim(field).is_none())
        );
    }
}
