//! What one node should have, and what it still has to do or to give up.

use jiff::{SignedDuration, Timestamp};
use keelson_manifest::KubernetesVersion;
use keelson_model::{
    blueprint::{
        KubeadmBlueprint, Node, Pool, Retirement,
        lifecycle::{Maintenance, MaintenancePhase},
    },
    certificates::Certification,
    dns::LONGEST_TTL,
    inventory::{Inventory, NodeFacts},
    node_config::{Decided, NodeConfig},
    policy::{self, Rollout},
    spec::Role,
    work::Step,
};

use super::{balancers, firewall};

/// A static host that is dead for good must not keep its cluster from shrinking or being deleted.
/// This outlasts a reboot.
pub const TIME_TO_CLEAN: SignedDuration = SignedDuration::from_mins(2);

pub fn config(cluster: &KubeadmBlueprint, inventory: &Inventory, pool: &Pool) -> NodeConfig {
    let decided = Decided {
        role: pool.role,
        version: pool.version.clone(),
        cluster_version: cluster.version.clone(),
        restored: inventory.restored,
        cni: cluster.cni,
        profile: pool.profile,
        cluster_profile: cluster.profile,
        network: cluster.network,
        ranges: cluster.ranges,
        is_api_closed: balancers::is_api_closed(cluster),
        is_hardened: cluster.is_hardened,
        is_patched: cluster.is_patched(pool),
        ingress: firewall::on_host(cluster, pool),
        lacks_wireguard: cluster.lacks_wireguard,
        is_on_trial: cluster.adoption.is_some(),
    };
    NodeConfig::new(&cluster.node_settings, &pool.bootstrap, decided)
}

pub fn certification(cluster: &KubeadmBlueprint, inventory: &Inventory) -> Certification {
    Certification {
        names: balancers::api_names(cluster, inventory),
        lifetime: cluster.policy.certificate_lifetime,
        request: cluster.requests.renewal,
    }
}

/// When the certificates of a control node are to be renewed.
pub(crate) fn renewal_due(cluster: &KubeadmBlueprint, facts: &NodeFacts) -> Option<Timestamp> {
    Some(policy::renewal_due(facts.member.certified.as_ref()?.expires, cluster.policy.certificate_lifetime))
}

/// No node is ever taken back to an earlier minor.
pub(crate) fn is_outdated(facts: &NodeFacts, wanted: &KubernetesVersion) -> bool {
    let is_older = |version: &KubernetesVersion| version != wanted && version.minor() <= wanted.minor();
    facts.member.joined && facts.member.version.as_ref().is_some_and(is_older)
}

/// Whether the kubelet or containerd may restart: the gate has admitted the node, or it is not at work anyway.
pub(crate) fn may_restart(node: &Node, facts: &NodeFacts) -> bool {
    let has_leave = match node.maintenance() {
        Some((Maintenance::Upgrade, MaintenancePhase::Working)) => facts.member.drained_at().is_some(),
        Some((Maintenance::Restart, MaintenancePhase::Working)) => true,
        Some((Maintenance::Patch | Maintenance::Reboot, _) | (_, MaintenancePhase::Returning)) | None => {
            facts.member.labelled().is_none()
        }
    };
    has_leave || facts.health.is_unwell()
}

/// Such a node is never drained, so that it can carry on if it comes back.
pub(crate) fn has_failed_in_service(node: &Node, inventory: &Inventory) -> bool {
    node.retiring() == Some(Retirement::Failed) && inventory.of(node).has_started()
}

/// Whether the node has the only copy of a claim, or has run pods and nobody has looked yet.
pub(crate) fn may_hold_data(facts: &NodeFacts) -> bool {
    facts.member.claims.as_ref().map_or(facts.member.joined, |claims| !claims.is_empty())
}

/// Whether the pool has playbooks for this moment that the node has not run.
pub(crate) fn awaits_hook(step: Step, pool: &Pool, facts: &NodeFacts) -> bool {
    !pool.playbooks(step).is_empty()
        && facts.has_started() == (step != Step::BeforeJoin)
        && !facts.host.hooks.contains(&step)
}

/// Until when an emptied node stays: one of a `BlueGreen` pool, or one whose address resolvers may still have.
pub(crate) fn soak_end(pool: &Pool, node: &Node, facts: &NodeFacts) -> Option<Timestamp> {
    let (since, soak) = match (pool.rollout, node.retiring()) {
        _ if pool.role == Role::Balancer => (facts.balancer.unlisted_at?, LONGEST_TTL),
        (Rollout::BlueGreen { soak }, Some(Retirement::Replaced)) => (facts.member.drained_at()?, soak),
        _ => return None,
    };
    since.checked_add(soak).ok()
}

/// What is still to be done for a node that is being removed.
pub(crate) fn removal_step(node: &Node, is_destroying: bool, inventory: &Inventory) -> Option<Step> {
    let (facts, join_planned) = (inventory.of(node), node.lifecycle.join_planned());
    let removal = &facts.removal;
    if node.host().is_none() {
        if !removal.released && !node.awaits_engine() {
            return Some(Step::Provision);
        }
    } else if facts.host.may_be_touched() && !removal.released && !cannot_be_cleaned(node, inventory) {
        return Some(if join_planned && !removal.reset { Step::Reset } else { Step::Release });
    }
    // Last, because a kubelet that still runs would register the Node again.
    (join_planned && inventory.is_initialised() && !is_destroying && !removal.node_deleted).then_some(Step::DeleteNode)
}

fn cannot_be_cleaned(node: &Node, inventory: &Inventory) -> bool {
    let mut failures = inventory.failures.of(&node.subject());
    failures.any(|(step, failure)| matches!(step, Step::Reset | Step::Release) && failure.time_failing >= TIME_TO_CLEAN)
}
