//! What the installation may do, and what it ships.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::render::{self, items, parse, pods, read, text};

#[tokio::test]
async fn no_secret_is_shipped_and_no_pod_has_privileges() {
    let objects = render::base().await;
    assert!(objects.values().all(|object| object["kind"] != "Secret"));
    assert_eq!(pods(&objects).count(), 9);
    let confined =
        json!({"allowPrivilegeEscalation": false, "readOnlyRootFilesystem": true, "capabilities": {"drop": ["ALL"]}});
    for (name, pod) in pods(&objects) {
        assert_eq!(pod["securityContext"]["runAsNonRoot"], true, "{name}");
        assert_eq!(pod["automountServiceAccountToken"], name == "claudie-operator", "{name}");
        assert!(items(&pod["containers"]).all(|container| container["securityContext"] == confined), "{name}");
    }
}

fn rights(role: &Value) -> BTreeSet<[&str; 3]> {
    let mut rights = BTreeSet::new();
    for rule in items(&role["rules"]) {
        for (group, resource) in
            items(&rule["apiGroups"]).flat_map(|group| items(&rule["resources"]).map(move |one| (group, one)))
        {
            rights.extend(items(&rule["verbs"]).map(|verb| [group, resource, verb].map(text)));
        }
    }
    rights
}

/// The core scenarios run on the local stack, so its rights are those known to be enough.
#[tokio::test]
async fn the_operator_has_the_rights_of_the_local_stack_and_few_more() {
    let (objects, local) = (render::base().await, parse(&read("docker/operator-access.yaml")));
    let mut expected = rights(&local["ClusterRole/keelson-operator"]);
    expected
        .extend(["get", "patch"].map(|verb| ["admissionregistration.k8s.io", "validatingwebhookconfigurations", verb]));
    assert_eq!(rights(&objects["ClusterRole/keelson-operator"]), expected);
}

#[tokio::test]
async fn the_webhook_is_that_of_the_local_stack() {
    let webhooks = [render::base().await, parse(&read("docker/webhook.yaml").replace('@', ""))].map(|objects| {
        let mut webhook = objects["ValidatingWebhookConfiguration/claudie-webhook"]["webhooks"][0].clone();
        webhook["clientConfig"].take();
        webhook
    });
    assert_eq!(webhooks[0], webhooks[1]);
}
