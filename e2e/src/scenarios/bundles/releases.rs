//! Charts get what Helm gives them.

use std::{fs, path::PathBuf};

use anyhow::Result;
use futures::FutureExt;
use serde_json::{Value, json};

use super::{
    case::{Case, Entry, claim, config_map, definition, deployment, hook, job, object},
    charts,
};
use crate::checks::{eventually, same};

/// It keeps a password by `lookup`, and makes a key at its installation alone.
const KEEPER: &str = include_str!("keeper.yaml.tpl");

pub const CASES: &[Entry] = &[
    (
        "secrets",
        "a password and the key of an install hook outlast upgrades, drift and an uninstallation by hand",
        |case| secrets(case).boxed_local(),
    ),
    ("failing-hook", "a hook that always fails never counts as a success", |case| failing_hook(case).boxed_local()),
    ("late-failure", "after a late failure, the next try keeps what the first one made up", |case| {
        late_failure(case).boxed_local()
    }),
    (
        "data",
        "definitions come first, hooks of deletion run, and no namespace, definition or claim is removed",
        |case| data(case).boxed_local(),
    ),
    (
        "changes",
        "an upgrade drops a defaulted field, and deletes for an immutable one only once its hook agrees",
        |case| changes(case).boxed_local(),
    ),
    (
        "dependencies",
        "dependencies come from the repository and through the mirror settings, and from nowhere else",
        |case| dependencies(case).boxed_local(),
    ),
    ("by-hand", "a release that was made by hand is upgraded in place, but not to another chart", |case| {
        by_hand(case).boxed_local()
    }),
    ("slips", "no slip and its revert costs the password of a claim, or a Secret that is marked to be kept", |case| {
        slips(case).boxed_local()
    }),
    ("shared", "a chart leaves a definition and a namespace that another Bundle has", |case| {
        shared(case).boxed_local()
    }),
    ("lost", "a chart whose namespace was deleted is installed again", |case| lost(case).boxed_local()),
    (
        "meddling",
        "an upgrade by hand and an edited port are undone, and a failed hook of deletion runs again",
        |case| meddling(case).boxed_local(),
    ),
    ("moving", "a chart moves to another namespace, and becomes plain objects", |case| moving(case).boxed_local()),
];

pub fn templates(objects: &[&Value]) -> String {
    Vec::from_iter(objects.iter().map(ToString::to_string)).join("\n---\n")
}

async fn made_up(case: &Case<'_>) -> Result<[String; 2]> {
    let secret =
        async |name, key| case.kubectl(&["get", "secret", name, &format!("-o=jsonpath={{.data.{key}}}")]).await;
    Ok([secret("database", "password").await?, secret("data-key", "key").await?])
}

async fn secrets(case: &Case<'_>) -> Result<()> {
    case.offer_chart(KEEPER, &[("chart/.helmignore", "NOTES.md")]).await?;
    case.deploy_chart(json!({"round": 1})).await?;
    let first = made_up(case).await?;
    case.commit("echo note >README; echo note >chart/NOTES.md").await?;
    case.is_ready().await?;
    same("what the chart made up, after an unrelated commit", &made_up(case).await?, &first)?;
    case.is_listed_as("1 deployed").await?;
    case.has("configmap/settings", ".data.served", "false true true").await?;

    case.rig.depot.exec("mv /data/git/secrets /data/git/away").await?;
    case.fails_with(&["cannot fetch"]).await?;
    let random = case.read("configmap/settings", ".data.random").await?;
    charts::helm(case.cluster(), &["uninstall", case.name, "--namespace", case.name]).await?.text().await?;
    eventually("the release is back", async || case.is_listed_as("1 deployed").await).await?;
    case.gets("configmap/settings", ".data.random", &random).await?;
    case.rig.depot.exec("mv /data/git/away /data/git/secrets").await?;

    case.deploy_chart(json!({})).await?;
    case.has("configmap/settings", ".data.round", "none").await?;
    case.is_listed_as("2 deployed").await?;
    same("what the chart made up", made_up(case).await?, first)
}

