//! The validator never panics, and its verdict is consistent, whatever it is given.

use keelson_manifest::{check, check_template, check_update, file};
use proptest::{
    prelude::*,
    sample::{Index, select},
    test_runner::RngSeed,
};
use serde_json::{Value, json};

use crate::sample::{TEXT, edited, valid};

const WORDS: &[&str] = &[
    "",
    "name",
    "count",
    "autoscaler",
    "min",
    "max",
    "spot",
    "labels",
    "control",
    "compute",
    "rack",
    "local",
    "shop",
    "api",
    "docker",
    "1.36",
    "0.0.0.0/0",
    "255.255.255.255/32",
    "::1",
    "İ",
];
const YAML: &[&str] = &[
    "\n",
    "\r",
    "\t",
    "---\n",
    "- ",
    ": ",
    "? ",
    "&a ",
    "*a",
    "<<: ",
    "[",
    "]",
    "{",
    "}",
    "\"",
    "|",
    "#",
    "!!binary ",
    "é",
    "\u{feff}",
    "\u{2028}",
    ".nan",
    "1e999",
];

fn value() -> impl Strategy<Value = Value> {
    let scalar = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        select(&[i64::MIN, -1, 0, 1, 2, 1000, 6443, i32::MAX as i64, i64::MAX][..]).prop_map(Value::from),
        any::<f64>().prop_map(Value::from),
        select(WORDS).prop_map(Value::from),
        any::<String>().prop_map(Value::from),
    ];
    scalar.prop_recursive(2, 8, 3, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
            prop::collection::vec((select(WORDS), inner), 0..3).prop_map(Value::from_iter),
        ]
    })
}

fn pointers(value: &Value, pointer: String) -> Vec<String> {
    let children: Vec<_> = match value {
        Value::Array(items) => items.iter().enumerate().map(|(index, item)| (index.to_string(), item)).collect(),
        Value::Object(entries) => entries.iter().map(|(key, item)| (key.clone(), item)).collect(),
        _ => Vec::new(),
    };
    let below = children.into_iter().flat_map(|(step, child)| pointers(child, format!("{pointer}/{step}")));
    below.chain([pointer.clone()]).collect()
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 512, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_damaged_spec_is_accepted_or_explained(damage in prop::collection::vec((any::<Index>(), value()), 1..4)) {
        let mut spec = edited(json!({}));
        for (place, value) in damage {
            let pointer = place.get(&pointers(&spec, String::new())).clone();
            *spec.pointer_mut(&pointer).unwrap() = value;
        }
        prop_assert!(check_template(&spec).spec.is_none());
        let checked = check(&spec);
        prop_assert_eq!(checked.spec.is_some(), checked.errors().next().is_none());
        for problem in &checked.problems {
            prop_assert_eq!(problem.rule.is_none(), problem.is_error());
            prop_assert!(!problem.to_string().contains('\n'));
        }
        if let Some(spec) = checked.spec {
            prop_assert_eq!(check_update(&spec, &spec), []);
            check_update(&valid(json!({})), &spec);
            prop_assert_eq!(check(&json!(spec)).spec, Some(spec));
        }
    }

    #[test]
    fn a_damaged_file_has_its_problems_inside_it(damage in prop::collection::vec((any::<Index>(), 0..6_usize, select(YAML)), 1..4)) {
        let mut bytes = TEXT.as_bytes().to_vec();
        for (place, removed, inserted) in damage {
            let start = place.index(bytes.len() - removed);
            bytes.splice(start..start + removed, inserted.bytes());
        }
        let lines = 1..=bytes.split(|byte| b"\r\n".contains(byte)).count();
        for located in file::read("in.yaml", &bytes).problems {
            prop_assert!(lines.contains(&located.line));
        }
    }

    #[test]
    fn any_bytes_get_a_report(bytes in any::<Vec<u8>>(), tokens in prop::collection::vec(select(YAML), 0..20)) {
        prop_assert!(file::read("in.yaml", &bytes).manifests.is_empty());
        prop_assert!(file::read("in.yaml", tokens.concat().as_bytes()).manifests.is_empty());
    }
}
