//! Begins the rotation of keys, and moves each kind through its phases.

use jiff::SignedDuration;
use keelson_model::{
    Digest,
    blueprint::{KubeadmBlueprint, Node, Operation, UpgradePhase},
    inventory::Inventory,
    rotation::{Generations, KeyKind, KeyState, RotationPhase},
    spec::{KubeadmSpec, Role},
    wait::{Wait, WaitReason},
    work::{Subject, name_some},
};

use crate::{
    desired::{mesh, security},
    input::Input,
    schedule::Schedule,
};

/// Longer than the default life of a certificate, so none outlives its authority.
const AUTHORITY_MARGIN: SignedDuration = SignedDuration::from_hours(2 * 365 * 24);
/// Generation 0 of these is no key, so hardening takes a cluster to the first, and there is nothing to drop.
const OF_HARDENING: [KeyKind; 2] = [KeyKind::Encryption, KeyKind::Kubeconfig];
/// Each phase of these restarts the control plane, so they move together.
const OF_CONTROL_PLANE: [KeyKind; 3] = [KeyKind::Ca, KeyKind::ServiceAccount, KeyKind::Encryption];
/// The nodes of a batch are cut off until their peers have the new keys, and each batch costs a visit to every host.
const WIREGUARD_BATCHES: usize = 10;

/// What a new cluster starts with. An adopted one is hardened after its commit, as a running cluster is.
pub fn first_generations(spec: &KubeadmSpec) -> Generations {
    let kinds = OF_HARDENING.into_iter().filter(|_| !spec.defers_hardening && spec.adopt.is_none());
    let states = kinds.map(|kind| KeyState { kind, generation: 1, phase: None }).collect();
    Generations { states, ..Generations::default() }
}

pub fn follow(cluster: &mut KubeadmBlueprint, input: &Input, schedule: &mut Schedule) {
    let inventory = input.inventory;
    // A restore stops the control plane, so no node could show that it has a phase.
    if !inventory.is_initialised() || cluster.restore().is_some() {
        return;
    }
    catch_up(cluster, inventory);
    take_requests(cluster, input);
    follow_hardening(cluster);
    follow_expiry(cluster, inventory, schedule);
    let moving = Vec::from_iter(cluster.keys.states.iter().copied().filter(|state| state.is_moving()));
    let judged = Vec::from_iter(moving.into_iter().map(|state| (state, holdup(state, cluster, inventory))));
    for (state, holdup) in judged {
        match holdup {
            Some(holdup) => schedule.wait(rotating(state, &holdup)),
            None => advance(state, cluster, inventory),
        }
    }
    let waiting = cluster.keys.states.iter().filter(|state| state.phase == Some(RotationPhase::Waiting));
    let waiting = Vec::from_iter(waiting.map(|state| state.kind.to_string()));
    if !waiting.is_empty() {
        let blocker = format!("it has new keys, and still accepts the old ones of {}", waiting.join(", "));
        let remedy =
            format!("once nothing of yours uses them, run `keelson credentials finish {}`", input.blueprint.id);
        schedule.wait(Wait::new(Subject::Cluster, WaitReason::OldKeysAccepted, blocker, remedy));
    }
}

/// A record from a backup learns of the rotations since. The manager derives their keys from one that it has.
fn catch_up(cluster: &mut KubeadmBlueprint, inventory: &Inventory) {
    let progress = |state: KeyState| (state.generation, state.in_use());
    if let Some(later) =
        inventory.later_encryption.filter(|later| progress(*later) > progress(cluster.keys.of(later.kind)))
    {
        cluster.keys.set(later);
    }
}

fn begin(cluster: &mut KubeadmBlueprint, kind: KeyKind) {
    if let KeyState { generation, phase: None, .. } = cluster.keys.of(kind) {
        cluster.keys.set(KeyState {
            kind,
            generation: generation.saturating_add(1),
            phase: Some(RotationPhase::Trusting),
        });
    }
}

fn drop_old(cluster: &mut KubeadmBlueprint, kind: KeyKind) {
    let state = cluster.keys.of(kind);
    if state.phase == Some(RotationPhase::Waiting) {
        cluster.keys.set(KeyState { phase: Some(RotationPhase::Dropping), ..state });
    }
}

/// Each is acted on once, so a word that came too early never drops a key later.
fn take_requests(cluster: &mut KubeadmBlueprint, input: &Input) {
    let asked = &input.spec.requests;
    if let Some(new) = &asked.finish_rotation
        && cluster.requests.finish_rotation.as_ref().is_none_or(|old| old.at < new.at)
    {
        cluster.requests.finish_rotation = Some(new.clone());
        new.value.iter().for_each(|kind| drop_old(cluster, *kind));
    }
    if let Some(new) = &asked.rotate
        && cluster.requests.rotate.as_ref().is_none_or(|old| old.at < new.at)
    {
        cluster.requests.rotate = Some(new.clone());
        new.value.iter().for_each(|kind| begin(cluster, *kind));
    }
}

fn follow_hardening(cluster: &mut KubeadmBlueprint) {
    for kind in OF_HARDENING {
        match cluster.keys.of(kind) {
            KeyState { generation: 0, .. } if cluster.is_hardened => begin(cluster, kind),
            // Nothing has used the key yet, so it can still be called off.
            KeyState { generation: 1, phase: Some(RotationPhase::Trusting), .. } if !cluster.is_hardened => {
                cluster.keys.set(KeyState { kind, generation: 0, phase: None });
            }
            KeyState { generation: 1, .. } => drop_old(cluster, kind),
            _ => {}
        }
    }
}

