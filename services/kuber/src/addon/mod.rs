//! Keeps an add-on's objects in a cluster. Every stage can be repeated, and a later task goes on where one stopped.

mod chart;
mod health;
mod hooks;
mod kustomization;
mod local_volumes;
mod object;
mod objects;
mod release;
mod render;
mod substitute;

use std::time::Duration;

use anyhow::{Result, ensure};
use keelson_model::{addon::AddonFinding, job::AddonJob, report::Finding, work::Subject};
use keelson_worker::Task;
use kube::Client;

pub use self::render::Renderer;
use self::{
    hooks::Moment,
    object::Object,
    objects::Objects,
    release::{Release, Shelf, Stage},
};

/// After this a task reports what it waits for, and gives up its slot until the next try.
const PATIENCE: Duration = Duration::from_secs(20);
const NAMED_OBJECTS: usize = 5;

pub async fn tend(client: &Client, task: &Task, job: &AddonJob, renderer: &Renderer) -> Result<()> {
    job.addon.content.private_texts().iter().for_each(|text| task.keep_secret(text));
    let mut work = Work { task, job, objects: Objects::new(client, job), shelf: Shelf::new(client, &job.name) };
    if job.addon.is_leaving { work.withdraw().await } else { work.deploy(client, renderer).await }?;
    task.conclude(&(&job.name).into(), &Ok(()));
    Ok(())
}

struct Work<'a> {
    task: &'a Task,
    job: &'a AddonJob,
    objects: Objects<'a>,
    shelf: Shelf,
}

impl Work<'_> {
    fn found(&self, finding: AddonFinding) {
        self.task.found(Finding::Addon(self.job.name.clone(), finding));
    }

    fn doing(&self, activity: &str) {
        self.task.doing(&Subject::from(&self.job.name), activity);
    }

    async fn deploy(&mut self, client: &Client, renderer: &Renderer) -> Result<()> {
        let digest = self.job.addon.content.digest();
        if !self.job.is_deployed {
            self.found(AddonFinding::Tried(digest.clone()));
        }
        let mut release = match self.shelf.load().await? {
            Some(release) if release.digest == digest => release,
            earlier => {
                self.doing("fetch and render the source");
                let is_upgrade = earlier.as_ref().is_some_and(Release::was_ever_whole);
                let objects = renderer.render(client, self.task, self.job, is_upgrade).await?;
                let mut release = Release::new(digest.clone(), objects, earlier);
                // Before any object is made, so that no kind is ever forgotten.
                self.reach(&mut release, Stage::Rendered).await?;
                release
            }
        };
        if release.stage < Stage::Applied {
            self.doing("apply the objects");
            self.objects.make_namespace().await?;
            self.run_hooks(&mut release, Moment::Before, Stage::Prepared).await?;
            for object in release.lasting() {
                self.objects.apply(object).await?;
            }
            self.prune(&release, &release.objects).await?;
            release.forget_pruned_kinds();
            self.reach(&mut release, Stage::Applied).await?;
            self.found(AddonFinding::Drifted(Vec::new()));
        } else if !self.mend_drift(&release).await? {
            self.found(AddonFinding::Deployed(digest));
            return Ok(());
        }
        // Before the wait, as with a plain `helm install`: a chart's pods may need what its hook makes.
        self.run_hooks(&mut release, Moment::After, Stage::Done).await?;
        // The health of Keelson's own add-ons is the cluster's, which is watched anyway.
        if !(self.job.is_deployed && self.job.addon.content.bundle.is_none()) {
            self.doing("wait until the objects are healthy");
            self.objects.await_health(release.lasting().collect()).await?;
        }
        self.found(AddonFinding::Drifted(Vec::new()));
        self.found(AddonFinding::Deployed(digest));
        Ok(())
    }

    /// Returns false if there is drift that is to stay.
    async fn mend_drift(&mut self, release: &Release) -> Result<bool> {
        let mut drifted = Vec::new();
        for object in release.lasting() {
            if self.objects.has_drifted(object).await? {
                drifted.push(object);
            }
        }
        if drifted.is_empty() {
            return Ok(true);
        }
        self.found(AddonFinding::Drifted(drifted.iter().take(NAMED_OBJECTS).map(ToString::to_string).collect()));
        if self.job.addon.handling.keeps_drift && self.job.is_deployed {
            return Ok(false);
        }
        self.objects.make_namespace().await?;
        for object in drifted {
            tracing::info!("{object} has drifted, and is applied again");
            self.objects.apply(object).await?;
        }
        Ok(true)
    }

    async fn run_hooks(&mut self, release: &mut Release, moment: Moment, stage: Stage) -> Result<()> {
        if release.stage >= stage {
            return Ok(());
        }
        let hooks: Vec<Object> = hooks::due(&release.objects, moment, release.is_upgrade).cloned().collect();
        // A hook may be of a kind that the chart defines.
        for definition in release.lasting().filter(|object| !hooks.is_empty() && object.is_definition()) {
            self.objects.apply(definition).await?;
        }
        for hook in &hooks {
            self.doing(&format!("run the hook {hook}"));
            hooks::run(&mut self.objects, hook, &release.digest).await?;
        }
        self.reach(release, stage).await?;
        for hook in hooks.iter().filter(|hook| hooks::goes_after_success(hook)) {
            self.objects.delete(hook).await?;
        }
        Ok(())
    }

    async fn reach(&mut self, release: &mut Release, stage: Stage) -> Result<()> {
        release.stage = stage;
        self.shelf.save(release).await
    }

    async fn prune(&mut self, release: &Release, staying: &[Object]) -> Result<()> {
        ensure!(!self.task.lease_is_lost(), "the lease ran out before anything was pruned");
        self.objects.prune(&release.kinds, staying).await
    }

    async fn withdraw(&mut self) -> Result<()> {
        if let Some(mut release) = self.shelf.load().await? {
            // If it is wanted again half-way, it starts over.
            release.digest = Default::default();
            self.reach(&mut release, Stage::Rendered).await?;
            self.prune(&release, &[]).await?;
            self.shelf.clear().await?;
        }
        self.found(AddonFinding::Withdrawn);
        Ok(())
    }
}
