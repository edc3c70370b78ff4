//! Workers that stand in for the real ones. Their loop, queue and gRPC client are real.

use std::{marker::PhantomData, sync::Arc};

use anyhow::Result;
use keelson_local_stack::docker;
use keelson_model::{
    infrastructure::TofuJob,
    job::{HostJob, KubeadmJob, KuberJob, Target},
    work::{Subject, Worker},
};
use keelson_planner::tasks;
use keelson_settings::{self as settings, Settings, WorkerLoop};
use keelson_testbed::WorkerJob;
use keelson_worker::{Handler, Runner, Task};
use secrecy::ExposeSecret;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::installation::Installation;

pub trait Referee: Send + Sync {
    fn on_claim(&self, _: Worker, _: &Task) {}

    /// Decides how a step on a host ends.
    fn judge(&self, target: &Target, task: &Task) -> Result<()>;
}

type Judge = Arc<dyn Referee>;

struct StandIn<J>(Judge, PhantomData<J>);

impl<J: WorkerJob> Handler for StandIn<J> {
    type Job = J;
    const WORKER: Worker = J::WORKER;

    async fn run(&self, job: J, task: &Task) -> Result<()> {
        self.0.on_claim(J::WORKER, task);
        let job = job.into_any();
        let failures =
            job.targets().iter().filter_map(|target| Some((&target.login.node, self.0.judge(target, task).err()?)));
        let failures: Vec<_> = failures.collect();
        if failures.is_empty() {
            (tasks::of(task.work.step).expected)(&job).into_iter().for_each(|finding| task.found(finding));
            task.work.subjects.iter().for_each(|subject| task.conclude(subject, &Ok(())));
        }
        failures.into_iter().for_each(|(node, error)| task.conclude(&Subject::from(node), &Err(error)));
        Ok(())
    }
}

/// Stand-ins that answer at once, in the place of all four workers. They stop with the guard.
pub async fn replace_workers(keelson: &Installation, judge: Judge) -> Result<DropGuard> {
    fn stand_in<J>(judge: &Judge) -> StandIn<J> {
        StandIn(Arc::clone(judge), PhantomData)
    }
    // All go first, so that none reaches for a manifest's hosts.
    for worker in Worker::ALL {
        remove(keelson, worker).await?;
    }
    let stop = CancellationToken::new();
    start(keelson, |own: settings::Terraformer| own.worker, stand_in::<TofuJob>(&judge), &stop).await?;
    start(keelson, |own: settings::Ansibler| own.worker, stand_in::<HostJob>(&judge), &stop).await?;
    start(keelson, |own: settings::KubeEleven| own.worker, stand_in::<KubeadmJob>(&judge), &stop).await?;
    start(keelson, |own: settings::Kuber| own.worker, stand_in::<KuberJob>(&judge), &stop).await?;
    Ok(stop.drop_guard())
}

/// The other workers stay real.
pub async fn replace_terraformer(keelson: &Installation, handler: impl Handler<Job = TofuJob>) -> Result<DropGuard> {
    remove(keelson, Worker::Terraformer).await?;
    let stop = CancellationToken::new();
    start(keelson, |own: settings::Terraformer| own.worker, handler, &stop).await?;
    Ok(stop.drop_guard())
}

async fn remove(keelson: &Installation, worker: Worker) -> Result<()> {
    for container in keelson.stack.containers(worker.name()).await? {
        docker::command(["rm", "--force", &container]).text().await?;
    }
    Ok(())
}

async fn start<H: Handler, S: Settings>(
    keelson: &Installation,
    worker_loop: fn(S) -> WorkerLoop,
    handler: H,
    stop: &CancellationToken,
) -> Result<()> {
    let login = keelson.stack.credentials()?.nats_login(H::WORKER.name());
    let certificates = keelson.stack.kubeconfig().with_file_name("pki").join(H::WORKER.name());
    let settings = S::from_pairs(&[
        ("NATS_CLUSTER_URL", &format!("nats://{}", keelson.address("nats").await?)),
        ("NATS_USER", login.user),
        ("NATS_PASSWORD", login.password.expose_secret()),
        ("MANAGER_HOSTNAME", &keelson.address("manager").await?),
        ("KEELSON_TLS_DIR", &certificates.to_string_lossy()),
    ])?;
    let runner = Runner::connect(&worker_loop(settings), handler).await?;
    tokio::spawn(Arc::new(runner).run(stop.clone()));
    Ok(())
}
