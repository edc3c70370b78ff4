//! Bundles from git, over both clusters.

use std::time::Duration;

use anyhow::{Result, ensure};
use keelson_local_stack::images::BUSYBOX_IMAGE;
use serde_json::{Value, json};

use super::{
    charts,
    rig::{Rig, field},
};
use crate::checks::{contains, eventually, same, step};

const COMMIT: &str = r#"index .metadata.annotations "keelson.io/commit""#;
const PASSWORD: &str = ".data.password";

fn config_map(name: &str, text: &str) -> String {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": {"text": text}}).to_string()
}

fn from_git(rig: &Rig, path: &str) -> Value {
    let git = json!({"url": format!("https://{}/fleet", rig.depot.address()), "path": path});
    json!({"source": {"git": git, "secretName": "git"}, "namespace": "shop"})
}

fn site(rig: &Rig) -> Value {
    let mut site = from_git(rig, "site");
    site["values"] = json!({"region": "east"});
    site["clusterValues"] =
        json!([{"selector": {"matchLabels": {"region": "west"}}, "values": {"region": "west: 'far'"}}]);
    site["dependsOn"] = json!(["app"]);
    site["maxAtOnce"] = json!(2);
    site
}

async fn on_both(rig: &Rig<'_>, object: &str, template: &str) -> Result<[String; 2]> {
    Ok([field(&rig.clusters[0], object, template).await?, field(&rig.clusters[1], object, template).await?])
}

pub async fn wait_for_the_blueprint(rig: &Rig<'_>) -> Result<()> {
    step("a cluster is ready only with its blueprint, at the version that it names");
    let second = rig.keelson.status().await?["clusters"]["second"].take();
    same("its state", &second["state"], "IN_PROGRESS")?;
    contains(&second["message"].to_string(), &["create Bundle base"])?;
    let files = [
        ("base/note.yaml", &*config_map("base", "first")),
        ("app/Chart.yaml", &charts::description("app", "1.0.0")),
        ("app/values.yaml", &format!("greeting: hello\nimage: {BUSYBOX_IMAGE}")),
        ("app/templates/objects.yaml", charts::TEMPLATE),
        ("site/kustomization.yaml", "namePrefix: site-\nresources:\n- place.yaml\n- extra.yaml"),
        ("site/place.yaml", &config_map("place", "${cluster.name} in ${values.region}")),
        ("site/extra.yaml", &config_map("extra", "soon gone")),
    ];
    rig.depot.offer_repository("fleet", &files).await?;
    let tag = "git -c user.name=depot -c user.email=depot@depot.test tag --annotate --message First v1";
    rig.commit(&format!("{tag}; sed -i s/first/later/ base/note.yaml")).await?;
    let mut base = from_git(rig, "base");
    base["clusterSelector"] = Value::Null;
    rig.apply_bundle("base", base).await?;
    rig.keelson.wait_until_ready().await?;
    same("the blueprint's object", on_both(rig, "configmap/base", ".data.text").await?, ["", "later"])?;

    let mut pinned = rig.manifest.clone();
    pinned.0["spec"]["kubernetes"]["clusters"][1]["blueprint"]["version"] = json!("v1");
    rig.keelson.apply_and_wait(&pinned).await?;
    same("the blueprint's object", on_both(rig, "configmap/base", ".data.text").await?, ["", "first"])?;
    rig.keelson.apply_and_wait(&rig.manifest).await
}

pub async fn reach_both(rig: &Rig<'_>) -> Result<()> {
    step("a Kustomize folder waits for a chart, and both reach the two clusters by selector");
    rig.apply_bundle("site", site(rig)).await?;
    let waiting = "it depends on app, which is not healthy on this cluster";
    rig.await_entries("site", "message", &[waiting; 2]).await?;
    let mut app = from_git(rig, "app");
    app["timeout"] = json!("20s");
    rig.apply_bundle("app", app).await?;
    let entries = rig.await_states("site", &["Ready"; 2]).await?;
    let head = rig.depot.exec("git -C /data/git/fleet rev-parse HEAD").await?;
    same("the commits in the status", [&entries[0]["commit"], &entries[1]["commit"]], [&json!(head); 2])?;
    same(
        "the values",
        on_both(rig, "configmap/site-place", ".data.text").await?,
        ["local in east", "second in west: 'far'"],
    )?;
    same("the commits on the objects", on_both(rig, "deployment/app", COMMIT).await?, [&*head; 2])?;
    let owned = ["get", "deployments", "-A", "-o=name", "-l=keelson.io/bundle=app,keelson.io/bundle-namespace=claudie"];
    same("the labelled Deployments", rig.clusters[1].run(&owned).await?, "deployment.apps/app")?;
    same("the ready pods", on_both(rig, "deployment/app", ".status.readyReplicas").await?, ["1"; 2])?;
    same(
        "what the chart saw of the API",
        on_both(rig, "secret/app", ".data.hasJobs | base64decode").await?,
        ["true"; 2],
    )?;
    let (hook, made) = (
        on_both(rig, "job/app-migrate", ".status.completionTime").await?,
        on_both(rig, "secret/app", ".metadata.creationTimestamp").await?,
    );
    ensure!(
        !hook[0].is_empty() && hook[0] <= made[0],
        "the hook ended at {hook:?}, and the objects were made at {made:?}"
    );
    Ok(())
}

