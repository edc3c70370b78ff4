//! Server-side apply, with the results that Flux's kustomize-controller gives.

mod examine;
mod health;
mod ignore;
mod normalise;
mod ownership;
mod policy;
mod prune;
mod waiting;

use std::collections::BTreeSet;

use anyhow::{Context, Result, anyhow};
use keelson_model::job::AddonJob;
use kube::api::{Patch, PatchParams};
use tokio::sync::OnceCell;

pub use self::{
    examine::Verdict,
    health::{Health, of as health_of},
    normalise::{cleans_itself_up, normalise},
    ownership::Additions,
    policy::is_kept,
};
use super::{
    cluster::Cluster,
    marks::OWNER,
    object::{Identity, Object},
};
use crate::explain;

/// In whose name objects are applied, and what becomes of the fields that people add with kubectl.
#[derive(Clone, Copy)]
pub struct Style {
    pub manager: &'static str,
    pub additions: Additions,
}

impl Style {
    /// Under Helm's name, so that its next upgrade can drop a field that Keelson has put back.
    pub const HELM: Self = Self { manager: "helm", additions: Additions::Keep };
}

pub struct Applier<'a> {
    cluster: &'a Cluster<'a>,
    job: &'a AddonJob,
    style: Style,
    /// The Jobs that were seen to succeed.
    finished: &'a BTreeSet<Identity>,
    autoscaled: OnceCell<BTreeSet<Identity>>,
}

pub struct Change<'a> {
    pub object: &'a Object,
    sent: Object,
    verdict: Verdict,
}

impl<'a> Applier<'a> {
    pub fn new(cluster: &'a Cluster<'a>, job: &'a AddonJob, style: Style, finished: &'a BTreeSet<Identity>) -> Self {
        Self { cluster, job, style, finished, autoscaled: OnceCell::new() }
    }

    fn options(&self) -> PatchParams {
        PatchParams::apply(self.style.manager).force().validation_strict()
    }

    pub async fn owns(&self, object: &Object) -> Result<bool> {
        let live = self.cluster.get(object).await?;
        Ok(live.is_some_and(|live| live.label_value(OWNER) == Some(self.job.name.as_str())))
    }

    /// Tries each object with a dry run, and fails if one cannot work. They are in the order of their ranks.
    pub async fn plan<'o>(&self, objects: &'o [Object]) -> Result<Vec<Change<'o>>> {
        let (mut changes, mut changed_definitions) = (Vec::new(), Vec::<&Object>::new());
        for object in objects {
            let (sent, mut verdict) = self.examine(object).await?;
            if changed_definitions.iter().any(|definition| definition.defines(object)) {
                verdict = Verdict::Doubtful;
            }
            let change = Change { object, sent, verdict }.unless_refused()?;
            if !matches!(change.verdict, Verdict::InStep) {
                changed_definitions.extend(object.is_definition().then_some(object));
                changes.push(change);
            }
        }
        Ok(changes)
    }

    /// Namespaces and definitions go first. What could not be judged without them is judged before any more is applied.
    pub async fn carry_out(&self, changes: Vec<Change<'_>>) -> Result<()> {
        let (first, rest): (Vec<_>, Vec<_>) =
            changes.into_iter().partition(|change| change.object.is_definition() || change.object.is("", "Namespace"));
        for change in &first {
            self.commit(change).await?;
        }
        self.cluster.make_namespace().await?;
        self.await_established(first.iter().map(|change| change.object).filter(|one| one.is_definition())).await?;
        let mut judged = Vec::new();
        for mut change in rest {
            if matches!(change.verdict, Verdict::Doubtful) {
                (change.sent, change.verdict) = self.examine_once_served(change.object).await?;
            }
            judged.push(change.unless_refused()?);
        }
        for change in &judged {
            self.commit(change).await?;
        }
        Ok(())
    }

    async fn commit(&self, Change { object, sent, verdict }: &Change<'_>) -> Result<()> {
        match verdict {
            Verdict::InStep => return Ok(()),
            Verdict::Recreate(live) => self.delete_and_wait(live).await?,
            _ => {}
        }
        let place = self.cluster.place(object).await?.ok_or_else(|| unserved(object))?;
        let applied = place.api.patch(object.name(), &self.options(), &Patch::Apply(&sent.0)).await;
        applied.map(drop).map_err(explain).with_context(|| format!("cannot apply {object}"))
    }
}

impl Change<'_> {
    fn unless_refused(self) -> Result<Self> {
        self.verdict.refusal(self.object).map_or(Ok(self), Err)
    }
}

impl Verdict {
    pub fn refusal(&self, object: &Object) -> Option<anyhow::Error> {
        match self {
            Self::Unserved => Some(unserved(object)),
            Self::Invalid(cause) | Self::Immutable(cause) => Some(anyhow!("cannot apply {object}: {cause}")),
            _ => None,
        }
    }
}

fn unserved(object: &Object) -> anyhow::Error {
    let kind = object.kind();
    anyhow!(
        "the cluster has no kind {} in {}; add its definition, or name what brings it in dependsOn",
        kind.name,
        kind.api_version
    )
}
