//! Checks `manifests/monitoring/` with Prometheus's own tool, and against the code.

use std::{
    collections::BTreeSet,
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use keelson_local_stack::{Cache, docker, images};
use serde_json::{Value, json};

const FAMILIES: [&str; 3] = ["keelson_", "claudie_", "grpc_"];
const HISTOGRAM_SUFFIXES: [&str; 3] = ["_bucket", "_sum", "_count"];

fn checkout() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

fn monitoring() -> PathBuf {
    checkout().join("manifests/monitoring")
}

fn read(name: &str) -> Result<Value> {
    Ok(serde_saphyr::from_str(&fs::read_to_string(monitoring().join(name))?)?)
}

async fn promtool(folder: &Path, arguments: &[&str]) -> Result<String> {
    let image = images::promtool(&Cache::of_user()?).await?;
    docker::command(["run", "--rm", "--network=none", "--log-driver=none", "--workdir=/files"])
        .arg(format!("--user={}", fs::metadata(folder)?.uid()))
        .arg(format!("--volume={}:/files:ro", folder.display()))
        .args([&image, "promtool"])
        .args(arguments)
        .text()
        .await
}

/// Every object in `value` that has `key`, at any depth.
fn having<'a>(key: &str, value: &'a Value) -> Vec<&'a Value> {
    match value {
        Value::Object(fields) if fields.contains_key(key) => vec![value],
        Value::Object(fields) => fields.values().flat_map(|field| having(key, field)).collect(),
        Value::Array(items) => items.iter().flat_map(|item| having(key, item)).collect(),
        _ => Vec::new(),
    }
}

fn texts(key: &str, file: &str) -> Result<Vec<String>> {
    let text = |object: &Value| Ok(object[key].as_str().with_context(|| format!("{key} in {file} is no text"))?.into());
    let found: Vec<String> = having(key, &read(file)?).into_iter().map(text).collect::<Result<_>>()?;
    assert!(!found.is_empty(), "{file} has no {key}");
    Ok(found)
}

/// The code under `folder` that goes into a build: no tests.
fn rust_source(folder: &Path) -> Result<String> {
    let mut source = String::new();
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.is_dir() && !path.ends_with("tests") {
            source += &rust_source(&path)?;
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            source += &fs::read_to_string(path)?;
        }
    }
    Ok(source)
}

#[tokio::test]
async fn the_scrape_configuration_is_valid() {
    promtool(&monitoring(), &["check", "config", "scrape.yaml"]).await.unwrap();
}

#[tokio::test]
async fn the_alerts_pass_their_cases() {
    promtool(&monitoring(), &["test", "rules", "alerts.test.yaml"]).await.unwrap();
}

#[test]
fn every_alert_is_documented_and_has_a_firing_and_a_silent_case() {
    let page = fs::read_to_string(checkout().join("docs/alerts.md")).unwrap();
    let links = texts("runbook_url", "alerts.yaml").unwrap();
    let file = read("alerts.test.yaml").unwrap();
    let cases = having("alertname", &file);
    for alert in texts("alert", "alerts.yaml").unwrap() {
        let of_alert = cases.iter().filter(|case| case["alertname"] == alert);
        let outcomes: BTreeSet<bool> = of_alert.map(|case| case["exp_alerts"][0].is_object()).collect();
        assert_eq!(outcomes.len(), 2, "{alert} needs both cases in alerts.test.yaml");
        assert!(page.contains(&format!("\n### {alert}\n")), "add {alert} to docs/alerts.md");
        assert!(links.contains(&format!("docs/alerts.md#{}", alert.to_lowercase())), "{alert} needs a runbook_url");
    }
}

#[tokio::test]
async fn the_dashboards_queries_are_valid() {
    let queries = texts("expr", "dashboard.json").unwrap();
    let rule = |query: &String| json!({"record": "panel", "expr": query.replace("$__rate_interval", "5m")});
    let rules = json!({"groups": [{"name": "dashboard", "rules": queries.iter().map(rule).collect::<Vec<_>>()}]});
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("rules.json"), rules.to_string()).unwrap();
    promtool(folder.path(), &["check", "rules", "rules.json"]).await.unwrap();
}

#[test]
fn every_metric_that_is_queried_is_in_the_code_and_the_docs() {
    let source = ["crates", "services"].map(|folder| rust_source(&checkout().join(folder)).unwrap()).concat();
    let page = fs::read_to_string(checkout().join("docs/observability.md")).unwrap();
    let queries = ["alerts.yaml", "dashboard.json"].map(|file| texts("expr", file).unwrap()).concat();
    let metrics: BTreeSet<&str> = queries
        .iter()
        .flat_map(|query| query.split(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_'))
        .filter(|word| FAMILIES.iter().any(|family| word.starts_with(family)))
        .collect();
    assert!(metrics.contains("keelson_ready"), "{metrics:?}");
    for metric in metrics {
        let mut names = HISTOGRAM_SUFFIXES.iter().filter_map(|suffix| metric.strip_suffix(suffix)).chain([metric]);
        let name = names.find(|name| source.contains(&format!("\"{name}\"")));
        let name = name.unwrap_or_else(|| panic!("no service has the metric {metric}"));
        assert!(page.contains(&format!("`{name}`")), "add {name} to docs/observability.md");
    }
}
