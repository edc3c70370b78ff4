//! Plain objects and Kustomize give the results that Flux gives.

use anyhow::{Result, ensure};
use futures::FutureExt;
use serde_json::{Value, json};

use super::case::{Case, Entry, claim, config_map, definition, deployment, job, object};
use crate::checks::{contains, eventually, same};

pub const CASES: &[Entry] = &[
    ("autoscaled", "replicas that an autoscaler owns are left to it, at a change too", |case| {
        autoscaled(case).boxed_local()
    }),
    ("immutable", "an immutable change needs recreate, which deletes no data and nothing for a typo", |case| {
        immutable(case).boxed_local()
    }),
    ("adopted", "an object is taken over from kubectl, whose edits are undone, but for keys of a Secret", |case| {
        adopted(case).boxed_local()
    }),
    ("jobs", "a Job with a TTL counts only if it was seen to succeed, and then runs no second time", |case| {
        jobs(case).boxed_local()
    }),
    ("ignored", "an ignored field and an object that is only created keep what others write", |case| {
        ignored(case).boxed_local()
    }),
    ("string-data", "a key that leaves stringData leaves the Secret", |case| string_data(case).boxed_local()),
    ("aggregated", "an aggregated role with empty rules is no drift", |case| aggregated(case).boxed_local()),
    ("defaults", "a defaulted field blocks no change, and the last of a repeated variable wins", |case| {
        defaults(case).boxed_local()
    }),
    ("identity", "pruning tells groups apart, and follows an object into another version", |case| {
        identity(case).boxed_local()
    }),
    ("refused", "a source that cannot work changes nothing, and status and logs say so once", |case| {
        refused(case).boxed_local()
    }),
    ("circle", "Bundles that depend on each other are refused", |case| circle(case).boxed_local()),
    ("stalled", "health follows the conditions of kstatus", |case| stalled(case).boxed_local()),
    ("folders", "a kustomization within a folder is built, and a commit that changes no object writes none", |case| {
        folders(case).boxed_local()
    }),
];

