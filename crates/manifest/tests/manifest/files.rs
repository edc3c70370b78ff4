use keelson_manifest::{
    Rule, Spec,
    file::{LocatedProblem, MAX_BYTES, Report, read},
};
use serde_json::{Value, json};

use crate::sample::{TEXT, valid};

const HEAD: &str = "apiVersion: claudie.io/v1beta1\nkind: InputManifest\nmetadata: {name: a}\n";
const NO_CLUSTERS: &str = "spec: {kubernetes: {clusters: []}}\n";
const SECRET: &str = "apiVersion: v1\nkind: Secret\nmetadata: {name: s}\nstringData:\n  token: hunter2\n";

fn report(bytes: impl AsRef<[u8]>) -> Report {
    read("in.yaml", bytes.as_ref())
}

#[track_caller]
fn spec(bytes: impl AsRef<[u8]>) -> Spec {
    let report = report(bytes);
    assert_eq!(report.errors().next(), None);
    assert_eq!(report.manifests.len(), 1);
    report.manifests[0].checked.spec.clone().unwrap()
}

#[track_caller]
fn error(bytes: impl AsRef<[u8]>, line: usize, words: &str) -> LocatedProblem {
    let errors: Vec<_> = report(bytes).errors().cloned().collect();
    assert_eq!(errors.len(), 1, "{errors:#?}");
    assert!(errors[0].line == line && errors[0].to_string().contains(words), "{}", errors[0]);
    errors[0].clone()
}

fn as_json(yaml: &str) -> Value {
    serde_saphyr::from_str(yaml).unwrap()
}

