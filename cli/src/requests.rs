//! `keelson etcd snapshot` and `restore`, `keelson certificates` and `keelson scale`.
//!
//! Each leaves a request on the manifest, or has the operator leave it, and follows it to its end.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::{Args, Subcommand};
use jiff::Timestamp;
use keelson_crds::{
    cluster_request::Wish,
    report::ClusterReport,
    requests::{self, Request},
    status::ClusterStatus,
};
use keelson_model::{Dated, Digest, snapshot::Snapshot, work::Step};
use keelson_planner::desired::node::certification;
use kube::api::Patch;
use serde_json::json;

use crate::{
    access::ClusterName,
    cluster_request,
    management::{Denied, Management, call},
    output,
};

const PAUSE: Duration = Duration::from_secs(1);
const TIMEOUT: Duration = Duration::from_mins(45);

#[derive(Subcommand)]
pub enum Certificates {
    /// Renew those of the control plane, one node at a time, and the kubeconfig Secret
    Renew(ClusterName),
}

#[derive(Args)]
pub struct Scale {
    #[command(flatten)]
    name: ClusterName,
    /// An autoscaled pool, by its name in the manifest
    pool: String,
    /// The number of nodes, within the pool's range
    size: usize,
}

pub async fn scale(management: &Management, Scale { name, pool, size }: &Scale) -> Result<()> {
    let (manifest, cluster) = management.locate(&name.cluster).await?;
    let spec = management.report(&cluster).await?.spec;
    let range = spec.pools().iter().filter(|known| known.name == *pool).find_map(|known| known.autoscaling.as_ref());
    let range = range.with_context(|| {
        format!("{} has no autoscaled compute pool {pool}; change any other pool's count in the manifest", name.cluster)
    })?;
    ensure!(
        (range.min..=range.max).contains(size),
        "pool {pool} has {} to {} nodes; choose among those, or change its autoscaler",
        range.min,
        range.max
    );
    let asking = Asking { management, manifest, cluster };
    let taken = asking.ask(Request::Scale(pool, *size), &[], |at, report| {
        let last = report.blueprint.kubeadm()?.requests.scale.as_ref().filter(|last| last.at >= at)?;
        Some((last.at == at).then_some(()).context("a later request took this one's place; see `keelson status`"))
    });
    taken.await?;
    output::print(format_args!(
        "Pool {pool} now has a target of {size}. Its autoscaler may change that again; see `keelson status --watch`."
    ))
}

/// Fails for a cluster whose etcd is not Keelson's.
pub async fn report_with_etcd(management: &Management, cluster: &ClusterStatus) -> Result<ClusterReport> {
    let report = management.report(cluster).await?;
    ensure!(report.spec.managed().is_none(), "GKE keeps the etcd of {} to itself; use features.backup", cluster.id);
    Ok(report)
}

pub async fn snapshot(management: &Management, name: &ClusterName) -> Result<()> {
    let (manifest, cluster) = management.locate(&name.cluster).await?;
    let report = report_with_etcd(management, &cluster).await?;
    let keeps_snapshots = report.blueprint.kubeadm().is_some_and(|cluster| cluster.policy.snapshots_kept > 0);
    ensure!(keeps_snapshots, "the cluster keeps no snapshots; raise etcdSnapshots.keep");
    let asking = Asking { management, manifest, cluster };
    let taken = asking.ask(Request::Snapshot, &[Step::Snapshot], |at, report| {
        let snapshot = report.inventory.snapshots.iter().find(|snapshot| snapshot.value.request >= Some(at));
        snapshot.map(|snapshot| Ok(snapshot.value.name.clone()))
    });
    output::print(taken.await?)
}

pub async fn restore(
    management: &Management,
    name: &ClusterName,
    snapshot: &Dated<Snapshot>,
    is_agreed: bool,
) -> Result<()> {
    let (manifest, cluster) = management.locate(&name.cluster).await?;
    ensure!(
        is_agreed,
        "this stops the control plane of {}, destroys its machines that do not answer, and loses every change since {:.0}; add --yes",
        cluster.id,
        snapshot.at
    );
    let asking = Asking { management, manifest, cluster };
    let steps = [Step::UnpackSnapshot, Step::StopControlPlane, Step::RestoreEtcd];
    let restored = asking.ask(Request::Restore(&snapshot.value.name), &steps, |at, report| {
        let is_over = report.blueprint.restore().is_none()
            && report.blueprint.kubeadm()?.requests.restore.as_ref().is_some_and(|last| last.at >= at);
        let outcome = (report.inventory.restored == Some(at)).then_some(());
        is_over
            .then(|| outcome.context("the restore could not begin, or a later one took its place; see `keelson logs`"))
    });
    restored.await?;
    output::print("Restored. Any other control nodes now join; see `keelson status --watch`.")
}

