//! What the operator does about a management cluster whose etcd was restored from an earlier time.

use std::time::Duration;

use anyhow::{Context, Result};
use kube::{
    Api, ResourceExt,
    api::{DynamicObject, ListParams},
};
use tokio::time::{sleep, timeout};

const PERIOD: Duration = Duration::from_secs(10);

/// For an object whose spec was in force once, and that has lost the edits that came after it.
pub const BEHIND: &str = "this object is older than the spec in force, as after a restore of the management cluster's \
                          etcd, so its spec is not applied again; apply the latest one, or make any edit to it";

/// The version of its record, if the manager doubts that a submission is the latest.
pub fn doubted_version<T>(answer: &Result<T, tonic::Status>) -> Option<String> {
    let doubt = answer.as_ref().err().filter(|status| status.code() == tonic::Code::Aborted)?;
    Some(doubt.message().to_owned())
}

pub async fn is_unchanged(api: &Api<DynamicObject>, object: &DynamicObject) -> Result<bool> {
    let latest = api.get_metadata_opt(&object.name_any()).await.context("cannot read the object again")?;
    Ok(latest
        .is_some_and(|latest| (latest.uid(), latest.resource_version()) == (object.uid(), object.resource_version())))
}

/// Returns once etcd's revision has fallen. A watch then stays silent until the revision is back where it was.
pub async fn await_rewind(api: Api<DynamicObject>) {
    let mut highest = 0;
    loop {
        let listed = timeout(PERIOD, api.list_metadata(&ListParams::default().limit(1))).await;
        match listed.ok().and_then(|listed| listed.ok()?.metadata.resource_version?.parse::<u64>().ok()) {
            Some(revision) if revision < highest => return,
            Some(revision) => highest = revision,
            None => {}
        }
        sleep(PERIOD).await;
    }
}
