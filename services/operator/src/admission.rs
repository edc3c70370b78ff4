//! What the webhook says to a change: the validator's findings, and a refusal or a warning for what it destroys.

use std::{collections::BTreeMap, time::Duration};

use anyhow::Result;
use k8s_openapi::api::core::v1::ConfigMap;
use keelson_crds::{
    outputs::{MANIFEST_LABEL, Output},
    parts,
    report::ClusterReport,
    transfer::RESTORED,
};
use keelson_manifest::{FieldPath, Problem, SecretRef, Spec, check_after, check_bundle, check_stored, check_template};
use keelson_model::{
    names::ManifestKey,
    provider::{Reference, Templates},
};
use keelson_planner::preview::{Existing, check_update, check_update_without_reports};
use kube::{Api, ResourceExt, api::DynamicObject, core::admission::AdmissionRequest};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::{task::spawn_blocking, time::timeout};

use crate::{
    Operator,
    cascade::Cascade,
    consent::{self, Update},
    credentials::{Secrets, keys_of},
    index::Selector,
    previews,
    secret_access::{SECRET, TEMPLATES},
    secret_cache::SecretCache,
    status::list_some,
};

/// The API server waits ten seconds in all. No refusal depends on what is looked up, so that may fail.
const LOOKUP_DEADLINE: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Verdict {
    pub errors: Vec<String>,
    pub warnings: Vec<String>,
}

impl Verdict {
    fn of(problems: Vec<Problem>) -> Self {
        let (errors, warnings): (Vec<_>, Vec<_>) = problems.into_iter().partition(Problem::is_error);
        Self { errors: errors.iter().map(Problem::to_string).collect(), warnings: list_some(warnings) }
    }
}

