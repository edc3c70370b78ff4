//! The providers that have a module: one entry here, and one folder in `modules`.

use anyhow::{Context, Result, ensure};
use keelson_manifest::ProviderType;
use keelson_model::{Secret, job::ProvisionJob};

pub struct Provider {
    pub kind: ProviderType,
    /// The tofu provider's local name, source and version.
    pub plugin: (&'static str, &'static str, &'static str),
    pub module: &'static str,
    /// The variable that carries each key of the provider's Secret.
    credentials: &'static [(&'static str, &'static str)],
}

const PROVIDERS: [Provider; 1] = [Provider {
    kind: ProviderType::Docker,
    plugin: ("docker", "kreuzwerker/docker", keelson_versions::TOFU_PROVIDER_DOCKER),
    module: include_str!("../modules/docker/main.tf"),
    credentials: &[("host", "DOCKER_HOST"), ("network", "TF_VAR_network")],
}];

impl Provider {
    pub fn find(kind: ProviderType, settings: &keelson_settings::Terraformer) -> Result<&'static Self> {
        ensure!(
            kind != ProviderType::Docker || settings.docker_provider,
            "the docker provider is off, since it hands out the Docker socket; set KEELSON_DOCKER_PROVIDER=true for terraformer"
        );
        let provider = PROVIDERS.iter().find(|provider| provider.kind == kind);
        provider.with_context(|| {
            format!("this release of Keelson cannot make machines on {kind}; use static pools or the docker provider")
        })
    }

    /// Later entries win.
    pub fn environment(
        &self,
        job: &ProvisionJob,
        settings: &keelson_settings::Terraformer,
    ) -> Vec<(&'static str, Secret)> {
        let default =
            (self.kind == ProviderType::Docker).then(|| ("TF_VAR_network", Secret::new(&*settings.docker_network)));
        let credentials =
            self.credentials.iter().filter_map(|(key, variable)| Some((*variable, job.credentials.get(*key)?.clone())));
        default.into_iter().chain(credentials).collect()
    }
}