#[test]
fn every_form_of_a_file_gives_the_same_spec() {
    let mut fetched = as_json(TEXT);
    fetched["status"] = json!({"state": "DONE"});
    fetched["metadata"] =
        json!({"name": "sample", "uid": "1", "generation": 2, "managedFields": [{}], "annotations": {"a": "b"}});
    let list = json!({"apiVersion": "v1", "kind": "List", "items": [as_json(SECRET), fetched]});
    let utf16: Vec<u8> = format!("\u{feff}{TEXT}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let expected = valid(json!({}));
    assert_eq!(spec(utf16), expected);
    for text in [
        format!("\u{feff}{TEXT}"),
        TEXT.replace('\n', "\r\n"),
        TEXT.replace('\n', " # é\n"),
        format!("---\n{SECRET}---\n# nothing\n---\n{TEXT}---\n"),
        list.to_string(),
        format!("{list:#}").replace("  ", "\t"),
        serde_saphyr::to_string(&list).unwrap(),
    ] {
        assert_eq!(spec(text), expected);
    }
}

#[test]
fn anchors_and_merges_work_as_in_kubectl() {
    let pools = spec(format!("{HEAD}spec:\n nodePools:\n  static:\n  - &a {{name: a, sshPort: 1}}\n  - &b {{<<: *a, name: b, sshPort: 2}}\n  - {{sshPort: 3, <<: [*b, *a], name: c}}\n")).node_pools.r#static;
    let read: Vec<_> = pools.iter().map(|pool| (pool.name.as_str(), pool.ssh_port)).collect();
    assert_eq!(read, [("a", Some(1)), ("b", Some(2)), ("c", Some(2))]);
}

#[test]
fn one_anchor_may_serve_a_whole_pool() {
    let hosts: String = (1..1000).map(|index| format!("    - {{endpoint: h{index}, secretRef: *key}}\n")).collect();
    let spec = spec(format!(
        "{HEAD}spec:\n nodePools:\n  static:\n  - name: a\n    nodes:\n    - {{endpoint: h, secretRef: &key {{name: k, namespace: ns}}}}\n{hosts}"
    ));
    assert_eq!(spec.node_pools.r#static[0].nodes.len(), 1000);
}

#[test]
fn scalars_are_typed_as_kubectl_types_them() {
    error(TEXT.replace("v1.34.0", "1.30"), 46, "a number, not a string; put it in quotes");
    error(TEXT.replace("Front End", "on"), 27, "a boolean, not a string; put it in quotes");
    let spec = spec(
        TEXT.replace("count: 3", "count: 011")
            .replace("Front End", "2026-01-31")
            .replace("version:", "paused: yes\n        version:"),
    );
    assert_eq!(spec.node_pools.dynamic[0].count, Some(9));
    assert_eq!(spec.node_pools.dynamic[1].labels["tier"], "2026-01-31");
    assert!(spec.kubernetes.clusters[0].paused);
    let hashed = self::spec(TEXT.replace("Front End", "4e51729"));
    assert_eq!(hashed.node_pools.dynamic[1].labels["tier"], "4e51729");
}

#[test]
fn a_problem_has_its_place_and_a_snippet() {
    let text = format!("\u{feff}# é\r\n{}", TEXT.replace("count: 3", "cuont: 3").replace('\n', "\r\n"));
    assert_eq!(
        error(text, 21, "").to_string(),
        "in.yaml:21:9: error: spec.nodePools.dynamic[0].cuont: unknown field; did you mean count?\n21 |         cuont: 3\n   |         ^"
    );
}

#[test]
fn a_missing_field_is_placed_at_its_parent() {
    error(TEXT.replace("        serverType: t3.large\n", ""), 21, "serverType: a required field is missing");
}

#[test]
fn a_report_serialises_for_scripts() {
    let report = json!(report(format!("{HEAD}spec: 1\n")));
    assert_eq!(report["manifests"], json!([{"name": "a", "namespace": null, "line": 1}]));
    assert_eq!(report["problems"][0]["path"], "spec");
    assert_eq!(report["problems"][0]["severity"], "error");
    assert_eq!(report["problems"][0]["line"], 4);
}

#[test]
fn a_syntax_error_names_its_line_and_cause() {
    let located =
        error(format!("# éééééééé\n{SECRET}---\n{HEAD}spec:\n  providers: []\n  providers: []\n"), 13, "given twice");
    assert_eq!(located.snippet.unwrap(), "13 |   providers: []\n   |   ^");
    error(format!("{HEAD}spec:\n\tproviders: []\n"), 5, "tab");
    error(format!("{HEAD}spec: *none\n"), 4, "no anchor");
    error(format!("{HEAD}spec: {{{{ values }}}}\n"), 4, "template");
    error(HEAD.replacen(' ', "\u{a0}", 1), 2, "no-break spaces");
    error(format!("{HEAD}{HEAD}"), 4, "put --- between documents");
    error(b"a: b\nc: \xe9\n", 2, "not UTF-8");
}

#[test]
fn no_text_of_a_secret_is_shown() {
    let mut broken = as_json(HEAD);
    broken["spec"] = json!(1);
    for text in [
        SECRET.replace("hunter2", "\"hunter2"),
        SECRET.replace("hunter2", "*hunter2"),
        SECRET.replace("hunter2", "!!int hunter2"),
        SECRET.replace("hunter2", "!hunter2!a b"),
        format!("{HEAD}---\n{SECRET}  hunter2: a\n  hunter2: b\n"),
        format!("{HEAD}stringData: {{token: hunter2, token: hunter2}}\n{SECRET}"),
        "{stringData: {token: hunter2}}".into(),
        "hunter2".into(),
        json!({"kind": "List", "items": [broken, as_json(SECRET)]}).to_string(),
    ] {
        let report = report(&text);
        assert!(!report.is_valid(), "{text}");
        assert!(!json!(report).to_string().contains("hunter2"), "{report:#?}");
    }
}

#[test]
fn a_file_with_nothing_differs_from_one_with_other_kinds() {
    assert!(report("").is_empty() && report("# note\n---\n").is_empty());
    let others = report(SECRET);
    assert!(others.is_valid() && others.manifests.is_empty() && !others.is_empty());
}

#[test]
fn near_misses_are_not_passed_over() {
    error(HEAD.replace("InputManifest", "inputmanifests"), 2, "did you mean InputManifest?");
    error(HEAD.replace("InputManifest", "Cluster"), 2, "no such kind");
    error(HEAD.replace("v1beta1", "v1") + NO_CLUSTERS, 1, "write claudie.io/v1beta1");
    error(HEAD.replace("kind:", "Kind:"), 1, "names no kind");
}

#[test]
fn a_misplaced_spec_is_not_read_as_an_empty_one() {
    for text in [
        format!("{HEAD}sepc: {{}}\n"),
        format!("{HEAD}spec:\nproviders: []\n"),
        HEAD.replace("name: a", "name: a, spec: {}"),
    ] {
        assert_eq!(report(text).manifests[0].checked.spec, None);
    }
}

#[test]
fn two_manifests_cannot_share_a_name_in_one_namespace() {
    let whole = format!("{HEAD}{NO_CLUSTERS}");
    error(format!("{whole}---\n{whole}"), 8, "at line 1 has the same name");
    assert!(report(format!("{whole}---\n{}", whole.replace("name: a", "name: a, namespace: b"))).is_valid());
}

#[test]
fn template_references_are_checked_too() {
    let report = report(HEAD.replace("InputManifest", "TemplateGitReference"));
    let paths: Vec<_> = report.errors().map(|error| error.problem.path.to_string()).collect();
    assert_eq!(paths, ["spec.commit", "spec.endpoint", "spec.paths"]);
}

#[test]
fn denying_a_rule_reaches_the_manifests() {
    let mut report = report(TEXT);
    report.deny(&[Rule::QuorumInOneFailureDomain]);
    assert!(!report.is_valid());
    assert_eq!(report.manifests[0].checked.spec, None);
}

#[test]
fn input_past_a_limit_is_refused() {
    assert!(report(vec![b'#'; MAX_BYTES]).is_empty());
    error(vec![b'#'; MAX_BYTES + 1], 1, "larger than 1 MiB");
    error("[".repeat(100_000), 1, "nested more than 32 deep");
    error(format!("{}{}", "[".repeat(33), "]".repeat(33)), 1, "nested more than 32 deep");
    assert!(report(format!("{{kind: Other, a: {}1{}}}", "{a: ".repeat(31), "}".repeat(31))).is_valid());
    let doubling: String = (0..40).map(|level| format!(", &a{} [*a{level}, *a{level}]", level + 1)).collect();
    error(format!("[&a0 x{doubling}]"), 1, "aliases expanded");
    error(format!("[&a {}{}]", "x".repeat(100_000), ", *a".repeat(100)), 1, "aliases expanded");
    let (open, close) = ("[".repeat(20), "]".repeat(20));
    error(format!("[&a {open}{close}, {open}*a{close}]"), 1, "nested more than 32 deep");
}
