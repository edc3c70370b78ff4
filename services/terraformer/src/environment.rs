//! The variables and configuration with which tofu runs.

use std::{ffi::OsString, fs, path::Path};

use anyhow::{Context, Result};
use keelson_model::{Secret, infrastructure::BUNDLED_PROVIDERS};
use keelson_settings::{Mirror, Terraformer};
use serde_json::json;

/// With the proxy's, all that tofu inherits. The service's own credentials stay behind.
const INHERITED: [&str; 3] = ["TMPDIR", "SSL_CERT_FILE", "SSL_CERT_DIR"];

pub fn prepare(folder: &Path, passphrase: &Secret, settings: &Terraformer) -> Result<Vec<(&'static str, OsString)>> {
    let config_file = folder.join(".tofurc");
    fs::write(&config_file, configuration(settings)?).context("cannot write tofu's configuration")?;
    let inherited = INHERITED.into_iter().filter_map(|name| Some((name, std::env::var_os(name)?)));
    let own = [
        ("HOME", folder.into()),
        ("TF_CLI_CONFIG_FILE", config_file.into()),
        ("TF_IN_AUTOMATION", "1".into()),
        ("TF_INPUT", "0".into()),
        ("CHECKPOINT_DISABLE", "1".into()),
        ("AWS_EC2_METADATA_DISABLED", "true".into()),
        ("TF_ENCRYPTION", encryption(passphrase).into()),
    ];
    Ok(keelson_worker::network_environment().chain(inherited).chain(own).collect())
}

fn configuration(settings: &Terraformer) -> Result<String> {
    let bundled = json!(Path::new(BUNDLED_PROVIDERS).is_dir().then_some("kreuzwerker/docker").as_slice());
    let source = match &settings.provider_mirror {
        Some(Mirror::Folder(path)) => format!("filesystem_mirror {{\n    path = {}", json!(path)),
        Some(Mirror::Server(url)) => format!("network_mirror {{\n    url = {}", json!(url)),
        None => "direct {".to_owned(),
    };
    let mut methods = format!("  {source}\n    exclude = {bundled}\n  }}\n");
    if bundled != json!([]) {
        methods += &format!(
            "  filesystem_mirror {{\n    path = {}\n    include = {bundled}\n  }}\n",
            json!(BUNDLED_PROVIDERS)
        );
    }
    let mut config = format!("provider_installation {{\n{methods}}}\n");
    // tofu links to the providers of a folder, so they need no cache.
    if !matches!(settings.provider_mirror, Some(Mirror::Folder(_))) {
        let cache = &settings.plugin_cache;
        fs::create_dir_all(cache)
            .with_context(|| format!("cannot make {}; set KEELSON_TOFU_CACHE", cache.display()))?;
        config += &format!("plugin_cache_dir = {}\n", json!(cache));
        // No run has a lock file, and without this tofu would download a cached provider again to check it.
        config += "plugin_cache_may_break_dependency_lock_file = true\n";
    }
    Ok(config)
}

/// The passphrase is 256 random bits, so the cheapest derivation that tofu allows loses nothing.
fn encryption(passphrase: &Secret) -> String {
    let enforced = json!({"method": "method.aes_gcm.keelson", "enforced": true});
    let config = json!({
        "key_provider": {"pbkdf2": {"keelson": {"passphrase": passphrase, "iterations": 200_000, "hash_function": "sha256"}}},
        "method": {"aes_gcm": {"keelson": {"keys": "${key_provider.pbkdf2.keelson}"}}},
        "state": enforced,
        "plan": enforced,
    });
    config.to_string()
}
