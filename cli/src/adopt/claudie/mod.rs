//! Reads one InputManifest of a Claudie 0.15 or 0.16, with the clusters and load balancers that it has built.

mod cluster;
mod installation;
mod machines;
mod metadata;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use anyhow::{Context, Result, anyhow};
use futures::StreamExt;
use keelson_manifest::{Cluster, Spec};
use keelson_model::work::name_some;
use kube::config::Kubeconfig;
use serde_json::Value;

pub use self::installation::{Installation, text_of};
use self::{
    cluster::{Balancer, Found},
    metadata::Listed,
};
use super::{
    findings::Findings,
    inspection::{Inspection, Place, Secrets},
    source::client_of,
    survey::{self, HOSTS_AT_ONCE},
};

const BEING_DELETED: &str = "Claudie's InputManifest is being deleted. Stop Claudie now and never start it again, after an \
    abort neither, or it destroys the clusters";
pub const PIN_TEMPLATES: &str = "Before a stopped Claudie runs again, pin its templates to the commit that it last used, \
    or in 0.15.0 to a tag there: a branch that has moved replaces every pool";

impl Installation {
    pub async fn inspect(&self, bucket_url: Option<&str>) -> Result<Inspection> {
        let checked = keelson_manifest::check(&self.spec);
        let errors = Vec::from_iter(checked.errors().map(ToString::to_string)).join("\n  - ");
        let spec = checked.spec.filter(|_| errors.is_empty());
        let spec =
            spec.with_context(|| format!("Keelson refuses Claudie's manifest; mend it there first:\n  - {errors}"))?;
        let needs_states = !spec.node_pools.dynamic.is_empty() || !spec.load_balancers.clusters.is_empty();
        let states = if needs_states { self.states(bucket_url).await? } else { BTreeMap::new() };
        let mut clusters = Vec::new();
        for cluster in &spec.kubernetes.clusters {
            clusters
                .push(self.read(&spec, cluster, &states).await.with_context(|| format!("cluster {}", cluster.name))?);
        }
        let place = Place { name: &self.name, namespace: &self.namespace };
        let mut inspection = judge(place, &self.spec, &spec, &clusters, &states, self.judge_status(&spec));
        let refused = &mut inspection.findings.refused;
        if refused.iter().any(|refusal| refusal.contains("let Claudie")) {
            refused.insert(0, if self.is_being_deleted { BEING_DELETED } else { PIN_TEMPLATES }.into());
        }
        inspection.copies = self.secrets_of(&spec).await?;
        Ok(inspection)
    }

    async fn read(&self, spec: &Spec, cluster: &Cluster, states: &BTreeMap<String, Value>) -> Result<Found> {
        let (id, kubeconfig, metadata) = self.outputs(&cluster.name.to_lowercase())?;
        // The parser's own text would quote a key.
        let kubeconfig =
            Kubeconfig::from_yaml(kubeconfig.expose()).map_err(|_| anyhow!("its kubeconfig Secret is damaged"))?;
        let client = client_of(kubeconfig, None).await.context("its kubeconfig Secret cannot be used")?;
        let mut listed = metadata::read(&metadata, spec, &id)?;
        for node in &mut listed {
            if let Some(port) = node.machine.as_ref().and_then(|machine| machines::ports_of(machine, states)[0]) {
                (node.door.port, node.door.other_port) = (port, None);
            }
        }
        let (balancers, members): (Vec<_>, Vec<_>) = listed.iter().partition(|node| node.balancer.is_some());
        let doors = BTreeMap::from_iter(members.into_iter().map(|node| (&*node.name, &node.door)));
        let survey = survey::survey(&client, |name, _| doors.get(name).copied().cloned()).await?;
        let read = async |node: &Listed| {
            let mut door = node.door.clone();
            let host = survey::read_host(&node.name, &mut door, None).await.map_err(|error| format!("{error:#}"));
            (node.name.clone(), Balancer { door, host })
        };
        let balancers = futures::stream::iter(balancers.into_iter().map(read)).buffered(HOSTS_AT_ONCE).collect().await;
        Ok(Found { id, listed, survey, balancers })
    }

    fn judge_status(&self, spec: &Spec) -> Findings {
        let mut findings = Findings::default();
        if self.is_being_deleted {
            // Its status will never be DONE again. The Nodes, the metadata and the states must still agree.
            findings.changed.push(BEING_DELETED.into());
            return findings;
        }
        let state = |name: &String| self.status["clusters"][name]["state"].as_str().unwrap_or("unknown");
        let busy = spec.cluster_names().filter(|name| state(name) != "DONE");
        let busy = name_some(busy.map(|name| format!("{name} is {}", state(&name))));
        if !busy.is_empty() || self.status["state"] == "IN_PROGRESS" {
            let cause =
                if busy.is_empty() { "Claudie is at work".to_owned() } else { format!("in Claudie, cluster {busy}") };
            findings.refuse(cause, "let Claudie run until every cluster is DONE");
        }
        findings
    }
}

/// `written` is the spec as Claudie has it, and `states` are the project's, by the rest of their keys.
fn judge(
    place: Place,
    written: &Value,
    spec: &Spec,
    clusters: &[Found],
    states: &BTreeMap<String, Value>,
    mut findings: Findings,
) -> Inspection {
    let (mut manifest, mut secrets) = (written.clone(), Secrets::new());
    for (index, (cluster, found)) in spec.kubernetes.clusters.iter().zip(clusters).enumerate() {
        let (name, mut own) = (format!("{}-{}", place.name, cluster.name.to_lowercase()), Findings::default());
        let judged = cluster::Judged { spec, index, found, states, place: Place { name: &name, ..place } };
        secrets.extend(judged.write(&mut manifest, &mut own));
        findings.add(own, &if clusters.len() > 1 { format!("{}: ", cluster.name) } else { String::new() });
    }
    for provider in manifest["providers"].as_array_mut().into_iter().flatten().filter_map(Value::as_object_mut) {
        provider.retain(|field, _| field != "templates" && field != "templatesRef");
    }
    if !spec.node_pools.dynamic.is_empty() {
        findings.changed.push(
            "new machines come from Keelson's modules, in networks of their own, and not from Claudie's templates"
                .into(),
        );
    }
    Inspection::new(place, manifest, secrets, findings)
}
