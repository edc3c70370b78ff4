//! `docs/settings.md` and `.env` against the variables that the code reads.

use std::{collections::BTreeMap, fs};

use keelson_settings::{Ansibler, KubeEleven, Kuber, Manager, Operator, Settings, Terraformer, Variable};

const MANUAL: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/settings.md");
const INTRODUCTION: &str = "# Settings

<!-- Generated from crates/settings: UPDATE_DOCS=1 cargo test --workspace --test settings -->

Every service reads its settings from the environment. Unset or empty means the default. A malformed value stops the
service before it makes any connection, and the error names the variable.

The root `.env` tunes both the [local stack](local-stack.md) and, as the ConfigMap `env`, the [installation](install.md).

Claudie's `MANAGER_TIME_FOR_NODE_DELETION`, `PING_CONCURRENT_WORKERS` and `CLAUDIE_TEMPLATES_REFERENCE_*` are not read,
since repair, load balancers and external templates do not exist yet.

| Variable | Default | Read by | Effect |
|---|---|---|---|
";

fn readers() -> BTreeMap<Variable, Vec<&'static str>> {
    let services = [
        ("operator", Operator::variables()),
        ("manager", Manager::variables()),
        ("terraformer", Terraformer::variables()),
        ("ansibler", Ansibler::variables()),
        ("kube-eleven", KubeEleven::variables()),
        ("kuber", Kuber::variables()),
    ];
    let mut readers = BTreeMap::<_, Vec<_>>::new();
    for (service, variables) in services {
        variables.into_iter().for_each(|variable| readers.entry(variable).or_default().push(service));
    }
    readers
}

#[test]
fn the_manual_lists_what_the_code_reads() {
    let mut manual = INTRODUCTION.to_owned();
    for (Variable { name, default, effect }, services) in readers() {
        let default = if default.is_empty() { String::new() } else { format!("`{default}`") };
        let services = match services[..] {
            [_, _, _, _, _, _] => "all".to_owned(),
            ["manager", _, _, _, _] => "manager, workers".to_owned(),
            ["operator", _, _, _, _] => "operator, workers".to_owned(),
            _ => services.join(", "),
        };
        manual += &format!("| `{name}` | {default} | {services} | {effect} |\n");
    }
    if std::env::var_os("UPDATE_DOCS").is_some() {
        fs::write(MANUAL, &manual).unwrap();
    }
    assert!(
        fs::read_to_string(MANUAL).unwrap() == manual,
        "docs/settings.md is stale; its third line says how to renew it"
    );
}

#[test]
fn every_line_of_the_env_file_is_read_and_valid() {
    let lines = include_str!("../../../../.env").lines().filter(|line| !line.starts_with('#'));
    let pairs: Vec<_> = lines.filter_map(|line| line.split_once('=')).collect();
    let known = readers();
    for (name, _) in &pairs {
        assert!(known.keys().any(|variable| variable.name == *name), "no service reads {name}");
    }
    let key = "0".repeat(64);
    let pairs = [&pairs[..], &[("KEELSON_SEALING_KEY", &*key)]].concat();
    Operator::from_pairs(&pairs).unwrap();
    Manager::from_pairs(&pairs).unwrap();
    Terraformer::from_pairs(&pairs).unwrap();
    Ansibler::from_pairs(&pairs).unwrap();
    KubeEleven::from_pairs(&pairs).unwrap();
    Kuber::from_pairs(&pairs).unwrap();
}
