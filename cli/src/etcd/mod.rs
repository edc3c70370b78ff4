//! `keelson etcd`.

mod choice;
mod export;
mod list;

use std::time::Duration;

use anyhow::{Result, ensure};
use clap::{Args, Subcommand};
use keelson_model::holdings::{Inquiry, SnapshotList};

use crate::{
    access::ClusterName,
    management::Management,
    output::{self, Format},
    requests,
    transfer::{Operator, TIMEOUT, USUAL_NAMESPACE},
};

#[derive(Args)]
pub struct Options {
    #[command(subcommand)]
    command: Command,
    /// The namespace that Keelson runs in [default: the one that the manifests' status names, else claudie]
    #[arg(long, global = true, value_name = "NAMESPACE")]
    keelson_namespace: Option<String>,
}

#[derive(Subcommand)]
enum Command {
    /// Take a snapshot now, and print its name
    Snapshot(ClusterName),
    /// List the snapshots of a running or a deleted cluster, oldest first
    List {
        /// The cluster's name, its id, or MANIFEST/CLUSTER [default: all of the namespace]
        cluster: Option<String>,
        /// Print data instead of text
        #[arg(short, long, value_name = "FORMAT")]
        output: Option<Format>,
    },
    /// Put the cluster's objects back as they were in a snapshot. It needs no quorum
    Restore {
        #[command(flatten)]
        name: ClusterName,
        /// A name from `keelson etcd list`
        snapshot: String,
        /// Agree that every change since the snapshot is lost
        #[arg(long)]
        yes: bool,
    },
    /// Write a snapshot of a running or a deleted cluster to a file that etcd's own tools read
    Export(export::Options),
    /// Delete all snapshots of a cluster, and what is kept of a deleted cluster's keys
    Purge {
        #[command(flatten)]
        name: ClusterName,
        /// Agree that they cannot be brought back
        #[arg(long)]
        yes: bool,
    },
}

pub async fn run(management: &Management, options: &Options) -> Result<()> {
    let snapshots = Snapshots::open(management, options.keelson_namespace.clone()).await?;
    match &options.command {
        Command::Snapshot(name) => requests::snapshot(management, name).await,
        Command::List { cluster: Some(cluster), output } => snapshots.list(cluster, *output).await,
        Command::List { cluster: None, output } => snapshots.list_all(*output).await,
        Command::Restore { name, snapshot, yes } => {
            let list = snapshots.of(&name.cluster).await?;
            ensure!(
                list.kept_until.is_none(),
                "cluster {} is deleted, so there is nothing to restore into; use `keelson etcd export`",
                list.owner.id
            );
            requests::restore(management, name, choice::snapshot(&list, Some(snapshot))?, *yes).await
        }
        Command::Export(options) => export::run(&snapshots, options).await,
        Command::Purge { name, yes } => snapshots.purge(&name.cluster, *yes).await,
    }
}

/// The snapshots of one namespace's clusters.
struct Snapshots<'a> {
    management: &'a Management,
    operator: Operator,
}

impl<'a> Snapshots<'a> {
    async fn open(management: &'a Management, namespace: Option<String>) -> Result<Self> {
        // Deleted clusters need no manifest, and not even its CRD.
        let clusters = management.clusters().await.unwrap_or_default();
        let shown = clusters.into_iter().map(|(_, _, cluster)| cluster.output_namespace).find(|name| !name.is_empty());
        let namespace = namespace.or(shown).unwrap_or_else(|| USUAL_NAMESPACE.to_owned());
        let operator = Operator { client: management.client.clone(), namespace, flag: "--keelson-namespace" };
        Ok(Self { management, operator })
    }

    /// What the bucket has now, of the clusters that are called so.
    async fn in_bucket(&self, cluster: Option<&str>, time_limit: Duration) -> Result<Vec<SnapshotList>> {
        let (namespace, cluster) = (self.management.namespace.clone(), cluster.map(str::to_owned));
        self.operator.inquire(Inquiry::Snapshots { namespace, cluster }, time_limit).await
    }

    async fn purge(&self, cluster: &str, is_agreed: bool) -> Result<()> {
        let lists = self.in_bucket(Some(cluster), TIMEOUT).await?;
        let list = choice::only(lists, &self.management.namespace, cluster)?;
        let what = match list.kept_until {
            Some(_) => format!("every snapshot and the keys of the deleted cluster {}", list.owner.id),
            None => format!("every snapshot of the running cluster {}", list.owner.id),
        };
        ensure!(is_agreed, "this deletes {what} for good; add --yes");
        self.operator.inquire::<()>(Inquiry::Purge(list.owner), TIMEOUT).await?;
        output::print(format_args!("Deleted {what}."))
    }
}
