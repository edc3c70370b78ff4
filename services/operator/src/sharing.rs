//! Copies kubeconfig Secrets to other namespaces. One agrees to take them by letting the operator write there.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};
use k8s_openapi::{ByteString, api::core::v1::Secret};
use keelson_crds::outputs::{Output, SHARED_LABEL};
use keelson_manifest::SecretRef;
use keelson_model::{
    names::ManifestKey,
    state::{ClusterState, ManifestState, Outputs},
};
use kube::{
    Api,
    api::{ObjectMeta, PartialObjectMeta, Patch},
};

use crate::{
    Operator,
    controller::applying,
    index::{self, Selector},
    outputs,
};

const ROLE: &str = "keelson-kubeconfig-sharing";

impl Operator {
    /// The copies that should exist.
    pub(crate) fn copies<'a>(
        &'a self,
        state: &'a ManifestState,
    ) -> impl Iterator<Item = (SecretRef, &'a ClusterState)> {
        let is_shared = |cluster: &&ClusterState| cluster.outputs.is_some() && !cluster.blueprint.is_released();
        state.clusters.values().filter(is_shared).flat_map(|cluster| {
            let listed =
                BTreeSet::from_iter(cluster.spec.managed().into_iter().flat_map(|one| &one.cluster.share_with));
            listed.into_iter().filter(|namespace| **namespace != self.namespace).map(move |namespace| {
                let name = Output::Kubeconfig.name(&cluster.blueprint.id);
                (SecretRef { name, namespace: namespace.clone() }, cluster)
            })
        })
    }

    /// Returns a warning for each copy that its namespace keeps from being written or removed.
    pub(crate) async fn share(
        &self,
        manifest: &ManifestKey,
        state: &ManifestState,
        outputs: &BTreeMap<String, Outputs>,
    ) -> Result<Vec<String>> {
        // A cluster's copies go as soon as its deletion or its release begins.
        if state.clusters.values().all(|cluster| cluster.blueprint.managed().is_none()) {
            return Ok(Vec::new());
        }
        let own = Selector::new(SHARED_LABEL, manifest);
        let mut surplus: BTreeSet<SecretRef> = match self.secret_index.find(&own, None) {
            // A cluster that is changing may be gone before the watch has caught up.
            Some(shown) if state.clusters.values().all(|cluster| cluster.ready) => shown.into_keys().collect(),
            _ => {
                let listed = index::search(&Api::<PartialObjectMeta<Secret>>::all(self.client.clone()), &own).await;
                listed.context("cannot list Secrets")?.iter().map(index::name_of).collect()
            }
        };
        let api = |secret: &SecretRef| Api::<Secret>::namespaced(self.client.clone(), &secret.namespace);
        let mut warnings = Vec::new();
        for (secret, cluster) in Vec::from_iter(self.copies(state)) {
            surplus.remove(&secret);
            let Some(outputs) = outputs.get(&cluster.spec.name) else { continue };
            let written =
                api(&secret).patch(&secret.name, &applying(), &Patch::Apply(copy(manifest, cluster, outputs))).await;
            let (name, namespace) = (&cluster.spec.name, &secret.namespace);
            match written {
                Err(kube::Error::Api(refusal)) if (400..500).contains(&refusal.code) => warnings.push(format!(
                    "namespace {namespace} has not agreed to take the kubeconfig of cluster {name} ({}); \
                     in that namespace, bind the operator to ClusterRole {ROLE}",
                    refusal.message
                )),
                written => drop(written.with_context(|| format!("cannot write Secret {secret}"))?),
            }
        }
        for secret in surplus {
            match api(&secret).delete(&secret.name, &Default::default()).await {
                Err(kube::Error::Api(refusal)) if refusal.code == 404 => {}
                Err(kube::Error::Api(refusal)) if refusal.code == 403 => warnings.push(format!(
                    "Secret {secret} is no longer shared, and the operator may not delete it; delete it"
                )),
                deleted => drop(deleted.with_context(|| format!("cannot delete Secret {secret}"))?),
            }
        }
        Ok(warnings)
    }
}

fn copy(manifest: &ManifestKey, cluster: &ClusterState, outputs: &Outputs) -> Secret {
    let (id, output) = (&cluster.blueprint.id, Output::Kubeconfig);
    let text = ByteString(outputs.kubeconfig.expose().into());
    Secret {
        metadata: ObjectMeta {
            name: Some(output.name(id)),
            labels: Some(keelson_crds::outputs::labels_of_copy(&manifest.cluster(&cluster.spec.name), id)),
            annotations: outputs::annotations(cluster),
            ..Default::default()
        },
        data: Some(BTreeMap::from([(output.key().to_owned(), text)])),
        ..Default::default()
    }
}
