//! A case has a Bundle, a namespace and a repository of its own name, so that several can run side by side.

use anyhow::{Result, ensure};
use futures::{StreamExt, future::LocalBoxFuture, stream};
use serde_json::{Value, json};

use super::{charts, rig::Rig};
use crate::{
    checks::{contains, eventually, same, step},
    cluster::{Cluster, pod_spec},
};

const AT_ONCE: usize = 4;

/// Its name, what it shows, and how.
pub type Entry = (&'static str, &'static str, for<'a> fn(&'a Case<'a>) -> LocalBoxFuture<'a, Result<()>>);

pub struct Case<'a> {
    pub rig: &'a Rig<'a>,
    pub name: &'a str,
}

/// Runs them all, even after one has failed.
pub async fn play(rig: &Rig<'_>, cases: &[Entry]) -> Result<()> {
    let run = async |(name, claim, run): &Entry| {
        let outcome = run(&Case { rig, name }).await;
        step(&outcome.as_ref().map_or_else(|error| format!("FAILED: {claim}: {error:#}"), |()| claim.to_string()));
        outcome.is_err().then_some(*name)
    };
    let failed: Vec<&str> =
        stream::iter(cases).map(run).buffer_unordered(AT_ONCE).flat_map(stream::iter).collect().await;
    ensure!(failed.is_empty(), "these cases failed: {}", failed.join(", "));
    Ok(())
}

impl Case<'_> {
    pub fn cluster(&self) -> &Cluster {
        &self.rig.clusters[0]
    }

    /// `spec` has the fields beside the source.
    pub async fn give(&self, objects: &[&Value], mut spec: Value) -> Result<()> {
        let inline = Vec::from_iter(objects.iter().map(ToString::to_string)).join("\n---\n");
        (spec["source"], spec["namespace"]) = (json!({"inline": inline}), json!(self.name));
        self.rig.apply_bundle(self.name, spec).await
    }

    pub async fn deploy(&self, objects: &[&Value], spec: Value) -> Result<()> {
        self.give(objects, spec).await?;
        self.is_ready().await
    }

    pub async fn give_from_git(&self, path: &str, mut spec: Value) -> Result<()> {
        let git = json!({"url": format!("https://{}/{}", self.rig.depot.address(), self.name), "path": path});
        spec["source"] = json!({"git": git, "secretName": "git"});
        spec["namespace"] = spec.get("namespace").cloned().unwrap_or(json!(self.name));
        self.rig.apply_bundle(self.name, spec).await
    }

    /// Makes the repository, with the chart in its folder `chart`.
    pub async fn offer_chart(&self, templates: &str, other_files: &[(&str, &str)]) -> Result<()> {
        let own =
            [("chart/Chart.yaml", &*charts::description(self.name, "1.0.0")), ("chart/templates/all.yaml", templates)];
        self.rig.depot.offer_repository(self.name, &[&own, other_files].concat()).await.map(drop)
    }

    pub async fn deploy_chart(&self, values: Value) -> Result<()> {
        self.give_from_git("chart", json!({"values": values})).await?;
        self.is_ready().await
    }

    /// Returns once the cluster is being given the commit.
    pub async fn commit(&self, script: &str) -> Result<()> {
        let commit = self.rig.commit_in(self.name, script).await?;
        self.rig.await_entries(self.name, "commit", &[&commit]).await.map(drop)
    }

    pub async fn delete(&self) -> Result<()> {
        self.rig.keelson.kubectl(&["delete", "bundle", self.name, "--timeout=5m"]).text().await.map(drop)
    }

    pub async fn is_ready(&self) -> Result<()> {
        self.rig.await_states(self.name, &["Ready"]).await.map(drop)
    }

    pub async fn fails_with(&self, words: &[&str]) -> Result<()> {
        let entries = self.rig.await_states(self.name, &["Failed"]).await?;
        contains(entries[0]["message"].as_str().unwrap_or_default(), words)
    }

    /// Fails if the Bundle is ready before it has been tried three times.
    pub async fn keeps_failing(&self) -> Result<()> {
        let attempts = eventually("it has been tried three times", async || {
            let inventory = self.rig.keelson.record().await?["inventory"].take();
            let mut counts = inventory["backoff"]["failed"].as_array().into_iter().flatten();
            let own = counts.find(|one| one["subject"].to_string().contains(&format!("\"{}\"", self.name)));
            let attempts = own.and_then(|own| own["value"].as_u64());
            ensure!(attempts.is_none_or(|attempts| attempts >= 3), "only {attempts:?}");
            Ok(attempts)
        });
        ensure!(attempts.await?.is_some(), "the failure has turned into a success");
        Ok(())
    }

    /// Returns once a whole check for drift has run.
    pub async fn outlast_a_check(&self) -> Result<()> {
        let last = async || {
            let mut record = self.rig.keelson.record().await?;
            anyhow::Ok(record["inventory"]["addons"][self.name]["deployed"]["at"].take())
        };
        for _ in 0..2 {
            let before = last().await?;
            eventually("drift is checked", async || same("a new check", last().await? != before, true)).await?;
        }
        Ok(())
    }

    pub async fn has_no_drift(&self) -> Result<()> {
        same("the drift", &self.rig.keelson.record().await?["inventory"]["addons"][self.name]["drifted"], &json!(null))
    }

    pub async fn kubectl(&self, arguments: &[&str]) -> Result<String> {
        self.cluster().run(&[&["--namespace", self.name], arguments].concat()).await
    }

    pub async fn patch(&self, object: &str, patch: Value) -> Result<()> {
        self.kubectl(&["patch", object, "--type=merge", "--patch", &patch.to_string()]).await.map(drop)
    }

    /// Empty if there is no such object.
    pub async fn read(&self, object: &str, path: &str) -> Result<String> {
        self.kubectl(&["get", object, "--ignore-not-found", &format!("-o=jsonpath={{{path}}}")]).await
    }

    pub async fn has(&self, object: &str, path: &str, wanted: &str) -> Result<()> {
        same(&format!("{path} of {object}"), self.read(object, path).await?, wanted)
    }

    pub async fn gets(&self, object: &str, path: &str, wanted: &str) -> Result<()> {
        eventually(&format!("{object} has changed"), async || self.has(object, path, wanted).await).await
    }

    pub async fn uid(&self, object: &str) -> Result<String> {
        self.kubectl(&["get", object, "-o=jsonpath={.metadata.uid}"]).await
    }

    pub async fn is_still(&self, object: &str, uid: &str) -> Result<()> {
        same(&format!("the uid of {object}"), self.uid(object).await?, uid)?;
        self.has(object, ".metadata.deletionTimestamp", "").await
    }

    pub async fn lacks(&self, object: &str) -> Result<()> {
        self.has(object, ".metadata.name", "").await
    }

    pub async fn is_listed_as(&self, revision_and_status: &str) -> Result<()> {
        let listed = charts::listed(self.cluster(), self.name, self.name).await?;
        same("Helm's release", listed, format!("{}-1.0.0 {revision_and_status}", self.name))
    }
}

