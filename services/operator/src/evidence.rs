//! Looks in the management cluster for signs that a manifest's clusters exist.

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::Secret;
use keelson_crds::outputs::MANIFEST_LABEL;
use keelson_model::{
    evidence::{Evidence, Override, Sign, SignSource},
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
        let sign = |cluster: &str, id: &str, source| Sign { cluster: cluster.to_owned(), id: id.into(), source };
        let mut signs: Vec<Sign> = shown()
            .filter_map(|(name, cluster)| Some(sign(name, cluster["id"].as_str()?, SignSource::Status)))
            .collect();

        let listed = keelson_manifest::listed_clusters(&manifest.data["spec"]);
        let mut names = listed.filter_map(|(_, cluster)| Some(cluster["name"].as_str()?.to_lowercase()));
        if signs.is_empty() || names.any(|name| !signs.iter().any(|seen| seen.cluster == name)) {
            // In every namespace, since Claudie may have been installed in another.
            let selector =
                ListParams::default().labels(&format!("claudie.io/project={},claudie.io/output", key.project()));
            let outputs = Api::<Secret>::all(self.client.clone()).list_metadata(&selector).await;
            signs.extend(outputs.context("cannot look for output Secrets")?.iter().filter_map(|output| {
                let source = match output.labels().get(MANIFEST_LABEL) {
                    Some(owner) => (*owner == key.label()).then_some(SignSource::Outputs)?,
                    None => SignSource::Claudie,
                };
                Some(sign(
                    output.labels().get("claudie.io/cluster")?,
                    output.labels().get("claudie.io/cluster-id")?,
                    source,
                ))
            }));
        }
        for (name, _) in shown() {
            if !signs.iter().any(|seen| seen.cluster == *name) {
                signs.push(sign(name, name, SignSource::Claudie));
            }
        }
        let overrides = manifest.annotations().iter().filter_map(|(key, value)| Override::read(key, value)).collect();
        Ok(Evidence { signs, overrides })
    }
}