impl Operator {
    pub(crate) async fn admit(&self, request: &AdmissionRequest<DynamicObject>) -> Verdict {
        let [old, new] = [&request.old_object, &request.object]
            .map(|object| object.as_ref().map(|object| object.data["spec"].clone()));
        let is_manifest = request.kind.kind == keelson_crds::input_manifest().kind;
        if let Some((old, new)) = request.old_object.as_ref().zip(request.object.as_ref()).filter(|_| is_manifest) {
            let errors = consent::refuse_premature(old, new);
            if !errors.is_empty() {
                return Verdict { errors, warnings: Vec::new() };
            }
        }
        // Finalizers and labels must stay editable on an object whose spec is no longer valid.
        if old == new {
            return Verdict::default();
        }
        if request.kind.kind == keelson_crds::bundle::resource().kind {
            // With `generateName`, only the object has the name.
            let name = request.object.as_ref().map(ResourceExt::name_any).unwrap_or_default();
            let Some(checked) = new.as_ref().map(|spec| check_bundle(&name, spec)) else { return Verdict::default() };
            let used = checked.spec.and_then(|spec| spec.secret_use(request.namespace.as_deref().unwrap_or_default()));
            let references = Vec::from_iter(used.map(|used| (used.path, used.secret_ref)));
            let mut verdict = Verdict::of(checked.problems);
            verdict.errors.extend(self.refuse_unreadable(&request.user_info, SECRET, &references).await);
            return verdict;
        }
        if !is_manifest {
            let Some(checked) = new.as_ref().map(check_template) else { return Verdict::default() };
            let secret = checked.spec.and_then(|spec| spec.auth?.secret_ref);
            let references =
                Vec::from_iter(secret.map(|secret| (FieldPath::spec().field("auth").field("secretRef"), secret)));
            let mut verdict = Verdict::of(checked.problems);
            verdict.errors.extend(self.refuse_unreadable(&request.user_info, SECRET, &references).await);
            return verdict;
        }
        let (object, new) = match (request.object.as_ref().zip(new), &request.old_object) {
            (Some(written), _) => written,
            (None, Some(deleted)) => return self.admit_deletion(deleted).await,
            (None, None) => return Verdict::default(),
        };

        let key = ManifestKey { namespace: request.namespace.clone().unwrap_or_default(), name: request.name.clone() };
        let reports = timeout(LOOKUP_DEADLINE, self.reports(&key));
        let (reports, sources) = futures::future::join(reports, self.templates_of_providers(&new)).await;
        let reports = reports.ok().and_then(Result::ok);
        let is_restored = old.is_none() && object.annotations().contains_key(RESTORED);
        // A backup may have an update that was held, and the manager holds it again.
        let update = (!is_restored).then(|| Update::of(request.old_object.as_ref(), object));
        let old = old.or_else(|| is_restored.then(|| new.clone()));
        let uid = object.uid().unwrap_or_default();
        let judge = move || {
            let reports = reports.map(|reports| recognised(reports, &uid, &new, &sources));
            admit_spec(&new, old.as_ref(), reports, sources, update.as_ref())
        };
        let Ok((mut verdict, spec, to_preview)) = spawn_blocking(judge).await else {
            return Verdict {
                errors: vec!["the validator did not finish; try again".to_owned()],
                warnings: Vec::new(),
            };
        };
        let spec = spec.unwrap_or_default();
        let templates = spec.template_references().map(|(path, reference)| {
            let namespace = reference.namespace.unwrap_or_else(|| self.namespace.clone());
            (path, SecretRef { name: reference.name, namespace })
        });
        let templates: Vec<_> = templates.collect();
        let unreadable = self.refuse_unreadable(&request.user_info, TEMPLATES, &templates).await;
        // The validator's warnings may tell of what they hold.
        if !unreadable.is_empty() {
            verdict.warnings.clear();
        }
        verdict.errors.extend(unreadable);
        let uses = spec.secret_uses();
        let references: Vec<_> = uses.iter().map(|used| (used.path.clone(), used.secret_ref.clone())).collect();
        verdict.errors.extend(self.refuse_unreadable(&request.user_info, SECRET, &references).await);
        // Whether a Secret exists is not for a refused author to learn.
        if !verdict.errors.is_empty() {
            return verdict;
        }
        let previewed = async {
            match to_preview {
                Some(update) => self.previews.warnings(update).await,
                None => Vec::new(),
            }
        };
        // Only a warning: a file may list the Secret after the manifest, and a dry run creates neither.
        // It is read afresh, since the same `kubectl apply` may just have mended it.
        let (uncached, keys) = (SecretCache::default(), keys_of(&uses));
        let secrets = timeout(LOOKUP_DEADLINE, Secrets::read(self, &uncached, &key.namespace, &keys));
        let (previewed, secrets) = futures::future::join(previewed, secrets).await;
        // First, because the API server drops warnings beyond 4 KiB.
        verdict.warnings.splice(..0, previewed);
        if let Ok(Ok(secrets)) = secrets {
            verdict.warnings.extend(list_some(secrets.lacks(&uses).iter().map(|lack| &lack.problem)));
        }
        verdict
    }

    async fn admit_deletion(&self, manifest: &DynamicObject) -> Verdict {
        if let Some(cascade @ Cascade::With(_)) = self.cascade(manifest, &keelson_crds::input_manifest()).await {
            let warning = format!("the manifest's clusters are kept, since {cascade}");
            return Verdict { errors: Vec::new(), warnings: vec![warning] };
        }
        let errors = refuse_protected(&manifest.data["spec"]);
        let warnings = if errors.is_empty() { list_some(consent::warn_of_deletion(manifest)) } else { Vec::new() };
        Verdict { errors, warnings }
    }

    /// A preview needs them to see that another name for the same templates replaces no node.
    async fn templates_of_providers(&self, spec: &Value) -> Templates {
        let providers = check_stored(&json!({"providers": spec["providers"]})).spec;
        let found = timeout(LOOKUP_DEADLINE, self.read_templates(providers.as_ref())).await;
        found.ok().and_then(Result::ok).unwrap_or_default().templates
    }

