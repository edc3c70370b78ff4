//! The manager's copies of what a manifest refers to.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};
use keelson_manifest::{SecretRef, TemplateSpec, TemplatesRef};
use keelson_model::{Secret, bundle::SourceLogin, provider::Templates, state::Credential};

/// The latest values of a manifest's Secrets and TemplateGitReferences.
#[derive(Default, Clone, PartialEq)]
pub struct Credentials {
    pub secrets: BTreeMap<SecretRef, BTreeMap<String, Secret>>,
    pub templates: BTreeMap<TemplatesRef, TemplateSpec>,
    /// For a task of a Bundle: its URL and its login.
    pub source: Option<(String, SourceLogin)>,
}

impl Credentials {
    pub fn of(&self, secret: &SecretRef) -> Result<&BTreeMap<String, Secret>> {
        self.secrets.get(secret).with_context(|| format!("Keelson has no copy of Secret {secret}; create it"))
    }

    pub fn key(&self, secret: &SecretRef, key: &str) -> Result<Secret> {
        self.of(secret)?.get(key).cloned().with_context(|| format!("Secret {secret} has no key {key}; add it"))
    }

    pub fn private_key(&self, secret: &SecretRef) -> Result<Secret> {
        self.key(secret, "privatekey")
    }

    pub fn template(&self, reference: &TemplatesRef) -> Result<&TemplateSpec> {
        self.templates
            .get(reference)
            .with_context(|| format!("Keelson has no copy of TemplateGitReference {reference}; create it"))
    }

    /// A cluster may still have an earlier URL than its Bundle.
    pub fn login_at(&self, url: &str) -> Option<SourceLogin> {
        self.source.clone().filter(|(named, _)| named == url).map(|(_, login)| login)
    }

    pub fn extend(&mut self, credentials: Vec<Credential>, templates: Templates) {
        self.secrets.extend(credentials.into_iter().map(|credential| (credential.secret_ref, credential.keys)));
        self.templates.extend(templates);
    }

    /// Keeps these, and the Secrets of these templates.
    pub fn retain(&mut self, mut secrets: BTreeSet<SecretRef>, templates: &BTreeSet<TemplatesRef>) {
        self.templates.retain(|reference, _| templates.contains(reference));
        secrets.extend(self.templates.values().filter_map(|template| template.auth.clone()?.secret_ref));
        self.secrets.retain(|secret, _| secrets.contains(secret));
    }

    pub fn has_news_for(&self, older: &Self) -> bool {
        self.secrets.iter().any(|(secret, keys)| older.secrets.get(secret) != Some(keys))
            || self.templates != older.templates
    }

    pub fn secrets_as_list(&self) -> Vec<Credential> {
        let credential = |(secret_ref, keys)| Credential { secret_ref, keys };
        self.secrets.clone().into_iter().map(credential).collect()
    }
}
