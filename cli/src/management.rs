//! The management cluster, found as kubectl finds it. The user's own access is all that the CLI has.

use std::{
    fmt::Debug,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow, bail};
use clap::Args;
use k8s_openapi::{
    NamespaceResourceScope,
    api::core::v1::{ConfigMap, Secret},
};
pub use keelson_crds::calls::{Denied, call};
use keelson_crds::{
    outputs::Output,
    parts,
    report::ClusterReport,
    status::{ClusterStatus, Status},
};
use kube::{
    Api, Client, Config, Resource, ResourceExt,
    api::DynamicObject,
    config::{KubeConfigOptions, Kubeconfig, KubeconfigError},
};
use serde::de::DeserializeOwned;

const LOCAL_STACK: &str = ".keelson/kubeconfig";

#[derive(Args, Default)]
#[command(next_help_heading = "Management cluster")]
pub struct Connection {
    /// The kubeconfig to use [default: $KUBECONFIG, else this folder's local stack, else ~/.kube/config]
    #[arg(long, global = true, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context to use
    #[arg(long, global = true)]
    pub context: Option<String>,
    /// The namespace of the InputManifests [default: the context's]
    #[arg(short, long, global = true)]
    pub namespace: Option<String>,
}

pub struct Management {
    pub client: Client,
    pub namespace: String,
}

impl Connection {
    pub async fn open(&self) -> Result<Management> {
        let is_unset = std::env::var_os("KUBECONFIG").is_none_or(|paths| paths.is_empty());
        let local_stack =
            Some(Path::new(LOCAL_STACK)).filter(|path| is_unset && self.context.is_none() && path.exists());
        let options = KubeConfigOptions { context: self.context.clone(), ..Default::default() };
        let config = async {
            anyhow::Ok(match self.kubeconfig.as_deref().or(local_stack) {
                Some(path) => Config::from_custom_kubeconfig(Kubeconfig::read_from(path)?, &options).await?,
                None if self.context.is_some() => Config::from_kubeconfig(&options).await?,
                None => Config::infer().await?,
            })
        };
        let config = config.await.map_err(|error| {
            anyhow!(
                "cannot find the management cluster ({}); set KUBECONFIG, or run `keelson up`",
                kubeconfig_fault(&error)
            )
        })?;
        let namespace = self.namespace.clone().unwrap_or_else(|| config.default_namespace.clone());
        Ok(Management { client: Client::try_from(config)?, namespace })
    }
}

/// The parser's own message quotes the lines around a mistake, which may hold a key.
pub fn kubeconfig_fault(error: &anyhow::Error) -> String {
    match error.chain().find_map(|cause| cause.downcast_ref()) {
        Some(KubeconfigError::Parse(_)) => "the file is damaged, or is no kubeconfig".to_owned(),
        _ => error.root_cause().to_string(),
    }
}

impl Management {
    /// `None` means all namespaces.
    pub fn manifests(&self, namespace: Option<&str>) -> Api<DynamicObject> {
        keelson_crds::manifests(&self.client, namespace)
    }

    pub async fn list(&self, namespace: Option<&str>) -> Result<Vec<DynamicObject>> {
        Ok(call(self.manifests(namespace).list(&Default::default())).await.context("cannot list InputManifests")?.items)
    }

    /// Every cluster in the namespace, with the name of its manifest and its own.
    pub async fn clusters(&self) -> Result<Vec<(String, String, ClusterStatus)>> {
        let manifests = self.list(Some(&self.namespace)).await?;
        let clusters = |manifest: DynamicObject| {
            Status::of(&manifest).clusters.into_iter().map(move |(name, cluster)| (manifest.name_any(), name, cluster))
        };
        Ok(manifests.into_iter().flat_map(clusters).collect())
    }

    pub async fn cluster(&self, wanted: &str) -> Result<ClusterStatus> {
        Ok(self.locate(wanted).await?.1)
    }

    /// Finds a cluster by its name, by its id, or as `MANIFEST/CLUSTER`. Returns the name of its manifest too.
    pub async fn locate(&self, wanted: &str) -> Result<(String, ClusterStatus)> {
        let (wanted, all) = (wanted.to_lowercase(), self.clusters().await?);
        let names = |clusters: &[(String, String, ClusterStatus)]| {
            clusters.iter().map(|(manifest, name, _)| format!("{manifest}/{name}")).collect::<Vec<_>>().join(", ")
        };
        let is_wanted = |(manifest, name, cluster): &(String, String, ClusterStatus)| {
            [name, &cluster.id, &format!("{manifest}/{name}")].contains(&&wanted)
        };
        let (mut found, others): (Vec<_>, Vec<_>) = all.into_iter().partition(is_wanted);
        match found.len() {
            1 => {
                let (manifest, _, cluster) = found.remove(0);
                Ok((manifest, cluster))
            }
            0 if others.is_empty() => bail!("namespace {} has no cluster; choose another with -n", self.namespace),
            0 => bail!("namespace {} has no cluster {wanted}; it has {}", self.namespace, names(&others)),
            _ => bail!("several clusters are called {wanted}; name one of {}", names(&found)),
        }
    }

    /// The text of each part.
    pub async fn secret(&self, cluster: &ClusterStatus, output: Output) -> Result<Vec<keelson_model::Secret>> {
        let text = |part: Secret| {
            let content = part.data.and_then(|mut data| data.remove(output.key())).unwrap_or_default();
            Ok(keelson_model::Secret::new(String::from_utf8(content.0)?))
        };
        self.output(cluster, output).await?.into_iter().map(text).collect()
    }

    pub async fn report(&self, cluster: &ClusterStatus) -> Result<ClusterReport> {
        let parts = self.output::<ConfigMap>(cluster, Output::Report).await;
        ClusterReport::unpack(&parts.map_err(if_denied("ask for the Role keelson-reports there"))?)
    }

    async fn output<K>(&self, cluster: &ClusterStatus, output: Output) -> Result<Vec<K>>
    where
        K: Resource<Scope = NamespaceResourceScope, DynamicType = ()> + Clone + Debug + DeserializeOwned,
    {
        let namespace = &cluster.output_namespace;
        let get = async |name: String| {
            let object = format!("{} {namespace}/{name}", K::kind(&()));
            let found = call(Api::<K>::namespaced(self.client.clone(), namespace).get_opt(&name))
                .await
                .with_context(|| format!("cannot read {object}"))?;
            found.with_context(|| {
                format!("{object} does not exist while the cluster is being founded or destroyed; see `keelson status`")
            })
        };
        let first = get(output.name(&cluster.id.as_str().into())).await?;
        let further = futures::future::try_join_all(parts::further(first.meta()).map(&get)).await?;
        Ok([first].into_iter().chain(further).collect())
    }
}

/// Adds the remedy to an error that RBAC has caused.
pub fn if_denied(remedy: &str) -> impl FnOnce(anyhow::Error) -> anyhow::Error {
    move |error| if error.is::<Denied>() { anyhow!("{error:#}; {remedy}") } else { error }
}
