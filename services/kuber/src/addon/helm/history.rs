//! Helm's records of a release, one Secret for each revision. Helm has no command to write or mend one.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use jiff::Timestamp;
use k8s_openapi::{ByteString, api::core::v1::Secret};
use keelson_model::{Digest, job::AddonJob};
use kube::{
    Api, Client, ResourceExt,
    api::{ListParams, ObjectMeta},
};
use serde_json::{Value, json};

use super::rendering::{as_yaml, parse};
use crate::{
    addon::{
        marks::OWNER,
        object::{HOOK, Object},
        release::{Installed, pack, unpack},
        source::Chart,
    },
    explain, or_absent,
};

pub const FINGERPRINT: &str = "keelson.io/fingerprint";
/// The revision that Keelson made. One that is made by hand inherits the label, and has another number.
pub const REVISION: &str = "keelson.io/revision";
pub const DELETE_POLICY: &str = "helm.sh/hook-delete-policy";
const KEY: &str = "release";

pub struct History<'a> {
    secrets: Api<Secret>,
    job: &'a AddonJob,
    namespace: String,
    /// The oldest first.
    pub records: Vec<Record>,
}

pub struct Record {
    secret: Secret,
    pub release: Value,
}

/// A record of what Keelson knows to be in the cluster.
pub struct Draft<'a> {
    pub installed: &'a Installed,
    pub objects: &'a [Object],
    pub hooks: &'a [Object],
    pub outcome: Outcome,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Outcome {
    Deployed,
    /// After its `pre-` hooks had succeeded.
    Interrupted,
}

pub enum Deployer {
    Keelson,
    Somebody,
}

/// Helm stores it only on success. The labels alone would not do, since an upgrade by hand inherits them.
pub fn description(fingerprint: Option<&Digest>) -> String {
    fingerprint.map_or("Deployed by Keelson".to_owned(), |fingerprint| format!("Deployed by Keelson as {fingerprint}"))
}

fn of_release(job: &AddonJob) -> String {
    format!("owner=helm,name={}", job.name)
}

impl<'a> History<'a> {
    pub async fn read(client: &Client, job: &'a AddonJob, namespace: &str) -> Result<Self> {
        let secrets = Api::<Secret>::namespaced(client.clone(), namespace);
        let listed = secrets.list(&ListParams::default().labels(&of_release(job))).await;
        let listed = listed.map_err(explain).context("cannot list Helm's records")?;
        let mut records = listed.into_iter().map(Record::open).collect::<Result<Vec<_>>>()?;
        records.sort_by_key(Record::revision);
        Ok(Self { secrets, job, namespace: namespace.to_owned(), records })
    }

    /// Who made the revision that is deployed, from the labels alone. `None` if there is no record.
    pub async fn deployer(client: &Client, job: &AddonJob, namespace: &str) -> Result<Option<Deployer>> {
        let records = list_metadata(Api::namespaced(client.clone(), namespace), &of_release(job)).await?;
        let label = |record: &ObjectMeta, key: &str| record.labels.as_ref()?.get(key).cloned();
        let latest =
            records.iter().max_by_key(|record| label(record, "version").and_then(|text| text.parse::<u64>().ok()));
        Ok(latest.map(|latest| match label(latest, "status").as_deref() {
            Some("deployed") if label(latest, REVISION) != label(latest, "version") => Deployer::Somebody,
            _ => Deployer::Keelson,
        }))
    }

    /// Where Keelson has run Helm for the add-on.
    pub async fn namespaces(client: &Client, job: &AddonJob) -> Result<BTreeSet<String>> {
        let labels = format!("{},{OWNER}={}", of_release(job), job.name);
        Ok(list_metadata(Api::all(client.clone()), &labels)
            .await?
            .into_iter()
            .filter_map(|one| one.namespace)
            .collect())
    }

    pub fn latest(&self) -> Option<&Record> {
        self.records.last()
    }

