//! `keelson init`: a commented starter manifest with its Secret.

use std::{fs::File, io::Write, os::unix::fs::OpenOptionsExt, path::PathBuf};

use anyhow::{Context, Result, ensure};
use clap::{Args, builder::PossibleValuesParser};
use keelson_manifest::ProviderType;
use minijinja::{Environment, syntax::SyntaxConfig, value::Serde};
use serde_json::json;

use crate::output;

/// The type, and an example of its region, server type and image. The last two have no machines.
const EXAMPLES: [(&str, &str, &str, &str); 13] = [
    ("aws", "eu-central-1", "t3.medium", "ami-REPLACE"),
    ("azure", "North Europe", "Standard_B2s", "Canonical:ubuntu-24_04-lts:server:latest"),
    ("cloudrift", "us-east-nc-nr-1", "rtx49-7-50-500-nr.1", "Ubuntu 22.04 Server (NVidia)"),
    ("docker", "local", "container", "keelson-node:local"),
    ("exoscale", "ch-gva-2", "standard.medium", "Linux Ubuntu 24.04 LTS 64-bit"),
    ("gcp", "europe-west1", "e2-medium", "ubuntu-os-cloud/ubuntu-2404-lts-amd64"),
    ("hetzner", "fsn1", "cpx22", "ubuntu-24.04"),
    ("oci", "eu-frankfurt-1", "VM.Standard2.2", "ocid1.image.oc1.REPLACE"),
    ("openstack", "GRA9", "b3-8", "Ubuntu 24.04"),
    ("ovh", "GRA11", "b3-8", "Ubuntu 24.04"),
    ("verda", "FIN-01", "CPU.4V.16G", "ubuntu-24.04"),
    ("cloudflare", "", "", ""),
    ("static", "", "", ""),
];

#[derive(Args)]
pub struct Options {
    /// Where the machines are; `static` means your own
    #[arg(long, value_name = "TYPE", value_parser = PossibleValuesParser::new(EXAMPLES.map(|example| example.0)))]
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

fn starter(provider: &str, name: &str, namespace: &str) -> Result<String> {
    for (flag, value, longest) in [("--name", name, 28), ("-n", namespace, 63)] {
        let is_label =
            value.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '-')) && value.trim_matches('-') == value;
        ensure!(
            is_label && (1..=longest).contains(&value.len()),
            "{flag} {value:?} is no name; use up to {longest} lower-case letters, digits and inner hyphens"
        );
    }
    let (_, region, server_type, image) =
        EXAMPLES.into_iter().find(|example| example.0 == provider).context("there is no such provider type")?;
    let kind: Option<ProviderType> = serde_json::from_value(json!(provider)).ok();
    let version = match kind {
        Some(ProviderType::Docker) => keelson_versions::LOCAL_KUBERNETES,
        _ => keelson_versions::KUBERNETES_PATCHES.rsplit(',').next().unwrap_or_default(),
    };
    let values = json!({
        "provider": kind,
        "name": name,
        "namespace": namespace,
        "region": region,
        "server_type": server_type,
        "image": image,
        "required_keys": kind.map(|kind| kind.traits().required_keys),
        "optional_keys": kind.map(|kind| kind.traits().optional_keys),
        "version": version,
    });
    let mut environment = Environment::new();
    environment.set_syntax(SyntaxConfig::builder().trim_blocks(true).build()?);
    Ok(environment.render_str(include_str!("../templates/starter.yaml.j2"), Serde(values))?.trim_end().to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_starter_is_valid_once_it_is_filled_in_and_has_the_keys_of_its_secrets() {
        for (provider, ..) in EXAMPLES {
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
