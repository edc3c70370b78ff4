//! The rules on a pool's labels, annotations and taints.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    FieldPath, LONGHORN_TAGS, Problem, STARTUP_TAINT, Taint, findings::Findings, grammar, limits::ANNOTATION_BYTES,
    normalise,
};

pub(super) fn check(
    labels: &BTreeMap<String, String>,
    annotations: &BTreeMap<String, String>,
    taints: &[Taint],
    pool: &FieldPath,
    findings: &mut Findings,
) {
    check_labels(labels, pool.field("labels"), findings);
    check_annotations(annotations, pool.field("annotations"), findings);
    check_taints(taints, pool.field("taints"), findings);
}

fn check_labels(labels: &BTreeMap<String, String>, map: FieldPath, findings: &mut Findings) {
    let mut applied = BTreeMap::new();
    for (written_key, written_value) in labels {
        let path = map.field(written_key);
        let (key, value) = (normalise(written_key), normalise(written_value));
        if !grammar::is_qualified_name(&key) {
            findings.refuse(path, written_key, "this is not a label key", grammar::QUALIFIED_NAME);
        } else if !grammar::is_label_value(&value) {
            findings.refuse(path, written_value, "this is not a label value", grammar::LABEL_VALUE);
        } else if findings.trusts(&path)
            && applied.insert(key.clone(), value.clone()).is_some_and(|other| other != value)
        {
            findings.refuse(
                path,
                written_value,
                format!("another label is also applied as {key}, with a different value"),
                "keep one of the two",
            );
        }
    }
}

pub(super) fn check_annotations(annotations: &BTreeMap<String, String>, map: FieldPath, findings: &mut Findings) {
    for (key, value) in annotations {
        if !grammar::is_qualified_name(&key.to_ascii_lowercase()) {
            findings.refuse(map.field(key), key, "this is not an annotation key", grammar::QUALIFIED_NAME);
        } else if key == LONGHORN_TAGS && serde_json::from_str::<Vec<String>>(value).is_err() {
            findings.refuse(
                map.field(key),
                value,
                "Longhorn reads this as a JSON array of strings",
                r#"write it like '["fast", "ssd"]'"#,
            );
        }
    }
    let bytes: usize = annotations.iter().map(|(key, value)| key.len() + value.len()).sum();
    if bytes > ANNOTATION_BYTES {
        findings.add(Problem::error(
            map,
            format!("the annotations take {bytes} bytes, and a node holds {ANNOTATION_BYTES}"),
            "shorten or remove some",
        ));
    }
}

pub(super) fn check_taints(taints: &[Taint], list: FieldPath, findings: &mut Findings) {
    let mut seen = BTreeSet::new();
    for (path, taint) in list.items(taints) {
        if !grammar::is_qualified_name(&taint.key) {
            findings.refuse(path.field("key"), &taint.key, "this is not a taint key", grammar::QUALIFIED_NAME);
        } else if taint.key == STARTUP_TAINT {
            findings.refuse(
                path.field("key"),
                &taint.key,
                "Keelson keeps this taint for nodes that are still joining",
                "use another key",
            );
        } else if findings.trusts(&path.field("effect")) && !seen.insert((&taint.key, taint.effect)) {
            findings.refuse(
                path.field("key"),
                &taint.key,
                format!("an earlier taint has this key and the effect {}", taint.effect),
                "keep one of the two",
            );
        }
        if let Some(value) = taint.value.as_ref().filter(|value| !grammar::is_label_value(value)) {
            findings.refuse(path.field("value"), value, "this is not a taint value", grammar::LABEL_VALUE);
        }
    }
}
