//! Which pools, nodes and names a cluster has, and which of its nodes leave.

mod allocation;
mod balancers;
pub mod built_in;
mod credentials;
mod dns;
pub mod edits;
mod inheritance;
pub mod mesh;
pub mod orders;
mod placement;
mod pools;
mod removals;
pub mod repair;
mod retirement;
pub mod scaling;
mod services;
pub mod setbacks;
mod staffing;

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use keelson_model::{
    blueprint::{
        Adoption, Blueprint, BlueprintKind, KubeadmBlueprint, ManagedBlueprint, MeshVersion, lifecycle::Event,
        upkeep::Upkeep,
    },
    inventory::Inventory,
    names::{ClusterId, PoolId},
    policy::Requests,
    spec::{ClusterSpec, KubeadmSpec, SpecKind},
};

pub use self::{balancers::move_endpoint, inheritance::inherit_nodes};
use crate::{
    input::{Input, Request},
    operations::{rotation, upgrade},
    schedule::Schedule,
};

/// Where a new cluster starts.
pub fn empty_blueprint(spec: &ClusterSpec, seed: u64) -> Blueprint {
    let kind = match &spec.kind {
        SpecKind::Kubeadm(spec) => BlueprintKind::Kubeadm(Box::new(KubeadmBlueprint {
            version: spec.version.clone(),
            network: spec.network,
            cni: spec.cni,
            lacks_wireguard: spec.lacks_wireguard,
            api_front: spec.api_front.clone(),
            is_inherited: spec.adopt.is_some(),
            adoption: spec.adopt.is_some().then_some(Adoption::Converting),
            ranges: spec.ranges,
            profile: spec.profile(),
            node_settings: spec.node_settings.clone(),
            control_plane: spec.control_plane.clone(),
            is_hardened: !spec.defers_hardening && spec.adopt.is_none(),
            refuses_policies_by_default: spec.adopt.is_none(),
            keys: rotation::first_generations(spec),
            policy: spec.policy.clone(),
            requests: Requests::default(),
            operation: None,
            pools: Vec::new(),
            targets: BTreeMap::new(),
            balancers: BTreeMap::new(),
            endpoint: None,
            records: BTreeMap::new(),
            init_node: None,
            mesh: MeshVersion::default(),
            engines: BTreeMap::new(),
            repair_holds: BTreeMap::new(),
            upkeep: Upkeep { patches_by_default: spec.adopt.is_none(), ..Upkeep::default() },
        })),
        SpecKind::Managed(managed) => {
            let managed = (**managed).clone();
            BlueprintKind::Managed(Box::new(ManagedBlueprint { managed, renewal: None, destroying: false }))
        }
    };
    let id = ClusterId::new(&spec.name, &allocation::hash(seed, &spec.name));
    Blueprint { id, addons: BTreeMap::new(), polls: BTreeMap::new(), kind, handover: None }
}

pub fn take_request(blueprint: &mut Blueprint, input: &Input) -> Result<()> {
    match input.request {
        Some(Request::Resize { pool, size, leaving }) => {
            blueprint.kubeadm_mut().map_or(Ok(()), |cluster| scaling::resize(cluster, pool, *size, leaving))
        }
        Some(Request::Share(name, share)) => {
            // An add-on leaves the blueprint only once it is withdrawn.
            blueprint.addons.extend(share.addon.clone().map(|addon| (name.clone(), addon)));
            blueprint.polls.remove(name);
            blueprint.polls.extend(share.poll.clone().map(|poll| (name.clone(), poll)));
            Ok(())
        }
        None => Ok(()),
    }
}

/// Moves each wanted node to the state that the inventory shows it to have reached.
pub fn follow_facts(cluster: &mut KubeadmBlueprint, inventory: &Inventory) -> Result<()> {
    Ok(cluster.nodes_mut().try_for_each(|node| node.transition(Event::Observed(inventory.progress(node))))?)
}

/// Settings, versions, pools and nodes. Returns the pools that lack nodes which others must wait for.
pub fn follow_spec(
    cluster: &mut KubeadmBlueprint,
    spec: &KubeadmSpec,
    input: &Input,
    schedule: &mut Schedule,
) -> Result<BTreeSet<PoolId>> {
    cluster.node_settings = spec.node_settings.clone();
    cluster.control_plane = spec.control_plane.clone();
    cluster.api_front = spec.api_front.clone();
    cluster.is_hardened = !spec.defers_hardening;
    balancers::follow_spec(cluster, spec, input.seed);
    scaling::follow_spec(cluster, input, schedule)?;
    removals::follow_spec(cluster, input.spec, schedule);
    let for_compute_pools = upgrade::choose_version(cluster, spec, input, schedule);
    let understaffed = pools::follow_spec(cluster, for_compute_pools, input, schedule)?;
    upgrade::note_phase(cluster, input.inventory);
    Ok(understaffed)
}

/// The ports of Services, DNS records and the API's endpoint. They depend on which nodes have their turn to leave.
pub fn follow_names(cluster: &mut KubeadmBlueprint, spec: &KubeadmSpec, input: &Input, schedule: &mut Schedule) {
    services::follow_listing(cluster, input.inventory, schedule);
    dns::follow_spec(cluster, spec, input);
    balancers::move_endpoint(cluster, input.inventory);
}

/// How things are reached follows the spec even while they go, or a revoked key would block their removal.
pub fn follow_credentials(cluster: &mut KubeadmBlueprint, spec: &ClusterSpec) {
    credentials::follow_spec(cluster, spec);
    dns::follow_credentials(cluster, spec);
}

/// The decisions that cannot be undone: what goes for good, and which engine a new node gets.
pub fn settle(cluster: &mut KubeadmBlueprint, input: &Input, schedule: &mut Schedule) -> Result<()> {
    dns::drop_deleted(cluster, input.inventory, schedule);
    retirement::settle(cluster, input, schedule)?;
    placement::place(cluster, input, schedule);
    Ok(())
}
