//! Renders the manifests with the pinned kubectl and helm.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use keelson_local_stack::{Cache, HELM, KUBERNETES, Process, Tool};
use serde_json::{Value, json};
use tempfile::TempDir;

/// By `Kind/name`.
pub type Objects = BTreeMap<String, Value>;

pub fn checkout() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..")
}

pub fn read(path: &str) -> String {
    fs::read_to_string(checkout().join(path)).expect(path)
}

pub fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not text"))
}

pub fn parse(yaml: &str) -> Objects {
    let documents = yaml.split("\n---\n").map(|document| serde_saphyr::from_str::<Value>(document).unwrap());
    documents
        .map(|object| (format!("{}/{}", text(&object["kind"]), text(&object["metadata"]["name"])), object))
        .collect()
}

pub async fn program(tool: Tool, name: &str) -> Process {
    Process::new(tool.program(&Cache::of_user().unwrap(), name).await.unwrap())
}

pub async fn chart(namespace: &str, values: &Value) -> anyhow::Result<String> {
    let template = ["template", "keelson", "manifests/chart", "--values=-", "--namespace", namespace];
    program(HELM, "helm").await.current_dir(&checkout()).args(template).input(values.to_string()).text().await
}

async fn kustomize(folder: &Path) -> Objects {
    let kubectl = program(KUBERNETES, "kubectl").await;
    parse(&kubectl.env("KUBERC", "off").arg("kustomize").arg(folder).text().await.unwrap())
}

pub async fn base() -> Objects {
    kustomize(&checkout().join("manifests/base")).await
}

/// What a user gets who adds `env` to `.env`, and lists these overlays in a folder beside the checkout.
pub async fn installation(env: &[(&str, &str)], overlays: &[&str]) -> Objects {
    let folder = TempDir::new().unwrap();
    let (copy, own) = (folder.path().join("keelson"), folder.path().join("own"));
    for path in [&copy, &own] {
        fs::create_dir(path).unwrap();
    }
    let cp = Process::new("cp").current_dir(&checkout()).args(["-r", "manifests", "kustomization.yaml"]);
    cp.arg(&copy).text().await.unwrap();

    let is_replaced = |line: &str| env.iter().any(|(name, _)| line.starts_with(&format!("{name}=")));
    let mut lines: Vec<String> = read(".env").lines().filter(|line| !is_replaced(line)).map(Into::into).collect();
    lines.extend(env.iter().map(|(name, value)| format!("{name}={value}")));
    fs::write(copy.join(".env"), lines.join("\n")).unwrap();

    let components: Vec<_> = overlays.iter().map(|name| format!("../keelson/manifests/overlays/{name}")).collect();
    let kustomization = json!({"resources": ["../keelson"], "components": components});
    fs::write(own.join("kustomization.yaml"), kustomization.to_string()).unwrap();
    kustomize(&own).await
}

/// Each workload's name and the spec of its pods.
pub fn pods(objects: &Objects) -> impl Iterator<Item = (&str, &Value)> {
    let pods = objects.values().map(|object| (text(&object["metadata"]["name"]), &object["spec"]["template"]["spec"]));
    pods.filter(|(_, pod)| pod.is_object())
}
