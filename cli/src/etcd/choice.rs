//! Which cluster and which snapshot the user means. A deleted cluster's name may have gone to others since.

use anyhow::{Context, Result, bail};
use keelson_model::{Dated, holdings::SnapshotList, snapshot::Snapshot};

pub fn describe(list: &SnapshotList) -> String {
    match list.kept_until {
        Some(until) => format!("{} (deleted; kept until {until:.0})", list.owner.id),
        None => format!("{} (running)", list.owner.id),
    }
}

/// `lists` are those of the clusters that are called `wanted`.
pub fn only(mut lists: Vec<SnapshotList>, namespace: &str, wanted: &str) -> Result<SnapshotList> {
    if lists.len() > 1 {
        let all: Vec<String> = lists.iter().map(describe).collect();
        bail!("several clusters are called {wanted}; name one by its id: {}", all.join(", "));
    }
    lists.pop().with_context(|| {
        format!("namespace {namespace} has no snapshots of a cluster {wanted}; `keelson etcd list` shows what it has")
    })
}

/// Without a name, the newest.
pub fn snapshot<'a>(list: &'a SnapshotList, name: Option<&str>) -> Result<&'a Dated<Snapshot>> {
    let found = list.snapshots.iter().rfind(|known| name.is_none_or(|name| known.value.name == name));
    let wanted = name.map_or_else(|| "snapshot".to_owned(), |name| format!("snapshot {name}"));
    found.with_context(|| format!("there is no {wanted}; see `keelson etcd list {}`", list.owner.id))
}
