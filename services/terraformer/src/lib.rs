//! Makes and destroys machines with OpenTofu.

mod backend;
mod guard;
mod providers;
mod root_module;
pub mod state;
mod tofu;

use std::{collections::BTreeMap, path::PathBuf, time::Duration};

use anyhow::{Context, Result, ensure};
use keelson_bucket::Bucket;
use keelson_model::{
    inventory::Machine,
    job::ProvisionJob,
    report::{Finding, NodeFinding},
    work::{Subject, Worker},
};
use keelson_worker::{Handler, Task};

use crate::{backend::Backend, providers::Provider, state::State, tofu::Tofu};

pub async fn serve(settings: keelson_settings::Terraformer) -> Result<()> {
    keelson_worker::serve(&settings.worker.clone(), Terraformer::new(settings, "tofu".into())).await
}

pub struct Terraformer {
    settings: keelson_settings::Terraformer,
    bucket: Bucket,
    tofu: PathBuf,
}

impl Handler for Terraformer {
    type Job = ProvisionJob;
    const WORKER: Worker = Worker::Terraformer;
    /// tofu needs time after SIGINT to finish its calls and save what they made.
    const GRACE: Duration = Duration::from_mins(10);

    async fn check_ready(&self) -> Result<()> {
        self.bucket.create_if_missing().await
    }

    async fn run(&self, job: ProvisionJob, task: &Task) -> Result<()> {
        let subject = Subject::Stack(job.stack.clone());
        self.bucket.create_if_missing().await?;
        let state = State::take_over(self.bucket.clone(), state::key(task, &job.stack), task.epoch).await?;
        if job.machines.is_empty() {
            self.destroy(&job, task, &state).await?;
        } else {
            self.apply(&job, task, &state).await?;
        }
        for node in job.remove.values() {
            task.found_on(node, NodeFinding::Released);
        }
        task.found(Finding::Provisioned(job.stack));
        task.conclude(&subject, &Ok(()));
        Ok(())
    }
}

impl Terraformer {
    pub fn new(settings: keelson_settings::Terraformer, tofu: PathBuf) -> Self {
        Self { bucket: Bucket::new(&settings.bucket), settings, tofu }
    }

    async fn apply(&self, job: &ProvisionJob, task: &Task, state: &State) -> Result<()> {
        ensure!(
            state.read().await.is_some() || !job.machines.values().any(|machine| machine.established),
            "the bucket has no state for machines that exist, and tofu would make them twice; restore {} from a backup",
            state.key()
        );
        let backend = Backend::serve(state, task).await?;
        let tofu = self.start_tofu(job, task, &backend).await?;
        if let Some(plan) = tofu.plan(false).await? {
            guard::check(&plan, job)?;
            tofu.apply().await?;
        }
        let mut machines: BTreeMap<String, Machine> = tofu.output("machines").await?;
        for (name, wanted) in &job.machines {
            match machines.remove(name).with_context(|| format!("the module reported nothing for {name}"))? {
                machine if !machine.address.is_empty() => task.found_on(&wanted.node, NodeFinding::Machine(machine)),
                // It is stopped. Its last address stands, and the other machines are not held up.
                _ if wanted.established => {}
                _ => anyhow::bail!("machine {name} has no address; check that it can start from its image"),
            }
        }
        Ok(())
    }

    async fn destroy(&self, job: &ProvisionJob, task: &Task, state: &State) -> Result<()> {
        // With nothing recorded there is nothing to ask the provider, whose credentials may be the very fault.
        if state.read().await.is_some() {
            let backend = Backend::serve(state, task).await?;
            let tofu = self.start_tofu(job, task, &backend).await?;
            if tofu.has_resources().await? && tofu.plan(true).await?.is_some() {
                tofu.apply().await?;
            }
        }
        ensure!(!task.lease_is_lost(), "the lease ran out before the state was deleted");
        state.delete().await
    }

    async fn start_tofu<'a>(&'a self, job: &ProvisionJob, task: &'a Task, backend: &Backend) -> Result<Tofu<'a>> {
        let provider = Provider::find(job.provider_type, &self.settings)?;
        let folder =
            tempfile::Builder::new().prefix("keelson-tofu-").tempdir().context("cannot make a folder for tofu")?;
        root_module::write(folder.path(), provider, job, &task.cluster_id)?;
        let mut environment = root_module::environment(folder.path(), job, backend, &self.settings)?;
        environment.extend(provider.environment(job, &self.settings));
        let tofu = Tofu {
            program: &self.tofu,
            folder,
            environment,
            parallelism: self.settings.parallelism,
            task,
            subject: Subject::Stack(job.stack.clone()),
        };
        tofu.init().await?;
        Ok(tofu)
    }
}
