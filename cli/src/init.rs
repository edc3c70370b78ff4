//! `keelson init`: a commented starter manifest with its Secret.

use std::{fs::File, io::Write, os::unix::fs::OpenOptionsExt, path::PathBuf};

use anyhow::{Context, Result, ensure};
use clap::{Args, builder::PossibleValuesParser};
use keelson_providers::{Descriptor, ProviderType, Roles};
use minijinja::{Environment, syntax::SyntaxConfig, value::Serde};
use serde_json::json;

use crate::output;

fn choices() -> Vec<&'static str> {
    ProviderType::all().map(<&str>::from).chain(["static"]).collect()
}

#[derive(Args)]
pub struct Options {
    /// Where the machines are; `static` means your own
    #[arg(long, value_name = "TYPE", value_parser = PossibleValuesParser::new(choices()))]
    provider: String,
    /// The name of the manifest and its cluster
    #[arg(long, default_value = "starter")]
    name: String,
    /// Write a new file instead of standard output
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
}

pub fn run(options: &Options, namespace: Option<&str>) -> Result<()> {
    let text = starter(&options.provider, &options.name, namespace.unwrap_or("claudie"))?;
    let Some(path) = &options.out else { return output::print(text) };
    // Credentials will be typed into it.
    let file = File::options().write(true).create_new(true).mode(0o600).open(path);
    file.and_then(|mut file| writeln!(file, "{text}")).with_context(|| format!("cannot create {}", path.display()))?;
    eprintln!("Wrote {0}. Edit it, then run `keelson validate -f {0}`.", path.display());
    Ok(())
}

/// The values of `--name` and `-n`.
pub fn check_names(name: &str, namespace: &str) -> Result<()> {
    for (flag, value, longest) in [("--name", name, 28), ("-n", namespace, 63)] {
        let is_label =
            value.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '-')) && value.trim_matches('-') == value;
        ensure!(
            is_label && (1..=longest).contains(&value.len()),
            "{flag} {value:?} is no name; use up to {longest} lower-case letters, digits and inner hyphens"
        );
    }
    Ok(())
}

fn starter(provider: &str, name: &str, namespace: &str) -> Result<String> {
    check_names(name, namespace)?;
    let kind = ProviderType::all().find(|kind| kind.to_string() == provider);
    let descriptor = kind.map(ProviderType::descriptor);
    let starter = descriptor.and_then(|descriptor| descriptor.starter);
    let keys = descriptor.iter().flat_map(|descriptor| descriptor.keys).filter(|key| key.is_required);
    let version = match kind {
        Some(ProviderType::Docker) => keelson_versions::LOCAL_KUBERNETES,
        _ => keelson_versions::KUBERNETES_PATCHES.rsplit(',').next().unwrap_or_default(),
    };
    let values = json!({
        "provider": kind,
        "name": name,
        "namespace": namespace,
        "region": starter.map(|starter| starter.region),
        "server_type": starter.map(|starter| starter.server_type),
        "image": starter.map(|starter| starter.image),
        "more": starter.map(|starter| starter.more),
        "needs_external_network": descriptor.is_some_and(|descriptor| descriptor.needs_external_network),
        "has_control_nodes": starter.is_some() && descriptor.is_some_and(|descriptor| descriptor.roles != Roles::ComputeOnly),
        "required_keys": Vec::from_iter(keys.map(|key| (key.name, key.example.unwrap_or("REPLACE")))),
        "optional_keys": descriptor.map(Descriptor::optional_keys),
        "version": version,
    });
    let mut environment = Environment::new();
    environment.set_syntax(SyntaxConfig::builder().trim_blocks(true).build()?);
    Ok(environment.render_str(include_str!("../templates/starter.yaml.j2"), Serde(values))?.trim_end().to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Without it, a pool that starts from the example cannot be autoscaled from 0.
    #[test]
    fn the_size_of_every_type_in_a_starter_or_on_a_page_is_known() {
        let pages = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/providers")).unwrap();
        let pages = pages.map(|page| std::fs::read_to_string(page.unwrap().path()).unwrap());
        let examples =
            pages.map(|page| page.split("```yaml\n").nth(1).unwrap().split("```").next().unwrap().to_owned());
        let starters = choices().into_iter().map(|provider| starter(provider, "a", "b").unwrap());
        let mut unknown = Vec::new();
        for text in examples.chain(starters) {
            for manifest in keelson_manifest::file::read("example", text.replace("REPLACE", "own").as_bytes()).manifests
            {
                // Only a starter with two hosts of the same name is not valid like this.
                let Some(spec) = manifest.checked.spec else { continue };
                for pool in &spec.node_pools.dynamic {
                    let cloud = spec.provider(&pool.provider_spec.name).unwrap().provider_type;
                    if cloud != ProviderType::Docker && pool.machine_size(cloud).is_none() {
                        unknown.push(format!("{cloud} {}", pool.server_type));
                    }
                }
            }
        }
        assert_eq!(unknown, [""; 0]);
    }

    #[test]
    fn every_starter_is_valid_once_it_is_filled_in_and_has_the_keys_of_its_secrets() {
        for provider in choices() {
            // Both would be read as other types if they were not quoted.
            let mut text = starter(provider, "123", "no").unwrap();
            let unfilled = text.lines().filter(|line| !line.starts_with('#') && line.contains("REPLACE")).count();
            let untouched = keelson_manifest::file::read(provider, text.as_bytes());
            let causes: Vec<_> = untouched.errors().map(|error| &error.problem.cause).collect();
            assert_eq!(causes, vec!["REPLACE has not been filled in"; unfilled], "{text}");
            assert_eq!(unfilled == 0, provider == "docker");
            for number in 0..=unfilled {
                text = text.replacen("REPLACE", &format!("own{number}"), 1);
            }
            let report = keelson_manifest::file::read(provider, text.as_bytes());
            assert_eq!(report.errors().map(ToString::to_string).collect::<Vec<_>>(), [""; 0], "{text}");
            for used in report.manifests[0].checked.spec.as_ref().unwrap().secret_uses() {
                assert!(
                    text.contains(&format!("kind: Secret\nmetadata:\n  name: \"{}\"", used.secret_ref.name)),
                    "{text}"
                );
                assert!(used.required_keys.iter().all(|key| text.contains(&format!("\n  {key}: "))), "{text}");
            }
        }
    }
}