pub fn object(version: &str, kind: &str, name: &str, mut fields: Value) -> Value {
    (fields["apiVersion"], fields["kind"], fields["metadata"]["name"]) = (json!(version), json!(kind), json!(name));
    fields
}

pub fn config_map(name: &str, data: Value) -> Value {
    object("v1", "ConfigMap", name, json!({"data": data}))
}

/// The Deployment `web`, which selects its pods by `app`.
pub fn deployment(app: &str) -> Value {
    let template = json!({"metadata": {"labels": {"app": app}}, "spec": pod_spec("sleep 99999")});
    object(
        "apps/v1",
        "Deployment",
        "web",
        json!({"spec": {"selector": {"matchLabels": {"app": app}}, "template": template}}),
    )
}

pub fn job(name: &str, script: &str) -> Value {
    let mut pod = pod_spec(script);
    pod["restartPolicy"] = json!("Never");
    object("batch/v1", "Job", name, json!({"spec": {"backoffLimit": 0, "template": {"spec": pod}}}))
}

pub fn hook(events: &str, mut object: Value) -> Value {
    object["metadata"]["annotations"]["helm.sh/hook"] = json!(events);
    object
}

/// No pod uses it, so it stays pending.
pub fn claim(mode: &str) -> Value {
    let spec = json!({"accessModes": [mode], "resources": {"requests": {"storage": "1Gi"}}});
    object("v1", "PersistentVolumeClaim", "data", json!({"spec": spec}))
}

/// Of the kind `Thing`, which is stored in the first version and served in those that are true.
pub fn definition(group: &str, versions: &[(&str, bool)]) -> Value {
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let version = |(index, (name, is_served)): (usize, &(&str, bool))| json!({"name": name, "served": is_served, "storage": index == 0, "schema": schema});
    let versions = Vec::from_iter(versions.iter().enumerate().map(version));
    let spec = json!({"group": group, "scope": "Namespaced", "names": {"kind": "Thing", "plural": "things"}, "versions": versions});
    object("apiextensions.k8s.io/v1", "CustomResourceDefinition", &format!("things.{group}"), json!({"spec": spec}))
}
