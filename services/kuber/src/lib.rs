//! Labels, observes, drains and forgets nodes, and keeps add-ons, through the Kubernetes API.

mod addon;
mod alarm;
mod coredns;
mod drain;
mod forget;
mod google;
mod heartbeats;
mod label;
mod longhorn;
mod managed;
mod observe;
mod scrape;
mod secure;
mod services;
mod serving;
mod volumes;

use std::sync::Arc;

use anyhow::{Context, Result};
use backon::{ConstantBuilder, Retryable};
use k8s_openapi::api::core::v1::Node;
use keelson_kube_access::explain;
use keelson_model::{
    addon::AddonFinding,
    job::{ApiAccess, KuberAction, KuberJob},
    names::NodeName,
    report::{Finding, NodeFinding},
    work::{Subject, Worker},
};
use keelson_worker::{Blocked, Handler, Task};
use kube::{Client, Config, ResourceExt, api::PatchParams, client::ClientBuilder};
use tokio::sync::Semaphore;
use tower::{limit::GlobalConcurrencyLimitLayer, util::MapFutureLayer};
use tracing::Instrument;

pub use crate::addon::post_render;
use crate::addon::{Fence, Means, Sources, Turns};

pub async fn serve(settings: keelson_settings::Kuber) -> Result<()> {
    let kuber = Kuber {
        nodes_at_once: settings.nodes_at_once,
        calls: Arc::new(Semaphore::new(settings.calls_at_once)),
        sources: Sources::new(settings.downloads, settings.git_ca_file),
        turns: Turns::default(),
    };
    keelson_worker::serve(&settings.worker, kuber).await
}

struct Kuber {
    nodes_at_once: usize,
    calls: Arc<Semaphore>,
    sources: Sources,
    turns: Turns,
}

impl Handler for Kuber {
    type Job = KuberJob;
    const WORKER: Worker = Worker::Kuber;

    async fn run(&self, job: KuberJob, task: &Task) -> Result<()> {
        let outcome = self.work(&job, task).await;
        match job.action {
            // As waits, they are tried again within seconds, however long the API has been away.
            KuberAction::WatchServices(_) | KuberAction::PublishServices(_) | KuberAction::ReleaseServices => {
                outcome.map_err(|error| Blocked(format!("{error:#}")).into())
            }
            _ => outcome,
        }
    }
}

impl Kuber {
    async fn work(&self, job: &KuberJob, task: &Task) -> Result<()> {
        if let KuberAction::Poll { name, poll, digest, login } = &job.action {
            let commit = self.sources.head(task, poll, login.as_ref()).await?;
            task.found(Finding::Addon(name.clone(), AddonFinding::Head(digest.clone(), commit)));
            task.conclude(&name.into(), &Ok(()));
            return Ok(());
        }
        let access = job.access.as_ref().context("the cluster does not exist yet")?;
        let (mut config, _tunnel) = match access {
            ApiAccess::ThroughSsh { api_servers, ca_certificate, client } => {
                let (config, tunnel) = keelson_kube_access::connect(api_servers, ca_certificate, client).await?;
                (config, Some(tunnel))
            }
            ApiAccess::Gke { endpoint, ca_certificate, key } => {
                (keelson_kube_access::dial(endpoint, ca_certificate, &google::token(key).await?).await?, None)
            }
        };
        if let KuberAction::Addon(job) = &job.action {
            let (ApiAccess::ThroughSsh { ca_certificate, .. } | ApiAccess::Gke { ca_certificate, .. }) = access;
            let (_fence, kubeconfig) = Fence::around(task, &mut config, ca_certificate).await?;
            let client = self.client(config)?;
            let means = Means { client: &client, kubeconfig: &kubeconfig, sources: &self.sources, turns: &self.turns };
            return addon::tend(means, task, job).await;
        }
        let client = self.client(config)?;
        let report = |finding| {
            task.found(Finding::Managed(finding));
            task.conclude(&Subject::Cluster, &Ok(()));
        };
        match &job.action {
            KuberAction::TakeCensus => return managed::take_census(&client).await.map(report),
            KuberAction::Authorise { request, lifetime, occasion } => {
                return managed::authorise(&client, request, *lifetime, occasion).await.map(report);
            }
            KuberAction::Observe { patient, known, api_names, labelled, restarted, is_read_only, has_foreign_ids } => {
                let (nodes, patient, is_read_only) = (&job.nodes, *patient, *is_read_only);
                let wish = observe::Look {
                    nodes,
                    known,
                    api_names,
                    labelled,
                    restarted,
                    patient,
                    is_read_only,
                    has_foreign_ids: *has_foreign_ids,
                };
                // The node's proxy cuts the connection when it leaves an API server, and the next goes to another.
                let look = || observe::observe(&client, task, wish);
                return look.retry(ConstantBuilder::new().with_max_times(1)).await;
            }
            KuberAction::PublishScrapeConfig(targets) => return scrape::publish(&client, task, targets).await,
            KuberAction::WatchServices(known) => return services::watch(&client, task, known).await,
            KuberAction::PublishServices(publication) => return services::publish(&client, task, publication).await,
            KuberAction::ReleaseServices => return services::release(&client, task).await,
            KuberAction::Secure { policy, trust, rewrite } => {
                return secure::secure(&client, task, policy, trust, *rewrite).await;
            }
            _ => {}
        }
        let work: Vec<_> = job.nodes.iter().map(|node| (node, work_on(&client, task, node, &job.action))).collect();
        task.for_nodes(self.nodes_at_once, work).await;
        Ok(())
    }

