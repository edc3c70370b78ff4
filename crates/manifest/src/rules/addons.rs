//! The rules on a cluster's labels and add-ons, and on Bundles.

use std::{collections::BTreeMap, time::Duration};

use serde_json::Value;

use super::{care::check_duration, check_namespace, check_object_name};
use crate::{
    BUILT_IN_ADDONS, BlueprintRef, BundleSource, BundleSpec, Cni, FieldPath, IgnoreRule, Operator, Problem, Selector,
    Spec, Storage, Values,
    findings::Findings,
    grammar,
    limits::{BUNDLE_BYTES, BUNDLE_NAME_CHARS, YAML_DEPTH},
    objects,
};

const SHORTEST: Duration = Duration::from_secs(5);

pub(super) fn check(spec: &Spec, findings: &mut Findings) {
    for (path, cluster) in spec.clusters_with_paths() {
        check_labels(&cluster.labels, path.field("labels"), findings);
        check_blueprint(cluster.blueprint.as_ref(), path.field("blueprint"), findings);
        let addons = &cluster.addons;
        for (name, choice, lacking) in [
            ("cilium", &addons.cilium, (spec.cni(cluster) != Cni::Cilium).then_some("cni: cilium")),
            ("longhorn", &addons.longhorn, (spec.storage(cluster) != Storage::Longhorn).then_some("storage: longhorn")),
            ("metricsServer", &addons.metrics_server, None),
        ] {
            let path = path.field("addons").field(name);
            check_chart_version(choice.version.as_ref(), path.field("version"), findings);
            check_values(&choice.values, path.field("values"), findings);
            if let Some(setting) = lacking.filter(|_| choice.enabled == Some(true)) {
                findings.refuse(path.field("enabled"), true, format!("it needs {setting}"), "set that, or remove this");
            }
        }
    }
}

pub(super) fn check_blueprint(blueprint: Option<&BlueprintRef>, path: FieldPath, findings: &mut Findings) {
    if let Some(blueprint) = blueprint {
        check_bundle_name(&blueprint.bundle, path.field("bundle"), findings);
        check_revision(blueprint.version.as_ref(), path.field("version"), findings);
    }
}

pub(crate) fn check_bundle_name(name: &str, path: FieldPath, findings: &mut Findings) {
    if !grammar::is_dns_label(name) || name.len() > BUNDLE_NAME_CHARS {
        let remedy = format!(
            "use up to {BUNDLE_NAME_CHARS} lower-case letters, digits and '-', with a letter or digit at each end"
        );
        findings.refuse(path, name, "no Bundle can have this name", remedy);
    } else if BUILT_IN_ADDONS.contains(&name) {
        findings.refuse(path, name, "an add-on of Keelson's has this name", "choose another");
    }
}

pub(crate) fn check_bundle(name: &str, bundle: &BundleSpec, findings: &mut Findings) {
    let path = FieldPath::spec();
    check_bundle_name(name, FieldPath::default().field("metadata").field("name"), findings);
    check_source(&bundle.source, path.field("source"), findings);
    bundle.namespace.iter().for_each(|namespace| check_namespace(namespace, path.field("namespace"), findings));
    bundle.cluster_selector.iter().for_each(|one| check_selector(one, path.field("clusterSelector"), findings));
    check_values(&bundle.values, path.field("values"), findings);
    for (path, entry) in path.field("clusterValues").items(&bundle.cluster_values) {
        check_selector(&entry.selector, path.field("selector"), findings);
        check_values(&entry.values, path.field("values"), findings);
    }
    for (path, other) in path.field("dependsOn").items(&bundle.depends_on) {
        if other == name {
            findings.refuse(path, other, "the Bundle would wait for itself", "remove it");
        } else if !BUILT_IN_ADDONS.contains(&other.as_str()) {
            check_bundle_name(other, path, findings);
        }
    }
    path.field("ignore").items(&bundle.ignore).for_each(|(path, rule)| check_ignore_rule(rule, path, findings));
    check_duration(bundle.interval.as_ref(), SHORTEST, path.field("interval"), findings);
    check_duration(bundle.timeout.as_ref(), SHORTEST, path.field("timeout"), findings);
    let bytes = serde_json::json!(bundle).to_string().len();
    if bytes > BUNDLE_BYTES {
        let cause = format!("the spec takes {bytes} bytes as JSON, and the limit is {BUNDLE_BYTES}");
        findings.add(Problem::error(path, cause, "move the objects or values into git"));
    }
}

