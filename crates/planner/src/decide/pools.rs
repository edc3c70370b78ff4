//! Brings the blueprint's pools in line with the spec: which are in force, at what version, and which they replace.

use std::collections::BTreeSet;

use anyhow::Result;
use ipnet::Ipv4Net;
use keelson_manifest::KubernetesVersion;
use keelson_model::{
    Digest,
    blueprint::{DynamicOrigin, KubeadmBlueprint, Pool, Retirement, lifecycle::Event, upkeep::Listing},
    inventory::Inventory,
    names::{ClusterId, PoolId, StackId},
    placement::Placement,
    policy::Rollout,
    spec::{MachineTemplate, Machines, PoolSpec, Role},
};

use super::{
    allocation,
    staffing::{Staffing, revocable_nodes},
};
use crate::{
    desired::{control_plane, deferrals::Deferrals, scaling},
    input::{Input, Pace},
    operations::upgrade,
    schedule::Schedule,
};

/// `offered` is the version for compute pools, or `None` while they must stay as they are.
///
/// Returns the pools that lack nodes which others must wait for.
pub fn follow_spec(
    cluster: &mut KubeadmBlueprint,
    mut offered: Option<KubernetesVersion>,
    input: &Input,
    schedule: &mut Schedule,
) -> Result<BTreeSet<PoolId>> {
    let Input { spec, inventory, .. } = *input;
    let api_servers = control_plane::api_servers(cluster, inventory);
    let oldest_control = api_servers.iter().filter_map(|node| inventory.of(node).member.version.as_ref()).min();
    let for_new_pools = offered.as_ref().or(oldest_control).unwrap_or(&cluster.version).clone();
    let (mut staffing, deferrals) = (Staffing::new(cluster, input), Deferrals::of(input));

    let mut leaving = std::mem::take(&mut cluster.pools);
    for wanted in spec.pools() {
        // The pool in force comes before those that it replaces.
        let present = leaving.iter().find(|pool| pool.stands_for(wanted)).map(|pool| &pool.version);
        let version = match wanted.role {
            Role::Control => &cluster.version,
            Role::Compute => offered.as_ref().or(present).unwrap_or(&for_new_pools),
            Role::Balancer => present.unwrap_or(&cluster.version),
        }
        .clone();
        let owner = cluster.owner(&input.blueprint.id, wanted.balancer.as_deref());
        let kept = pool_to_keep(&leaving, wanted, &version, inventory);
        let held = leaving.iter().position(|pool| pool.stands_for(wanted));
        let held = held.filter(|held| kept.is_none() && deferrals.replacement(&leaving[*held], wanted, &version));
        let mut pool = match kept.or(held) {
            Some(position) => leaving.remove(position),
            None => new_pool(wanted, &version, owner, cluster.pools.iter().chain(&leaving), input),
        };
        if held.is_some() {
            schedule.wait(deferrals.wait_for(&format!("the replacement of pool {}", pool.name)));
            pool.metadata.clone_from(&wanted.metadata);
        } else {
            follow_entry(&mut pool, wanted, version.clone());
        }
        let lacks_version = pool.version != version;
        if wanted.role == Role::Control {
            pool.version = version;
        }
        for old in leaving.iter_mut().filter(|old| old.stands_for(wanted)) {
            retire(old, Retirement::Replaced)?;
            old.rollout = wanted.rollout;
        }
        let predecessors = || leaving.iter().filter(|old| old.stands_for(wanted));
        match &wanted.machines {
            Machines::Dynamic { template, .. } => {
                let count = scaling::count(cluster, wanted);
                let room = match (wanted.rollout, input.pace) {
                    (Rollout::Surge { max_surge, .. }, Pace::Budgeted) => {
                        (count + max_surge).saturating_sub(predecessors().map(|old| old.nodes.len()).sum())
                    }
                    _ => count,
                };
                let earlier = pool.nodes.len();
                staffing.fill_dynamic(&mut pool, count, room, owner)?;
                if spec.providers.get(&template.provider).is_some_and(|provider| !provider.engines.is_empty()) {
                    pool.nodes.iter_mut().skip(earlier).for_each(|node| node.placement = Some(Placement::Awaited));
                }
            }
            Machines::Static(hosts) => {
                let removed = Vec::from_iter(cluster.upkeep.removals_from(wanted).map(|removal| &removal.listing));
                let is_removed = |endpoint: &String| {
                    removed.iter().any(|listing| matches!(listing, Listing::Host(removed) if removed == endpoint))
                };
                let hosts = Vec::from_iter(hosts.iter().filter(|host| !is_removed(&host.ssh.endpoint)));
                staffing.fill_static(&mut pool, &hosts, schedule)?
            }
        }
        // Compute pools take a new version one after another.
        let is_rolling = || predecessors().chain([&pool]).any(|pool| upgrade::is_rolling(pool, inventory));
        if wanted.role == Role::Compute && input.pace == Pace::Budgeted && (lacks_version || is_rolling()) {
            offered.take_if(|offered| *offered == cluster.version);
        }
        cluster.pools.push(pool);
    }
    for mut pool in leaving.into_iter().filter(|pool| !pool.nodes.is_empty()) {
        if !spec.pools().iter().any(|wanted| pool.stands_for(wanted)) {
            retire(&mut pool, Retirement::PoolDropped)?;
        }
        cluster.pools.push(pool);
    }
    Ok(staffing.finish(cluster.network, schedule))
}

