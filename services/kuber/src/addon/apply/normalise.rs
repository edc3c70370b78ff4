//! Rewrites what server-side apply would take otherwise than its author means it.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Map, Value, json};

use crate::addon::object::Object;

const TTL: &str = "ttlSecondsAfterFinished";
/// Holds a Job's TTL until it was seen to succeed. Otherwise one that failed could vanish first.
const HELD_TTL: &str = "keelson.io/ttl-seconds-after-finished";
const POD_SPECS: [&str; 3] = ["/spec", "/spec/template/spec", "/spec/jobTemplate/spec/template/spec"];

pub fn normalise(object: &mut Object) {
    // As `kubectl get -o yaml` prints them.
    object.take("", "status");
    for field in ["creationTimestamp", "generation", "managedFields", "resourceVersion", "selfLink", "uid"] {
        object.take("/metadata", field);
    }
    for annotation in [
        "deployment.kubernetes.io/revision",
        "deprecated.daemonset.template.generation",
        "kubectl.kubernetes.io/last-applied-configuration",
    ] {
        object.take_annotation(annotation);
    }
    match object.group_and_kind() {
        ("", "Secret") => encode_string_data(object),
        // The server fills these in, and an empty one would undo that.
        ("", "PersistentVolumeClaim") => drop_if_empty(object, "/spec", "volumeName"),
        ("rbac.authorization.k8s.io", "ClusterRole") if !object.0["aggregationRule"].is_null() => {
            object.take("", "rules");
        }
        ("apiextensions.k8s.io", _) => drop_placeholder_authority(object, "/spec/conversion/webhook/clientConfig"),
        ("apiregistration.k8s.io", _) => drop_placeholder_authority(object, "/spec"),
        ("admissionregistration.k8s.io", _) => {
            for index in 0..object.0["webhooks"].as_array().map_or(0, Vec::len) {
                drop_placeholder_authority(object, &format!("/webhooks/{index}/clientConfig"));
            }
        }
        ("" | "apps" | "batch", _) => drop_repeated_variables(object),
        _ => {}
    }
    if object.is("batch", "Job")
        && object.0["spec"][TTL].is_u64()
        && let Some(seconds) = object.take("/spec", TTL)
    {
        object.annotate(HELD_TTL, &seconds.to_string());
    }
}

pub fn cleans_itself_up(object: &Object) -> bool {
    object.annotation(HELD_TTL).is_some()
}

pub fn restore_ttl(object: &mut Object) {
    let seconds = object.take_annotation(HELD_TTL).and_then(|seconds| seconds.as_str()?.parse::<u64>().ok());
    if let Some((spec, seconds)) = object.0.get_mut("spec").and_then(Value::as_object_mut).zip(seconds) {
        spec.insert(TTL.to_owned(), seconds.into());
    }
}

/// The server never stores `stringData`, so a key that left it would stay in `data` for ever.
fn encode_string_data(secret: &mut Object) {
    let is_map = |field: &str| secret.0[field].is_null() || secret.0[field].is_object();
    if !is_map("data") || !is_map("stringData") {
        return;
    }
    let Some(Value::Object(texts)) = secret.take("", "stringData") else { return };
    for (key, text) in texts {
        secret.0["data"][key] = json!(BASE64_STANDARD.encode(text.as_str().unwrap_or_default()));
    }
}

fn drop_if_empty(object: &mut Object, parent: &str, key: &str) {
    if object.text(&format!("{parent}/{key}")).is_empty() {
        object.take(parent, key);
    }
}

/// Such as `Cg==`, which stands where an injector will put the real one.
fn drop_placeholder_authority(object: &mut Object, parent: &str) {
    let text: String = object.text(&format!("{parent}/caBundle")).split_whitespace().collect();
    if !String::from_utf8_lossy(&BASE64_STANDARD.decode(text).unwrap_or_default()).contains("-----BEGIN") {
        object.take(parent, "caBundle");
    }
}

