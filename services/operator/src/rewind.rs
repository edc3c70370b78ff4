//! What the operator does about a management cluster whose etcd was restored from an earlier time.

use std::{
    fmt::Debug,
    task::{self, Poll, ready},
};

use anyhow::{Context, Result};
use futures::{
    StreamExt,
    stream::{self, BoxStream},
};
use kube::{Api, Resource, ResourceExt, api::DynamicObject, runtime::watcher};
use serde::de::DeserializeOwned;

/// For an object whose spec was in force once, and that has lost the edits that came after it.
pub const BEHIND: &str = "this object is older than the spec in force, as after a restore of the management cluster's \
                          etcd, so its spec is not applied again; apply the latest one, or make any edit to it";

/// The version of the manager's record, if the manager suspects that the submission came from a stale read.
pub fn version_to_reread_after<T>(answer: &Result<T, tonic::Status>) -> Option<String> {
    let doubt = answer.as_ref().err().filter(|status| status.code() == tonic::Code::Aborted)?;
    Some(doubt.message().to_owned())
}

pub async fn is_unchanged(api: &Api<DynamicObject>, object: &DynamicObject) -> Result<bool> {
    let latest = api.get_metadata_opt(&object.name_any()).await.context("cannot read the object again")?;
    Ok(latest
        .is_some_and(|latest| (latest.uid(), latest.resource_version()) == (object.uid(), object.resource_version())))
}

/// A watch that lists afresh after any failure, which every restore brings.
///
/// If it resumed instead, it would stay silent until etcd's revision was back where it had been.
pub fn watch<K>(api: Api<K>, config: watcher::Config) -> BoxStream<'static, watcher::Result<watcher::Event<K>>>
where
    K: Resource + Clone + DeserializeOwned + Debug + Send + 'static,
{
    let start = move || watcher(api.clone(), config.clone()).boxed();
    let mut events = start();
    let next = move |context: &mut task::Context<'_>| {
        let event = ready!(events.poll_next_unpin(context));
        if matches!(event, Some(Err(_))) {
            events = start();
        }
        Poll::Ready(event)
    };
    stream::poll_fn(next).boxed()
}
