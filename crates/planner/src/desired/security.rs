//! Which settings and keys the control plane, the kubelets and the hosts should have, and what the cluster should hold.

use std::sync::LazyLock;

use keelson_manifest::{Cni, Oidc, UnenforcedPolicies};
use keelson_model::{
    Digest,
    access::{self, ClusterPolicy, Rewritten},
    blueprint::{KubeadmBlueprint, Node},
    control_plane::{ControlPlaneConfig, KubeletTrust},
    inventory::{Inventory, NodeFacts},
    rotation::{KeyKind, RotationPhase},
};

use super::control_plane::{InEtcd, in_etcd};

static DEFAULT_CONFIG: LazyLock<Digest> = LazyLock::new(|| Digest::of(&ControlPlaneConfig::default()));
static DEFAULT_TRUST: LazyLock<Digest> = LazyLock::new(|| Digest::of(&KubeletTrust::default()));

fn unless_first(generations: Vec<u32>) -> Vec<u32> {
    if generations == [0] { Vec::new() } else { generations }
}

pub fn control_plane_config(cluster: &KubeadmBlueprint, inventory: &Inventory) -> ControlPlaneConfig {
    let settings = &cluster.control_plane;
    ControlPlaneConfig {
        components: settings.components.clone(),
        audit: settings.audit.clone(),
        oidc: settings.oidc.clone().map(|oidc| Oidc { bindings: Vec::new(), extra_scopes: Vec::new(), ..oidc }),
        files_revision: settings.files_revision.clone(),
        is_hardened: cluster.is_hardened,
        authorities: unless_first(cluster.keys.of(KeyKind::Ca).trusted()),
        service_account: unless_first(cluster.keys.of(KeyKind::ServiceAccount).trusted()),
        encryption: unless_first(encryption(cluster, inventory)),
    }
}

/// A snapshot may have Secrets under any earlier key, so after a restore all are accepted until it has been rewritten.
///
/// Secrets in the clear can always be read, and that gives nothing away.
fn encryption(cluster: &KubeadmBlueprint, inventory: &Inventory) -> Vec<u32> {
    let state = cluster.keys.of(KeyKind::Encryption);
    let last_rewritten_after = inventory.rewritten.and_then(|rewritten| rewritten.restored);
    let may_be_old = cluster.restore().is_some() || last_rewritten_after != inventory.restored;
    let mut generations = state.trusted();
    let earlier = (0..state.generation).rev().filter(|earlier| may_be_old || *earlier == 0);
    let earlier = Vec::from_iter(earlier.filter(|earlier| !generations.contains(earlier)));
    generations.extend(earlier);
    generations
}

/// `wanted` is the digest of the cluster's `ControlPlaneConfig`.
pub(crate) fn is_configured(facts: &NodeFacts, wanted: &Digest) -> bool {
    facts.member.configured.as_ref().unwrap_or(&DEFAULT_CONFIG) == wanted
}

/// The control nodes that may run a control plane, and are not known to have its settings.
pub(crate) fn unconfigured<'a>(cluster: &'a KubeadmBlueprint, inventory: &Inventory) -> Vec<&'a Node> {
    let wanted = Digest::of(&control_plane_config(cluster, inventory));
    let lacks_it = |node: &&Node| match in_etcd(node, inventory) {
        InEtcd::No => false,
        InEtcd::Possibly => true,
        InEtcd::Yes => !is_configured(inventory.of(node), &wanted),
    };
    cluster.control_nodes().map(|(_, node)| node).filter(lacks_it).collect()
}

pub fn kubelet_trust(cluster: &KubeadmBlueprint) -> KubeletTrust {
    KubeletTrust {
        authorities: unless_first(cluster.keys.of(KeyKind::Ca).after_switch().trusted()),
        service_account: cluster.keys.of(KeyKind::ServiceAccount).after_switch().in_use(),
    }
}

/// `wanted` is the digest of the cluster's `KubeletTrust`.
pub(crate) fn has_trust(facts: &NodeFacts, wanted: &Digest) -> bool {
    facts.member.kubelet_trust.as_ref().unwrap_or(&DEFAULT_TRUST) == wanted
}

/// The digest of the SSH keys that machines should accept. `None` while that is the key that they come with.
pub(crate) fn authorized(cluster: &KubeadmBlueprint) -> Option<Digest> {
    let mut generations = cluster.keys.of(KeyKind::Ssh).trusted();
    generations.sort_unstable();
    (generations != [0]).then(|| Digest::of(&generations))
}

/// A static host is reached with its owner's key. An inherited machine comes with Claudie's, and gets its pool's.
pub(crate) fn lacks_ssh_keys(node: &Node, facts: &NodeFacts, wanted: Option<&Digest>) -> bool {
    node.host().is_none()
        && match wanted {
            Some(_) => facts.host.authorized.as_ref() != wanted,
            None => node.is_inherited && facts.host.authorized.is_none(),
        }
}

pub(crate) fn lacks_next_wireguard_key(cluster: &KubeadmBlueprint, facts: &NodeFacts) -> bool {
    cluster.keys.of(KeyKind::Wireguard).phase == Some(RotationPhase::Trusting)
        && facts.host.wireguard_key.is_some()
        && facts.host.next_wireguard_key.is_none()
}

pub fn policy(cluster: &KubeadmBlueprint, inventory: &Inventory) -> ClusterPolicy {
    let sole = |kind| {
        let state = cluster.keys.of(kind);
        let is_sole = match state.phase {
            None => true,
            Some(RotationPhase::Dropping) => unconfigured(cluster, inventory).is_empty(),
            Some(_) => false,
        };
        if is_sole { state.generation } else { 0 }
    };
    let mut generations = cluster.keys.of(KeyKind::Kubeconfig).trusted();
    generations.sort_unstable();
    let by_default =
        if cluster.refuses_policies_by_default { UnenforcedPolicies::Refuse } else { UnenforcedPolicies::Warn };
    ClusterPolicy {
        administrators: generations
            .into_iter()
            .filter(|generation| *generation > 0)
            .map(access::administrators)
            .collect(),
        bindings: cluster.control_plane.oidc.iter().flat_map(|oidc| oidc.bindings.clone()).collect(),
        unenforced_policies: (cluster.cni == Cni::Mesh)
            .then(|| cluster.control_plane.unenforced_policies.unwrap_or(by_default)),
        published_authorities: cluster.keys.of(KeyKind::Ca).in_use(),
        sole_authorities: sole(KeyKind::Ca),
        sole_service_account: sole(KeyKind::ServiceAccount),
        restored: inventory.restored,
    }
}

/// The rewriting of all Secrets that is due. It waits until every API server encrypts with the new key.
pub(crate) fn due_rewrite(cluster: &KubeadmBlueprint, inventory: &Inventory) -> Option<Rewritten> {
    let generation = cluster.keys.of(KeyKind::Encryption).after_switch().in_use();
    let wanted = Rewritten { generation, restored: inventory.restored };
    (generation > 0 && inventory.rewritten != Some(wanted)).then_some(wanted)
}

pub(crate) fn has_policy(cluster: &KubeadmBlueprint, inventory: &Inventory) -> bool {
    inventory.secured.as_ref().is_some_and(|secured| secured.value == Digest::of(&policy(cluster, inventory)))
}

pub fn is_secured(cluster: &KubeadmBlueprint, inventory: &Inventory) -> bool {
    has_policy(cluster, inventory) && due_rewrite(cluster, inventory).is_none()
}
