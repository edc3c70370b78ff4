//! Saves etcd to the bucket, and deletes the snapshots that are no longer kept.

use anyhow::Result;
use keelson_model::{
    blueprint::{Operation, UpgradePhase},
    job::KubeadmAction,
    report::Finding,
    snapshot::Snapshot,
    work::{Step, Subject, Work, Worker},
};

use super::{
    context::{AnyJob, JobContext},
    kind::{Lock, TaskKind},
    pass::Pass,
};

pub static TASK: TaskKind =
    TaskKind { job, expected, ..TaskKind::new(Step::Snapshot, Worker::KubeEleven, Lock::Snapshots) };

pub fn keep_current(pass: &mut Pass) {
    let (cluster, last) = (pass.cluster, pass.inventory.snapshots.last());
    // During a restore a new one could push out the very snapshot that is being restored.
    if cluster.policy.snapshots_kept == 0 || cluster.restore().is_some() {
        return;
    }
    let is_asked = matches!(cluster.operation, Some(Operation::Upgrade(UpgradePhase::Snapshot(_))))
        || cluster.requests.snapshot > last.and_then(|last| last.value.request);
    let is_first = last.is_none() && pass.has_reached_goal;
    let since = last.map(|last| last.at).or(pass.inventory.initialised_at);
    if is_asked || is_first || since.is_some_and(|since| pass.schedule.has_passed(since, cluster.policy.snapshot_every))
    {
        pass.schedule.want(&TASK, Subject::Cluster);
    }
}

fn job(context: &JobContext, _: &Work) -> Result<AnyJob> {
    let (cluster, inventory) = (context.cluster()?, context.inventory);
    let versions = cluster.control_nodes().filter_map(|(_, node)| inventory.of(node).member.version.as_ref());
    let new = Snapshot {
        name: context.now.strftime("%Y%m%d-%H%M%S").to_string(),
        version: versions.max().unwrap_or(&cluster.version).clone(),
        bytes: 0,
        request: cluster.requests.snapshot,
    };
    // The last one may be of a cluster that is already ruined, so it pushes out no other.
    let is_last = matches!(cluster.operation, Some(Operation::Deletion(_)));
    let kept = if is_last { usize::MAX } else { cluster.policy.snapshots_kept.saturating_sub(1) };
    let older = inventory.snapshots.iter().rev().map(|snapshot| snapshot.value.name.clone());
    // The worker may see them although the manager does not, as while only one of the two has a new BUCKET_NAME.
    let missing = inventory.missing_snapshots.iter().map(|snapshot| snapshot.value.name.clone());
    let restoring = cluster.restore().map(|restore| restore.value.clone());
    let keep = older.take(kept).chain(missing).chain(restoring).collect();
    context.with_kubeadm(KubeadmAction::Snapshot { key: context.keyring.snapshot_key(), new, keep }, &[])
}

fn expected(job: &AnyJob) -> Vec<Finding> {
    let Some(KubeadmAction::Snapshot { new, .. }) = job.kubeadm_action() else { return Vec::new() };
    vec![Finding::Snapshot(new.clone())]
}
