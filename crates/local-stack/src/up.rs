//! Brings a stack up, from any state.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;

use crate::{
    Cache, Credentials, SERVICES, Stack, compose::Project, docker, images, mongodb, prerequisites, settings::Settings,
    tools::KUBERNETES, wait_until_ready,
};

const SERVERS: [&str; 5] = ["nats", "mongodb", "minio", "etcd", "apiserver"];

#[derive(Debug, Clone)]
pub struct UpOptions {
    /// The `keelson` program that the services run.
    pub binary: PathBuf,
}

impl Stack {
    /// Returns once all six services are ready. Running it again keeps all state, and replaces only
    /// the containers that a new binary or an edited `.env` affects.
    pub async fn up(&self, options: UpOptions) -> Result<()> {
        let settings = Settings::in_folder(&self.folder)?;
        for name in &settings.ignored {
            eprintln!("Ignoring {name} in .env: the local stack sets it itself, or does not know it");
        }
        ensure!(options.binary.is_file(), "there is no keelson program at {}", options.binary.display());
        let host = prerequisites::check().await?;
        let cache = Cache::of_user()?;
        let _lock = cache.lock(self.project()).await?;
        self.refuse_data_without_secrets().await?;
        self.drop_outdated_nodes_network(settings.offline).await?;
        self.state.prepare()?;
        let credentials = self.credentials()?;

        let (_, servers_image, services_image, kubernetes) = tokio::try_join!(
            images::node(&cache),
            images::servers(&cache),
            images::services(&cache, &options.binary),
            KUBERNETES.install(&cache),
        )?;
        self.state.link_kubectl(&kubernetes.join("bin/kubectl"))?;
        let definitions = services_image.custom_resource_definitions().await?;
        if !self.is_running("apiserver").await? {
            self.state.api_port_is_free()?;
        }

        let project = Project {
            stack: self,
            host: &host,
            settings: &settings,
            credentials: &credentials,
            servers_image: &servers_image,
            services_image: &services_image.tag,
        };
        project.write()?;
        // The services would retry, but each failed attempt lengthens their next pause.
        eprintln!("Starting NATS, MongoDB, SeaweedFS and the management API server");
        project.start(&SERVERS).await?;
        tokio::try_join!(self.set_up_database(&credentials), self.set_up_api(definitions))?;

        eprintln!("Starting {}", SERVICES.join(", "));
        project.start(&[]).await?;
        services_image.drop_superseded(&cache).await?;
        try_join_all(SERVICES.map(|service| self.wait_for_service(service))).await?;
        self.register_webhook(&settings).await?;
        eprintln!("The stack {} is up", self.project());
        Ok(())
    }

    async fn set_up_database(&self, credentials: &Credentials) -> Result<()> {
        let container = self.container("mongodb").await?;
        wait_until_ready("mongodb", &container, || mongodb::ensure_user(&container, &credentials.mongodb)).await
    }

    async fn set_up_api(&self, definitions: Vec<u8>) -> Result<()> {
        let ready =
            || async { self.kubectl_with(["get", "--raw=/readyz", "--request-timeout=5s"]).text().await.map(drop) };
        wait_until_ready("apiserver", &self.container("apiserver").await?, ready).await?;

        // On the server's side, because a large schema does not fit into an annotation.
        let apply = || self.kubectl_with(["apply", "--server-side", "--force-conflicts", "--filename=-"]);
        let access = apply().input(include_str!("../../../docker/operator-access.yaml"));
        let established = self
            .kubectl_with(["wait", "--for=condition=Established", "--timeout=60s", "--filename=-"])
            .input(&*definitions);
        tokio::try_join!(async { access.text().await.context("cannot grant the operator its rights") }, async {
            apply().input(definitions).text().await.context("cannot install the CRDs")
        },)?;
        apply().input(self.state.authority_secret()?).text().await.context("cannot store the services' authority")?;
        established.text().await.context("the API server does not serve the CRDs").map(drop)
    }

    async fn register_webhook(&self, settings: &Settings) -> Result<()> {
        let webhook = include_str!("../../../docker/webhook.yaml")
            .replace("@CA_BUNDLE@", &self.state.ca_bundle()?)
            .replace("@URL@", &serde_json::to_string(&settings.webhook_url())?);
        let apply = self.kubectl_with(["apply", "--server-side", "--force-conflicts", "--filename=-"]);
        apply.input(webhook).text().await.context("cannot register the webhook").map(drop)
    }

    async fn wait_for_service(&self, service: &str) -> Result<()> {
        let container = self.container(service).await?;
        let probe =
            || async { docker::command(["exec", &container, "keelson", "probe", service]).text().await.map(drop) };
        wait_until_ready(service, &container, probe).await
    }
}
