//! The fields that Keelson sets when it makes an object, and then leaves to others.

use std::collections::BTreeSet;

use anyhow::Result;
use keelson_manifest::Target;
use serde_json::{Value, json};

use super::{Applier, ownership};
use crate::addon::object::{Identity, Kind, Object};

const REPLICAS: &str = "/spec/replicas";

impl Applier<'_> {
    /// Makes `sent` such that applying it changes no ignored field of `live`.
    pub(super) async fn sparing(&self, mut sent: Object, live: &Object) -> Result<Object> {
        let identity = live.identity();
        let rules = self.job.addon.handling.ignored.iter().filter(|rule| matches(&rule.target, &identity));
        let is_autoscaled = live.0.pointer(REPLICAS).is_some()
            && self.autoscaled.get_or_try_init(|| self.find_autoscaled()).await?.contains(&identity);
        for pointer in rules.flat_map(|rule| &rule.paths).map(String::as_str).chain(is_autoscaled.then_some(REPLICAS)) {
            // A Secret is sent with its `stringData` as `data`.
            let key = pointer.strip_prefix("/stringData").filter(|_| live.is("", "Secret"));
            spare(&mut sent, live, &key.map_or(pointer.to_owned(), |key| format!("/data{key}")), self.style.manager);
        }
        Ok(sent)
    }

    async fn find_autoscaled(&self) -> Result<BTreeSet<Identity>> {
        let kind = Kind { api_version: "autoscaling/v2".to_owned(), name: "HorizontalPodAutoscaler".to_owned() };
        let scaled = |autoscaler: Object| {
            let target = &autoscaler.0["spec"]["scaleTargetRef"];
            let metadata = json!({"name": target["name"], "namespace": autoscaler.namespace()});
            Object(json!({"apiVersion": target["apiVersion"], "kind": target["kind"], "metadata": metadata})).identity()
        };
        Ok(self.cluster.list(&kind, "").await?.into_iter().map(scaled).collect())
    }
}

fn matches(target: &Target, object: &Identity) -> bool {
    let is = |wanted: &Option<String>, found: &str| {
        wanted.as_deref().is_none_or(|wanted| wanted.eq_ignore_ascii_case(found))
    };
    is(&target.group, &object.group)
        && is(&target.kind, &object.kind)
        && is(&target.name, &object.name)
        && is(&target.namespace, object.namespace.as_deref().unwrap_or_default())
}

/// A field that only others own is not sent. Any other gets the live value, since leaving it out would remove it.
fn spare(sent: &mut Object, live: &Object, pointer: &str, manager: &str) {
    let parts: Vec<String> =
        pointer.split('/').skip(1).map(|part| part.replace("~1", "/").replace("~0", "~")).collect();
    let path: Vec<&str> = parts.iter().map(String::as_str).collect();
    let Some(((parent, _), key)) = pointer.rsplit_once('/').zip(path.last()) else { return };
    let is_theirs = ownership::owns(live, &path, |owner| owner != manager)
        && !ownership::owns(live, &path, |owner| owner == manager);
    match live.0.pointer(pointer).filter(|_| !is_theirs) {
        Some(value) => {
            if let Some(slot) = slot(&mut sent.0, &live.0, &path) {
                *slot = value.clone();
            }
        }
        None => drop(sent.take(parent, key)),
    }
}

/// Makes the maps that lead to it, but no item of a list.
fn slot<'a>(sent: &'a mut Value, live: &Value, path: &[&str]) -> Option<&'a mut Value> {
    let Some((part, rest)) = path.split_first() else { return Some(sent) };
    if live.is_array() {
        let index: usize = part.parse().ok()?;
        return slot(sent.get_mut(index)?, live.get(index)?, rest);
    }
    let is_new = sent.get(part).is_none_or(Value::is_null);
    let crosses_list = || {
        rest.iter().scan(&live[part], |value, part| Some(std::mem::replace(value, &value[part]))).any(Value::is_array)
    };
    if (is_new && crosses_list()) || !(sent.is_object() || sent.is_null()) {
        return None;
    }
    slot(&mut sent[part], &live[part], rest)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn spared(sent: Value, mut live: Value, owner: &str, pointer: &str) -> Value {
        live["metadata"] = json!({"managedFields": [{"manager": owner, "fieldsV1": {"f:spec": {"f:replicas": {}}}}]});
        let mut sent = Object(sent);
        spare(&mut sent, &Object(live), pointer, "keelson");
        sent.0
    }

    #[test]
    fn an_ignored_field_is_left_to_its_owner_or_keeps_its_live_value() {
        let spec = |replicas| json!({"spec": {"replicas": replicas}});
        assert_eq!(spared(spec(1), spec(3), "autoscaler", REPLICAS), json!({"spec": {}}));
        assert_eq!(spared(spec(1), spec(3), "keelson", REPLICAS), spec(3));
        assert_eq!(spared(json!({}), spec(3), "keelson", REPLICAS), spec(3));
        assert_eq!(spared(spec(1), json!({}), "keelson", REPLICAS), json!({"spec": {}}));
    }

    #[test]
    fn a_pointer_may_lead_through_lists_and_keys_with_slashes_or_nowhere() {
        let list = |value| json!({"list": [{"a/b": value}]});
        assert_eq!(spared(list(1), list(2), "keelson", "/list/0/a~1b"), list(2));
        assert_eq!(spared(json!({}), list(2), "keelson", "/list/0/a~1b"), json!({}));
        for pointer in ["/list/1/a~1b", "/list/x", "/none/deeper", "/list/0/a~1b/deeper"] {
            assert_eq!(spared(list(1), list(2), "keelson", pointer), list(1), "{pointer}");
        }
    }
}
