//! Markers in each field of a manifest or a Bundle into which a user may write a secret.

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::core::v1::ConfigMap;
use keelson_crds::report::ClusterReport;
use serde_json::{Value, json};

use crate::{
    checks::{contains, eventually, same},
    hosts::secret,
    installation::{Answer, Installation, answer},
    manifest::Manifest,
    progress::wait_with,
};

/// Every marker starts with it.
pub const MARKER: &str = "marker-text";

fn marker(field: &str) -> String {
    format!("{MARKER}-of-{field}")
}

/// Nothing is fetched from these URLs, or through this proxy.
pub async fn plant(keelson: &Installation, manifest: &mut Manifest) -> Result<()> {
    let url = |field: &str| format!("user:{}@127.0.0.1:9", marker(field));
    let paths = json!({"terraformer": "a", "playbooks": "b", "configLb": "c", "configK8s": "d", "manifestsK8s": "e"});
    let endpoint = json!({"url": format!("{}/infra", url("reference")), "protocol": "https"});
    let spec = json!({"endpoint": endpoint, "commit": "main", "paths": paths});
    keelson.apply(&object("claudie.io/v1beta1", "TemplateGitReference", "infra", spec)).await?;

    let providers = manifest.0["spec"]["providers"].as_array_mut().context("the example has no providers")?;
    let (mut inline, mut named) = (providers[0].clone(), providers[0].clone());
    inline["name"] = json!("inline");
    inline["templates"] = json!({"repository": format!("https://{}/infra", url("templates")), "path": "docker"});
    (named["name"], named["templatesRef"]) = (json!("named"), json!({"name": "infra"}));
    providers.extend([inline, named]);
    manifest.compute()["preBootstrapCommands"] = commands("dynamic");
    manifest.cluster()["installationProxy"] = json!({"mode": "on", "endpoint": format!("http://{}", url("proxy"))});
    for addon in ["cilium", "longhorn", "metricsServer"] {
        manifest.cluster()["addons"][addon] = json!({"values": {"token": marker(addon)}});
    }
    Ok(())
}

pub fn commands(pool: &str) -> Value {
    json!([format!("true {}", marker(pool))])
}

fn object(version: &str, kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": version, "kind": kind, "metadata": {"name": name}, "spec": spec})
}

/// The API server refuses the label, and quotes it.
fn bundle() -> Value {
    let objects = format!(
        "{{apiVersion: v1, kind: Secret, metadata: {{name: app}}, stringData: {{token: {}}}}}\n---\n\
         {{apiVersion: v1, kind: ConfigMap, metadata: {{name: app, labels: {{a: '${{values.own}}'}}}}}}",
        marker("objects")
    );
    let spec = json!({
        "source": {"inline": objects},
        "clusterSelector": {},
        "values": {"shared": marker("values")},
        "clusterValues": [{"selector": {}, "values": {"own": marker("cluster-values!")}}],
    });
    object("keelson.io/v1alpha1", "Bundle", "app", spec)
}

/// Has a command and a Bundle fail with errors that would quote them. Returns the statuses of that moment.
pub async fn provoke_errors(keelson: &Installation, manifest: &Manifest) -> Result<String> {
    keelson.apply(&bundle()).await?;
    let of_bundle = eventually("the Bundle fails", async || {
        let status = keelson.get(&["bundle/app"]).await?["status"].to_string();
        contains(&status, &["Invalid value"]).map(|()| status)
    });
    let of_bundle = of_bundle.await?;

    let mut broken = manifest.clone();
    broken.compute()["preBootstrapCommands"] = json!([format!("echo {} )", marker("broken-command"))]);
    keelson.apply(&broken.0).await?;
    wait_with(keelson, &["syntax error"]).await?;
    let of_manifest = keelson.status().await?.to_string();
    keelson.apply_and_wait(manifest).await?;
    Ok(of_bundle + &of_manifest)
}

/// Checks that no edit plans no change and that an edit of each field is named. Returns all that was printed.
pub async fn plan_edits(keelson: &Installation, manifest: &Manifest) -> Result<String> {
    let file = format!("{}\n---\n{}", manifest.0, bundle());
    let edited = file.replace(MARKER, &format!("{MARKER}-edited"));
    let plan =
        async |file: &str| answer(keelson.keelson(&["plan", "-f", "-", "--detailed-exitcode"]).input(file)).await;
    eventually("the plan is empty", async || {
        let Answer { code, text } = plan(&file).await?;
        same(&text, code, Some(0))
    })
    .await?;
    let Answer { code, text } = plan(&edited).await?;
    same(&text, code, Some(2))?;
    let fields = [
        "the proxy's login changes",
        "the login for the templates of provider inline changes",
        "addons.cilium.values changes",
        "addons.longhorn.values changes",
        "addons.metricsServer.values changes",
        "source.inline changes",
        "values changes",
    ];
    contains(&text, &fields)?;
    same("the pools whose commands change", text.matches("preBootstrapCommands changes").count(), 2)?;

    let webhook = answer(keelson.kubectl(&["apply", "--dry-run=server", "-f", "-"]).input(edited)).await?;
    ensure!(webhook.code == Some(0) && !webhook.text.contains("this will"), "the webhook says:\n{}", webhook.text);
    Ok(text + &webhook.text)
}

/// It is paused, so nothing is asked of Google.
pub async fn add_managed_cluster(keelson: &Installation) -> Result<()> {
    let account = secret(keelson, "gcp", json!({"gcpproject": "example", "credentials": "{}"})).await?;
    let cluster = json!({
        "name": "web", "type": "gke", "provider": "gcp", "version": "1.34", "paused": true,
        "location": {"region": "europe-west1"}, "network": {"name": "net", "subnet": "sub"},
        "pools": [{"name": "main", "count": 1, "metadata": {"token": marker("metadata")}}],
    });
    let provider = json!({"name": "gcp", "providerType": "gcp", "secretRef": account});
    let spec = json!({"providers": [provider], "managedClusters": [cluster]});
    keelson.apply(&object("claudie.io/v1beta1", "InputManifest", "managed", spec)).await?;
    eventually("it has a report", async || contains(&reports(keelson).await?, &["europe-west1"])).await
}

pub async fn reports(keelson: &Installation) -> Result<String> {
    let mut listed = keelson.get(&["configmaps", "-l=claudie.io/output=report"]).await?;
    let reports: Vec<ConfigMap> = serde_json::from_value(listed["items"].take())?;
    reports.iter().map(|report| Ok(serde_json::to_string_pretty(&ClusterReport::unpack([report])?)?)).collect()
}

/// What the manager has of the cluster, which shows that the markers have reached it.
pub async fn check_stored(keelson: &Installation) -> Result<()> {
    let fields = ["reference", "templates", "proxy", "dynamic", "static", "cilium", "objects", "values"].map(marker);
    contains(&keelson.record().await?.to_string(), &fields.each_ref().map(String::as_str))
}