pub async fn mend_drift(rig: &Rig<'_>) -> Result<()> {
    step("a deleted object comes back as it was, and an edit is undone or shown");
    let (cluster, password) = (&rig.clusters[0], field(&rig.clusters[0], "secret/app", PASSWORD).await?);
    let untouched = field(&rig.clusters[1], "secret/app", ".metadata.resourceVersion").await?;
    cluster.run(&["delete", "secret/app", "--namespace=shop"]).await?;
    eventually("it is back", async || same("its password", field(cluster, "secret/app", PASSWORD).await?, &*password))
        .await?;

    let mut watching = site(rig);
    watching["keepDrift"] = json!(true);
    rig.apply_bundle("site", watching).await?;
    rig.await_states("site", &["Ready"; 2]).await?;
    cluster
        .run(&["patch", "configmap/site-place", "--namespace=shop", r#"--patch={"data": {"text": "edited"}}"#])
        .await?;
    let entries = rig.await_states("site", &["Modified", "Ready"]).await?;
    contains(&entries[0]["message"].to_string(), &["ConfigMap site-place"])?;
    rig.apply_bundle("site", site(rig)).await?;
    rig.await_states("site", &["Ready"; 2]).await?;
    same("the edit", field(cluster, "configmap/site-place", ".data.text").await?, "local in east")?;
    same(
        "the version of an object without drift",
        field(&rig.clusters[1], "secret/app", ".metadata.resourceVersion").await?,
        untouched,
    )
}

pub async fn halt_at_a_bad_commit(rig: &Rig<'_>) -> Result<()> {
    step("a bad commit stops after the first cluster, and the next one goes through");
    let [good, _] = on_both(rig, "deployment/app", COMMIT).await?;
    let bad = rig.commit("sed -i s/busybox/missing/ app/values.yaml").await?;
    let entries = rig.await_states("app", &["Failed", "Waiting"]).await?;
    contains(&json!(entries).to_string(), &["Deployment app (of 1 pods", "halted, since it failed on local"])?;
    tokio::time::sleep(Duration::from_secs(15)).await;
    same("the commits", on_both(rig, "deployment/app", COMMIT).await?, [bad, good])?;
    same("the manifest's state", &rig.keelson.status().await?["state"], "WATCHING_FOR_CHANGES")?;
    let mended = rig.commit("sed -i s/missing/busybox/ app/values.yaml").await?;
    rig.await_entries("app", "commit", &[&mended, &mended]).await?;
    rig.await_states("app", &["Ready"; 2]).await.map(drop)
}

pub async fn prune(rig: &Rig<'_>) -> Result<()> {
    step("a removed file is pruned, and nothing else is");
    rig.clusters[0].run(&["create", "configmap", "foreign", "--namespace=shop"]).await?;
    same("the object", on_both(rig, "configmap/site-extra", ".data.text").await?, ["soon gone"; 2])?;
    let commit = rig.commit("rm site/extra.yaml; sed -i /extra/d site/kustomization.yaml").await?;
    rig.await_entries("site", "commit", &[&commit, &commit]).await?;
    rig.await_states("site", &["Ready"; 2]).await?;
    same("the object", on_both(rig, "configmap/site-extra", ".data.text").await?, [""; 2])?;
    let left = rig.clusters[0]
        .run(&["get", "configmaps", "--namespace=shop", "-o=jsonpath={.items[*].metadata.name}"])
        .await?;
    same("what is left", left, "foreign kube-root-ca.crt site-place")
}

pub async fn outlast_the_source(rig: &Rig<'_>) -> Result<()> {
    step("a source that is gone or empty prunes nothing, and drift is still mended");
    let is_present =
        async || same("the object", on_both(rig, "configmap/site-place", ".kind").await?, ["ConfigMap"; 2]);
    rig.await_states("app", &["Ready"; 2]).await?;
    rig.depot.exec("mv /data/git/fleet /data/git/away").await?;
    contains(&rig.await_states("site", &["Failed"; 2]).await?[0]["message"].to_string(), &["cannot fetch HEAD"])?;
    is_present().await?;
    rig.clusters[1].run(&["delete", "configmap/site-place", "--namespace=shop"]).await?;
    eventually("it is back", is_present).await?;

    rig.depot.exec("mv /data/git/away /data/git/fleet").await?;
    // The link would lead to a file that parses, were it followed.
    rig.commit("git rm --quiet -r site; mkdir site; touch site/README; ln -s ../base site/base").await?;
    let empty = "the source has no objects, so nothing was changed; to remove them all, delete the Bundle";
    rig.await_entries("site", "message", &[empty; 2]).await?;
    is_present().await
}

pub async fn opt_out_and_delete(rig: &mut Rig<'_>) -> Result<()> {
    step("a cluster opts out by label, and deleting a Bundle removes its objects");
    rig.manifest.cluster()["labels"]["skip.keelson.io/app"] = json!("true");
    rig.keelson.apply_and_wait(&rig.manifest).await?;
    rig.await_entries("app", "name", &["second"]).await?;
    same("the Deployments", on_both(rig, "deployment/app", ".kind").await?, ["", "Deployment"])?;
    rig.keelson.kubectl(&["delete", "bundle/site", "bundle/app", "--timeout=3m"]).text().await?;
    for object in ["deployment/app", "secret/app", "configmap/site-place"] {
        same(object, on_both(rig, object, ".kind").await?, [""; 2])?;
    }
    Ok(())
}
