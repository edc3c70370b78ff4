//! Runs kubeadm on hosts: init, join, and their undoing.

mod config;
mod etcd;
mod membership;

use anyhow::Result;
use keelson_host::{Host, Procedure, step};
use keelson_model::{
    Secret,
    job::{ClusterSetup, KubeadmAction, KubeadmJob, Login, Target},
    report::{Finding, NodeFinding},
    work::{Subject, Worker},
};
use keelson_worker::{Handler, Task};

/// More joins than this at once only queue up at the API server.
const HOSTS_AT_ONCE: usize = 32;

pub async fn serve(settings: keelson_settings::KubeEleven) -> Result<()> {
    keelson_worker::serve(&settings.worker, KubeEleven).await
}

struct KubeEleven;

impl Handler for KubeEleven {
    type Job = KubeadmJob;
    const WORKER: Worker = Worker::KubeEleven;

    async fn run(&self, job: KubeadmJob, task: &Task) -> Result<()> {
        let targets = &job.targets;
        match &job.action {
            KubeadmAction::Init(setup) => on_each(task, targets, |target| init(task, target, setup)).await,
            KubeadmAction::Join { setup, gateways } => join(task, targets, setup, gateways).await?,
            KubeadmAction::LeaveEtcd { gateways } => {
                on_each(task, targets, |target| etcd::remove_member(task, target, gateways)).await
            }
            KubeadmAction::Reset => {
                on_each(task, targets, |target| run_on(task, target, Ok(membership::reset(target)), NodeFinding::Reset))
                    .await
            }
        }
        Ok(())
    }
}

async fn on_each<'a, F: Future<Output = Result<()>>>(
    task: &Task,
    targets: &'a [Target],
    work: impl Fn(&'a Target) -> F,
) {
    let work: Vec<_> = targets.iter().map(|target| (&target.login.node, work(target))).collect();
    task.for_nodes(HOSTS_AT_ONCE, work).await;
}

async fn run_on(task: &Task, target: &Target, procedure: Result<Procedure>, finding: NodeFinding) -> Result<()> {
    let node = &target.login.node;
    Host::connect(&target.login).await?.run(task, &node.into(), &procedure?).await?;
    task.found_on(node, finding);
    Ok(())
}

async fn init(task: &Task, target: &Target, setup: &ClusterSetup) -> Result<()> {
    let node = &target.login.node;
    Host::connect(&target.login).await?.run(task, &node.into(), &membership::init(target, setup)?).await?;
    // In this order, a result that is cut between the two never shows a cluster without its founder.
    task.found_on(node, NodeFinding::Joined);
    task.found(Finding::Initialised);
    Ok(())
}

/// The token is made for this task and revoked at its end, so no stored secret admits a node.
async fn join(task: &Task, targets: &[Target], setup: &ClusterSetup, gateways: &[Login]) -> Result<()> {
    let gateway = Host::connect_to_any(gateways).await?;
    let create = Procedure::unfenced([step!("create a join token", "create_token.sh")]);
    let token = Secret::new(gateway.run(task, &Subject::Cluster, &create).await?.get("token")?);
    let (token_id, hidden) = token.expose().split_once('.').unwrap_or_default();
    task.keep_secret(&Secret::new(hidden));

    on_each(task, targets, |target| run_on(task, target, membership::join(target, setup, &token), NodeFinding::Joined))
        .await;

    let revoke = Procedure::unfenced([step!("revoke the join token", "revoke_token.sh")]).with("TOKEN_ID", token_id);
    if let Err(error) = gateway.run(task, &Subject::Cluster, &revoke).await {
        tracing::warn!("the join token stays until it expires: {error:#}");
    }
    Ok(())
}
