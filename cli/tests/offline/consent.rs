//! What a plan says of an update that drops a cluster.

use serde_json::{Value, json};

use crate::{EXAMPLE, plan_between};

fn renamed() -> String {
    EXAMPLE.replace("- name: local", "- name: other")
}

fn consenting(file: &str, id: &str) -> String {
    let annotated = format!("  name: local\n  annotations: {{destroy.keelson.io/{id}: \"true\"}}\n  namespace");
    file.replace("  name: local\n  namespace", &annotated)
}

fn holds(old: &str, new: &str) -> Value {
    serde_json::from_str::<Value>(&plan_between(old, new, "-o json").stdout).unwrap()["holds"].take()
}

#[test]
fn a_dropped_cluster_is_held_unless_the_update_brings_its_consent() {
    let text = plan_between(EXAMPLE, &renamed(), "--detailed-exitcode").stdout;
    assert!(text.contains("! held: this update would destroy cluster local"), "{text}");
    assert!(text.contains("`destroy.keelson.io/local-???????: \"true\"`"), "{text}");

    let consented = consenting(&renamed(), "local-abc1234");
    assert_eq!(holds(EXAMPLE, &consented), json!([]));
    assert_eq!(holds(EXAMPLE, &consenting(&renamed(), "other-abc1234"))[0]["reason"], "DestructionHeld");
    assert_eq!(holds(&consenting(EXAMPLE, "local-abc1234"), &consented)[0]["cluster"], "local");
}

#[test]
fn deleting_the_manifest_needs_no_consent() {
    assert_eq!(holds(EXAMPLE, ""), json!([]));
}
