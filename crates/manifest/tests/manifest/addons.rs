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
    refuses(
        json!({"source": {"git": {"url": "https://git.test/a"}}, "dependsOn": ["app"]}),
        "dependsOn[0]",
        "wait for itself",
    );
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
    let spec = json!({"source": {"git": {"url": "https://git.test/a"}}});
    let read = |version: &str| {
        file::read(
            "a",
            format!("{{apiVersion: {version}, kind: Bundle, metadata: {{name: a}}, spec: {spec}}}").as_bytes(),
        )
    };
    let verdicts = ["keelson.io/v1alpha1", "keelson.io/v1", "fleet.cattle.io/v1alpha1"]
        .map(|version| (read(version).bundles.len(), read(version).is_valid()));
    assert_eq!(verdicts, [(1, true), (1, false), (0, true)]);
}

#[test]
fn an_inline_source_holds_objects_and_is_never_quoted() {
    let secret = |fields: &str| format!("{{apiVersion: v1, kind: Secret, metadata: {{name: a}}, {fields}}}");
    for (inline, words) in [
        ("a: b\nhunter2: c: d".to_owned(), "its line 2: invalid YAML"),
        ("[".repeat(50_000), "nested more than 64 deep"),
        ("- ".repeat(50_000), "nested more than 64 deep"),
        ("hunter2".to_owned(), "object 1: it has no apiVersion"),
        ("# hunter2".to_owned(), "it holds no objects"),
        (["{apiVersion: v1, kind: A, metadata: {name: a}, key: hunter2}"; 2].join("\n---\n"), "A a is object 1 too"),
        (secret("stringData: {a: 'hunter2 ${values.typo}'}"), "it uses ${values.typo}, which is not set"),
        (secret("stringData: {a: hunter2, port: 5432}"), "the value of port in its stringData is not text"),
        (secret("stringData: {a: hunter2}, sops: {mac: a}"), "encrypted with SOPS"),
        ("{apiVersion: v1, kind: A, metadata: {name: hunter2/status}}".to_owned(), "no object can have its name"),
    ] {
        let problems = check_bundle("app", &json!({"source": {"inline": inline}})).problems;
        let [problem] = &problems[..] else { panic!("{problems:?}") };
        let message = problem.to_string();
        assert!(message.starts_with("spec.source.inline: ") && message.contains(words), "{message}");
        assert!(!message.contains("hunter2"), "{message}");
    }
}

#[test]
fn bundles_of_one_file_cannot_wait_for_each_other() {
    let errors = |last_needs: &str| {
        let bundle = |(name, needs): (&str, &str)| {
            let spec = json!({"source": {"git": {"url": "https://git.test/a"}}, "dependsOn": [needs]});
            format!(
                "{}\n",
                json!({"apiVersion": "keelson.io/v1alpha1", "kind": "Bundle", "metadata": {"name": name}, "spec": spec})
            )
        };
        let text = [("a", "b"), ("b", "c"), ("c", last_needs)].map(bundle).join("---\n");
        let report = keelson_manifest::file::read("in.yaml", text.as_bytes());
        report.errors().map(|error| (error.line, error.problem.path.to_string())).collect::<Vec<_>>()
    };
    assert_eq!(errors("d"), []);
    assert_eq!(errors("a"), [(5, "spec.dependsOn[0]".to_owned())]);
}

#[test]
fn a_value_that_only_some_clusters_have_may_be_used_inline() {
    let inline = "{apiVersion: v1, kind: A, metadata: {name: '${cluster.name}'}, size: '${values.a.size}'}";
    let own = json!([{"selector": {}, "values": {"a": {"size": 2}}}]);
    assert_eq!(check_bundle("app", &json!({"source": {"inline": inline}, "clusterValues": own})).problems, []);
}

#[test]
fn an_ignored_field_is_named_exactly() {
    let causes = |rule| {
        let spec = json!({"source": {"git": {"url": "https://git.test/a"}}, "ignore": [rule]});
        check_bundle("app", &spec).problems.iter().map(ToString::to_string).collect::<String>()
    };
    assert_eq!(causes(json!({"paths": ["/metadata/annotations/a.test~1b"], "target": {"name": "a.b"}})), "");
    for pointer in ["spec.replicas", "", "/spec/", "/spec/containers/*/image", "/spec/containers[0]", "/a~b"] {
        assert!(causes(json!({"paths": [pointer]})).contains("not a JSON pointer"), "{pointer}");
    }
    assert!(causes(json!({"paths": ["/metadata/labels"]})).contains("knows the object by this"));
    assert!(causes(json!({"paths": []})).contains("names no field"));
    assert!(causes(json!({"paths": ["/data"], "target": {"name": "web-.*"}})).contains("matched exactly"));
}

#[test]
fn a_misspelt_bundle_is_not_passed_over() {
    let report = file::read("a", b"{apiVersion: keelson.io/v1alpha1, kind: bundle, metadata: {name: a}}");
    assert!(report.errors().any(|error| error.problem.to_string().contains("use Bundle")));
}
