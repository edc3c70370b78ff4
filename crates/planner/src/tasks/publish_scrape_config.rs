//! Tells the cluster's Prometheus of the load balancers.

use anyhow::Result;
use keelson_model::{
    job::KuberAction,
    report::Finding,
    work::{Step, Subject, Work, Worker},
};

use super::{
    context::{AnyJob, JobContext},
    kind::{Lock, TaskKind},
    pass::Pass,
};
use crate::desired::balancers;

pub static TASK: TaskKind =
    TaskKind { job, expected, ..TaskKind::new(Step::PublishScrapeConfig, Worker::Kuber, Lock::KubernetesObject) };

pub fn keep_current(pass: &mut Pass) {
    if !balancers::is_scrape_config_current(pass.cluster, pass.inventory) {
        pass.schedule.want(&TASK, Subject::Cluster);
    }
}

fn job(context: &JobContext, _: &Work) -> Result<AnyJob> {
    context.in_cluster(KuberAction::PublishScrapeConfig(balancers::scrape_targets(context.cluster()?).into()), &[])
}

fn expected(job: &AnyJob) -> Vec<Finding> {
    let Some(KuberAction::PublishScrapeConfig(targets)) = job.kuber_action() else { return Vec::new() };
    vec![Finding::ScrapeConfigPublished(targets.digest.clone())]
}