async fn string_data(case: &Case<'_>) -> Result<()> {
    let secret = |texts| object("v1", "Secret", "logins", json!({"stringData": texts}));
    case.deploy(&[&secret(json!({"kept": "one", "revoked": "two"}))], json!({})).await?;
    case.deploy(&[&secret(json!({"kept": "one"}))], json!({})).await?;
    case.has("secret/logins", ".data", r#"{"kept":"b25l"}"#).await
}

async fn autoscaled(case: &Case<'_>) -> Result<()> {
    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"});
    let spec = json!({"spec": {"scaleTargetRef": target, "minReplicas": 2, "maxReplicas": 3}});
    let (autoscaler, mut web) = (object("autoscaling/v2", "HorizontalPodAutoscaler", "web", spec), deployment("web"));
    web["spec"]["replicas"] = json!(1);
    case.deploy(&[&web, &autoscaler], json!({})).await?;
    case.gets("deployment/web", ".spec.replicas", "2").await?;
    case.outlast_a_check().await?;
    web["spec"]["minReadySeconds"] = json!(1);
    case.deploy(&[&web, &autoscaler], json!({})).await?;
    case.has("deployment/web", ".spec.minReadySeconds", "1").await?;
    let events = case.kubectl(&["get", "events"]).await?;
    ensure!(events.contains("Scaled up") && !events.contains("Scaled down"), "it was scaled down:\n{events}");
    Ok(())
}

async fn aggregated(case: &Case<'_>) -> Result<()> {
    let role = |name, fields| object("rbac.authorization.k8s.io/v1", "ClusterRole", name, fields);
    let (labels, rule) =
        (json!({"part-of": "whole"}), json!({"apiGroups": [""], "resources": ["pods"], "verbs": ["get"]}));
    let part = role("part", json!({"metadata": {"labels": labels}, "rules": [rule]}));
    let whole =
        role("whole", json!({"aggregationRule": {"clusterRoleSelectors": [{"matchLabels": labels}]}, "rules": []}));
    case.deploy(&[&part, &whole], json!({"keepDrift": true})).await?;
    case.gets("clusterrole/whole", ".rules[0].verbs[0]", "get").await?;
    case.outlast_a_check().await?;
    case.has_no_drift().await
}

async fn defaults(case: &Case<'_>) -> Result<()> {
    let mut web = deployment("web");
    case.deploy(&[&web], json!({})).await?;
    let uid = case.uid("deployment/web").await?;
    web["spec"]["strategy"] = json!({"type": "Recreate"});
    web["spec"]["template"]["spec"]["containers"][0]["env"] =
        json!([{"name": "MODE", "value": "default"}, {"name": "MODE", "value": "mine"}]);
    case.deploy(&[&web], json!({})).await?;
    case.is_still("deployment/web", &uid).await?;
    case.has("deployment/web", ".spec.strategy", r#"{"type":"Recreate"}"#).await?;
    case.has("deployment/web", "..env[*].value", "mine").await
}

async fn jobs(case: &Case<'_>) -> Result<()> {
    let vanishing = |script| {
        let mut job = job("once", script);
        job["spec"]["ttlSecondsAfterFinished"] = json!(0);
        job
    };
    case.give(&[&vanishing("exit 1")], json!({})).await?;
    case.fails_with(&["Job once has failed"]).await?;
    case.keeps_failing().await?;
    case.has("job/once", ".status.failed", "1").await?;
    case.deploy(&[&vanishing("true")], json!({})).await?;
    case.gets("job/once", ".kind", "").await?;
    case.outlast_a_check().await?;
    let runs = case.kubectl(&["get", "events", "--field-selector=reason=SuccessfulCreate", "-o=name"]).await?;
    same("the pods that were made", runs.lines().count(), 2)
}

async fn adopted(case: &Case<'_>) -> Result<()> {
    let mut by_hand = config_map("settings", json!({"kept": "1", "dropped": "1"}));
    let secret = object("v1", "Secret", "keys", json!({"stringData": {"own": "1"}}));
    by_hand["metadata"]["namespace"] = json!(case.name);
    case.cluster().apply(&[object("v1", "Namespace", case.name, json!({})), by_hand.clone()]).await?;
    case.deploy(&[&by_hand, &secret], json!({})).await?;
    let fewer = config_map("settings", json!({"kept": "1"}));
    case.deploy(&[&fewer, &secret], json!({"keepDrift": true})).await?;
    case.has("configmap/settings", ".data", r#"{"kept":"1"}"#).await?;

    case.patch("secret/keys", json!({"data": {"added": "Mg=="}})).await?;
    case.patch("configmap/settings", json!({"data": {"added": "2"}})).await?;
    case.kubectl(&["annotate", "configmap/settings", "--field-manager=controller", "seen=yes"]).await?;
    let entries = case.rig.await_states(case.name, &["Modified"]).await?;
    same("the message", &entries[0]["message"], "these differ or are gone: ConfigMap settings")?;
    case.has("configmap/settings", ".data.added", "2").await?;
    case.deploy(&[&fewer, &secret], json!({})).await?;
    case.has("configmap/settings", ".data", r#"{"kept":"1"}"#).await?;
    case.has("configmap/settings", ".metadata.annotations.seen", "yes").await?;
    case.has("secret/keys", ".data.added", "Mg==").await
}

async fn ignored(case: &Case<'_>) -> Result<()> {
    let rule = json!({"paths": ["/data/mine"], "target": {"kind": "ConfigMap", "name": "settings"}});
    let deploy = async |round: &str| {
        let mut seed = config_map("seed", json!({"round": round}));
        seed["metadata"]["annotations"] = json!({"kustomize.toolkit.fluxcd.io/ssa": "IfNotPresent"});
        let settings = config_map("settings", json!({"mine": "source", "round": round}));
        case.deploy(&[&seed, &settings], json!({"ignore": [rule]})).await
    };
    deploy("1").await?;
    case.has("configmap/settings", ".data.mine", "source").await?;
    case.patch("configmap/settings", json!({"data": {"mine": "edited", "round": "edited"}})).await?;
    case.gets("configmap/settings", ".data", r#"{"mine":"edited","round":"1"}"#).await?;
    deploy("2").await?;
    case.has("configmap/settings", ".data", r#"{"mine":"edited","round":"2"}"#).await?;
    case.has("configmap/seed", ".data.round", "1").await?;

    let secret = object("v1", "Secret", "login", json!({"stringData": {"password": "first"}}));
    let (settings, rules) =
        (config_map("settings", json!({"mine": "source"})), json!([rule, {"paths": ["/stringData/password"]}]));
    case.deploy(&[&settings, &secret], json!({"ignore": rules, "keepDrift": true})).await?;
    case.patch("configmap/settings", json!({"data": {"mine": "again"}})).await?;
    case.patch("secret/login", json!({"stringData": {"password": "rotated"}})).await?;
    case.outlast_a_check().await?;
    case.has_no_drift().await
}

async fn immutable(case: &Case<'_>) -> Result<()> {
    let (data, recreate) = (claim("ReadWriteOnce"), || json!({"recreate": true}));
    case.deploy(&[&deployment("old"), &data], json!({})).await?;
    let (of_web, of_data) = (case.uid("deployment/web").await?, case.uid("pvc/data").await?);
    case.give(&[&deployment("new"), &data], json!({})).await?;
    case.fails_with(&["Deployment web", "field is immutable", "set recreate"]).await?;
    let mut typo = deployment("new");
    typo["spec"]["template"]["spec"]["restartPolicy"] = json!("Alwys");
    case.give(&[&typo, &data], recreate()).await?;
    case.fails_with(&["Alwys"]).await?;
    case.give(&[&deployment("new"), &claim("ReadWriteMany")], recreate()).await?;
    case.fails_with(&["PersistentVolumeClaim data", "may hold data"]).await?;
    case.is_still("deployment/web", &of_web).await?;
    case.deploy(&[&deployment("new"), &data], recreate()).await?;
    case.has("deployment/web", ".spec.selector.matchLabels.app", "new").await?;
    case.is_still("pvc/data", &of_data).await
}

async fn identity(case: &Case<'_>) -> Result<()> {
    let thing = |version, name| object(version, "Thing", name, json!({}));
    let (one, two) = (definition("one.test", &[("v1", true)]), definition("two.test", &[("v1", true)]));
    let things = [thing("one.test/v1", "same"), thing("one.test/v1", "old"), thing("two.test/v1", "same")];
    case.deploy(&[&things[0], &things[1], &things[2], &one, &two], json!({})).await?;
    let uid = case.uid("things.one.test/same").await?;
    let newer = definition("one.test", &[("v1", false), ("v2", true)]);
    case.deploy(&[&newer, &thing("one.test/v2", "same")], json!({})).await?;
    case.is_still("things.v2.one.test/same", &uid).await?;
    case.lacks("things.v2.one.test/old").await?;
    case.lacks("things.two.test/same").await?;
    case.has("crd/things.two.test", ".metadata.deletionTimestamp", "").await
}

async fn refused(case: &Case<'_>) -> Result<()> {
    let (settings, mut typo) = (config_map("settings", json!({})), deployment("web"));
    typo["spec"]["replica"] = json!(2);
    let unknown = object("absent.test/v1", "Thing", "a", json!({}));
    for (broken, words) in [(&typo, ".spec.replica"), (&unknown, "no kind Thing in absent.test/v1")] {
        case.give(&[&settings, broken], json!({})).await?;
        case.fails_with(&[words]).await?;
        case.lacks("configmap/settings").await?;
    }
    case.keeps_failing().await?;
    let keelson = case.rig.keelson;
    contains(
        &keelson.keelson(&["status"]).text().await?,
        &["bundle claudie/refused  0/1", "local  Failed  the cluster has no"],
    )?;
    let logs = keelson.keelson(&["logs", "local"]).text().await?;
    same("the failures in the logs", logs.matches("deploy add-on refused").count(), 1)?;
    contains(&logs, &["kube-eleven: "])
}

async fn circle(case: &Case<'_>) -> Result<()> {
    let other = Case { name: "round", ..*case };
    let state = async |wanted: &str| {
        let status = case.rig.keelson.get(&["bundle/round"]).await?["status"].take();
        same("its state", &status["state"], wanted).map(|()| status.to_string())
    };
    case.give(&[&config_map("a", json!({}))], json!({"dependsOn": [other.name]})).await?;
    other.give(&[&config_map("b", json!({}))], json!({"dependsOn": [case.name]})).await?;
    contains(&eventually("it is refused", async || state("Refused").await).await?, &["waits for round in turn"])?;
    other.deploy(&[&config_map("b", json!({}))], json!({})).await?;
    case.is_ready().await
}

async fn stalled(case: &Case<'_>) -> Result<()> {
    let things = definition("stalled.test", &[("v1", true)]);
    case.deploy(&[&things, &object("stalled.test/v1", "Thing", "a", json!({}))], json!({})).await?;
    let report = async |conditions: Value| {
        let patch = json!({"status": {"conditions": conditions}}).to_string();
        case.kubectl(&["patch", "things.stalled.test/a", "--type=merge", "--field-manager=controller", "-p", &patch])
            .await
    };
    report(json!([{"type": "Stalled", "status": "True", "message": "no such region"}])).await?;
    case.fails_with(&["Thing a has failed: no such region"]).await?;
    report(json!([{"type": "Ready", "status": "True"}])).await?;
    case.is_ready().await
}

async fn folders(case: &Case<'_>) -> Result<()> {
    let build = config_map("build", json!({"commit": "4e51729"})).to_string();
    let files = [
        ("site/plain.yaml", &*config_map("plain", json!({})).to_string()),
        ("site/part/kustomization.yaml", "namePrefix: part-\nresources: [build.yaml]"),
        ("site/part/build.yaml", &build),
    ];
    case.rig.depot.offer_repository(case.name, &files).await?;
    case.give_from_git("site", json!({})).await?;
    case.is_ready().await?;
    case.has("configmap/part-build", ".data.commit", "4e51729").await?;
    case.lacks("configmap/build").await?;
    let version = case.read("configmap/plain", ".metadata.resourceVersion").await?;
    case.commit("echo note >README").await?;
    case.is_ready().await?;
    case.has("configmap/plain", ".metadata.resourceVersion", &version).await
}