    pub fn next_revision(&self) -> u64 {
        self.latest().map_or(1, |latest| latest.revision().saturating_add(1))
    }

    pub fn was_ever_deployed(&self) -> bool {
        self.records.iter().any(Record::has_succeeded)
    }

    pub fn was_deployed_by_keelson(&self) -> bool {
        self.records.iter().any(|record| record.has_succeeded() && record.is_keelsons())
    }

    /// The objects of the last revision that somebody else has deployed.
    pub fn foreign_objects(&self) -> Result<Vec<Object>> {
        let foreign = self.records.iter().rfind(|record| record.has_succeeded() && !record.is_keelsons());
        let mut objects = foreign.map(Record::objects).transpose()?.unwrap_or_default();
        for object in objects.iter_mut().filter(|object| object.namespace().is_none()) {
            object.0["metadata"]["namespace"] = json!(self.namespace);
        }
        Ok(objects)
    }

    /// Somebody's own release of this name is upgraded in place, which for another chart would delete all its objects.
    pub fn expect_chart(&self, chart: &Chart) -> Result<()> {
        let Some(foreign) = self.latest().filter(|record| !record.is_keelsons()) else { return Ok(()) };
        let name = &foreign.release["chart"]["metadata"]["name"];
        ensure!(
            *name == chart.metadata["name"],
            "namespace {} has a Helm release {} of the chart {name}; uninstall that, or give the Bundle another name",
            self.namespace,
            self.job.name
        );
        Ok(())
    }

    pub async fn add(&mut self, Draft { installed, objects, hooks, outcome }: Draft<'_>) -> Result<()> {
        let (name, now) = (self.job.name.as_str(), Timestamp::now());
        let revision = self.next_revision();
        let (status, description) = match outcome {
            Outcome::Deployed => ("deployed", description(installed.fingerprint.as_ref())),
            Outcome::Interrupted => ("failed", "Interrupted".to_owned()),
        };
        let phase = if outcome == Outcome::Interrupted { "Succeeded" } else { "" };
        let hooks = hooks.iter().map(|hook| describe_hook(hook, phase)).collect::<Result<Vec<_>>>()?;
        let release = json!({
            "name": name,
            "namespace": self.namespace,
            "version": revision,
            "info": {"first_deployed": now, "last_deployed": now, "status": status, "description": description},
            "chart": {"metadata": installed.chart},
            "config": self.job.addon.content.values,
            "manifest": as_yaml(objects)?,
            "hooks": hooks,
            "apply_method": "ssa",
        });
        let version = revision.to_string();
        let fingerprint = installed.fingerprint.as_ref().map(ToString::to_string).unwrap_or_default();
        let labels = [
            ("owner", "helm"),
            ("name", name),
            ("version", &version),
            (REVISION, &version),
            (OWNER, name),
            (FINGERPRINT, &fingerprint),
        ];
        let mut secret = Secret { type_: Some("helm.sh/release.v1".to_owned()), ..Default::default() };
        secret.metadata.name = Some(format!("sh.helm.release.v1.{name}.v{revision}"));
        secret.labels_mut().extend(labels.map(|(key, value)| (key.to_owned(), value.to_owned())));
        let mut record = Record { secret, release };
        let created = self.secrets.create(&Default::default(), &record.sealed()?).await;
        record.secret = created.map_err(explain).context("cannot write Helm's record")?;
        self.records.push(record);
        Ok(())
    }

    /// Stores the changes to the record at `index`.
    pub async fn save(&mut self, index: usize) -> Result<()> {
        let record = self.records.get_mut(index).context("Helm has no such record")?;
        let saved = self.secrets.replace(&record.secret.name_any(), &Default::default(), &record.sealed()?).await;
        record.secret = saved.map_err(explain).context("cannot write Helm's record")?;
        Ok(())
    }

    /// Helm limits the history at an upgrade, but not at an installation that fails again and again.
    pub async fn keep_only_latest(&mut self) -> Result<()> {
        let older: Vec<Record> = self.records.drain(..self.records.len().saturating_sub(1)).collect();
        self.delete(older.iter()).await
    }

