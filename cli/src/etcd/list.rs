//! `keelson etcd list`.

use std::time::Duration;

use anyhow::Result;
use keelson_model::{
    holdings::{Owner, SnapshotList},
    names::ManifestKey,
};
use serde_json::{Value, json};

use super::{Snapshots, choice};
use crate::{
    output::{self, Format},
    requests,
    transfer::{Forbidden, TIMEOUT},
};

/// The report stands in after this.
const SHORT_TIMEOUT: Duration = Duration::from_secs(20);

impl Snapshots<'_> {
    /// Those of the running cluster of that name, or else of the deleted one.
    ///
    /// A user who may not ask the operator gets the report's list, which the manager checks every minute.
    pub(super) async fn of(&self, wanted: &str) -> Result<SnapshotList> {
        let namespace = &self.management.namespace;
        let (manifest, cluster) = match self.management.locate(wanted).await {
            Ok(running) => running,
            Err(not_running) => {
                return match self.in_bucket(Some(wanted), TIMEOUT).await {
                    Ok(lists) if lists.is_empty() => Err(not_running),
                    Ok(lists) => choice::only(lists, namespace, wanted),
                    Err(error) => Err(error.context(format!("{not_running:#}; nor can deleted ones be listed"))),
                };
            }
        };
        let report = requests::report_with_etcd(self.management, &cluster).await?;
        let manifest = ManifestKey { namespace: namespace.clone(), name: manifest };
        let owner = Owner { manifest, id: cluster.id.as_str().into() };
        let mut running = SnapshotList { owner, kept_until: None, snapshots: report.inventory.snapshots };
        match self.in_bucket(Some(wanted), SHORT_TIMEOUT).await {
            Ok(lists) => {
                for list in lists {
                    if list.owner == running.owner {
                        running = list;
                    } else {
                        eprintln!("There is also {}.", choice::describe(&list));
                    }
                }
            }
            Err(error) if error.is::<Forbidden>() => {}
            Err(error) => eprintln!("The snapshots are as Keelson last saw them: {error:#}"),
        }
        Ok(running)
    }

    pub(super) async fn list(&self, cluster: &str, format: Option<Format>) -> Result<()> {
        let list = self.of(cluster).await?;
        if let Some(format) = format {
            return format.print(&as_data(&list));
        }
        if list.kept_until.is_some() {
            eprintln!("Of {}:", choice::describe(&list));
        } else if list.snapshots.is_empty() {
            eprintln!("The cluster has no snapshot; `keelson etcd snapshot` takes one.");
        }
        print_snapshots(&list, "")
    }

    pub(super) async fn list_all(&self, format: Option<Format>) -> Result<()> {
        let lists = self.in_bucket(None, TIMEOUT).await?;
        if let Some(format) = format {
            return format.print(&json!({"clusters": Vec::from_iter(lists.iter().map(as_data))}));
        }
        if lists.is_empty() {
            eprintln!("Namespace {} has no snapshots; choose another with -n.", self.management.namespace);
        }
        for list in &lists {
            output::print(format_args!("Manifest {}, cluster {}", list.owner.manifest.name, choice::describe(list)))?;
            print_snapshots(list, "  ")?;
        }
        Ok(())
    }
}

fn as_data(SnapshotList { owner, kept_until, snapshots }: &SnapshotList) -> Value {
    let snapshots = snapshots.iter().map(|snapshot| {
        let one = &snapshot.value;
        json!({"name": one.name, "takenAt": snapshot.at, "version": one.version, "bytes": one.bytes})
    });
    json!({"id": owner.id, "manifest": owner.manifest.name, "keptUntil": kept_until, "snapshots": Vec::from_iter(snapshots)})
}

fn print_snapshots(list: &SnapshotList, indent: &str) -> Result<()> {
    list.snapshots.iter().try_for_each(|snapshot| {
        let (one, at) = (&snapshot.value, snapshot.at);
        output::print(format_args!("{indent}{}  {at:.0}  {}  {} KiB", one.name, one.version, one.bytes.div_ceil(1024)))
    })
}