    pub(crate) async fn reports(&self, manifest: &ManifestKey) -> Result<Vec<ClusterReport>> {
        let reports = Api::<ConfigMap>::namespaced(self.client.clone(), &self.namespace);
        let listed = self.report_index.list(&reports, &Selector::new(MANIFEST_LABEL, manifest)).await?;
        let by_name: BTreeMap<String, ConfigMap> = listed.into_iter().map(|part| (part.name_any(), part)).collect();
        let unpack = |first: &ConfigMap| {
            ClusterReport::unpack(
                [first].into_iter().chain(parts::further(&first.metadata).filter_map(|name| by_name.get(&name))),
            )
        };
        by_name
            .iter()
            .filter(|(name, _)| name.ends_with(Output::Report.key()))
            .map(|(_, first)| unpack(first))
            .collect()
    }
}

/// The places and names of protected clusters. It does not validate: an invalid manifest is protected all the same.
fn protected(spec: &Value) -> impl Iterator<Item = (FieldPath, &str)> {
    keelson_manifest::listed_clusters(spec)
        .filter(|(_, cluster)| cluster["deletionProtection"] == true)
        .map(|(path, cluster)| (path, cluster["name"].as_str().unwrap_or_default()))
}

fn refuse_protected(spec: &Value) -> Vec<String> {
    let refusal = |(path, name)| {
        format!(
            "{path}.deletionProtection = true: deleting the manifest would destroy cluster {name}; \
             first apply it with deletionProtection: false"
        )
    };
    protected(spec).map(refusal).collect()
}

/// With the withheld values that the new spec has too, so that only edited ones count as changes.
fn recognised(reports: Vec<ClusterReport>, uid: &str, new: &Value, templates: &[Reference]) -> Vec<ClusterReport> {
    let wanted = Spec::deserialize(new).unwrap_or_default();
    reports.into_iter().map(|report| report.recognising(uid, &wanted, templates)).collect()
}

/// Judges against the clusters as they are, or failing that against the old spec. It rehearses nothing, so it is quick.
///
/// Also returns the spec, and the update that is left to preview.
fn admit_spec(
    new: &Value,
    old: Option<&Value>,
    reports: Option<Vec<ClusterReport>>,
    templates: Templates,
    update: Option<&Update>,
) -> (Verdict, Option<Spec>, Option<previews::Update>) {
    let (is_looked_up, reports) = (reports.is_some(), reports.unwrap_or_default());
    let stored = old.and_then(|old| check_stored(old).spec);
    let in_force = reports.first().map(|report| report.manifest.clone()).or_else(|| stored.clone());
    let mut checked = check_after(in_force.as_ref(), new);
    let (Some(spec), Some(mut in_force)) = (&checked.spec, in_force) else {
        return (Verdict::of(checked.problems), checked.spec, None);
    };
    let existing: Vec<Existing> = reports.into_iter().map(ClusterReport::existing).collect();
    // The stored object protects its clusters even if its spec never came into force.
    old.into_iter().flat_map(protected).for_each(|(_, name)| in_force.protect(name));
    checked.problems.extend(if existing.is_empty() {
        check_update_without_reports(&in_force, spec)
    } else {
        check_update(&in_force, spec, &existing)
    });
    let mut verdict = Verdict::of(checked.problems);
    if let Some(update) = update {
        let reported = is_looked_up.then_some(&existing[..]);
        verdict.errors.extend(list_some(update.refusals(&stored.unwrap_or_default(), &in_force, spec, reported)));
    }
    let to_preview = previews::Update { in_force, wanted: spec.clone(), templates, reported: existing };
    (verdict, checked.spec, Some(to_preview))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_manifest_stays_editable_after_its_minor_has_lost_support() {
        let spec = |team| {
            let nodes = json!([{"endpoint": "192.0.2.1", "secretRef": {"name": "ssh", "namespace": "team"}}]);
            json!({
                "nodePools": {"static": [{"name": "rack", "nodes": nodes, "labels": {"team": team}}]},
                "kubernetes": {"clusters": [{"name": "prod", "version": "1.20", "network": "192.168.2.0/24", "pools": {"control": ["rack"]}}]},
            })
        };
        let errors = |old| admit_spec(&spec("db"), old, None, Vec::new(), None).0.errors.concat();
        let old = spec("web");
        assert_eq!(errors(Some(&old)), "");
        assert!(errors(None).contains("1.20 is not supported"));
    }
}