fn check_source(source: &BundleSource, path: FieldPath, findings: &mut Findings) {
    if let Some(git) = &source.git {
        let path = path.field("git");
        check_url(&git.url, &["https"], path.field("url"), findings);
        check_revision(git.revision.as_ref(), path.field("revision"), findings);
        git.path.iter().for_each(|folder| super::templates::check_directory(folder, path.field("path"), findings));
    }
    if let Some(chart) = &source.chart {
        let path = path.field("chart");
        check_url(&chart.repository, &["https", "http", "oci"], path.field("repository"), findings);
        check_chart_version(Some(&chart.version), path.field("version"), findings);
        if chart.name.is_empty() || !grammar::is_label_value(&chart.name) {
            findings.refuse(path.field("name"), &chart.name, "this is not a chart's name", grammar::LABEL_VALUE);
        }
    }
    source.secret_name.iter().for_each(|name| check_object_name(name, path.field("secretName"), findings));
    let given = [source.git.is_some(), source.chart.is_some(), source.inline.is_some()];
    if given.into_iter().filter(|is_given| *is_given).count() != 1 && findings.trusts(&path.field("git")) {
        findings.add(Problem::error(path, "a Bundle has exactly one source", "give one of git, chart and inline"));
    }
}

fn check_ignore_rule(rule: &IgnoreRule, path: FieldPath, findings: &mut Findings) {
    /// Without these an object is another one, or no longer the Bundle's.
    const VITAL: [&str; 7] = [
        "/apiVersion",
        "/kind",
        "/metadata",
        "/metadata/name",
        "/metadata/namespace",
        "/metadata/labels",
        "/metadata/labels/keelson.io~1addon",
    ];
    if rule.paths.is_empty() && findings.trusts(&path.field("paths")) {
        findings.add(Problem::error(path.field("paths"), "it names no field", "add one, such as /spec/replicas"));
    }
    for (path, pointer) in path.field("paths").items(&rule.paths) {
        let is_escaped = pointer.split('~').skip(1).all(|rest| rest.starts_with(['0', '1']));
        let is_exact = pointer.split('/').skip(1).all(|part| !part.is_empty() && !part.contains(['*', '[']));
        if !(pointer.starts_with('/') && is_escaped && is_exact) {
            let remedy = "write it like /spec/template/spec/containers/0/image, with ~1 for a / within a key";
            findings.refuse(path, pointer, "this is not a JSON pointer to one field", remedy);
        } else if VITAL.contains(&pointer.as_str()) {
            findings.refuse(path, pointer, "Keelson knows the object by this", "name the fields below it, or others");
        }
    }
    let target = &rule.target;
    let parts =
        [("group", &target.group), ("kind", &target.kind), ("name", &target.name), ("namespace", &target.namespace)];
    for (field, text) in parts.into_iter().filter_map(|(field, text)| Some((field, text.as_ref()?))) {
        if text.contains(['*', '|', '^', '$', '(', '[', '?', '/']) {
            let remedy = "write it out, and give each object a rule of its own or leave this out";
            findings.refuse(path.field("target").field(field), text, "this is matched exactly", remedy);
        }
    }
}

