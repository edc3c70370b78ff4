//! The cluster `local`, perhaps `second` too, and the depot that holds their sources.

use std::fs;

use anyhow::{Context, Result};
use keelson_artifacts::Chart;
use keelson_testbed::Depot;
use serde_json::{Value, json};

use super::charts;
use crate::{
    checks::{eventually, same},
    cluster::Cluster,
    depot,
    installation::Installation,
    manifest::Manifest,
};

pub struct Rig<'a> {
    pub keelson: &'a Installation,
    pub depot: Depot,
    pub manifest: Manifest,
    pub clusters: Vec<Cluster>,
}

impl<'a> Rig<'a> {
    pub async fn with_one_cluster(keelson: &'a Installation) -> Result<Self> {
        let (depot, manifest) = Self::prepare(keelson).await?;
        keelson.apply_and_wait(&manifest).await?;
        Ok(Self { keelson, depot, manifest, clusters: vec![keelson.cluster().await?] })
    }

    async fn prepare(keelson: &Installation) -> Result<(Depot, Manifest)> {
        keelson.up(None).await?;
        let depot = Depot::start(&keelson.stack.nodes_network()).await?;
        write_settings(keelson, &depot).await?;
        let own = Chart::MetricsServer.pinned();
        tokio::try_join!(keelson.up(None), charts::publish(keelson, &depot, &own.name, &own.version))?;
        depot::git_login(keelson).await?;

        let (manifest, engine) = Manifest::example()?;
        let mut manifest = manifest.with_workers(1);
        manifest.cluster()["labels"] = json!({"tier": "shop"});
        manifest.cluster()["storage"] = json!("local");
        keelson.apply(&engine).await?;
        Ok((depot, manifest))
    }

    /// Returns once both have their nodes. `second` has no worker, and waits for its blueprint.
    pub async fn with_two_clusters(keelson: &'a Installation) -> Result<Self> {
        let (depot, mut manifest) = Self::prepare(keelson).await?;
        let mut second = manifest.cluster().clone();
        (second["name"], second["pools"]) = (json!("second"), json!({"control": ["control"]}));
        second["storage"] = json!("none");
        (second["labels"], second["blueprint"]) =
            (json!({"tier": "shop", "region": "west"}), json!({"bundle": "base"}));
        manifest.cluster()["addons"] = json!({"metricsServer": {"enabled": true}});
        manifest.0["spec"]["kubernetes"]["clusters"] = json!([manifest.cluster().clone(), second]);
        keelson.apply(&manifest.0).await?;
        eventually("the nodes are ready", async || {
            let clusters = &keelson.status().await?["clusters"];
            same(
                "the clusters",
                (&clusters["local"]["state"], &clusters["second"]["readyNodes"]),
                (&json!("DONE"), &json!(1)),
            )
        })
        .await?;
        let kubeconfig = keelson.folder.path().join("second.yaml");
        fs::write(&kubeconfig, keelson.keelson(&["kubeconfig", "second"]).text().await?)?;
        let second = Cluster { kubectl: keelson.stack.kubectl(), kubeconfig };
        Ok(Self { keelson, depot, manifest, clusters: vec![keelson.cluster().await?, second] })
    }

    /// Unless `spec` says otherwise, it selects both clusters and is checked often.
    pub async fn apply_bundle(&self, name: &str, mut spec: Value) -> Result<()> {
        let usual = [("clusterSelector", json!({"matchLabels": {"tier": "shop"}})), ("interval", json!("10s"))];
        for (field, value) in usual {
            spec.as_object_mut().context("a spec is a map")?.entry(field).or_insert(value);
        }
        self.keelson.apply(&json!({"apiVersion": "keelson.io/v1alpha1", "kind": "Bundle", "metadata": {"name": name}, "spec": spec})).await
    }

    /// Waits until the clusters that the Bundle lists, by name, are in these states. Returns their entries.
    pub async fn await_states(&self, bundle: &str, states: &[&str]) -> Result<Vec<Value>> {
        self.await_entries(bundle, "state", states).await
    }

    pub async fn await_entries(&self, bundle: &str, field: &str, wanted: &[&str]) -> Result<Vec<Value>> {
        eventually(&format!("Bundle {bundle} has {wanted:?}"), async || {
            let bundle = self.keelson.get(&["bundle", bundle]).await?;
            same("the generation", &bundle["status"]["observedGeneration"], &bundle["metadata"]["generation"])?;
            let mut entries = bundle["status"]["clusters"].as_array().cloned().unwrap_or_default();
            entries.sort_by_key(|entry| entry["name"].to_string());
            let found: Vec<_> = entries.iter().map(|entry| entry[field].as_str().unwrap_or_default()).collect();
            same(&bundle["status"].to_string(), found, wanted)?;
            Ok(entries)
        })
        .await
    }

    /// Runs a script in the repository `fleet`, commits, and returns the commit.
    pub async fn commit(&self, script: &str) -> Result<String> {
        self.commit_in("fleet", script).await
    }

    pub async fn commit_in(&self, repository: &str, script: &str) -> Result<String> {
        let commit = "git add --all; git -c user.name=depot -c user.email=depot@depot.test commit --quiet --allow-empty --message Change";
        self.depot.exec(&format!("cd /data/git/{repository}; {script}; {commit}; git rev-parse HEAD")).await
    }
}

/// A field of an object in the namespace `shop`. Empty if there is no such object.
pub async fn field(cluster: &Cluster, object: &str, template: &str) -> Result<String> {
    cluster
        .run(&["get", object, "--namespace=shop", "--ignore-not-found", &format!("-o=go-template={{{{{template}}}}}")])
        .await
}

async fn write_settings(keelson: &Installation, depot: &Depot) -> Result<()> {
    let mirrors = json!({charts::REGISTRY: format!("http://{}", depot.registry())});
    let replacements = json!({Chart::MetricsServer.pinned().repository: charts::repository(depot)});
    depot::redirect(keelson, depot, &mirrors, &replacements).await
}