pub async fn certificates(management: &Management, Certificates::Renew(name): &Certificates) -> Result<()> {
    let (manifest, cluster) = management.locate(&name.cluster).await?;
    let asking = Asking { management, manifest, cluster };
    let renewed = asking.ask(
        Request::Renewal,
        &[Step::RenewCertificates, Step::Authorise],
        |at, ClusterReport { blueprint, inventory, .. }| {
            let Some(cluster) = blueprint.kubeadm() else {
                let renewal = blueprint.renewal().filter(|renewal| *renewal >= at)?;
                return inventory.managed.certified(Some(renewal)).map(|_| Ok(()));
            };
            let wanted = Digest::of(&certification(cluster, inventory));
            let staying = blueprint.control_nodes().filter(|(_, node)| node.is_wanted());
            let answering =
                staying.map(|(_, node)| inventory.of(node)).filter(|facts| facts.health.silent_since().is_none());
            let mut certified = answering.filter_map(|facts| facts.member.certified.as_ref()).peekable();
            (blueprint.renewal() >= Some(at)
                && certified.peek().is_some()
                && certified.all(|certified| certified.digest == wanted))
            .then_some(Ok(()))
        },
    );
    renewed.await?;
    output::print("Renewed. `keelson kubeconfig` prints the new kubeconfig; the old one works until it expires.")
}

pub struct Asking<'a> {
    pub management: &'a Management,
    pub manifest: String,
    pub cluster: ClusterStatus,
}

impl Asking<'_> {
    /// Shows how `steps` fail on the way, since Keelson keeps trying them.
    pub async fn ask<T>(
        &self,
        request: Request<'_>,
        steps: &[Step],
        outcome: impl Fn(Timestamp, &ClusterReport) -> Option<Result<T>>,
    ) -> Result<T> {
        let Self { management, cluster, .. } = self;
        let report = management.report(cluster).await?;
        ensure!(
            report.inventory.is_initialised() && !report.blueprint.is_destroying(),
            "{} is not running; see `keelson status`",
            cluster.id
        );
        ensure!(!report.blueprint.is_released(), "{} is released, so Keelson does nothing for it", cluster.id);
        ensure!(
            report.blueprint.adoption().is_none() || request == Request::Snapshot,
            "{0} is being adopted; run `keelson adopt commit {0}` first",
            cluster.id
        );
        ensure!(!report.spec.paused, "{} is paused; set `paused: false` first", cluster.id);
        let at = requests::next_time(&report, Timestamp::now())?;
        self.leave(request, at).await?;
        self.follow(steps, |report| outcome(at, report)).await
    }

    /// Reads the cluster's report until it has an outcome.
    pub async fn follow<T>(&self, steps: &[Step], outcome: impl Fn(&ClusterReport) -> Option<Result<T>>) -> Result<T> {
        let Self { management, cluster, .. } = self;
        let (started, mut shown) = (tokio::time::Instant::now(), Vec::new());
        while started.elapsed() < TIMEOUT {
            tokio::time::sleep(PAUSE).await;
            let report = management.report(cluster).await?;
            if let Some(outcome) = outcome(&report) {
                return outcome;
            }
            for (step, subject, failure) in report.inventory.failures.iter().filter(|(step, ..)| steps.contains(step)) {
                let line = format!("{subject}: cannot {step} yet: {}", failure.message);
                if !shown.contains(&line) {
                    eprintln!("{line}");
                    shown.push(line);
                }
            }
        }
        bail!("it has not finished in 45 minutes, and the request stands; see `keelson status`")
    }

    pub async fn annotate(&self, key: &str, value: &str) -> Result<()> {
        let patch = Patch::Merge(json!({"metadata": {"annotations": {key: value}}}));
        let manifests = self.management.manifests(Some(&self.management.namespace));
        call(manifests.patch(&self.manifest, &Default::default(), &patch)).await.map(drop)
    }

    /// For what is asked once and for good, with an annotation that no ClusterRequest can write.
    pub async fn give_word(&self, kind: &str) -> Result<()> {
        let (key, now) = (format!("{kind}.keelson.io/{}", self.cluster.id), Timestamp::now().to_string());
        self.annotate(&key, &now).await.with_context(|| format!("cannot annotate {}", self.manifest))
    }

    async fn leave(&self, request: Request<'_>, at: Timestamp) -> Result<()> {
        let Self { management, manifest, cluster } = self;
        let (key, value) = request.annotation(&cluster.id, at);
        let refusal = match self.annotate(&key, &value).await {
            Err(error) if error.is::<Denied>() => error,
            patched => return patched.with_context(|| format!("cannot annotate {manifest}")),
        };
        let put = cluster_request::put(management, manifest, &cluster.id, at, &Wish::Annotation(request)).await;
        put.map(drop).map_err(|error| anyhow!("{error:#}\nNor can you annotate {manifest}: {refusal}"))
    }
}