/// The kubelet takes the last one, but server-side apply refuses the list.
fn drop_repeated_variables(object: &mut Object) {
    for pointer in
        POD_SPECS.iter().flat_map(|spec| ["containers", "initContainers"].map(|list| format!("{spec}/{list}")))
    {
        let containers = object.0.pointer_mut(&pointer).and_then(Value::as_array_mut).into_iter().flatten();
        for variables in containers.filter_map(|container| container.get_mut("env")?.as_array_mut()) {
            // From the end. One stays if a variable after it is made from it.
            let (mut is_overridden, mut kept) = (Map::new(), Vec::new());
            for variable in std::mem::take(variables).into_iter().rev() {
                let name = variable["name"].as_str().unwrap_or_default();
                if is_overridden.insert(name.to_owned(), true.into()) == Some(true.into()) {
                    continue;
                }
                let uses = variable["value"].as_str().unwrap_or_default().split("$(").skip(1);
                is_overridden.extend(uses.filter_map(|rest| Some((rest.split_once(')')?.0.to_owned(), false.into()))));
                kept.push(variable);
            }
            variables.extend(kept.into_iter().rev());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn normalised(version: &str, kind: &str, mut object: Value) -> Value {
        (object["apiVersion"], object["kind"], object["metadata"]["name"]) = (json!(version), json!(kind), json!("a"));
        let mut object = Object(object);
        normalise(&mut object);
        object.0
    }

    #[test]
    fn string_data_becomes_data_and_wins() {
        let secret = normalised("v1", "Secret", json!({"data": {"a": "eA==", "b": "eA=="}, "stringData": {"a": "1"}}));
        assert_eq!((&secret["data"], secret.get("stringData")), (&json!({"a": "MQ==", "b": "eA=="}), None));
        assert_eq!(normalised("v1", "Secret", json!({"data": 1, "stringData": {"a": "1"}}))["data"], 1);
    }

    #[test]
    fn what_a_controller_fills_in_is_not_sent_empty() {
        let role = |role| normalised("rbac.authorization.k8s.io/v1", "ClusterRole", role).get("rules").cloned();
        assert_eq!(
            [json!({"rules": [], "aggregationRule": {}}), json!({"rules": []})].map(role),
            [None, Some(json!([]))]
        );
        let real = BASE64_STANDARD.encode("-----BEGIN CERTIFICATE-----");
        let webhooks = ["", "Cg==", &real].map(|bundle| json!({"clientConfig": {"caBundle": bundle}}));
        let sent = normalised(
            "admissionregistration.k8s.io/v1",
            "MutatingWebhookConfiguration",
            json!({"webhooks": webhooks}),
        );
        assert_eq!(sent["webhooks"], json!([{"clientConfig": {}}, {"clientConfig": {}}, webhooks[2]]));
    }

    #[test]
    fn the_last_of_a_repeated_variable_wins_unless_it_is_made_from_the_first() {
        let values = |pairs: &[(&str, &str)]| {
            let env = Vec::from_iter(pairs.iter().map(|(name, value)| json!({"name": name, "value": value})));
            let pod = normalised("v1", "Pod", json!({"spec": {"containers": [{"env": env}]}}));
            let kept = pod["spec"]["containers"][0]["env"].as_array().unwrap();
            kept.iter().map(|variable| variable["value"].as_str().unwrap().to_owned()).collect::<Vec<_>>()
        };
        assert_eq!(values(&[("A", "1"), ("B", "2"), ("A", "3"), ("C", "$(A)")]), ["2", "3", "$(A)"]);
        assert_eq!(values(&[("A", "1"), ("A", "$(A):2")]), ["1", "$(A):2"]);
    }

    #[test]
    fn an_exported_object_loses_what_the_server_wrote() {
        let metadata = json!({"uid": "1", "annotations": {"deployment.kubernetes.io/revision": "1", "own": "a"}});
        let sent = normalised("apps/v1", "Deployment", json!({"metadata": metadata, "status": {}}));
        assert_eq!((&sent["metadata"], sent.get("status")), (&json!({"name": "a", "annotations": {"own": "a"}}), None));
    }

    #[test]
    fn a_job_gets_its_ttl_back() {
        let mut job = Object(normalised("batch/v1", "Job", json!({"spec": {TTL: 0}})));
        assert!(cleans_itself_up(&job) && job.0["spec"] == json!({}));
        restore_ttl(&mut job);
        assert!(!cleans_itself_up(&job) && job.0["spec"] == json!({TTL: 0}));
    }
}
