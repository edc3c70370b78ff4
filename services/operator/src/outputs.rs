//! Writes each cluster's output Secrets and its report, and removes those of clusters that are going.

use std::{collections::BTreeMap, fmt::Debug};

use anyhow::{Context, Result};
use futures::StreamExt;
use k8s_openapi::{
    ByteString, NamespaceResourceScope,
    api::core::v1::{ConfigMap, Secret},
};
use keelson_crds::{
    outputs::{ALIAS_LABEL, MANIFEST_LABEL, Output, is_own_label, labels_of_alias},
    parts,
    report::ClusterReport,
};
use keelson_manifest::SecretRef;
use keelson_model::{
    Digest,
    names::ManifestKey,
    state::{ClusterState, ManifestState},
};
use kube::{
    Api, Resource, ResourceExt,
    api::{ObjectMeta, PartialObjectMeta, Patch},
    runtime::{WatchStreamExt, watcher},
};
use serde::{Serialize, de::DeserializeOwned};

use crate::{
    Operator,
    controller::applying,
    index::{self, Index, Selector},
    published::{Object, Objects, Published},
    retries::ManagerError,
    rewind,
};

/// A digest of the user's annotations, which tells them from those that others add.
const ANNOTATED: &str = "keelson.io/annotations";
const LONGEST_SECRET_NAME: usize = 253;

/// Those of the cluster's kubeconfig Secret.
pub fn annotations(cluster: &ClusterState) -> Option<BTreeMap<String, String>> {
    let mut annotations = cluster.spec.managed()?.cluster.annotations.clone();
    annotations.insert(ANNOTATED.to_owned(), Digest::of_any(&annotations).to_string());
    Some(annotations)
}

