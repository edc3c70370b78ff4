//! The folder and environment in which tofu runs. Users' text reaches it only as JSON values.

use std::{collections::BTreeMap, fs, path::Path};

use anyhow::{Context, Result};
use keelson_model::{Secret, job::ProvisionJob, names::ClusterId};
use serde_json::{Value, json};

use crate::{backend::Backend, providers::Provider};

/// All that tofu inherits. The service's own credentials stay behind.
const INHERITED: [&str; 7] =
    ["PATH", "TMPDIR", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "SSL_CERT_FILE", "SSL_CERT_DIR"];

pub fn write(folder: &Path, provider: &Provider, job: &ProvisionJob, cluster: &ClusterId) -> Result<()> {
    let (name, source, version) = provider.plugin;
    let settings = json!({"terraform": {"backend": {"http": {}}, "required_providers": {name: {"source": source, "version": version}}}});
    let pools: BTreeMap<_, Value> = job
        .pools
        .iter()
        .map(|(id, pool)| {
            let template = &pool.template;
            (id, json!({"zone": template.zone, "server_type": template.server_type, "image": template.image, "public_key": pool.public_key}))
        })
        .collect();
    let machines: BTreeMap<_, Value> = job
        .machines
        .iter()
        .map(|(name, machine)| (name, json!({"hostname": machine.node, "pool": machine.pool})))
        .collect();
    let variables = json!({"cluster_id": cluster, "region": job.region, "pools": pools, "machines": machines});
    let files = [
        ("main.tf", provider.module),
        ("variables.tf", include_str!("../modules/variables.tf")),
        ("terraform.tf.json", &format!("{settings:#}")),
        ("terraform.tfvars.json", &format!("{variables:#}")),
    ];
    files
        .into_iter()
        .try_for_each(|(name, text)| fs::write(folder.join(name), text).with_context(|| format!("cannot write {name}")))
}

pub fn environment(
    folder: &Path,
    job: &ProvisionJob,
    backend: &Backend,
    settings: &keelson_settings::Terraformer,
) -> Result<Vec<(&'static str, Secret)>> {
    let config_file = folder.join("tofurc");
    let config = match &settings.provider_mirror {
        Some(mirror) => {
            format!("provider_installation {{\n  filesystem_mirror {{\n    path = {}\n  }}\n}}\n", json!(mirror))
        }
        None => String::new(),
    };
    fs::write(&config_file, config).context("cannot write tofu's configuration")?;

    let inherited = INHERITED.into_iter().filter_map(|name| Some((name, Secret::new(std::env::var(name).ok()?))));
    let own = [
        ("HOME", Secret::new(folder.to_string_lossy())),
        ("TF_CLI_CONFIG_FILE", Secret::new(config_file.to_string_lossy())),
        ("TF_IN_AUTOMATION", Secret::new("1")),
        ("TF_INPUT", Secret::new("0")),
        ("CHECKPOINT_DISABLE", Secret::new("1")),
        ("AWS_EC2_METADATA_DISABLED", Secret::new("true")),
        ("TF_HTTP_ADDRESS", backend.url.clone()),
        ("TF_ENCRYPTION", encryption(&job.state_passphrase)),
    ];
    Ok(inherited.chain(own).collect())
}

/// The passphrase is 256 random bits, so the cheapest derivation that tofu allows loses nothing.
fn encryption(passphrase: &Secret) -> Secret {
    let enforced = json!({"method": "method.aes_gcm.keelson", "enforced": true});
    let config = json!({
        "key_provider": {"pbkdf2": {"keelson": {"passphrase": passphrase, "iterations": 200_000, "hash_function": "sha256"}}},
        "method": {"aes_gcm": {"keelson": {"keys": "${key_provider.pbkdf2.keelson}"}}},
        "state": enforced,
        "plan": enforced,
    });
    Secret::new(config.to_string())
}
