//! One folder's stack: its names, the ways into it, and its removal.

use std::{
    ffi::OsStr,
    net::SocketAddr,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use secrecy::SecretString;

use crate::{
    Cache, Credentials, NETWORK_LABEL, Process, digest,
    docker::{self, Kind},
    handed_files, prerequisites,
    state::{self, State},
};

/// Keelson's services and their backing servers in Docker Compose. Each folder has its own.
#[derive(Debug, Clone)]
pub struct Stack {
    pub(crate) folder: PathBuf,
    pub(crate) state: State,
    project: String,
}

impl Stack {
    /// Starts and writes nothing.
    pub fn in_folder(folder: &Path) -> Result<Self> {
        let folder = folder.canonicalize().with_context(|| format!("cannot open the folder {}", folder.display()))?;
        let project = format!("keelson-{}", digest::of_parts([folder.as_os_str().as_encoded_bytes()]));
        Ok(Self { state: State::beside(&folder), folder, project })
    }

    /// The Compose project's name.
    pub fn project(&self) -> &str {
        &self.project
    }

    /// The Docker network of the node containers.
    pub fn nodes_network(&self) -> String {
        format!("{}-nodes", self.project)
    }

    /// The administrator's kubeconfig for the management cluster.
    pub fn kubeconfig(&self) -> PathBuf {
        self.state.path(state::KUBECONFIG)
    }

    pub fn kubectl(&self) -> PathBuf {
        self.state.path(state::KUBECTL)
    }

    /// kubectl, aimed at the management cluster.
    pub fn kubectl_with(&self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Process {
        // Not KUBECONFIG, which is a list and would split a path at a colon.
        let mut kubeconfig = OsStr::new("--kubeconfig=").to_owned();
        kubeconfig.push(self.kubeconfig());
        let kubectl = Process::new(self.kubectl()).env("KUBECACHEDIR", self.state.path(state::KUBECTL_CACHE));
        kubectl.env("KUBERC", "off").arg(kubeconfig).args(arguments)
    }

    pub fn credentials(&self) -> Result<Credentials> {
        self.state.credentials()
    }

    /// The id of a Compose service's container, running or not.
    pub async fn container(&self, service: &str) -> Result<String> {
        self.containers(service).await?.into_iter().next().with_context(|| {
            format!("the stack in {} has no container for {service}; run `keelson up`", self.folder.display())
        })
    }

    pub async fn containers(&self, service: &str) -> Result<Vec<String>> {
        docker::find(Kind::Container, &[&self.label(), &service_label(service)]).await
    }

    /// Compose, on the project as `up` has written it.
    pub async fn compose(&self) -> Result<Process> {
        let compose = prerequisites::check().await?.compose.process().current_dir(self.state.folder());
        Ok(compose.args(["--file", state::COMPOSE_FILE, "--file", state::COMPOSE_OVERRIDE]))
    }

    /// Where a service's port is on the host. Only the API server's survives a restart.
    pub async fn published(&self, service: &str, port: u16) -> Result<SocketAddr> {
        let address = docker::published(&self.container(service).await?, port).await;
        address.with_context(|| format!("{service} does not publish port {port}"))
    }

    /// The names of the containers that are nodes, running or not, sorted.
    pub async fn node_containers(&self) -> Result<Vec<String>> {
        let filter = format!("--filter=label={}", self.nodes_label());
        let names = Kind::Container.list().args(["--format={{.Names}}", &filter]).text().await?;
        let mut names: Vec<String> = names.lines().map(str::to_owned).collect();
        names.sort();
        Ok(names)
    }

    /// MongoDB's, from this machine.
    pub async fn database_url(&self) -> Result<SecretString> {
        Ok(self.credentials()?.database_url(self.published("mongodb", 27017).await?))
    }

    /// Whether any of its servers has a volume.
    pub async fn has_data(&self) -> Result<bool> {
        prerequisites::engine().await?;
        Ok(!docker::find(Kind::Volume, &[&self.label()]).await?.is_empty())
    }

    /// Removes the stack with its nodes and all their data. It goes by labels, so it needs no state.
    pub async fn down(&self) -> Result<()> {
        prerequisites::engine().await?;
        let _lock = Cache::of_user()?.lock(&self.project).await?;
        eprintln!("Removing the stack {}", self.project);
        // The services go first, or terraformer could make nodes anew.
        docker::remove_labelled(Kind::Container, &self.label()).await?;
        docker::remove_labelled(Kind::Container, &self.nodes_label()).await?;
        docker::remove_labelled(Kind::Volume, &self.label()).await?;
        docker::remove_labelled(Kind::Network, &self.label()).await?;
        handed_files::remove(&self.state)?;
        self.state.remove()
    }

    /// New passwords would lock the services out of the data that is there.
    pub(crate) async fn refuse_data_without_secrets(&self) -> Result<()> {
        ensure!(
            self.state.has_secrets() || !self.has_data().await?,
            "the stack {} has data, but its keys are gone from {}; restore that folder, or start afresh with \
             `keelson down --abandon`",
            self.project,
            self.state.folder().display()
        );
        Ok(())
    }

    /// Docker cannot change whether a network is internal, so the network has to be made anew.
    pub(crate) async fn drop_outdated_nodes_network(&self, offline: bool) -> Result<()> {
        let network = self.nodes_network();
        let listing = Kind::Network.list().args([&format!("--filter=name={network}"), "--format={{.Internal}}"]);
        if listing.text().await? != (!offline).to_string() {
            return Ok(());
        }
        ensure!(
            docker::find(Kind::Container, &[&self.nodes_label()]).await?.is_empty(),
            "KEELSON_NODES_OFFLINE cannot change while nodes are on the network {network}; change it back, or delete \
             the clusters first"
        );
        docker::remove_labelled(Kind::Container, &self.label()).await?;
        docker::remove_labelled(Kind::Network, &self.label()).await
    }

    pub(crate) async fn is_running(&self, service: &str) -> Result<bool> {
        let filters = [self.label(), service_label(service)].map(|label| format!("--filter=label={label}"));
        Ok(!docker::command(["container", "ls", "--quiet"]).args(filters).text().await?.is_empty())
    }

    /// Of the stack's own containers, volumes and networks.
    pub fn label(&self) -> String {
        format!("com.docker.compose.project={}", self.project)
    }

    fn nodes_label(&self) -> String {
        format!("{NETWORK_LABEL}={}", self.nodes_network())
    }
}

fn service_label(service: &str) -> String {
    format!("com.docker.compose.service={service}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_project_follows_the_folder_however_it_is_spelled() {
        let parent = tempfile::tempdir().unwrap();
        std::fs::create_dir(parent.path().join("a")).unwrap();
        std::os::unix::fs::symlink("a", parent.path().join("link")).unwrap();
        let project = |name| Stack::in_folder(&parent.path().join(name)).unwrap().project;
        assert_eq!(project("a"), project("link"));
        assert_eq!(project("a"), project("a/../a/"));
        assert_ne!(project("a"), project("."));
    }
}
