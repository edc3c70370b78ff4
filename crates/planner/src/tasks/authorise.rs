//! Has a managed cluster sign the certificate of its kubeconfig.

use anyhow::Result;
use jiff::Timestamp;
use keelson_model::{
    blueprint::ManagedBlueprint,
    inventory::Inventory,
    job::KuberAction,
    managed::{AdminCertificate, ManagedFinding},
    report::Finding,
    work::{Step, Subject, Work, Worker},
};

use super::{
    context::{AnyJob, JobContext},
    kind::{Lock, TaskKind},
};
use crate::schedule::Schedule;

pub static TASK: TaskKind =
    TaskKind { job, expected, ..TaskKind::new(Step::Authorise, Worker::Kuber, Lock::KubernetesObject) };

pub fn keep_current(cluster: &ManagedBlueprint, inventory: &Inventory, schedule: &mut Schedule) {
    let certified = inventory.managed.certified(cluster.renewal);
    if certified.is_none_or(|(since, good_for)| schedule.has_passed(since, good_for)) {
        schedule.want(&TASK, Subject::Cluster);
    }
}

fn job(context: &JobContext, _: &Work) -> Result<AnyJob> {
    let action = KuberAction::Authorise {
        request: context.keyring.signing_request()?,
        lifetime: context.blueprint.certificate_lifetime(),
        occasion: context.inventory.managed.occasion(context.blueprint.renewal()),
    };
    context.in_cluster(action, &[])
}

fn expected(job: &AnyJob) -> Vec<Finding> {
    let Some(KuberAction::Authorise { occasion, .. }) = job.kuber_action() else { return Vec::new() };
    let admin = AdminCertificate { occasion: occasion.clone(), certificate: String::new(), expires: Timestamp::MAX };
    vec![Finding::Managed(ManagedFinding::Admin(admin))]
}
