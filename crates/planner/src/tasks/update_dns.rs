//! Makes DNS records list the nodes that serve, or deletes them.

use std::collections::BTreeSet;

use keelson_model::{
    dns::PublishedRecords,
    infrastructure::TofuAction,
    inventory::Inventory,
    report::Finding,
    work::{Step, Subject, Worker},
};

use super::{
    context::AnyJob,
    kind::{Lock, TaskKind},
    pass::Pass,
};
use crate::desired::dns;

pub static TASK: TaskKind = TaskKind {
    job: |context, work| context.for_tofu(work),
    expected,
    outlasts_deletion: true,
    on_claim,
    ..TaskKind::new(Step::UpdateDns, Worker::Terraformer, Lock::TofuState)
};

pub fn keep_current(pass: &mut Pass) {
    let Pass { cluster, inventory, schedule, .. } = pass;
    let (leaving, staying): (Vec<_>, Vec<_>) = cluster.records.iter().partition(|(_, records)| records.is_leaving);
    // An alias that moves must first be deleted where it was.
    let mut busy_zones = BTreeSet::new();
    for (id, records) in leaving.into_iter().chain(staying) {
        let subject = Subject::Records(id.clone());
        if dns::listing(cluster, inventory, id).is_none() || (!records.is_leaving && busy_zones.contains(&records.zone))
        {
            continue;
        }
        let checked = inventory.records.get(id).filter(|_| dns::is_current(cluster, inventory, id, records));
        let is_due = inventory.failure(Step::UpdateDns, &subject).is_some()
            || checked.is_none_or(|checked| schedule.has_passed(checked.at, schedule.intervals().refresh));
        if is_due && (records.is_leaving || cluster.is_destroying()) {
            schedule.want_deletion(&TASK, subject.clone());
        } else if is_due {
            schedule.want(&TASK, subject.clone());
        }
        if records.is_leaving && schedule.is_running(Step::UpdateDns, &subject) {
            busy_zones.insert(&records.zone);
        }
    }
}

/// Records that were known to be deleted may be made again.
fn on_claim(inventory: &mut Inventory, subject: &Subject) {
    if let Subject::Records(stack) = subject
        && inventory.published_name(stack).is_none()
    {
        inventory.records.remove(stack);
    }
}

fn expected(job: &AnyJob) -> Vec<Finding> {
    let Some((stack, TofuAction::UpdateDns(job))) = job.tofu().map(|job| (&job.stack, &job.action)) else {
        return Vec::new();
    };
    let hostname = job.records.expected_hostname().unwrap_or_else(|| job.records.label.clone());
    let published = PublishedRecords {
        digest: job.digest.clone(),
        hostname: (!job.addresses.is_empty()).then_some(hostname),
        nodes: job.nodes.clone(),
    };
    vec![Finding::DnsUpdated(stack.clone(), published)]
}