    fn client(&self, mut config: Config) -> Result<Client> {
        // A refused eviction is a 429 too, and must be reported instead of retried in silence.
        config.default_retry = false;
        let limit = GlobalConcurrencyLimitLayer::with_semaphore(Arc::clone(&self.calls));
        Ok(ClientBuilder::try_from(config)?.with_layer(&MapFutureLayer::new(traced)).with_layer(&limit).build())
    }
}

/// Inside the limit, so that a trace tells a slow API server from a call that waited for its turn.
fn traced<F: Future>(call: F) -> impl Future<Output = F::Output> {
    call.instrument(tracing::info_span!("Kubernetes call"))
}

async fn work_on(client: &Client, task: &Task, node: &NodeName, action: &KuberAction) -> Result<()> {
    let finding = match action {
        KuberAction::Label(metadata) => {
            task.doing(&node.into(), "set labels and taints");
            let metadata = metadata.get(node).context("the job has no metadata for it")?;
            label::apply(client, node, metadata).await.map(|()| NodeFinding::Labelled(metadata.digest.clone()))?
        }
        KuberAction::Drain { forced, leaving, rebooting } => {
            drain::drain(client, task, node, forced.contains(node), leaving.contains(node)).await?;
            if rebooting.contains(node) {
                drain::require_copies_in_use(client, node).await?;
            }
            NodeFinding::Drained
        }
        KuberAction::DeleteNode { undrained } => {
            forget::forget(client, node, undrained.contains(node)).await.map(|()| NodeFinding::NodeDeleted)?
        }
        _ => return Ok(()),
    };
    task.found_on(node, finding);
    Ok(())
}

/// Pruning tells Keelson's own objects by it.
const MANAGER: &str = "keelson";

fn applying() -> PatchParams {
    PatchParams::apply(MANAGER).force()
}

/// What is gone already needs no deleting.
fn or_absent<T>(outcome: kube::Result<T>) -> Result<()> {
    found(outcome).map(drop)
}

/// `None` also where the cluster has no such kind.
fn found<T>(outcome: kube::Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(error) if status_code(&error) != Some(404) => Err(explain(error)),
        outcome => Ok(outcome.ok()),
    }
}

fn status_code(error: &kube::Error) -> Option<u16> {
    match error {
        kube::Error::Api(status) => Some(status.code),
        _ => None,
    }
}

/// Why a Node that is being deleted is still there.
fn finalizers_of(node: &Node) -> Blocked {
    let (name, finalizers) = (node.name_any(), node.finalizers().join(", "));
    Blocked(format!(
        "its Node is being deleted, and these finalizers hold it: {finalizers}; let their controllers finish, \
         or remove them with `kubectl edit node {name}` in the cluster"
    ))
}

/// `None` when its kubelet is not heard from.
fn readiness(node: &Node) -> Option<bool> {
    let mut conditions = node.status.iter().flat_map(|status| status.conditions.iter().flatten());
    let status = conditions.find(|condition| condition.type_ == "Ready").map(|condition| &*condition.status);
    (status != Some("Unknown")).then_some(status == Some("True"))
}