/// The position of a pool that has the wanted machines, and has the version or can be given it in place.
fn pool_to_keep(
    pools: &[Pool],
    wanted: &PoolSpec,
    version: &KubernetesVersion,
    inventory: &Inventory,
) -> Option<usize> {
    let is_same = |pool: &Pool| is_same_pool(pool, wanted, inventory);
    let is_in_place = |pool: &Pool| {
        matches!(wanted.rollout, Rollout::InPlace { .. })
            || !pool.nodes.iter().any(|node| node.lifecycle.join_planned())
    };
    let exact = pools.iter().position(|pool| is_same(pool) && pool.version == *version);
    exact.or_else(|| pools.iter().position(|pool| is_same(pool) && is_in_place(pool)))
}

/// All that can change without new machines.
fn follow_entry(pool: &mut Pool, wanted: &PoolSpec, version: KubernetesVersion) {
    pool.metadata.clone_from(&wanted.metadata);
    pool.profile = wanted.profile;
    pool.rollout = wanted.rollout;
    pool.version = version;
    if let Some((origin, template)) = pool.dynamic.as_mut().zip(wanted.template()) {
        origin.template.follow(template);
    }
}

fn retire(pool: &mut Pool, reason: Retirement) -> Result<()> {
    Ok(revocable_nodes(pool).try_for_each(|node| node.transition(Event::Retire(reason)))?)
}

fn is_same_pool(pool: &Pool, wanted: &PoolSpec, inventory: &Inventory) -> bool {
    // A pool keeps the spelling of its templates' URL, so that must be one that has worked.
    let has_machines = || pool.nodes.iter().any(|node| inventory.of(node).machine.is_some());
    pool.stands_for(wanted)
        && match (pool.template(), wanted.template()) {
            (Some(own), Some(new)) => {
                own.makes_same_machines(new)
                    && pool.profile == wanted.profile
                    && (own.templates == new.templates || has_machines())
            }
            (own, new) => own == new,
        }
}

pub(super) fn new_pool<'a>(
    wanted: &PoolSpec,
    version: &KubernetesVersion,
    owner: &ClusterId,
    others: impl Iterator<Item = &'a Pool>,
    input: &Input,
) -> Pool {
    let provider = wanted.template().and_then(|template| input.spec.providers.get(&template.provider));
    let dynamic = wanted.template().zip(provider).map(|(template, provider)| {
        let purpose = Digest::of_any(&(
            &input.spec.name,
            &wanted.name,
            wanted.role,
            &wanted.balancer,
            wanted.profile,
            template,
            version,
        ));
        DynamicOrigin {
            hash: allocation::hash(input.seed, &purpose.to_string()),
            stack: template.stack(owner),
            secrets: provider.secrets(),
            subnet: template.templates.as_ref().and_then(|_| free_subnet(template, &template.stack(owner), others)),
            template: template.clone(),
        }
    });
    Pool {
        id: PoolId::new(&wanted.name, dynamic.as_ref().map(|origin| origin.hash.as_str())),
        name: wanted.name.clone(),
        role: wanted.role,
        balancer: wanted.balancer.clone(),
        version: version.clone(),
        rollout: wanted.rollout,
        under_repair: 0,
        profile: wanted.profile,
        is_inherited: false,
        metadata: wanted.metadata.clone(),
        bootstrap: wanted.bootstrap.clone(),
        dynamic,
        nodes: Vec::new(),
    }
}

fn free_subnet<'a>(
    template: &MachineTemplate,
    stack: &StackId,
    others: impl Iterator<Item = &'a Pool>,
) -> Option<Ipv4Net> {
    let neighbours = others.flat_map(|pool| &pool.dynamic).filter(|other| {
        (&other.stack, &other.template.provider, &other.template.region)
            == (stack, &template.provider, &template.region)
    });
    let taken: BTreeSet<Ipv4Net> = neighbours.filter_map(|other| other.subnet).collect();
    (0..=u8::MAX).map(|third| Ipv4Net::new_assert([10, 0, third, 0].into(), 24)).find(|subnet| !taken.contains(subnet))
}