/// The text is not shown, since it may hold a Secret.
pub(crate) fn check_inline(bundle: &BundleSpec, findings: &mut Findings) {
    let Some(text) = &bundle.source.inline else { return };
    let layers = [&bundle.values].into_iter().chain(bundle.cluster_values.iter().map(|own| &own.values));
    let layers: Vec<&Values> = layers.collect();
    let checked = objects::read(text).and_then(|read| {
        objects::check_distinct(&read, bundle.namespace())?;
        objects::check_placeholders(&read, &layers).map(|()| read)
    });
    let (cause, remedy) = match checked {
        Err(error) => error.cause_and_remedy(),
        Ok(objects) if objects.is_empty() => {
            ("it holds no objects".to_owned(), "add some, or delete the Bundle to remove them all".to_owned())
        }
        Ok(_) => return,
    };
    findings.add(Problem::error(FieldPath::spec().field("source").field("inline"), cause, remedy));
}

/// The value is not shown, since it may hold a password.
fn check_url(url: &str, schemes: &[&str], path: FieldPath, findings: &mut Findings) {
    let rest = url.split_once("://").filter(|(scheme, _)| schemes.contains(scheme)).map_or("", |(_, rest)| rest);
    let server = rest.split('/').next().unwrap_or_default();
    if server.contains('@') {
        findings.add(Problem::error(path, "the URL holds a login", "move it to a Secret, and name that in secretName"));
    } else if server.is_empty() || !rest.chars().all(|c| c.is_ascii_alphanumeric() || "-_.:/@+%~[]".contains(c)) {
        let remedy = format!("write it like https://example.com/path, with {}", schemes.join(" or "));
        findings.add(Problem::error(path, "this is not a URL that Keelson can fetch", remedy));
    }
}

fn check_revision(revision: Option<&String>, path: FieldPath, findings: &mut Findings) {
    let is_plain = |text: &str| {
        text.starts_with(char::is_alphanumeric) && text.chars().all(|c| c.is_alphanumeric() || "-_./+@#".contains(c))
    };
    if let Some(revision) = revision.filter(|revision| !is_plain(revision)) {
        findings.refuse(path, revision, "this names no single revision", "name a commit, tag, branch or version");
    }
}

fn check_chart_version(version: Option<&String>, path: FieldPath, findings: &mut Findings) {
    if let Some(version) = version.filter(|version| !grammar::is_chart_version(version)) {
        findings.refuse(path, version, "this is not one exact version", "write it like 1.2.3");
    }
}

pub(super) fn check_labels(labels: &BTreeMap<String, String>, map: FieldPath, findings: &mut Findings) {
    for (key, value) in labels {
        if !grammar::is_qualified_name(key) {
            findings.refuse(map.field(key), key, "this is not a label key", grammar::QUALIFIED_NAME);
        } else if !grammar::is_label_value(value) {
            findings.refuse(map.field(key), value, "this is not a label value", grammar::LABEL_VALUE);
        }
    }
}

fn check_selector(selector: &Selector, path: FieldPath, findings: &mut Findings) {
    check_labels(&selector.match_labels, path.field("matchLabels"), findings);
    for (path, requirement) in path.field("matchExpressions").items(&selector.match_expressions) {
        if !grammar::is_qualified_name(&requirement.key) {
            findings.refuse(path.field("key"), &requirement.key, "this is not a label key", grammar::QUALIFIED_NAME);
        }
        if matches!(requirement.operator, Operator::In | Operator::NotIn) == requirement.values.is_empty() {
            let cause = "In and NotIn need values, and the other operators take none";
            findings.add(Problem::error(path.field("values"), cause, "add or remove them"));
        }
    }
}

fn check_values(values: &Values, path: FieldPath, findings: &mut Findings) {
    fn depth(value: &Value) -> usize {
        match value {
            Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
            Value::Object(entries) => 1 + entries.values().map(depth).max().unwrap_or(0),
            _ => 0,
        }
    }
    if values.0.values().any(|value| depth(value) > YAML_DEPTH) {
        findings.add(Problem::error(path, format!("the values are over {YAML_DEPTH} levels deep"), "flatten them"));
    }
}
