use keelson_manifest::{check_bundle, file};
use serde_json::{Value, json};

use crate::sample::{assert_problems, refused, refused_value, valid};

#[track_caller]
fn refuses(spec: Value, path: &str, words: &str) {
    assert_problems(&check_bundle("app", &spec).problems, &[(path, words)]);
}

#[test]
fn a_clusters_labels_blueprint_and_add_ons_are_checked() {
    let values = json!({"any": [{"thing": null}], "n": 1.5});
    let spec = valid(json!({"shop.addons.metricsServer.values": values}));
    assert_eq!(json!(spec.kubernetes.clusters[0].addons.metrics_server.values), values);
    refused_value("shop.labels.tier", "a b", "not a label value");
    refused_value("shop.blueprint.bundle", "cilium", "an add-on of Keelson's");
    refused_value("shop.addons.cilium.version", "^1.20", "one exact version");
    refused(
        json!({"shop.cni": "mesh", "shop.addons.cilium.enabled": true}),
        "shop.addons.cilium.enabled",
        "needs cni: cilium",
    );
}

#[test]
fn a_source_can_name_nothing_but_a_place_in_a_repository() {
    let git = |field: &str, value: &str| {
        let mut spec = json!({"source": {"git": {"url": "https://git.test/a"}}});
        spec["source"]["git"][field] = json!(value);
        spec
    };
    refuses(git("url", "file:///etc"), "source.git.url", "not a URL that Keelson can fetch");
    refuses(git("revision", "--upload-pack=x"), "source.git.revision", "no single revision");
    refuses(git("path", "a/../.."), "source.git.path", "inside the repository");
    refuses(json!({"source": {}}), "source", "exactly one source");
    refuses(json!({"source": {"inline": "a"}, "dependsOn": ["app"]}), "dependsOn[0]", "wait for itself");
    let problems = check_bundle("app", &git("url", "https://jo:hunter2@git.test/a")).problems;
    assert_eq!(
        problems[0].to_string(),
        "spec.source.git.url: the URL holds a login; move it to a Secret, and name that in secretName"
    );
    assert!(
        check_bundle("app", &json!({"source": {"inline": "a".repeat(200_000)}})).problems[0]
            .to_string()
            .contains("the limit is")
    );
}

#[test]
fn a_file_may_hold_bundles_and_those_of_other_projects_are_passed_over() {
    let read = |version: &str| {
        file::read(
            "a",
            format!("{{apiVersion: {version}, kind: Bundle, metadata: {{name: a}}, spec: {{source: {{inline: b}}}}}}")
                .as_bytes(),
        )
    };
    let verdicts = ["keelson.io/v1alpha1", "keelson.io/v1", "fleet.cattle.io/v1alpha1"]
        .map(|version| (read(version).bundles.len(), read(version).is_valid()));
    assert_eq!(verdicts, [(1, true), (1, false), (0, true)]);
}