fn follow_expiry(cluster: &mut KubeadmBlueprint, inventory: &Inventory, schedule: &mut Schedule) {
    let Some(expires) = inventory.authority.as_ref().map(|authority| authority.expires) else { return };
    if schedule.has_passed(expires, -AUTHORITY_MARGIN) {
        begin(cluster, KeyKind::Ca);
    }
    // An authority that has expired serves nobody, so it needs no word.
    if cluster.keys.of(KeyKind::Ca).phase == Some(RotationPhase::Waiting) && schedule.has_come(expires) {
        drop_old(cluster, KeyKind::Ca);
    }
}

/// What keeps the phase from ending.
fn holdup(state: KeyState, cluster: &KubeadmBlueprint, inventory: &Inventory) -> Option<String> {
    // A Secret that cannot be written again must not keep a leaked kubeconfig valid.
    let is_secured = if state.kind == KeyKind::Encryption { security::is_secured } else { security::has_policy };
    let unsecured = || (!is_secured(cluster, inventory)).then(|| "the objects in the cluster".to_owned());
    let named = |nodes: Vec<&Node>| (!nodes.is_empty()).then(|| name_some(nodes.iter().map(|node| &node.name)));
    let present = || cluster.nodes().map(|(_, node)| node).filter(|node| !node.is_removing());
    match state.kind {
        KeyKind::Kubeconfig => unsecured(),
        KeyKind::Ssh => {
            let wanted = security::authorized(cluster);
            named(
                present().filter(|node| security::lacks_ssh_keys(node, inventory.of(node), wanted.as_ref())).collect(),
            )
        }
        KeyKind::Wireguard if state.phase == Some(RotationPhase::Trusting) => {
            named(present().filter(|node| security::lacks_next_wireguard_key(cluster, inventory.of(node))).collect())
        }
        KeyKind::Wireguard => {
            let is_behind = |node: &&Node| {
                let has_yet_to_switch = cluster.keys.switching_nodes.contains(&node.name)
                    && inventory.of(node).host.next_wireguard_key.is_some();
                has_yet_to_switch
                    || (node.meshed_at.is_some() && mesh::applied(node, inventory) < cluster.mesh.revision)
            };
            // A member of etcd is not cut off while another restarts.
            let is_upgrade_paused = cluster.operation == Some(Operation::Upgrade(UpgradePhase::Pools))
                && !cluster.members().any(|(_, node)| node.is_upgrading());
            let is_busy = (cluster.operation.is_some() && !is_upgrade_paused)
                || cluster.control_nodes().any(|(_, node)| node.is_rebooting())
                || OF_CONTROL_PLANE.iter().any(|kind| cluster.keys.of(*kind).is_moving());
            named(present().filter(is_behind).collect())
                .or_else(|| is_busy.then(|| "the other work on the cluster".to_owned()))
        }
        KeyKind::Ca | KeyKind::ServiceAccount | KeyKind::Encryption => {
            named(security::unconfigured(cluster, inventory))
                .or_else(|| named(untrusting(cluster, inventory)))
                .or_else(unsecured)
        }
    }
}

/// The nodes whose kubelets lack this phase's certificates, or have yet to come back with them.
fn untrusting<'a>(cluster: &'a KubeadmBlueprint, inventory: &Inventory) -> Vec<&'a Node> {
    if ![KeyKind::Ca, KeyKind::ServiceAccount].iter().any(|kind| cluster.keys.of(*kind).is_moving()) {
        return Vec::new();
    }
    let wanted = Digest::of(&security::kubelet_trust(cluster));
    let is_behind = |node: &&Node| {
        let facts = inventory.of(node);
        let may_have_joined = node.lifecycle.join_planned() || facts.member.joined;
        let is_current = facts.member.joined && security::has_trust(facts, &wanted) && node.maintenance().is_none();
        !node.is_removing() && may_have_joined && !is_current
    };
    cluster.members().map(|(_, node)| node).filter(is_behind).collect()
}

fn advance(state: KeyState, cluster: &mut KubeadmBlueprint, inventory: &Inventory) {
    let phase = match (state.kind, state.phase) {
        (_, Some(RotationPhase::Trusting)) => Some(RotationPhase::Switching),
        // An interface has one key, so the old one goes with the switch.
        (KeyKind::Wireguard, _) => {
            cluster.keys.switching_nodes =
                next_batch(cluster, inventory).into_iter().map(|node| node.name.clone()).collect();
            state.phase.filter(|_| !cluster.keys.switching_nodes.is_empty())
        }
        (_, Some(RotationPhase::Switching)) => Some(RotationPhase::Renewing),
        (_, Some(RotationPhase::Renewing | RotationPhase::Waiting)) => Some(RotationPhase::Waiting),
        (_, Some(RotationPhase::Dropping) | None) => None,
    };
    cluster.keys.set(KeyState { phase, ..state });
}

/// Control nodes and load balancers go one at a time.
fn next_batch<'a>(cluster: &'a KubeadmBlueprint, inventory: &Inventory) -> Vec<&'a Node> {
    let left =
        cluster.nodes().filter(|(_, node)| !node.is_removing() && inventory.of(node).host.next_wireguard_key.is_some());
    let (workers, others): (Vec<_>, Vec<_>) = left.partition(|(pool, _)| pool.role == Role::Compute);
    let (nodes, size) = match others.is_empty() {
        true => (workers, cluster.nodes().count().div_ceil(WIREGUARD_BATCHES)),
        false => (others, 1),
    };
    nodes.into_iter().map(|(_, node)| node).take(size).collect()
}

fn rotating(state: KeyState, holdup: &str) -> Wait {
    let phase = state.phase.unwrap_or(RotationPhase::Trusting);
    let blocker = format!("the rotation of {} is {phase}, and waits for {holdup}", state.kind);
    Wait::new(Subject::Cluster, WaitReason::Rotating, blocker, "wait; mend or remove a node that is down")
}