async fn failing_hook(case: &Case<'_>) -> Result<()> {
    let mut migration = hook("pre-install", job("migrate", "exit {{ .Values.code }}"));
    migration["spec"]["ttlSecondsAfterFinished"] = json!("TTL");
    let text = templates(&[&migration, &config_map("after", json!({}))]).replace(r#""TTL""#, "{{ .Values.ttl }}");
    case.offer_chart(&text, &[]).await?;
    case.give_from_git("chart", json!({"values": {"code": 1, "ttl": 1}})).await?;
    case.fails_with(&["pre-install", "migrate"]).await?;
    case.keeps_failing().await?;
    case.lacks("configmap/after").await?;
    case.deploy_chart(json!({"code": 0, "ttl": 600})).await?;
    case.has("job/migrate", ".status.succeeded", "1").await?;
    case.has("configmap/after", ".kind", "ConfigMap").await
}

async fn late_failure(case: &Case<'_>) -> Result<()> {
    let check = hook("post-install", job("check", "exit {{ .Values.code }}"));
    let first_check = hook("pre-install", job("first", "exit {{ .Values.first }}"));
    case.offer_chart(KEEPER, &[("chart/templates/check.yaml", &templates(&[&check, &first_check]))]).await?;
    case.give_from_git("chart", json!({"values": {"code": 1}})).await?;
    case.fails_with(&["post-install", "check"]).await?;
    let (first, random) = (made_up(case).await?, case.read("configmap/settings", ".data.random").await?);
    case.keeps_failing().await?;
    case.has("configmap/settings", ".data.random", &random).await?;
    case.give_from_git("chart", json!({"values": {"code": 0, "first": 1}})).await?;
    case.fails_with(&["pre-install", "first", "Secret data-key, which stays"]).await?;
    case.deploy_chart(json!({"code": 0})).await?;
    case.has("job/check", ".status.succeeded", "1").await?;
    same("what the chart made up", made_up(case).await?, first)
}

async fn data(case: &Case<'_>) -> Result<()> {
    let (space, thing) =
        (object("v1", "Namespace", "data-more", json!({})), object("first.test/v1", "Thing", "a", json!({})));
    let holders = templates(&[&space, &definition("later.test", &[("v1", true)]), &claim("ReadWriteOnce")]);
    let mut scratch = hook("pre-install,pre-upgrade", claim("ReadWriteOnce"));
    scratch["metadata"]["name"] = json!("scratch");
    let farewell = hook("pre-delete", config_map("farewell", json!({})));
    let files = [
        ("chart/crds/first.yaml", &*definition("first.test", &[("v1", true)]).to_string()),
        ("chart/templates/holders.yaml", &format!("{{{{ if .Values.all }}}}\n{holders}\n{{{{ end }}}}")),
    ];
    case.offer_chart(&templates(&[&thing, &scratch, &farewell]), &files).await?;
    case.deploy_chart(json!({"all": true})).await?;
    let mut uids = Vec::new();
    for holder in ["namespace/data-more", "crd/things.first.test", "crd/things.later.test", "pvc/data", "pvc/scratch"] {
        uids.push((holder, case.uid(holder).await?));
    }
    case.deploy_chart(json!({"all": false})).await?;
    case.deploy_chart(json!({"all": true})).await?;
    case.lacks("configmap/farewell").await?;
    case.delete().await?;
    case.has("configmap/farewell", ".kind", "ConfigMap").await?;
    case.lacks("things.first.test/a").await?;
    for (holder, uid) in uids {
        case.is_still(holder, &uid).await?;
    }
    same("Helm's release", charts::listed(case.cluster(), case.name, case.name).await?, "")
}

async fn changes(case: &Case<'_>) -> Result<()> {
    let mut web = deployment("{{ .Values.app }}");
    web["spec"]["strategy"] = json!({"type": "{{ .Values.strategy }}"});
    case.offer_chart(&templates(&[&web, &hook("pre-upgrade", job("check", "exit {{ .Values.code }}"))]), &[]).await?;
    let values = |app, strategy, code| json!({"app": app, "strategy": strategy, "code": code});
    case.deploy_chart(values("old", "RollingUpdate", 0)).await?;
    let uid = case.uid("deployment/web").await?;
    case.deploy_chart(values("old", "Recreate", 0)).await?;
    case.has("deployment/web", ".spec.strategy", r#"{"type":"Recreate"}"#).await?;
    case.give_from_git("chart", json!({"values": values("new", "Recreate", 1), "recreate": true})).await?;
    case.fails_with(&["pre-upgrade"]).await?;
    case.is_still("deployment/web", &uid).await?;
    case.give_from_git("chart", json!({"values": values("new", "Recreate", 0), "recreate": true})).await?;
    case.is_ready().await?;
    case.has("deployment/web", ".spec.selector.matchLabels.app", "new").await
}

async fn dependencies(case: &Case<'_>) -> Result<()> {
    charts::publish(case.rig.keelson, &case.rig.depot, "tool", "1.0.0").await?;
    let chart = |name: &str, needs: Value| {
        json!({"apiVersion": "v2", "name": name, "version": "1.0.0", "dependencies": [needs]}).to_string()
    };
    let remote = json!({"name": "tool", "version": "1.x", "repository": format!("oci://{}/team", charts::REGISTRY)});
    let files = [
        (
            "whole/Chart.yaml",
            &*chart(case.name, json!({"name": "part", "version": "1.0.0", "repository": "file://../part"})),
        ),
        ("part/Chart.yaml", &chart("part", remote)),
        ("part/templates/part.yaml", &config_map("part", json!({"round": "first"})).to_string()),
    ];
    case.rig.depot.offer_repository(case.name, &files).await?;
    case.give_from_git("whole", json!({})).await?;
    case.is_ready().await?;
    case.has("secret/dependencies", ".data.version", "MS4wLjA=").await?;
    charts::publish(case.rig.keelson, &case.rig.depot, "tool", "1.1.0").await?;
    case.commit("echo note >README").await?;
    case.is_ready().await?;
    case.is_listed_as("1 deployed").await?;
    case.commit("sed -i s/first/second/ part/templates/part.yaml").await?;
    case.is_ready().await?;
    case.has("configmap/part", ".data.round", "second").await?;
    case.commit("sed -i s,../part,../../part, whole/Chart.yaml").await?;
    case.fails_with(&["dependency part", "outside the repository"]).await
}

async fn by_hand(case: &Case<'_>) -> Result<()> {
    let folder = chart_folder(case, &claim("ReadWriteOnce"))?;
    let install = ["install", case.name, "--namespace", case.name, "--create-namespace", "--server-side=false"];
    charts::helm(case.cluster(), &install).await?.arg(&folder).text().await?;
    let (first, uid) = (made_up(case).await?, case.uid("pvc/data").await?);

    let other = [("other/Chart.yaml", &*charts::description("other", "1.0.0")), ("other/templates/all.yaml", KEEPER)];
    let check = hook("post-upgrade", job("check", "exit {{ .Values.code }}"));
    case.offer_chart(&format!("{KEEPER}\n---\n{check}"), &other).await?;
    case.give_from_git("other", json!({})).await?;
    case.fails_with(&["has a Helm release by-hand of the chart"]).await?;
    case.delete().await?;
    case.is_listed_as("1 deployed").await?;
    case.give_from_git("chart", json!({"values": {"code": 1}})).await?;
    case.fails_with(&["post-upgrade"]).await?;
    case.delete().await?;
    case.is_listed_as("1 deployed").await?;
    case.has("configmap/settings", ".kind", "ConfigMap").await?;
    case.deploy_chart(json!({"round": 2})).await?;
    case.is_listed_as("2 deployed").await?;
    case.is_still("pvc/data", &uid).await?;
    same("what the chart made up", made_up(case).await?, first)
}

async fn moving(case: &Case<'_>) -> Result<()> {
    let role = object("rbac.authorization.k8s.io/v1", "ClusterRole", "moving", json!({}));
    let settings = |data| config_map("settings", data);
    case.offer_chart(&templates(&[&role, &settings(json!({"kept": "1", "dropped": "1"}))]), &[]).await?;
    case.give_from_git("chart", json!({"namespace": "before"})).await?;
    case.is_ready().await?;
    let uid = case.uid("clusterrole/moving").await?;
    case.deploy_chart(json!({})).await?;
    case.is_listed_as("1 deployed").await?;
    same(
        "what is left behind",
        case.cluster().run(&["get", "secrets,cm", "-n=before", "-o=name"]).await?,
        "configmap/kube-root-ca.crt",
    )?;
    case.deploy(&[&role, &settings(json!({"kept": "1"}))], json!({})).await?;
    case.has("configmap/settings", ".data", r#"{"kept":"1"}"#).await?;
    same("Helm's release", charts::listed(case.cluster(), case.name, case.name).await?, "")?;
    case.is_still("clusterrole/moving", &uid).await
}

async fn slips(case: &Case<'_>) -> Result<()> {
    let keeper = KEEPER.replace("{name: database}", r#"{name: {{ .Values.name | default "database" }}}"#);
    let all = format!("{{{{ if not .Values.off }}}}\n{keeper}\n---\n{}\n{{{{ end }}}}", claim("ReadWriteOnce"));
    case.offer_chart(&all, &[("chart/templates/test.yaml", &hook("test", job("test", "true")).to_string())]).await?;
    case.deploy_chart(json!({})).await?;
    let ([password, _], uid) = (made_up(case).await?, case.uid("secret/database").await?);
    case.give_from_git("chart", json!({"values": {"off": true}})).await?;
    case.fails_with(&["the source has no objects"]).await?;
    case.deploy_chart(json!({"name": "typo"})).await?;
    case.give_from_git("chart", json!({"namespace": "slipped"})).await?;
    case.is_ready().await?;
    case.lacks("configmap/settings").await?;
    case.deploy_chart(json!({})).await?;
    case.has("secret/database", ".data.password", &password).await?;
    case.kubectl(&["annotate", "secret/database", "helm.sh/resource-policy-"]).await?;
    case.kubectl(&["annotate", "configmap/settings", "helm.sh/resource-policy=keep"]).await?;
    case.delete().await?;
    case.has("configmap/settings", ".kind", "ConfigMap").await?;
    case.is_still("secret/database", &uid).await
}

async fn shared(case: &Case<'_>) -> Result<()> {
    let (other, space) = (Case { name: "sharing", ..*case }, object("v1", "Namespace", case.name, json!({})));
    let mut labelled = space.clone();
    labelled["metadata"]["labels"] = json!({"policy": "strict"});
    other.deploy(&[&labelled, &definition("shared.test", &[("v1", true), ("v2", true)])], json!({})).await?;
    let definitions = ["shared.test", "own.test"].map(|group| definition(group, &[("v1", true)]));
    let files = [("chart/crds/all.yaml", &*format!("---\n{}", templates(&[&definitions[0], &definitions[1]])))];
    case.offer_chart(&templates(&[&space, &object("own.test/v1", "Thing", "a", json!({}))]), &files).await?;
    case.deploy_chart(json!({})).await?;
    case.has("crd/things.shared.test", ".spec.versions[*].name", "v1 v2").await?;
    case.has("namespace/shared", ".metadata.labels.keelson\\.io/addon", "sharing").await
}

async fn lost(case: &Case<'_>) -> Result<()> {
    case.offer_chart(KEEPER, &[]).await?;
    case.deploy_chart(json!({})).await?;
    let [password, _] = made_up(case).await?;
    let key = case.uid("secret/data-key").await?;
    case.kubectl(&["delete", "namespace", case.name, "--wait=false"]).await?;
    eventually("the hook has run again", async || same("a new key", case.uid("secret/data-key").await? != key, true))
        .await?;
    case.is_ready().await?;
    case.has("secret/database", ".data.password", &password).await
}

async fn meddling(case: &Case<'_>) -> Result<()> {
    let ports = |port| json!({"spec": {"ports": [{"name": "http", "port": port}]}});
    let mut farewell = hook("pre-delete", job("farewell", "test -n \"$CONSENT\""));
    farewell["metadata"]["annotations"]["helm.sh/hook-delete-policy"] = json!("hook-succeeded");
    farewell["spec"]["template"]["spec"]["containers"][0]["envFrom"] =
        json!([{"configMapRef": {"name": "consent", "optional": true}}]);
    case.offer_chart(
        &format!("{KEEPER}\n---\n{}", templates(&[&object("v1", "Service", "web", ports(80)), &farewell])),
        &[],
    )
    .await?;
    case.deploy_chart(json!({})).await?;
    let random = case.read("configmap/settings", ".data.random").await?;
    case.patch("service/web", ports(8080)).await?;
    case.gets("service/web", ".spec.ports[*].port", "80").await?;

    let folder = chart_folder(case, &config_map("extra", json!({})))?;
    charts::helm(case.cluster(), &["upgrade", case.name, "--namespace", case.name]).await?.arg(folder).text().await?;
    case.gets("configmap/extra", ".kind", "").await?;
    case.is_ready().await?;
    case.has("configmap/settings", ".data.random", &random).await?;

    case.rig.keelson.kubectl(&["delete", "bundle", case.name, "--wait=false"]).text().await?;
    case.gets("job/farewell", ".status.failed", "1").await?;
    case.kubectl(&["create", "configmap", "consent", "--from-literal=CONSENT=yes"]).await?;
    case.gets("configmap/settings", ".kind", "").await
}

/// The case's chart as a user has it on their disk, with one more object.
fn chart_folder(case: &Case<'_>, more: &Value) -> Result<PathBuf> {
    let folder = case.rig.keelson.folder.path().join(case.name);
    fs::create_dir_all(folder.join("templates"))?;
    fs::write(folder.join("Chart.yaml"), charts::description(case.name, "1.0.0"))?;
    fs::write(folder.join("templates/all.yaml"), KEEPER)?;
    fs::write(folder.join("templates/more.yaml"), more.to_string())?;
    Ok(folder)
}
