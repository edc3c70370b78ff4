//! Gives a control node new certificates: when half of their lifetime is over, for other names, or on request.

use anyhow::Result;
use jiff::Timestamp;
use keelson_model::{
    blueprint::Node,
    certificates::Certified,
    impact::Impact,
    job::{KubeadmAction, KubeadmJob},
    report::NodeFinding,
    work::{Step, Work, Worker},
};

use super::{
    context::{AnyJob, JobContext},
    kind::{ControlPlaneLock, Lock, TaskKind, on_targets},
    pass::Pass,
};
use crate::desired::{goal::Goal, node::renewal_due};

pub static TASK: TaskKind = TaskKind {
    control_plane: ControlPlaneLock::Always,
    impact: Impact::Restart,
    job,
    expected: |job| on_targets(job, |_| job.kubeadm().map(certified)),
    ..TaskKind::new(Step::RenewCertificates, Worker::KubeEleven, Lock::Host)
};

pub fn keep_current(pass: &mut Pass, goal: &Goal, node: &Node) {
    let facts = pass.inventory.of(node);
    let is_due = is_half_over(pass, node) || !goal.is_certified(facts) || pass.inventory.has_failed(TASK.step, node);
    if !is_due || pass.api_servers.is_empty() {
        return;
    }
    if facts.member.certified.as_ref().is_some_and(|certified| !pass.schedule.has_come(certified.expires)) {
        pass.want_if_others_are_well(&TASK, node);
    } else {
        // Once they have expired, no node is well until most are renewed.
        pass.schedule.want(&TASK, node.subject());
    }
}

/// For a node that is leaving, whose certificates only have to stay valid.
pub fn before_expiry(pass: &mut Pass, node: &Node) {
    if is_half_over(pass, node) {
        pass.schedule.want(&TASK, node.subject());
    }
}

fn is_half_over(pass: &mut Pass, node: &Node) -> bool {
    renewal_due(pass.cluster, pass.inventory.of(node)).is_some_and(|due| pass.schedule.has_come(due))
}

fn job(context: &JobContext, work: &Work) -> Result<AnyJob> {
    let (cluster, nodes) = (context.cluster()?, context.nodes(work));
    let mut due = nodes.iter().filter_map(|(_, node)| renewal_due(cluster, context.inventory.of(node)));
    context.with_kubeadm(KubeadmAction::RenewCertificates { is_due: due.any(|due| due <= context.now) }, &nodes)
}

pub(super) fn certified(job: &KubeadmJob) -> NodeFinding {
    NodeFinding::Certified(Certified { digest: job.setup.certification.digest.clone(), expires: Timestamp::MAX })
}
