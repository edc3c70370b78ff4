//! Writes each cluster's output Secrets and its report, and removes those of clusters that are going.

use std::{collections::BTreeMap, fmt::Debug};

use anyhow::{Context, Result};
use k8s_openapi::{
    ByteString, NamespaceResourceScope,
    api::core::v1::{ConfigMap, Secret},
};
use keelson_crds::{
    outputs::{Output, is_own_label, selector},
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
    api::{ListParams, ObjectMeta, Patch},
};
use serde::{Serialize, de::DeserializeOwned};

use crate::{
    Operator,
    controller::applying,
    published::{Object, Objects, Published},
    retries::ManagerError,
};

/// A digest of the user's annotations, which tells them from those that others add.
const ANNOTATED: &str = "keelson.io/annotations";

/// Those of the cluster's kubeconfig Secret.
pub fn annotations(cluster: &ClusterState) -> Option<BTreeMap<String, String>> {
    let mut annotations = cluster.spec.managed()?.cluster.annotations.clone();
    annotations.insert(ANNOTATED.to_owned(), Digest::of_any(&annotations).to_string());
    Some(annotations)
}

impl Operator {
    pub(crate) fn output_secrets<'a>(&'a self, state: &'a ManifestState) -> impl Iterator<Item = SecretRef> + 'a {
        let names = state.clusters.values().flat_map(|cluster| {
            [Output::Kubeconfig, Output::Metadata].map(|output| output.name(&cluster.blueprint.id))
        });
        let copies = self.copies(state).map(|(secret, _)| secret);
        names.map(|name| SecretRef { name, namespace: self.namespace.clone() }).chain(copies)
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

    pub(crate) async fn publish_outputs(
        &self,
        manifest: &ManifestKey,
        uid: &str,
        state: &ManifestState,
        published: &mut Published,
    ) -> Result<()> {
        let (mut secrets, mut reports) = (Vec::new(), Vec::new());
        for (name, cluster) in &state.clusters {
            let id = &cluster.blueprint.id;
            let objects = |output: Output, contents: Vec<Vec<u8>>| {
                let (name, labels) = (Some(output.name(id)), Some(output.labels(&manifest.cluster(name), id)));
                let annotations = annotations(cluster).filter(|_| output == Output::Kubeconfig);
                let first = ObjectMeta { name, labels, annotations, ..Default::default() };
                let metadata = parts::metadata(first, contents.len());
                let data = move |bytes| Some(BTreeMap::from([(output.key().to_owned(), ByteString(bytes))]));
                metadata.into_iter().zip(contents.into_iter().map(data))
            };
            let texts = published.outputs.get(name).into_iter().flat_map(|outputs| {
                [(Output::Kubeconfig, std::slice::from_ref(&outputs.kubeconfig)), (Output::Metadata, &outputs.metadata)]
            });
            for (output, texts) in texts.filter(|(_, texts)| !texts.is_empty()) {
                let objects = objects(output, texts.iter().map(|text| text.expose().into()).collect());
                secrets.extend(objects.map(|(metadata, data)| Secret { metadata, data, ..Default::default() }));
            }
            let report = ClusterReport::of(cluster, uid);
            let objects = objects(Output::Report, parts::pack(&report)?);
            reports.extend(objects.map(|(metadata, binary_data)| ConfigMap {
                metadata,
                binary_data,
                ..Default::default()
            }));
        }
        let is_untouched = |(name, known): (&String, &Object)| {
            known.version
                == self.secret_cache.version(&SecretRef { name: name.clone(), namespace: self.namespace.clone() })
        };
        published.secrets.take_if(|known| !known.iter().all(is_untouched));
        tokio::try_join!(
            self.synchronise(manifest, secrets, |secret| &secret.data, &mut published.secrets),
            self.synchronise(manifest, reports, |report| &report.binary_data, &mut published.reports)
        )?;
        Ok(())
    }

    /// Makes `wanted` the manifest's only objects of their kind. It writes only what differs.
    async fn synchronise<K>(
        &self,
        manifest: &ManifestKey,
        wanted: Vec<K>,
        content: fn(&K) -> &Option<BTreeMap<String, ByteString>>,
        known: &mut Option<Objects>,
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
        let mut present = match known.take() {
            Some(known) => known,
            None => {
                let listed = api.list(&ListParams::default().labels(&selector(manifest))).await;
                listed
                    .with_context(|| failed("list", "*"))?
                    .iter()
                    .map(|object| (object.name_any(), summary(object)))
                    .collect()
            }
        };
        let mut kept = Objects::new();
        for object in wanted {
            let (name, wanted) = (object.name_any(), summary(&object).content);
            let current = match present.remove(&name).filter(|present| present.content == wanted) {
                Some(present) => present,
                None => {
                    let written = api.patch(&name, &applying(), &Patch::Apply(&object)).await;
                    Object {
                        content: wanted,
                        version: written.with_context(|| failed("write", &name))?.resource_version(),
                    }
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
        *known = Some(kept);
        Ok(())
    }
}
