//! Where the clusters to adopt are found: behind a kubeconfig of their own, or in an installation of Claudie.

use std::{
    fs::File,
    io::Read,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, anyhow, ensure};
use clap::Args;
use keelson_model::Secret;
use kube::{
    Client, Config,
    config::{KubeConfigOptions, Kubeconfig},
};

use crate::management::kubeconfig_fault;

const DEADLINE: Duration = Duration::from_secs(60);
const LONGEST_KEY: u64 = 128 << 10;

#[derive(Args)]
pub struct FromCluster {
    /// An administrator's kubeconfig for the cluster to adopt, or with --claudie, for the cluster that runs Claudie
    #[arg(long, value_name = "KUBECONFIG")]
    pub from: PathBuf,
    /// That kubeconfig's context [default: its current one]
    #[arg(long, value_name = "CONTEXT")]
    pub from_context: Option<String>,
}

#[derive(Args)]
pub struct Source {
    #[command(flatten)]
    pub cluster: FromCluster,
    /// An SSH private key, without a passphrase, that every node's host accepts
    #[arg(long, value_name = "FILE", required_unless_present = "claudie")]
    pub ssh_key: Option<PathBuf>,
    /// Adopt the clusters of one of Claudie's InputManifests, with the keys that Claudie has
    #[arg(long, conflicts_with = "ssh_key")]
    pub claudie: bool,
    /// Where this machine reaches the bucket of Claudie's tofu states [default: Claudie's BUCKET_URL]
    #[arg(long, value_name = "URL", conflicts_with = "ssh_key")]
    pub bucket_url: Option<String>,
}

impl FromCluster {
    pub async fn client(&self) -> Result<Client> {
        let client = async { client_of(Kubeconfig::read_from(&self.from)?, self.from_context.clone()).await };
        client.await.map_err(|error| {
            let (path, cause) = (self.from.display(), kubeconfig_fault(&error));
            anyhow!("cannot use the kubeconfig {path} ({cause}); name an administrator's")
        })
    }

    pub fn kubectl(&self) -> String {
        let flags = [("--kubeconfig", self.from.to_str()), ("--context", self.from_context.as_deref())];
        format!("kubectl {}", for_shell(flags))
    }
}

impl Source {
    pub fn key(&self) -> Result<Secret> {
        let path = self
            .ssh_key
            .as_ref()
            .context("the cluster is not one of Claudie's; give --ssh-key in place of --claudie")?;
        read_key(path).with_context(|| format!("cannot read {}", path.display()))
    }

    /// As the user gave them.
    pub fn flags(&self) -> String {
        let flags = for_shell([
            ("--from", self.cluster.from.to_str()),
            ("--from-context", self.cluster.from_context.as_deref()),
            ("--ssh-key", self.ssh_key.as_deref().and_then(Path::to_str)),
            ("--bucket-url", self.bucket_url.as_deref()),
        ]);
        if self.claudie { format!("--claudie {flags}") } else { flags }
    }
}

fn for_shell<'a>(flags: impl IntoIterator<Item = (&'a str, Option<&'a str>)>) -> String {
    let given =
        flags.into_iter().filter_map(|(flag, value)| Some(format!("{flag} {}", shlex::try_quote(value?).ok()?)));
    Vec::from_iter(given).join(" ")
}

pub async fn client_of(kubeconfig: Kubeconfig, context: Option<String>) -> Result<Client> {
    let options = KubeConfigOptions { context, ..Default::default() };
    Ok(Config::from_custom_kubeconfig(kubeconfig, &options).await?.try_into()?)
}

fn read_key(path: &Path) -> Result<Secret> {
    let mut text = String::new();
    File::open(path)?.take(LONGEST_KEY).read_to_string(&mut text)?;
    ensure!(text.contains("PRIVATE KEY"), "it is no private key; name the file without .pub");
    Ok(Secret::new(text))
}

pub async fn ask<T>(verb: &str, request: impl Future<Output = kube::Result<T>>) -> Result<T> {
    let answer = tokio::time::timeout(DEADLINE, request).await.context("it does not answer");
    answer.and_then(|answer| answer.map_err(keelson_kube_access::explain)).with_context(|| format!("cannot {verb}"))
}
