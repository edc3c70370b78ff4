use keelson_manifest::{Spec, check, limits::LISTED_PROBLEMS};
use serde_json::{Value, json};

use crate::sample::{assert_problems, cluster, edited, refused, refused_value, valid};

#[test]
fn a_spec_with_no_clusters_has_to_say_so() {
    for empty in [Value::Null, json!({}), json!({"providers": null})] {
        let checked = check(&empty);
        assert!(checked.spec.is_none() && checked.problems[0].cause.contains("missing or empty"), "{empty}");
    }
    let checked = check(&json!({"kubernetes": {"clusters": []}}));
    assert_eq!((checked.spec, checked.problems), (Some(Spec::default()), vec![]));
}

#[test]
fn a_problem_is_one_line_with_path_value_cause_and_remedy() {
    let checked = check(&edited(json!({"shop.pools.compute[1]": "rac\n"})));
    assert_eq!(
        checked.problems[0].to_string(),
        r#"spec.kubernetes.clusters[0].pools.compute[1] = "rac\n": no pool has this name; did you mean "rack"?"#
    );
}

#[test]
fn structural_and_semantic_errors_come_together() {
    let checked = check(&edited(
        json!({"control.image": null, "compute.count": "2", "edge.sopt": true, "shop.version": "1.20.0", "shop.cni": "flannel", "web.port": 65000}),
    ));
    assert_problems(
        &checked.problems,
        &[
            ("control.image", "missing"),
            ("compute.count", "without quotes"),
            ("edge.sopt", "did you mean spot?"),
            ("shop.version", "1.20 is not supported"),
            ("shop.cni", "one of cilium, mesh"),
            ("web.port", "1 to 64511"),
        ],
    );
}

#[test]
fn a_mistyped_field_is_not_also_missing() {
    refused(json!({"control.count": null, "control.cuont": 3}), "control.cuont", "did you mean count?");
    refused(
        json!({"control.serverType": null, "control.server_type": "a"}),
        "control.server_type",
        "did you mean serverType?",
    );
    refused(
        json!({"shop.pools.compute": null, "shop.pools.workers": ["compute"]}),
        "shop.pools.workers",
        "the fields here are",
    );
}

#[test]
fn a_misplaced_field_is_told_where_it_belongs() {
    refused_value("control.zone", "a", "move it under providerSpec");
}

#[test]
fn an_unreadable_value_causes_no_further_errors() {
    refused_value("control.name", 7, "put it in quotes");
    refused_value("control", "text", "not a map");
    refused_value("control.count", 1.5, "fraction");
    refused_value("control.count", 1_i64 << 40, "out of range");
    refused_value("cloud.providerType", "AWS", "did you mean aws?");
    refused_value("nodePools", json!([]), "not a map");
    refused_value("providers", json!({}), "not a list");
    refused_value("shop.pools", Value::Null, "missing");
    refused_value("shop.pools.control", "control", "not a list");
    refused_value("api.targetPort", "6443", "without quotes");
    refused_value("front.targetedK8s", Value::Null, "missing");
}

#[test]
fn the_bounds_in_the_schema_are_enforced() {
    refused_value("rack.sshPort", 0, "from 1 to 65535");
    refused_value("web.targetPools", json!([]), "at least 1");
    refused_value("compute.taints[0].timeAdded", "today", "RFC 3339");
    refused_value("kubernetes.clusters", vec![cluster("a", "control"); 101], "at most 100");
}

#[test]
fn empty_optional_strings_and_null_entries_are_unset() {
    let spec = valid(json!({"rack.nodes[1].username": "", "compute.labels.tier": null, "compute.count": 4.0}));
    assert_eq!(spec.node_pools.r#static[0].nodes[1].username, None);
    assert!(spec.node_pools.dynamic[1].labels.is_empty());
    assert_eq!(spec.node_pools.dynamic[1].count, Some(4));
}

#[test]
fn the_list_of_errors_has_an_end() {
    let checked = check(&json!({"providers": vec![0; LISTED_PROBLEMS + 5]}));
    assert_eq!(checked.problems.len(), LISTED_PROBLEMS + 1);
    assert_eq!(checked.problems[LISTED_PROBLEMS].cause, "there are too many errors to list");
}

#[test]
fn a_spec_over_one_mebibyte_is_refused_unread() {
    let checked = check(&json!({"providers": "x".repeat(1 << 20)}));
    assert_eq!(checked.problems.len(), 1);
    assert!(checked.problems[0].cause.contains("the limit is 1 MiB"));
}
