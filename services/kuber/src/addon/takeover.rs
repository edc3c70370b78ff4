//! Takes over what a release of the first format applied, and changes no more of an object than its labels,
//! annotations and field owners.

use anyhow::Result;
use keelson_model::{Digest, addon::Source, job::AddonJob};
use serde_json::json;

use super::{
    Work,
    apply::{Additions, Applier, Style, cleans_itself_up},
    helm::{Draft, History, Outcome},
    marks::{COMMIT, mark_as_helms},
    object::Object,
    release::{FirstFormat, Installed, Installer, Stage},
    source::{Chart, Fetched},
};
use crate::MANAGER;

impl Work<'_> {
    pub(super) async fn open_release(&mut self) -> Result<()> {
        self.release = self.store.load().await?.unwrap_or_default();
        if matches!(self.release.installer, Installer::Unknown(_)) && self.job.is_deployed {
            let jobs = self.release.objects.iter().filter(|object| cleans_itself_up(object));
            self.release.finished.extend(jobs.map(Object::identity));
        }
        self.try_to_take_over().await;
        Ok(())
    }

    /// From the source as it was applied, so that only a change since then upgrades a chart. While that source is away,
    /// drift is mended all the same.
    async fn try_to_take_over(&mut self) {
        let Some(job) = self.job_as_applied() else { return };
        let taken = async {
            let _turn = self.means.turns.take(self.task, &job, true).await?;
            let fetched = self.means.sources.fetch(self.task, &job).await?;
            self.take_over(&fetched, &job.addon.content.digest()).await
        };
        if let Err(error) = taken.await {
            let cause = self.task.scrubbed(&format!("{error:#}"));
            tracing::warn!("cannot take over what an earlier release of Keelson applied, and will try again: {cause}");
        }
    }

    /// `None` if more than the commit has changed since, or if there is nothing to take over.
    fn job_as_applied(&self) -> Option<AddonJob> {
        let Installer::Unknown(first) = &self.release.installer else { return None };
        let (mut job, applied) = (self.job.clone(), self.release.objects.iter().find_map(|one| one.annotation(COMMIT)));
        if let (Source::Git { commit, .. }, Some(applied)) = (&mut job.addon.content.source, applied) {
            applied.clone_into(commit);
        }
        (job.addon.content.digest() == first.digest).then_some(job)
    }

    /// `content` is the digest of what was fetched.
    pub(super) async fn take_over(&mut self, fetched: &Fetched, content: &Digest) -> Result<()> {
        let Installer::Unknown(first) = self.release.installer.clone() else { return Ok(()) };
        match fetched {
            Fetched::Objects(_) => {
                // The earlier release left alone what people had added with kubectl, and pods may depend on it.
                let style = Style { manager: MANAGER, additions: Additions::Disown };
                self.settle_owners(style).await?;
                self.release.applied.take_if(|applied| applied != content);
                self.release.installer = Installer::Keelson { namespace: self.job.addon.content.namespace.clone() };
            }
            Fetched::Chart(chart) => self.hand_to_helm(&first, chart, first.digest == *content).await?,
        }
        self.save().await
    }

    async fn settle_owners(&self, style: Style) -> Result<()> {
        let applier = Applier::new(&self.cluster, self.job, style, &self.release.finished);
        for object in self.release.objects.iter().chain(&self.release.hooks) {
            applier.settle_owners(object).await?;
        }
        Ok(())
    }

    /// Writes the records that Helm would have, had it done what Keelson did.
    async fn hand_to_helm(&mut self, first: &FirstFormat, chart: &Chart, is_same: bool) -> Result<()> {
        let (namespace, mut objects) = (&self.job.addon.content.namespace, self.release.objects.clone());
        for object in &mut objects {
            let mut marks =
                Object(json!({"apiVersion": object.0["apiVersion"], "kind": object.0["kind"], "metadata": {}}));
            mark_as_helms(&mut marks, self.job);
            mark_as_helms(object, self.job);
            if self.applier().owns(object).await? {
                self.cluster.mark(object, marks.0["metadata"].take(), Style::HELM.manager).await?;
            }
        }
        let (is_done, fingerprint) = (first.stage == Stage::Done, is_same.then(|| chart.fingerprint.clone()));
        let installed = self.describe_installation(chart).await?;
        let installed = |fingerprint| Installed { fingerprint, ..installed.clone() };
        let whole = (is_done || first.is_upgrade).then(|| installed(fingerprint.clone().filter(|_| is_done)));
        // A rendering that has not reached the cluster is not resumed, since it was made without `lookup`.
        let unfinished = (!is_done && first.stage >= Stage::Prepared).then(|| installed(fingerprint));

        let mut history = History::read(self.means.client, self.job, namespace).await?;
        for (installed, outcome) in [(&whole, Outcome::Deployed), (&unfinished, Outcome::Interrupted)] {
            if let Some(installed) = installed {
                history.add(Draft { installed, objects: &objects, hooks: &self.release.hooks, outcome }).await?;
            }
        }
        self.settle_owners(Style::HELM).await?;
        self.release.objects = objects;
        self.release.installer = whole.map_or(Installer::Nobody, Installer::Helm);
        Ok(())
    }
}
