//! Reads the TemplateGitReferences that a manifest names, and publishes the default one.

use std::{collections::BTreeSet, time::Duration};

use anyhow::{Context, Result};
use futures::StreamExt;
use keelson_manifest::{DEFAULT_TEMPLATES, Problem, SecretUse, Spec, TemplatesRef, check_template};
use keelson_model::provider::Templates;
use kube::{
    Api,
    api::{DynamicObject, Patch},
    runtime::{WatchStreamExt, watcher},
};
use serde_json::json;

use crate::{Operator, controller::applying, index::Index, rewind};

const RETRY: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Found {
    pub templates: Templates,
    /// The repositories' credentials.
    pub secret_uses: Vec<SecretUse>,
    pub lacks: Vec<Problem>,
}

impl Operator {
    pub(crate) async fn read_templates(&self, spec: Option<&Spec>) -> Result<Found> {
        let (mut found, mut seen) = (Found::default(), BTreeSet::new());
        found.templates.extend(self.default_templates.clone().map(|spec| (TemplatesRef::default(), spec)));
        for (path, reference) in spec.into_iter().flat_map(Spec::template_references) {
            if !seen.insert(reference.clone()) {
                continue;
            }
            let namespace = reference.namespace.as_ref().unwrap_or(&self.namespace);
            let api = Api::<DynamicObject>::namespaced_with(
                self.client.clone(),
                namespace,
                &keelson_crds::template_reference(),
            );
            let object = api.get_opt(&reference.name).await;
            let object = object.with_context(|| format!("cannot read TemplateGitReference {reference}"))?;
            let (cause, remedy) = match object.map(|object| check_template(&object.data["spec"])) {
                None => ("the TemplateGitReference does not exist", format!("create it in namespace {namespace}")),
                Some(checked) => match checked.spec {
                    None => ("the TemplateGitReference is not valid", "run `keelson validate` on it".to_owned()),
                    Some(template) => {
                        found.secret_uses.extend(template.secret_use(path));
                        found.templates.push((reference, template));
                        continue;
                    }
                },
            };
            found.lacks.push(Problem::error(path, cause, remedy).with_value(&reference));
        }
        Ok(found)
    }

    /// The object only shows the settings. Manifests take them from the operator itself.
    pub(crate) async fn publish_default_templates(&self) {
        let Some(spec) = &self.default_templates else { return };
        let resource = keelson_crds::template_reference();
        let api = Api::<DynamicObject>::namespaced_with(self.client.clone(), &self.namespace, &resource);
        let object = Patch::Apply(DynamicObject::new(DEFAULT_TEMPLATES, &resource).data(json!({"spec": spec})));
        while let Err(error) = api.patch(DEFAULT_TEMPLATES, &applying(), &object).await {
            tracing::warn!("cannot write TemplateGitReference {DEFAULT_TEMPLATES}, and will try again: {error}");
            tokio::time::sleep(RETRY).await;
        }
    }

    /// They are few and seldom edited, so every manifest is submitted again.
    pub(crate) async fn follow_templates(&self) {
        let api = Api::<DynamicObject>::all_with(self.client.clone(), &keelson_crds::template_reference());
        let mut events = rewind::watch(api, watcher::Config::default()).default_backoff().boxed();
        let index = Index::default();
        while let Some(event) = events.next().await {
            if let Err(error) = &event {
                tracing::warn!("cannot watch TemplateGitReferences, and will try again: {error}");
            }
            if !index.follow(&event).is_empty() {
                self.triggers.resubmit_all();
            }
        }
    }
}
