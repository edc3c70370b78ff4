//! A small chart, in an HTTP repository and in a registry.

use std::fs;

use anyhow::Result;
use base64::{Engine, prelude::BASE64_STANDARD};
use keelson_local_stack::{Cache, HELM, Process};
use keelson_testbed::Depot;
use serde_json::{Value, json};

use super::rig::{Rig, field};
use crate::{
    checks::{TIMEOUT, contains, eventually, same, step},
    cluster::Cluster,
    installation::Installation,
};

pub const TEMPLATE: &str = include_str!("objects.yaml.tpl");
/// The depot's registry is its mirror.
pub const REGISTRY: &str = "charts.test";

pub fn description(name: &str, version: &str) -> String {
    json!({"apiVersion": "v2", "name": name, "version": version}).to_string()
}

pub fn repository(depot: &Depot) -> String {
    format!("http://{}/charts", depot.mirror())
}

/// Real Helm, as a user runs it on the cluster.
pub async fn helm(cluster: &Cluster, arguments: &[&str]) -> Result<Process> {
    let (program, home) = (HELM.program(&Cache::of_user()?, "helm").await?, cluster.kubeconfig.with_extension("home"));
    Ok(Process::new(program).env("HOME", home).env("KUBECONFIG", &cluster.kubeconfig).args(arguments).deadline(TIMEOUT))
}

/// What `helm list` shows of a release, such as `tool-1.0.0 2 deployed`. Empty if there is none.
pub async fn listed(cluster: &Cluster, namespace: &str, name: &str) -> Result<String> {
    let list = helm(cluster, &["list", "-o=json", "--namespace", namespace, "--filter", &format!("^{name}$")]).await?;
    let releases: Value = serde_json::from_str(&list.text().await?)?;
    Ok(Vec::from_iter(["chart", "revision", "status"].iter().filter_map(|field| releases[0][field].as_str())).join(" "))
}

pub async fn publish(keelson: &Installation, depot: &Depot, name: &str, version: &str) -> Result<()> {
    let (folder, program) = (keelson.folder.path().join("charts"), HELM.program(&Cache::of_user()?, "helm").await?);
    fs::create_dir_all(folder.join("source/templates"))?;
    fs::write(folder.join("source/Chart.yaml"), description(name, version))?;
    fs::write(folder.join("source/templates/objects.yaml"), TEMPLATE)?;
    let helm =
        |arguments: &[&str]| Process::new(&program).current_dir(&folder).env("HOME", &folder).args(arguments).text();
    let archive = format!("{name}-{version}.tgz");
    helm(&["package", "source"]).await?;
    helm(&["repo", "index", "."]).await?;
    let registry = format!("oci://{}/team", depot.registry());
    helm(&["push", &archive, &registry, "--plain-http", "--username", Depot::USER, "--password", Depot::PASSWORD])
        .await?;
    depot.offer_text(&fs::read_to_string(folder.join("index.yaml"))?, "charts/index.yaml").await?;
    let encoded = BASE64_STANDARD.encode(fs::read(folder.join(&archive))?);
    depot.exec(&format!("base64 --decode <<<{encoded} >/data/mirror/charts/{archive}")).await.map(drop)
}

pub(super) async fn from_repositories(rig: &Rig<'_>) -> Result<()> {
    step("charts come from a repository and from a registry's mirror, and one with a wrong digest is refused");
    let apply = async |name: &str, repository: String, version: &str| {
        let source = json!({"chart": {"repository": repository, "name": "tool", "version": version}});
        let selector = json!({"matchExpressions": [{"key": "region", "operator": "DoesNotExist"}]});
        rig.apply_bundle(
            name,
            json!({"source": source, "namespace": "shop", "values": {"greeting": name}, "clusterSelector": selector}),
        )
        .await
    };
    publish(rig.keelson, &rig.depot, "tool", "1.0.0").await?;
    apply("listed", repository(&rig.depot), "1.0.0").await?;
    apply("pushed", format!("oci://{REGISTRY}/team"), "1.0.0").await?;
    for name in ["listed", "pushed"] {
        rig.await_states(name, &["Ready"]).await?;
        same(
            "the value",
            field(&rig.clusters[0], &format!("secret/{name}"), ".data.greeting | base64decode").await?,
            name,
        )?;
    }
    publish(rig.keelson, &rig.depot, "tool", "1.1.0").await?;
    rig.depot.exec("cd /data/mirror/charts; echo >>tool-1.1.0.tgz").await?;
    apply("listed", repository(&rig.depot), "1.1.0").await?;
    contains(&rig.await_states("listed", &["Failed"]).await?[0]["message"].to_string(), &["does not have the digest"])?;
    same("the version", field(&rig.clusters[0], "secret/listed", ".data.version | base64decode").await?, "1.0.0")?;
    apply("listed", format!("{}/none", repository(&rig.depot)), "1.0.0").await?;
    eventually("a missing repository is named", async || {
        contains(&rig.keelson.get(&["bundle/listed"]).await?.to_string(), &["none/index.yaml", "404"])
    })
    .await?;

    step("an inline Bundle may not take another's object, and the webhook refuses one with two sources");
    let taken = "{apiVersion: v1, kind: Secret, metadata: {name: pushed}}";
    let selector = json!({"matchLabels": {"keelson.io/cluster": "local"}});
    rig.apply_bundle("thief", json!({"source": {"inline": taken}, "namespace": "shop", "clusterSelector": selector}))
        .await?;
    contains(
        &rig.await_states("thief", &["Failed"]).await?[0]["message"].to_string(),
        &["Secret pushed belongs to pushed"],
    )?;
    let refusal =
        rig.apply_bundle("twin", json!({"source": {"inline": taken, "git": {"url": "https://git.test/a"}}})).await;
    contains(&refusal.err().map(|error| error.to_string()).unwrap_or_default(), &["exactly one source"])?;
    rig.keelson.kubectl(&["delete", "bundle/thief", "bundle/listed", "--timeout=3m"]).text().await?;
    same("the other's object", field(&rig.clusters[0], "secret/pushed", ".kind").await?, "Secret")
}
