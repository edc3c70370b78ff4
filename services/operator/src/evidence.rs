//! Looks in the management cluster for signs that a manifest's clusters exist.

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::Secret;
use keelson_crds::outputs::MANIFEST_LABEL;
use keelson_model::{
    evidence::{Evidence, Ruling, Sighting, Witness},
    names::ManifestKey,
};
use kube::{
    Api, ResourceExt,
    api::{DynamicObject, ListParams},
};

use crate::Operator;

impl Operator {
    pub(crate) async fn gather_evidence(&self, key: &ManifestKey, manifest: &DynamicObject) -> Result<Evidence> {
        // Untyped, since Claudie's status has no ids.
        let shown = || manifest.data["status"]["clusters"].as_object().into_iter().flatten();
        let sighting =
            |cluster: &str, id: &str, witness| Sighting { cluster: cluster.to_owned(), id: id.into(), witness };
        let mut sightings: Vec<Sighting> = shown()
            .filter_map(|(name, cluster)| Some(sighting(name, cluster["id"].as_str()?, Witness::Status)))
            .collect();

        let listed = keelson_manifest::listed_clusters(&manifest.data["spec"]);
        let mut names = listed.filter_map(|(_, cluster)| Some(cluster["name"].as_str()?.to_lowercase()));
        if sightings.is_empty() || names.any(|name| !sightings.iter().any(|seen| seen.cluster == name)) {
            // In every namespace, since Claudie may have been installed in another.
            let selector =
                ListParams::default().labels(&format!("claudie.io/project={},claudie.io/output", key.project()));
            let outputs = Api::<Secret>::all(self.client.clone()).list_metadata(&selector).await;
            sightings.extend(outputs.context("cannot look for output Secrets")?.iter().filter_map(|output| {
                let witness = match output.labels().get(MANIFEST_LABEL) {
                    Some(owner) => (*owner == key.label()).then_some(Witness::Outputs)?,
                    None => Witness::Claudie,
                };
                Some(sighting(
                    output.labels().get("claudie.io/cluster")?,
                    output.labels().get("claudie.io/cluster-id")?,
                    witness,
                ))
            }));
        }
        for (name, _) in shown() {
            if !sightings.iter().any(|seen| seen.cluster == *name) {
                sightings.push(sighting(name, name, Witness::Claudie));
            }
        }
        let rulings = manifest.annotations().iter().filter_map(|(key, value)| Ruling::read(key, value)).collect();
        Ok(Evidence { sightings, rulings })
    }
}