    /// Deletes the records that Keelson made, and none of their objects.
    pub async fn forget_own(self) -> Result<()> {
        self.delete(self.records.iter().filter(|record| record.is_keelsons())).await
    }

    async fn delete(&self, records: impl Iterator<Item = &Record>) -> Result<()> {
        for record in records {
            or_absent(self.secrets.delete(&record.secret.name_any(), &Default::default()).await)
                .context("cannot delete Helm's record")?;
        }
        Ok(())
    }
}

async fn list_metadata(secrets: Api<Secret>, labels: &str) -> Result<Vec<ObjectMeta>> {
    let listed = secrets.list_metadata(&ListParams::default().labels(labels)).await;
    let listed = listed.map_err(explain).context("cannot list Helm's records")?;
    Ok(listed.into_iter().map(|secret| secret.metadata).collect())
}

fn describe_hook(hook: &Object, phase: &str) -> Result<Value> {
    Ok(json!({
        "name": hook.name(),
        "kind": hook.kind().name,
        "manifest": as_yaml([hook])?,
        "events": Vec::from_iter(hook.listed(HOOK)),
        "weight": hook.annotation("helm.sh/hook-weight").and_then(|weight| weight.parse::<i64>().ok()).unwrap_or(0),
        "delete_policies": Vec::from_iter(hook.listed(DELETE_POLICY)),
        "last_run": {"phase": phase},
    }))
}

impl Record {
    fn open(mut secret: Secret) -> Result<Self> {
        let encoded = secret.data.take().unwrap_or_default().remove(KEY).unwrap_or_default().0;
        let release = unpack(&BASE64_STANDARD.decode(encoded).unwrap_or_default());
        let release = release.filter(|release| release["info"].is_object()).with_context(|| {
            let (namespace, name) = (secret.namespace().unwrap_or_default(), secret.name_any());
            format!("Helm's record in Secret {namespace}/{name} is damaged; delete it")
        })?;
        Ok(Self { secret, release })
    }

    fn sealed(&self) -> Result<Secret> {
        let (mut secret, encoded) = (self.secret.clone(), BASE64_STANDARD.encode(pack(&self.release)?));
        secret.data = Some(BTreeMap::from([(KEY.to_owned(), ByteString(encoded.into()))]));
        secret.labels_mut().insert("status".to_owned(), self.status().to_owned());
        Ok(secret)
    }

    fn revision(&self) -> u64 {
        self.release["version"].as_u64().unwrap_or(0)
    }

    pub fn status(&self) -> &str {
        self.release["info"]["status"].as_str().unwrap_or_default()
    }

    pub fn is_keelsons(&self) -> bool {
        self.secret.labels().contains_key(OWNER)
    }

    fn has_succeeded(&self) -> bool {
        matches!(self.status(), "deployed" | "superseded")
    }

    pub fn has_deployed(&self, fingerprint: &Digest) -> bool {
        self.status() == "deployed" && self.release["info"]["description"] == description(Some(fingerprint))
    }

    pub fn has_failed_with(&self, fingerprint: &Digest) -> bool {
        self.status() == "failed" && self.secret.labels().get(FINGERPRINT) == Some(&fingerprint.to_string())
    }

    pub fn objects(&self) -> Result<Vec<Object>> {
        parse(self.release["manifest"].as_str().unwrap_or_default()).context("Helm's record")
    }

    /// Each with how its last run ended.
    pub fn hooks(&self) -> Result<Vec<(Object, &str)>> {
        let mut hooks = Vec::new();
        for hook in self.release["hooks"].as_array().into_iter().flatten() {
            let objects = parse(hook["manifest"].as_str().unwrap_or_default()).context("Helm's record")?;
            hooks.extend(
                objects.into_iter().map(|object| (object, hook["last_run"]["phase"].as_str().unwrap_or_default())),
            );
        }
        Ok(hooks)
    }
}
