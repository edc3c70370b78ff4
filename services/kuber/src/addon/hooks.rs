//! The objects that a chart marks to run around an installation or an upgrade.

use anyhow::Result;
use keelson_model::Digest;
use kube::ResourceExt;

use super::{health::Failure, object::Object, objects::Objects};

const HOOK: &str = "helm.sh/hook";
/// Tells this release's run from that of an earlier one.
const RAN_FOR: &str = "keelson.io/release";

#[derive(Clone, Copy)]
pub enum Moment {
    Before,
    After,
}

pub fn is_hook(object: &Object) -> bool {
    object.annotation(HOOK).is_some()
}

fn lists(object: &Object, annotation: &str, word: &str) -> bool {
    object.annotation(annotation).is_some_and(|list| list.split(',').any(|listed| listed.trim() == word))
}

/// In the order of their weights.
pub fn due(objects: &[Object], moment: Moment, is_upgrade: bool) -> impl Iterator<Item = &Object> {
    let event = match (moment, is_upgrade) {
        (Moment::Before, false) => "pre-install",
        (Moment::Before, true) => "pre-upgrade",
        (Moment::After, false) => "post-install",
        (Moment::After, true) => "post-upgrade",
    };
    let mut due: Vec<&Object> = objects.iter().filter(|object| lists(object, HOOK, event)).collect();
    due.sort_by_key(|hook| {
        hook.annotation("helm.sh/hook-weight").and_then(|weight| weight.parse::<i64>().ok()).unwrap_or(0)
    });
    due.into_iter()
}

pub fn goes_after_success(hook: &Object) -> bool {
    lists(hook, "helm.sh/hook-delete-policy", "hook-succeeded")
}

pub async fn run(objects: &mut Objects<'_>, hook: &Object, release: &Digest) -> Result<()> {
    let (mut hook, release) = (hook.clone(), release.to_string());
    hook.mark("annotations", RAN_FOR, &release);
    let runs = hook.is("Job") || hook.is("Pod");
    if runs && objects.get(&hook).await?.is_some_and(|present| present.annotations().get(RAN_FOR) != Some(&release)) {
        objects.delete(&hook).await?;
    }
    objects.apply(&hook).await?;
    let outcome = objects.await_health(vec![&hook]).await;
    // So that the next attempt runs it again. Until then its logs can be read.
    if runs && outcome.as_ref().is_err_and(|error| error.is::<Failure>()) {
        hook.mark("annotations", RAN_FOR, "failed");
        objects.apply(&hook).await?;
    }
    outcome
}
