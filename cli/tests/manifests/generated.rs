//! Writes the generated files of `manifests/`, or fails if one is stale.

use std::{collections::BTreeMap, fmt::Write, fs};

use keelson_local_stack::Process;
use serde_json::{Value, json};

use crate::{
    render::{self, checkout, items, read, text},
    settings::{dot_env, is_tunable, variables},
};

const UPDATE: &str = "KEELSON_UPDATE_MANIFESTS";
const HEADER: &str = "# Generated: see manifests/README.md.\n";

fn settle(path: &str, content: &str) {
    let file = checkout().join("manifests").join(path);
    if fs::read_to_string(&file).is_ok_and(|present| present == content) {
        return;
    }
    assert!(
        std::env::var_os(UPDATE).is_some(),
        "manifests/{path} is stale; run `{UPDATE}=1 cargo test --workspace --test manifests generated`"
    );
    fs::write(file, content).unwrap();
}

/// The variables whose values a probe or a port repeats, with their defaults.
pub fn repeated() -> BTreeMap<String, String> {
    let overlay: Value = serde_saphyr::from_str(&read("manifests/overlays/follow-env/kustomization.yaml")).unwrap();
    let defaults: BTreeMap<_, _> = variables().into_values().flatten().collect();
    let names = items(&overlay["replacements"]).map(|entry| text(&entry["source"]["fieldPath"]).replace("data.", ""));
    names.map(|name| (name.clone(), defaults.get(&name).expect(&name).clone())).collect()
}

fn settings() -> String {
    let mut yaml = HEADER.to_owned();
    for (section, values) in [("env", dot_env()), ("repeated", repeated())] {
        writeln!(yaml, "{section}:").unwrap();
        for (name, value) in values {
            writeln!(yaml, "  {name}: {}", json!(value)).unwrap();
        }
    }
    yaml += "tunables:\n";
    for (service, variables) in variables() {
        writeln!(yaml, "  {service}:").unwrap();
        for name in variables.keys().filter(|name| is_tunable(name)) {
            writeln!(yaml, "    - {name}").unwrap();
        }
    }
    yaml
}

#[tokio::test]
async fn the_generated_files_are_current() {
    let crds = Process::new(env!("CARGO_BIN_EXE_keelson")).arg("crd").text().await.unwrap();
    settle("chart/files/crds.yaml", &(crds + "\n"));
    settle("chart/files/settings.yaml", &settings());

    let chart = render::chart("claudie", &json!({})).await.unwrap();
    let mut files = BTreeMap::<&str, String>::new();
    for document in chart.split("---\n# Source: keelson/templates/").skip(1) {
        let (template, object) = document.split_once('\n').unwrap();
        let file = files.entry(template).and_modify(|file| *file += "---\n").or_insert_with(|| HEADER.into());
        writeln!(file, "{}", object.trim()).unwrap();
    }
    for (name, content) in files {
        settle(&format!("base/{name}"), &content);
    }
}
