//! A plan misses the edit of no field. A new field of any CRD needs a case in `cases.yaml`.

use std::collections::{BTreeMap, BTreeSet};

use keelson_manifest::{file, yaml};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::plan_between;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Group {
    kind: String,
    under: String,
    #[serde(default)]
    given: Map<String, Value>,
    fields: BTreeMap<String, Value>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Case {
    to: Value,
    given: Map<String, Value>,
    with: Map<String, Value>,
    outcome: Outcome,
}

#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Outcome {
    #[default]
    Shown,
    Refused,
    Invalid,
    /// With the reason.
    None(String),
}

fn groups() -> Vec<Group> {
    serde_json::from_value(yaml::documents(include_str!("cases.yaml")).unwrap().remove(0)).unwrap()
}

/// The objects of a file, for a test to edit.
#[derive(Clone)]
pub struct Sample(pub Vec<Value>);

impl Sample {
    pub fn new() -> Self {
        Self(yaml::documents(include_str!("sample.yaml")).unwrap())
    }

    /// `path` is as problems print it.
    pub fn with(mut self, kind: &str, path: &str, value: Value) -> Self {
        let mut place = self.0.iter_mut().find(|object| object["kind"] == kind).unwrap();
        for step in path.split(['.', '[', ']']).filter(|step| !step.is_empty()) {
            place = match (step.parse::<usize>(), place) {
                (Ok(index), Value::Array(items)) => {
                    items.resize(items.len().max(index + 1), Value::Null);
                    &mut items[index]
                }
                (_, parent) => &mut parent[step],
            };
        }
        *place = value;
        self
    }

    pub fn text(&self) -> String {
        self.0.iter().map(|object| format!("---\n{object}\n")).collect()
    }
}

impl Group {
    fn path(&self, field: &str) -> String {
        if field.starts_with("spec.") { field.to_owned() } else { format!("{}.{field}", self.under) }
    }

    fn edit<'a>(&self, sample: Sample, edits: impl IntoIterator<Item = (&'a String, &'a Value)>) -> Sample {
        edits
            .into_iter()
            .fold(sample, |sample, (field, value)| sample.with(&self.kind, &self.path(field), value.clone()))
    }

    /// What is wrong with the plan of this edit, if anything.
    fn fault(&self, field: &String, written: &Value) -> Option<String> {
        let case = match written.is_object() {
            true => Case::deserialize(written).unwrap(),
            false => Case { to: written.clone(), ..Case::default() },
        };
        let old = self.edit(Sample::new(), self.given.iter().chain(&case.given));
        let (new, old) = (self.edit(old.clone(), case.with.iter().chain([(field, &case.to)])).text(), old.text());
        let is_valid = |text: &str| file::read("sample", text.as_bytes()).is_valid();
        let run = plan_between(&old, &new, "--detailed-exitcode");
        let is_right = match &case.outcome {
            Outcome::Shown => run.code == 2 && run.stdout.contains("Plan: "),
            Outcome::Refused => run.code == 1 && is_valid(&old) && is_valid(&new),
            Outcome::Invalid => run.code == 1 && is_valid(&old) && !is_valid(&new),
            Outcome::None(reason) => run.code == 0 && !reason.is_empty(),
        };
        let (kind, path, outcome) = (&self.kind, self.path(field), &case.outcome);
        (!is_right).then(|| format!("{kind} {path} should be {outcome:?}, but:\n{}{}", run.stdout, run.stderr))
    }
}

/// The fields that have none of their own, with `[]` for each index.
fn leaves(schema: &Value, path: &str) -> Vec<String> {
    match schema["properties"].as_object() {
        Some(fields) => fields.iter().flat_map(|(name, field)| leaves(field, &format!("{path}.{name}"))).collect(),
        None if schema["items"]["properties"].is_object() => leaves(&schema["items"], &format!("{path}[]")),
        None => vec![path.to_owned()],
    }
}

#[test]
fn every_field_of_the_schemas_has_a_case() {
    let mut fields = BTreeSet::new();
    for crd in keelson_crds::crds() {
        let schema = &json!(crd.spec.versions[0].schema)["openAPIV3Schema"]["properties"]["spec"];
        fields.extend(leaves(schema, &format!("{} spec", crd.spec.names.kind)));
    }
    let mut cases = BTreeSet::new();
    for group in groups() {
        for field in group.fields.keys() {
            let path = group.path(field);
            let parts: Vec<_> = path.split(['[', ']']).step_by(2).collect();
            cases.insert(format!("{} {}", group.kind, parts.join("[]")));
        }
    }
    assert_eq!(Vec::from_iter(fields.symmetric_difference(&cases)), [""; 0], "each is a field or a case, but not both");
}

#[test]
fn the_edit_of_every_field_is_shown_or_refused() {
    let sample = Sample::new().text();
    assert_eq!(plan_between(&sample, &sample, "--detailed-exitcode").code, 0);
    let groups = groups();
    let faults =
        groups.iter().flat_map(|group| group.fields.iter().filter_map(|(field, case)| group.fault(field, case)));
    let faults: Vec<_> = faults.collect();
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}
