//! What changes through Bundles and TemplateGitReferences, which serve the clusters of many manifests.

use keelson_manifest::{BundleSpec, TemplateSpec};
use keelson_model::{names::AddonName, spec::ClusterSpec, url::without_login};
use serde_json::json;

use super::{
    change::{Action, Change, Changes},
    differences::{Fields, between, flatten, login, withholding},
};
use crate::{bundles, desired::addons};

/// Stands for the cluster of a change that belongs to no cluster of the preview.
pub const ANY_CLUSTER: &str = "*";

/// A resource as it is and as it is to be. `None` where it does not exist.
#[derive(Debug, Clone)]
pub struct Edit<T> {
    pub name: String,
    pub before: Option<T>,
    pub after: Option<T>,
}

impl Edit<BundleSpec> {
    pub fn had(&self, cluster: &ClusterSpec) -> bool {
        self.before.as_ref().is_some_and(|bundle| bundles::selects(&self.addon(), bundle, cluster))
    }

    /// What a cluster that stays, or that is new, gains or loses.
    pub fn on_cluster(&self, before: Option<&ClusterSpec>, after: &ClusterSpec) -> Option<Change> {
        let share = |bundle: &BundleSpec, cluster: &ClusterSpec| {
            bundles::selects(&self.addon(), bundle, cluster).then(|| self.share(bundle, cluster))
        };
        let old = self.before.as_ref().zip(before).and_then(|(bundle, cluster)| share(bundle, cluster));
        let (action, reason) = match (old, self.after.as_ref().and_then(|bundle| share(bundle, after))) {
            (None, None) => return None,
            (None, Some(_)) => (Action::Create, "its objects are applied".to_owned()),
            (Some(old), Some(new)) => (Action::Update, between(old, new).join(", ")),
            (Some(_), None) => {
                let cause = if self.after.is_none() { "it is deleted" } else { "it no longer selects the cluster" };
                match self.keeps_objects() {
                    true => (Action::Update, format!("{cause}, and keepObjects leaves its objects")),
                    false => (Action::Destroy, format!("{cause}, so its objects are removed")),
                }
            }
        };
        change(&after.name, action, format!("bundle/{}", self.name), reason)
    }

    /// The edit itself, for one that changes no cluster of the preview. `may_serve_others` says that clusters outside
    /// the preview may have the Bundle.
    pub fn by_itself(&self, may_serve_others: bool) -> Option<Change> {
        let (action, mut reason) = match (&self.before, &self.after) {
            (None, None) => return None,
            (None, Some(_)) => (Action::Create, "it selects no cluster of this plan".to_owned()),
            (Some(_), None) => (Action::Update, "it is deleted".to_owned()),
            (Some(old), Some(new)) => (Action::Update, between(bundle_fields(old), bundle_fields(new)).join(", ")),
        };
        let may_withdraw = self.before.as_ref().is_some_and(|old| match &self.after {
            Some(new) => old.cluster_selector.is_some() && old.cluster_selector != new.cluster_selector,
            None => true,
        });
        let is_destructive = may_serve_others && may_withdraw && !self.keeps_objects();
        if is_destructive {
            reason += "; clusters of other files that it no longer selects lose its objects";
        }
        let action = if is_destructive { Action::Destroy } else { action };
        change(ANY_CLUSTER, action, format!("bundle/{}", self.name), reason)
    }

    fn addon(&self) -> AddonName {
        self.name.as_str().into()
    }

    fn keeps_objects(&self) -> bool {
        self.after.as_ref().or(self.before.as_ref()).is_some_and(|bundle| bundle.keep_objects)
    }

    /// The fields as they are for one cluster.
    fn share(&self, bundle: &BundleSpec, cluster: &ClusterSpec) -> Fields {
        let values = bundles::values(bundle, cluster);
        let mut own = BundleSpec { values, cluster_selector: None, cluster_values: Vec::new(), ..bundle.clone() };
        let blueprint = cluster.blueprint.as_ref().filter(|_| addons::is_blueprint(cluster, &self.addon()));
        if let Some(version) = blueprint.and_then(|blueprint| blueprint.version.as_ref()) {
            own.source.git.iter_mut().for_each(|git| git.revision = Some(version.clone()));
            own.source.chart.iter_mut().for_each(|chart| chart.version.clone_from(version));
        }
        bundle_fields(&own)
    }
}

impl Edit<TemplateSpec> {
    /// The pools that it replaces are shown with their clusters, if `is_named` by a manifest of the preview.
    pub fn by_itself(&self, is_named: bool) -> Option<Change> {
        let object = format!("templategitreference/{}", self.name);
        let (old, new) = match (&self.before, &self.after) {
            (None, None) => return None,
            (None, Some(new)) => return change(ANY_CLUSTER, Action::Create, object, format!("at {}", new.commit)),
            (Some(_), None) => return change(ANY_CLUSTER, Action::Update, object, "it is deleted".to_owned()),
            (Some(old), Some(new)) => (old, new),
        };
        let mut reason = between(template_fields(old), template_fields(new)).join(", ");
        let moves = (&old.endpoint, &old.commit, &old.paths.terraformer)
            != (&new.endpoint, &new.commit, &new.paths.terraformer);
        if moves {
            reason += "; pools of other manifests that are made from it are replaced";
        }
        change(ANY_CLUSTER, if moves && !is_named { Action::Replace } else { Action::Update }, object, reason)
    }
}

fn change(cluster: &str, action: Action, object: String, reason: String) -> Option<Change> {
    let mut changes = Changes { cluster, list: Vec::new() };
    if !reason.is_empty() {
        changes.add(action, object, None, reason);
    }
    changes.list.pop()
}

fn bundle_fields(bundle: &BundleSpec) -> Fields {
    let mut written = withholding(json!(bundle), &["/source/inline", "/values", "/clusterValues"]);
    // A selector of all is an empty map, which has no field to compare.
    if let Some(selector) = written.get_mut("clusterSelector") {
        *selector = selector.to_string().into();
    }
    flatten(written)
}

fn template_fields(template: &TemplateSpec) -> Fields {
    let mut fields = flatten(json!(template));
    fields.retain(|name, _| !["paths.configLb", "paths.configK8s", "paths.manifestsK8s"].contains(&name.as_str()));
    fields.insert("endpoint.url".to_owned(), without_login(&template.endpoint.url).into());
    fields.insert("the login in endpoint.url".to_owned(), login(&template.endpoint.url));
    fields
}
