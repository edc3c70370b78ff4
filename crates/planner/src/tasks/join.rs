//! Joins a node with `kubeadm join`.
//!
//! It is never called off: kubeadm would go on without its worker, and could add a member that nobody expects.

use anyhow::Result;
use keelson_model::{
    Digest,
    blueprint::{Node, Pool},
    job::KubeadmAction,
    report::{Finding, NodeFinding},
    spec::Role,
    wait::{Wait, WaitReason},
    work::{Step, Work, Worker, name_some},
};

use super::{
    configure,
    context::{AnyJob, JobContext},
    kind::{ControlPlaneLock, Lock, TaskKind, on_targets},
    pass::Pass,
    renew_certificates,
};
use crate::desired::{
    control_plane::{self, InEtcd},
    security,
};

pub static TASK: TaskKind = TaskKind {
    control_plane: ControlPlaneLock::Always,
    job,
    expected,
    ..TaskKind::new(Step::Join, Worker::KubeEleven, Lock::Host)
};

pub fn want(pass: &mut Pass, pool: &Pool, node: &Node) {
    let has_room_in_etcd = || {
        // kubeadm gives a new control node the version of the cluster, which the first upgrade changes.
        let has_version = |server: &&Node| pass.inventory.of(server).member.version.as_ref() == Some(&pool.version);
        let mut members = control_plane::nodes_that_are(InEtcd::Yes, pass.cluster, pass.inventory);
        members.push(node);
        pass.api_servers.iter().any(has_version) && pass.would_have_quorum(&members)
    };
    let may_join = pass.control_plane_lists(node) && (pool.role != Role::Control || has_room_in_etcd());
    if may_join
        && (pool.role != Role::Control || settings_are_tried(pass, node))
        && pass.schedule.want(&TASK, node.subject())
    {
        pass.joining.insert(node.name.clone());
    }
}

/// A setting is tried on a node that can go back, and kubeadm may ask any API server for what only the new one trusts.
fn settings_are_tried(pass: &mut Pass, joining: &Node) -> bool {
    let inventory = pass.inventory;
    let wanted = Digest::of(&security::control_plane_config(pass.cluster, inventory));
    let lacks_them = |server: &&Node| {
        let facts = inventory.of(server);
        server.is_wanted() && !facts.health.is_silent() && !security::is_configured(facts, &wanted)
    };
    let untried = Vec::from_iter(pass.api_servers.iter().copied().filter(lacks_them));
    // They wait for a sick member of etcd to go, and that may be waiting for this very node.
    let is_blocked =
        |server: &&Node| inventory.failure(Step::Configure, &server.subject()).is_some_and(|last| last.kind.is_wait());
    if untried.is_empty() || untried.iter().any(is_blocked) {
        return true;
    }
    let blocker = format!(
        "it joins once {} have the control plane's settings",
        name_some(untried.iter().map(|server| &server.name))
    );
    pass.schedule.wait(Wait::new(
        joining.subject(),
        WaitReason::ControlPlaneUnhealthy,
        blocker,
        "wait; mend what holds those up",
    ));
    false
}

/// With every known member gone or dead, etcd may live on in nodes whose joins worked and were never reported.
pub fn look_for_members(pass: &mut Pass) {
    let (cluster, inventory) = (pass.cluster, pass.inventory);
    if !inventory.is_initialised() || cluster.restore().is_some() || cluster.is_destroying() {
        return;
    }
    let doubtful = control_plane::nodes_that_are(InEtcd::Possibly, cluster, inventory);
    let is_connected = |node: &&Node| {
        let host = &inventory.of(node).host;
        host.mesh_check.is_some() || (cluster.lacks_wireguard && host.mesh_revision.is_some())
    };
    for node in doubtful.into_iter().filter(is_connected) {
        if node.is_wanted() && pass.api_servers.is_empty() {
            pass.schedule.want(&TASK, node.subject());
        } else if !node.is_wanted() && control_plane::is_api_in_doubt(cluster, inventory) {
            pass.schedule.want_quietly(&TASK, node.subject());
        }
    }
}

fn job(context: &JobContext, work: &Work) -> Result<AnyJob> {
    let action = KubeadmAction::Join {
        members: control_plane::member_addresses(context.cluster()?, context.inventory),
        client: context.keyring.client("keelson-kube-eleven")?,
    };
    let nodes = context.nodes(work);
    let mut job = context.with_kubeadm(action, &nodes)?;
    if let (AnyJob::Kubeadm(job), [(pool, node)]) = (&mut job, &nodes[..])
        && pool.role == Role::Control
        && !node.is_wanted()
    {
        // With no other way to etcd, a node that is leaving cannot join. It can only report that it has.
        job.api_servers.clear();
    }
    Ok(job)
}

pub(super) fn expected(job: &AnyJob) -> Vec<Finding> {
    on_targets(job, |target| {
        let of_control_node = job.kubeadm().filter(|_| target.role == Role::Control);
        let found = [
            Some(NodeFinding::Version(target.version.clone())),
            of_control_node.map(renew_certificates::certified),
            of_control_node.and_then(configure::configured),
            job.kubeadm().map(|job| NodeFinding::KubeletTrusts(job.setup.kubelet_trust.digest.clone())),
            Some(NodeFinding::Joined),
        ];
        found.into_iter().flatten()
    })
}
