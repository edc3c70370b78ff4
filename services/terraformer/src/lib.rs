//! Makes and destroys machines, DNS records and managed clusters with OpenTofu.

mod adoption;
mod backend;
mod budget;
mod credentials;
mod diagnostics;
mod difference;
mod drift;
mod environment;
mod external;
mod guard;
mod handover;
pub mod inherited;
mod machines;
mod managed;
mod modules;
mod notes;
mod ownership;
mod plugins;
mod records;
mod refusal;
mod render;
mod root;
#[cfg(test)]
mod sample;
mod sandbox;
mod saved_plan;
pub mod state;
mod survey;
mod tofu;

use std::{collections::BTreeMap, path::PathBuf, time::Duration};

use anyhow::{Result, ensure};
use jiff::Timestamp;
use keelson_bucket::Bucket;
use keelson_manifest::ProviderType;
use keelson_model::{
    Digest, Secret,
    infrastructure::{Account, TofuAction, TofuJob},
    names::StackId,
    report::Finding,
    work::{Subject, Worker},
};
use keelson_worker::{Handler, Task};

pub use crate::{credentials::placeholder, handover::hand_over, render::render, root::Root};
use crate::{notes::Notes, state::State};

pub async fn serve(settings: keelson_settings::Terraformer) -> Result<()> {
    keelson_worker::serve(&settings.worker.clone(), Terraformer::new(settings, "tofu".into())).await
}

pub struct Terraformer {
    settings: keelson_settings::Terraformer,
    bucket: Bucket,
    tofu: PathBuf,
}

/// One task's hold on one stack.
#[derive(Clone)]
struct Run<'a> {
    terraformer: &'a Terraformer,
    task: &'a Task,
    stack: StackId,
    subject: Subject,
    passphrase: Secret,
    /// Of the credentials, salted.
    keys: Digest,
    /// For one run of tofu.
    time_limit: Duration,
    parallelism: u16,
    engine_sockets: Vec<PathBuf>,
    state: State,
}

impl Handler for Terraformer {
    type Job = TofuJob;
    const WORKER: Worker = Worker::Terraformer;
    /// tofu needs time after SIGINT to finish its calls and save what they made.
    const GRACE: Duration = Duration::from_mins(10);

    async fn check_ready(&self) -> Result<()> {
        self.bucket.check().await
    }

    async fn run(&self, TofuJob { stack, state_passphrase, mut action }: TofuJob, task: &Task) -> Result<()> {
        let (subject, accounts): (_, Vec<&mut Account>) = match &mut action {
            TofuAction::Provision(job) => {
                (Subject::Stack(stack.clone()), job.pools.values_mut().map(|pool| &mut pool.account).collect())
            }
            TofuAction::UpdateDns(job) => (Subject::Records(stack.clone()), vec![&mut job.account]),
            TofuAction::Manage(job) => (Subject::Cluster, vec![&mut job.account]),
            TofuAction::SurveyEngines(providers) => return self.survey(providers, task).await,
        };
        let is_external = !stack.is_inherited() && accounts.iter().any(|account| account.templates.is_some());
        let key = task.cluster.manifest.state_key(&task.cluster_id, &stack, is_external);
        let credentials = BTreeMap::from_iter(accounts.iter().map(|account| (&account.name, &account.credentials)));
        let keys = Digest::of_any(&(&state_passphrase, credentials));
        let limits = accounts.iter().filter_map(|account| account.provider_type.descriptor().rate_limit);
        let parallelism = limits.map(|limit| limit.parallelism).fold(self.settings.parallelism, u16::min);
        let engine_sockets = sandbox::engine_sockets(accounts.iter().map(|account| &**account));
        accounts.into_iter().try_for_each(|account| self.admit(account))?;
        self.bucket.create_if_missing().await?;
        // A later task may have deleted the state, and this would write it again.
        ensure!(!task.lease_is_lost(), "the lease ran out before the state was taken over");
        let state = State::take_over(self.bucket.clone(), key, task.epoch).await?;
        // GKE upgrades a pool's nodes within one apply.
        let time_limit = Duration::from_mins(if subject == Subject::Cluster { 240 } else { 45 });
        let passphrase = state_passphrase;
        let run = Run {
            terraformer: self,
            task,
            stack,
            subject,
            passphrase,
            keys,
            time_limit,
            parallelism,
            engine_sockets,
            state,
        };
        match action {
            TofuAction::Provision(job) => Box::pin(run.provision(job)).await?,
            TofuAction::UpdateDns(job) => run.announce(&job).await?,
            TofuAction::Manage(job) => run.manage(&job).await?,
            TofuAction::SurveyEngines(_) => {}
        }
        task.conclude(&run.subject, &Ok(()));
        Ok(())
    }
}

impl Terraformer {
    pub fn new(settings: keelson_settings::Terraformer, tofu: PathBuf) -> Self {
        Self { bucket: Bucket::new(&settings.bucket), settings, tofu }
    }

    async fn survey(&self, providers: &mut BTreeMap<String, BTreeMap<String, Account>>, task: &Task) -> Result<()> {
        for (provider, engines) in providers {
            engines.values_mut().try_for_each(|account| self.admit(account))?;
            task.found(Finding::Surveyed(provider.clone(), survey::survey(engines, task).await));
        }
        task.conclude(&Subject::Cluster, &Ok(()));
        Ok(())
    }

    fn admit(&self, account: &mut Account) -> Result<()> {
        if account.provider_type == ProviderType::Docker {
            ensure!(
                self.settings.docker_provider,
                "the docker provider is off, since it hands out the Docker socket; set KEELSON_DOCKER_PROVIDER=true for terraformer"
            );
            let network = account.credentials.entry("network".to_owned());
            network.or_insert_with(|| Secret::new(&*self.settings.docker_network));
        }
        Ok(())
    }
}

impl Run<'_> {
    async fn note_keys(&self) -> Result<()> {
        self.state.note(|notes| notes.seen_with = Some(self.keys.clone())).await
    }

    /// Tells the manager what these modules of the stack have left alone.
    fn report_left_alone(&self, modules: &[Notes], checked: Option<Timestamp>) {
        self.task.found(Finding::LeftAlone(self.stack.clone(), notes::left_alone(modules, checked)));
    }

    async fn delete_state(&self) -> Result<()> {
        ensure!(!self.task.lease_is_lost(), "the lease ran out before the state was deleted");
        self.state.delete().await
    }
}