impl Operator {
    pub(crate) fn output_secrets<'a>(
        &'a self,
        manifest: &'a ManifestKey,
        state: &'a ManifestState,
    ) -> impl Iterator<Item = SecretRef> + 'a {
        let names = state.clusters.iter().flat_map(|(name, cluster)| {
            let names = |output: Output| [output.name(&cluster.blueprint.id), output.alias(&manifest.cluster(name))];
            [Output::Kubeconfig, Output::Metadata].map(names).concat()
        });
        let copies = self.copies(state).map(|(secret, _)| secret);
        names.map(|name| SecretRef { name, namespace: self.namespace.clone() }).chain(copies)
    }

    pub(crate) async fn follow_reports(&self) {
        let reports = Api::<PartialObjectMeta<ConfigMap>>::namespaced(self.client.clone(), &self.namespace);
        let mut events = rewind::watch(reports, watcher::Config::default()).default_backoff().boxed();
        while let Some(event) = events.next().await {
            if let Err(error) = &event {
                tracing::warn!("cannot watch ConfigMaps, and will try again: {error}");
            }
            self.report_index.follow(&event);
        }
    }

    /// Fetches the outputs whose digest has changed. Returns false if some are gone, so that `state` is outdated.
    pub(crate) async fn fetch_outputs(&self, state: &ManifestState, published: &mut Published) -> Result<bool> {
        let digest = |name: &String| state.clusters.get(name)?.outputs.as_ref();
        published.outputs.retain(|name, outputs| digest(name) == Some(&outputs.digest));
        for (name, cluster) in &state.clusters {
            if cluster.outputs.is_some() && !published.outputs.contains_key(name) {
                let fetched = self.manager.outputs(&cluster.blueprint.id).await;
                let fetched = fetched.map_err(|status| ManagerError { action: "return the outputs", status })?;
                let Some(outputs) = fetched else { return Ok(false) };
                published.outputs.insert(name.clone(), outputs);
            }
        }
        Ok(true)
    }

    /// Returns a warning for each Secret that cannot have its second name.
    pub(crate) async fn publish_outputs(
        &self,
        manifest: &ManifestKey,
        uid: &str,
        state: &ManifestState,
        published: &mut Published,
    ) -> Result<Vec<String>> {
        let (mut secrets, mut aliases, mut reports) = (Vec::new(), Vec::new(), Vec::new());
        for (name, cluster) in &state.clusters {
            let id = &cluster.blueprint.id;
            let own = |output: Output| ObjectMeta {
                name: Some(output.name(id)),
                labels: Some(output.labels(&manifest.cluster(name), id)),
                annotations: annotations(cluster).filter(|_| output == Output::Kubeconfig),
                ..Default::default()
            };
            let objects = |output: Output, first: ObjectMeta, contents: Vec<Vec<u8>>| {
                let metadata = parts::metadata(first, contents.len());
                let data = move |bytes| Some(BTreeMap::from([(output.key().to_owned(), ByteString(bytes))]));
                metadata.into_iter().zip(contents.into_iter().map(data))
            };
            let texts = published.outputs.get(name).into_iter().flat_map(|outputs| {
                [(Output::Kubeconfig, std::slice::from_ref(&outputs.kubeconfig)), (Output::Metadata, &outputs.metadata)]
            });
            for (output, texts) in texts.filter(|(_, texts)| !texts.is_empty()) {
                let named = |first| {
                    let objects = objects(output, first, texts.iter().map(|text| text.expose().into()).collect());
                    objects.map(|(metadata, data)| Secret { metadata, data, ..Default::default() })
                };
                secrets.extend(named(own(output)));
                let (name, labels) = (Some(output.alias(&manifest.cluster(name))), Some(labels_of_alias(manifest)));
                aliases.extend(named(ObjectMeta { name, labels, ..Default::default() }));
            }
            let report = ClusterReport::of(cluster, uid);
            let objects = objects(Output::Report, own(Output::Report), parts::pack(&report)?);
            reports.extend(objects.map(|(metadata, binary_data)| ConfigMap {
                metadata,
                binary_data,
                ..Default::default()
            }));
        }
        let [of_outputs, of_aliases] = [MANIFEST_LABEL, ALIAS_LABEL].map(|label| Selector::new(label, manifest));
        // After a manifest's last cluster there may be no further reconciliation, so the watch is not relied on.
        let [secret_index, report_index] =
            [&self.secret_index, &self.report_index].map(|index| (index, !state.clusters.is_empty()));
        tokio::try_join!(
            self.synchronise(secret_index, &of_outputs, secrets, |secret| &secret.data, &mut published.secrets),
            self.synchronise(report_index, &of_outputs, reports, |report| &report.binary_data, &mut published.reports)
        )?;
        let (aliases, warnings) = self.claim(manifest, aliases, &of_aliases).await?;
        self.synchronise(secret_index, &of_aliases, aliases, |secret| &secret.data, &mut published.aliases).await?;
        Ok(warnings)
    }

    /// Returns the aliases that the manifest has or has now got, and a warning for each other one.
    ///
    /// Such a name may be Claudie's, a user's or another manifest's, so a Secret that has it is never overwritten.
    async fn claim(
        &self,
        manifest: &ManifestKey,
        aliases: Vec<Secret>,
        selector: &Selector,
    ) -> Result<(Vec<Secret>, Vec<String>)> {
        let api = Api::<Secret>::namespaced(self.client.clone(), &self.namespace);
        let (mut own, mut warnings) = (Vec::new(), Vec::new());
        let known = self.secret_index.find(selector, Some(&self.namespace)).unwrap_or_default();
        for alias in aliases {
            let name = alias.name_any();
            let failed = || format!("cannot write Secret {}/{name}", self.namespace);
            let obstacle = if known.keys().any(|known| known.name == name) {
                None
            } else if name.len() > LONGEST_SECRET_NAME {
                Some("the name is too long")
            } else if let Some(present) = api.get_metadata_opt(&name).await.with_context(failed)? {
                (present.labels().get(ALIAS_LABEL) != Some(&manifest.label())).then_some("another Secret has the name")
            } else {
                // Unlike an apply, this fails if someone else was faster.
                self.secret_index.note_write(&api.create(&Default::default(), &alias).await.with_context(failed)?);
                None
            };
            match obstacle {
                Some(cause) => warnings.push(format!(
                    "Secret {}/{name} is not this manifest's, since {cause}; use the one with the cluster's id",
                    self.namespace
                )),
                None => own.push(alias),
            }
        }
        Ok((own, warnings))
    }

    /// Makes `wanted` the only objects of their kind that the selector finds. It writes only what differs.
    async fn synchronise<K>(
        &self,
        (index, is_trusted): (&Index, bool),
        selector: &Selector,
        wanted: Vec<K>,
        content: fn(&K) -> &Option<BTreeMap<String, ByteString>>,
        known: &mut Objects,
    ) -> Result<()>
    where
        K: Resource<Scope = NamespaceResourceScope, DynamicType = ()> + Clone + Debug + Serialize + DeserializeOwned,
    {
        let api = Api::<K>::namespaced(self.client.clone(), &self.namespace);
        let failed = |verb: &str, name: &str| format!("cannot {verb} {} {}/{name}", K::kind(&()), self.namespace);
        let summary = |object: &K| {
            let labels = Vec::from_iter(object.labels().iter().filter(|(key, _)| is_own_label(key)));
            let own = object.annotations().get(ANNOTATED);
            Object { content: Digest::of_any(&(labels, own, content(object))), version: object.resource_version() }
        };
        let is_known = |shown: BTreeMap<SecretRef, Option<String>>| {
            let shown = shown.iter().map(|(object, version)| (&object.name, version));
            shown.eq(known.iter().map(|(name, object)| (name, &object.version)))
        };
        let mut present = if is_trusted && index.find(selector, Some(&self.namespace)).is_some_and(is_known) {
            std::mem::take(known)
        } else {
            let listed =
                if is_trusted { index.list(&api, selector).await } else { index::search(&api, selector).await };
            listed
                .with_context(|| failed("list", "*"))?
                .iter()
                .map(|object| (object.name_any(), summary(object)))
                .collect()
        };
        let mut kept = Objects::new();
        for object in wanted {
            let (name, wanted) = (object.name_any(), summary(&object).content);
            let current = match present.remove(&name).filter(|present| present.content == wanted) {
                Some(present) => present,
                None => {
                    let written = api.patch(&name, &applying(), &Patch::Apply(&object)).await;
                    let written = written.with_context(|| failed("write", &name))?;
                    index.note_write(&written);
                    Object { content: wanted, version: written.resource_version() }
                }
            };
            kept.insert(name, current);
        }
        for name in present.keys() {
            match api.delete(name, &Default::default()).await {
                Err(kube::Error::Api(refusal)) if refusal.code == 404 => {}
                deleted => drop(deleted.with_context(|| failed("delete", name))?),
            }
        }
        *known = kept;
        Ok(())
    }
}
