//! `keelson render`: the root modules that the terraformer would run, offline.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use clap::Args;
use keelson_manifest::{InlineTemplates, ProviderType, SecretRef, Spec};
use keelson_model::{
    Secret, bundle::SourceLogin, infrastructure::TofuAction, job::KeyPair, managed::Managed, names::PoolId,
    provider::TemplateSource,
};
use keelson_planner::{
    preview::Existing,
    tasks::infrastructure::{Infrastructure, Vault},
};

use crate::{manifest_file::ManifestFile, output};

/// Where a repository has its templates unless it says otherwise.
const USUAL_FOLDER: &str = "templates/terraformer";

#[derive(Args)]
pub struct Options {
    /// A file with InputManifests; - is standard input
    #[arg(short = 'f', long, value_name = "FILE")]
    filename: PathBuf,
    /// The folder that gets a folder for each root module
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Take external templates from this checkout, or this folder with a folder for each provider type
    #[arg(long, value_name = "DIR")]
    templates: Option<PathBuf>,
}

pub fn run(options: &Options) -> Result<()> {
    let mut file = ManifestFile::read(&options.filename)?;
    file.expect_manifest();
    file.require_valid()?;
    let locate = |source: &TemplateSource, provider_type| locate(options.templates.as_deref(), source, provider_type);
    let mut roots = BTreeMap::new();
    for (manifest, spec) in file.report.manifests.iter().filter_map(|found| Some((found, found.checked.spec.as_ref()?)))
    {
        let spec = with_local_templates(spec.clone(), options.templates.as_deref())?;
        for Existing { spec, blueprint, mut inventory, .. } in
            Existing::reached_by(&spec, &file.report.templates_for(&spec))
        {
            let before_machines = Default::default();
            let building = Infrastructure {
                spec: &spec,
                blueprint: &blueprint,
                inventory: &before_machines,
                vault: &Placeholders,
            };
            let machines = blueprint
                .stacks()
                .into_iter()
                .filter(|id| !id.is_inherited())
                .map(|id| Ok((id, TofuAction::Provision(building.machines(id)?))));
            inventory.records.clear();
            let built = Infrastructure { inventory: &inventory, ..building };
            let records = blueprint.records().map(|(id, _)| Ok((id, TofuAction::UpdateDns(built.records(id)?.into()))));
            let gke = Managed::stack();
            let managed =
                blueprint.managed().into_iter().map(|_| Ok((&gke, TofuAction::Manage(building.managed()?.into()))));
            for (stack, action) in machines.chain(records).chain(managed).collect::<Result<Vec<_>>>()? {
                for (module, root) in keelson_terraformer::render(&blueprint.id, stack, &action, &locate)? {
                    ensure!(
                        roots.insert(format!("{}-{}-{module}", manifest.name, spec.name), root).is_none(),
                        "two manifests are named {}; render one at a time",
                        manifest.name
                    );
                }
            }
        }
    }
    for (name, root) in &roots {
        let folder = options.out.join(name);
        keelson_terraformer::Root::clear(&folder)?;
        fs::create_dir_all(&folder).with_context(|| format!("cannot make {}", folder.display()))?;
        root.write_with_credentials(&folder)?;
        output::print(folder.display())?;
    }
    if roots.is_empty() {
        eprintln!(
            "{} has no dynamic pool, DNS record or managed cluster, so OpenTofu has nothing to do",
            file.report.file
        );
    }
    Ok(())
}

/// The folder stands for the default reference too, for the types that it has.
fn with_local_templates(mut spec: Spec, folder: Option<&Path>) -> Result<Spec> {
    let Some(folder) = folder else { return Ok(spec) };
    ensure!(folder.is_dir(), "--templates {} is not a folder", folder.display());
    for provider in spec.providers.iter_mut().filter(|provider| provider.templates.is_none()) {
        let is_default = provider.templates_reference().is_none_or(|reference| reference == Default::default());
        let path = provider.provider_type.to_string();
        if is_default && [folder, &folder.join(USUAL_FOLDER)].iter().any(|folder| folder.join(&path).is_dir()) {
            provider.templates = Some(InlineTemplates { repository: "https://localhost".to_owned(), path, tag: None });
        }
    }
    Ok(spec)
}

fn locate(folder: Option<&Path>, source: &TemplateSource, provider_type: ProviderType) -> Result<PathBuf> {
    let folder =
        folder.with_context(|| format!("a provider uses the templates {source}; pass a checkout with --templates"))?;
    let kind = provider_type.to_string();
    let places = [folder.join(&source.folder), folder.join(&kind), folder.join(USUAL_FOLDER).join(&kind)];
    let found = places.into_iter().find(|place| place.is_dir());
    found.with_context(|| format!("{} has no folder {}; pass the repository's root", folder.display(), source.folder))
}

/// Values of the right form that open nothing.
struct Placeholders;

impl Vault for Placeholders {
    fn credentials(&self, _: &SecretRef, provider_type: ProviderType) -> Result<BTreeMap<String, Secret>> {
        let keys = provider_type.descriptor().keys.iter().filter(|key| key.is_required);
        Ok(keys.map(|key| (key.name.to_owned(), keelson_terraformer::placeholder(key))).collect())
    }

    fn git_login(&self, _: &SecretRef) -> Result<SourceLogin> {
        Ok(SourceLogin::new(None, Secret::new("placeholder")))
    }

    fn ssh_key(&self, _: &PoolId) -> Result<KeyPair> {
        // An RSA key of 2048 bits whose modulus is a power of two, so no signature can match it.
        let public = format!("ssh-rsa AAAAB3NzaC1yc2EAAAADAQABAAABAQCA{} placeholder", "A".repeat(340));
        Ok(KeyPair { public, private: Secret::new("placeholder") })
    }
}
