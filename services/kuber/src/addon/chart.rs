//! Fetches and renders a chart with real helm.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use keelson_artifacts::{Location, Logins};
use keelson_manifest::ChartSource;
use keelson_model::{Secret, job::AddonJob};
use keelson_settings::Downloads;
use keelson_worker::Task;
use kube::Client;
use serde_json::json;
use sha2::{Digest, Sha256};
use tokio::process::Command;

use super::{
    object::Object,
    render::{command, run},
};
use crate::explain;

pub struct Helm<'a> {
    pub task: &'a Task,
    pub job: &'a AddonJob,
    pub home: &'a Path,
    pub downloads: &'a Downloads,
    pub ca_file: Option<&'a Path>,
}

impl Helm<'_> {
    fn command(&self) -> Command {
        let mut helm = command("helm", self.home);
        helm.env("HELM_REPOSITORY_CONFIG", "repositories.yaml")
            .env("HELM_REGISTRY_CONFIG", self.home.join("registries.json"));
        helm.env("HELM_REPOSITORY_CACHE", self.home.join("indexes"));
        helm
    }

    /// A Bundle's own login is for the repository that it names, and never goes to a mirror.
    fn login(&self, host: &str, is_mirrored: bool) -> Result<Option<(Secret, Secret)>> {
        let logins = Logins::read(self.downloads.docker_config.as_deref())?;
        logins.secrets().for_each(|secret| self.task.keep_secret(&secret));
        let own = self.job.login.clone().filter(|_| !is_mirrored);
        Ok(own.map(|login| (login.username, login.token)).or_else(|| logins.of(host)))
    }

    /// Returns the chart's archive.
    pub async fn pull(&self, chart: &ChartSource) -> Result<PathBuf> {
        let (url, is_plain) = self.downloads.overrides.repository(&chart.repository);
        let host_of = |url: &str| Location::parse(url.trim_start_matches("oci://")).map(|place| place.host);
        let host = host_of(&url).context("the repository's URL names no host")?;
        let login = self.login(&host, host_of(&chart.repository).as_ref() != Some(&host))?;
        let (authorities, folder) = (keelson_worker::authorities(self.ca_file, self.home)?, self.home.join("pulled"));
        fs::create_dir(&folder)?;
        let helm = || {
            let mut helm = self.command();
            helm.env("SSL_CERT_FILE", &authorities);
            helm
        };
        let mut pull = helm();
        pull.args(["pull", "--version", &chart.version, "--destination"]).arg(&folder);
        let is_registry = url.starts_with("oci://");
        let fetch = async {
            if is_registry {
                let encode = |(user, password): &(Secret, Secret)| {
                    BASE64_STANDARD.encode(format!("{}:{}", user.expose(), password.expose()))
                };
                let auths = login.as_ref().map_or(json!({}), |login| json!({&host: {"auth": encode(login)}}));
                fs::write(self.home.join("registries.json"), json!({"auths": auths}).to_string())?;
                pull.args(is_plain.then_some("--plain-http")).arg(format!("{url}/{}", chart.name));
            } else {
                let (username, password) = login.clone().unzip();
                let entry = json!({"name": "source", "url": url, "username": username, "password": password});
                fs::write(self.home.join("repositories.yaml"), json!({"repositories": [entry]}).to_string())?;
                let updated = self.task.run_program(helm().args(["repo", "update"]), super::render::DEADLINES).await?;
                // The cause is among the progress that it prints.
                let printed = String::from_utf8_lossy(&updated.stdout);
                ensure!(updated.status.success(), "{}", printed.lines().nth(2).unwrap_or("helm did not finish").trim());
                pull.arg(format!("source/{}", chart.name));
            }
            run(self.task, &mut pull).await
        };
        fetch.await.with_context(|| format!("cannot fetch chart {} {} of {url}", chart.name, chart.version))?;
        let archive = fs::read_dir(&folder)?.next().context("helm pulled no chart")??.path();
        // A registry's content is addressed by its digest, but helm does not compare a file with the index.
        if !is_registry {
            let index = fs::read_to_string(self.home.join("indexes/source-index.yaml"))?;
            ensure!(
                index.contains(&hex::encode(Sha256::digest(fs::read(&archive)?))),
                "chart {} {} does not have the digest in the index of {url}; mend the repository",
                chart.name,
                chart.version
            );
        }
        Ok(archive)
    }

    pub async fn template(&self, client: &Client, chart: &Path, is_upgrade: bool) -> Result<Vec<Object>> {
        let content = &self.job.addon.content;
        fs::write(self.home.join("values.json"), json!(content.values).to_string())?;
        let mut helm = self.command();
        helm.args(["template", self.job.name.as_str()]).arg(chart).args(["--namespace", &content.namespace]);
        helm.args(["--values=values.json", "--include-crds", "--skip-tests"])
            .args(is_upgrade.then_some("--is-upgrade"));
        helm.args(["--kube-version", &client.apiserver_version().await.map_err(explain)?.git_version]);
        helm.args(api_versions(client).await?.iter().map(|version| format!("--api-versions={version}")));
        Object::parse_all(&run(self.task, &mut helm).await?).context("the output of helm")
    }
}

/// As charts ask for them: each group's versions, and each of those with each kind.
async fn api_versions(client: &Client) -> Result<Vec<String>> {
    let mut served = Vec::new();
    for group in client.list_api_groups_aggregated().await.map_err(explain)?.items {
        let name = group.metadata.and_then(|metadata| metadata.name).unwrap_or_default();
        for version in group.versions {
            let prefix = format!("{name}/{}", version.version.unwrap_or_default());
            let kinds = version.resources.into_iter().filter_map(|resource| resource.response_kind?.kind);
            served.extend(kinds.map(|kind| format!("{prefix}/{kind}")));
            served.push(prefix);
        }
    }
    Ok(served)
}
