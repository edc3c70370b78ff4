//! Brings the blueprint's pools in line with the spec: which nodes are wanted, and under what names.

use std::collections::{BTreeMap, BTreeSet};

use ipnet::Ipv4Net;
use keelson_manifest::KubernetesVersion;
use keelson_model::{
    blueprint::{Blueprint, Duty, DynamicOrigin, Fate, Node, Origin, Pool, Retirement},
    care::Rollout,
    inventory::Inventory,
    names::{ClusterId, PoolId, StackId, machine_name},
    placement::Placement,
    spec::{ClusterSpec, MachineTemplate, Machines, PoolSpec, Role, StaticHost},
    work::{Subject, WaitReason},
};

use crate::{
    Input,
    allocation::{self, Allocator},
    balancers, goal, scaling,
    schedule::Schedule,
    versions,
};

/// Returns the pools that lack nodes which others must wait for.
pub fn follow_spec(blueprint: &mut Blueprint, input: &Input, schedule: &mut Schedule) -> BTreeSet<PoolId> {
    let spec = input.spec;
    blueprint.tuning = spec.tuning.clone();
    balancers::follow_spec(blueprint, spec, input.seed);
    scaling::follow_spec(blueprint, input, schedule);
    // Pools take a new version one after another.
    let mut offered = versions::follow_spec(blueprint, input, schedule);
    let controls = goal::gateways(blueprint, input.inventory);
    let oldest_control = controls.iter().filter_map(|(_, node)| input.inventory.of(node).version.as_ref()).min();
    let for_new_pools = offered.as_ref().or(oldest_control).unwrap_or(&blueprint.version).clone();
    let mut staffing = Staffing {
        seed: input.seed,
        inventory: input.inventory,
        allocator: Allocator::new(blueprint, input.inventory),
        hosts_in_use: blueprint.nodes().filter_map(|(_, node)| node.host_endpoint().map(str::to_owned)).collect(),
        exhausted: false,
        understaffed: BTreeSet::new(),
        schedule,
    };

    let mut leaving = std::mem::take(&mut blueprint.pools);
    for wanted in &spec.pools {
        // The one in force comes first.
        let present = leaving.iter().find(|pool| is_kin(pool, wanted)).map(|pool| &pool.version);
        let version = match wanted.role {
            Role::Control => &blueprint.version,
            Role::Compute => offered.as_ref().or(present).unwrap_or(&for_new_pools),
            Role::Balancer => present.unwrap_or(&blueprint.version),
        }
        .clone();
        let is_in_place = |pool: &Pool| {
            matches!(wanted.rollout, Rollout::InPlace { .. }) || !pool.nodes.iter().any(|node| node.join_planned)
        };
        let owner = blueprint.owner(wanted.balancer.as_deref());
        let is_same = |pool: &Pool| is_same_pool(pool, wanted, input.inventory);
        let exact = leaving.iter().position(|pool| is_same(pool) && pool.version == version);
        let mut pool = match exact.or_else(|| leaving.iter().position(|pool| is_same(pool) && is_in_place(pool))) {
            Some(position) => leaving.remove(position),
            None => new_pool(wanted, &version, owner, blueprint.pools.iter().chain(&leaving), input),
        };
        (pool.metadata, pool.profile, pool.version) = (wanted.metadata.clone(), wanted.profile, version);
        pool.dynamic.iter_mut().zip(wanted.template()).for_each(|(origin, template)| origin.template.relabel(template));
        for old in leaving.iter_mut().filter(|old| is_kin(old, wanted)) {
            revocable_nodes(old).for_each(|node| node.fate = Fate::Retire(Retirement::Replaced));
            old.rollout = wanted.rollout;
        }
        pool.rollout = wanted.rollout;
        let predecessors = || leaving.iter().filter(|old| is_kin(old, wanted));
        match &wanted.machines {
            Machines::Dynamic { count, template } => {
                let count = scaling::size(&blueprint.targets, wanted).unwrap_or(*count);
                let room = match wanted.rollout {
                    Rollout::Surge { max_surge, .. } => {
                        (count + max_surge).saturating_sub(predecessors().map(|old| old.nodes.len()).sum())
                    }
                    _ => count,
                };
                let earlier = pool.nodes.len();
                staffing.fill_dynamic(&mut pool, count, room, owner);
                if spec.providers.get(&template.provider).is_some_and(|provider| !provider.engines.is_empty()) {
                    pool.nodes.iter_mut().skip(earlier).for_each(|node| node.placement = Some(Placement::Awaited));
                }
            }
            Machines::Static(hosts) => staffing.fill_static(&mut pool, hosts),
        }
        if wanted.role == Role::Compute
            && predecessors().chain([&pool]).any(|pool| versions::is_rolling(pool, input.inventory))
        {
            offered.take_if(|offered| *offered == blueprint.version);
        }
        blueprint.pools.push(pool);
    }
    for mut pool in leaving {
        if !spec.pools.iter().any(|wanted| is_kin(&pool, wanted)) {
            revocable_nodes(&mut pool).for_each(|node| node.fate = Fate::Retire(Retirement::PoolDropped));
        }
        if !pool.nodes.is_empty() {
            blueprint.pools.push(pool);
        }
    }
    let Staffing { exhausted, understaffed, .. } = staffing;
    if exhausted {
        let blocker = format!("{} or the pod range has no address left for a new node", blueprint.network);
        schedule.wait(Subject::Cluster, WaitReason::AddressesExhausted, blocker, "lower a pool's count to free one");
    }
    understaffed
}

/// Whether following the spec would change nothing.
pub fn match_spec(blueprint: &Blueprint, input: &Input) -> bool {
    let (mut followed, mut schedule) = (blueprint.clone(), Schedule::new(input));
    follow_spec(&mut followed, input, &mut schedule);
    followed == *blueprint && !schedule.is_waiting()
}

/// How machines are reached follows the spec even while they go, or a revoked key would block their removal.
pub fn follow_credentials(blueprint: &mut Blueprint, spec: &ClusterSpec) {
    for DynamicOrigin { template, secrets, .. } in blueprint.pools.iter_mut().flat_map(|pool| &mut pool.dynamic) {
        let provider = spec.providers.get(&template.provider);
        if let Some(provider) = provider.filter(|provider| provider.provider_type == template.provider_type) {
            secrets.follow(provider, template.templates.as_ref());
        }
    }
    for pool in &mut blueprint.pools {
        // Of a pool that is being replaced too, so that a failing hook can be taken out.
        if let Some(wanted) = spec.pools.iter().find(|wanted| wanted.name == pool.name) {
            pool.setup = wanted.setup.clone();
        }
        let provider = pool.template().and_then(|template| spec.providers.get(&template.provider));
        for engine in provider.into_iter().flat_map(|provider| &provider.engines) {
            for placement in pool.nodes.iter_mut().flat_map(|node| &mut node.placement) {
                if let Placement::On(berth) = placement
                    && berth.engine == engine.name
                {
                    berth.secret_ref = engine.secret_ref.clone();
                }
            }
        }
    }
    let hosts: BTreeMap<&str, &StaticHost> =
        spec.pools.iter().flat_map(PoolSpec::hosts).map(|host| (&*host.ssh.endpoint, host)).collect();
    for node in blueprint.nodes_mut() {
        if let Some(&host) = node.host_endpoint().and_then(|endpoint| hosts.get(endpoint)) {
            node.origin = Origin::Host(Box::new(host.clone()));
        }
    }
}

fn is_kin(pool: &Pool, wanted: &PoolSpec) -> bool {
    pool.is_kin_of(&wanted.name, wanted.role, wanted.balancer.as_deref())
}

fn is_same_pool(pool: &Pool, wanted: &PoolSpec, inventory: &Inventory) -> bool {
    // A pool keeps the spelling of its templates' URL, so that must be one that has worked.
    let has_machines = || pool.nodes.iter().any(|node| inventory.of(node).machine.is_some());
    is_kin(pool, wanted)
        && match (pool.template(), wanted.template()) {
            (Some(own), Some(new)) => {
                own.makes_same_machines(new)
                    && pool.profile == wanted.profile
                    && (own.templates == new.templates || has_machines())
            }
            (own, new) => own == new,
        }
}

fn new_pool<'a>(
    wanted: &PoolSpec,
    version: &KubernetesVersion,
    owner: &ClusterId,
    others: impl Iterator<Item = &'a Pool>,
    input: &Input,
) -> Pool {
    let provider = wanted.template().and_then(|template| input.spec.providers.get(&template.provider));
    let dynamic = wanted.template().zip(provider).map(|(template, provider)| {
        let purpose = keelson_model::Digest::of(&(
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
        metadata: wanted.metadata.clone(),
        setup: wanted.setup.clone(),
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

/// Those whose fate the manifest still decides.
fn revocable_nodes(pool: &mut Pool) -> impl Iterator<Item = &mut Node> {
    pool.nodes.iter_mut().filter(|node| {
        node.fate.is_whole() && !matches!(node.fate, Fate::Retire(Retirement::Failed | Retirement::Chosen))
    })
}

/// Adds nodes to pools and marks the surplus.
struct Staffing<'a, 'b> {
    seed: u64,
    inventory: &'a Inventory,
    allocator: Allocator,
    hosts_in_use: BTreeSet<String>,
    exhausted: bool,
    understaffed: BTreeSet<PoolId>,
    schedule: &'a mut Schedule<'b>,
}

impl Staffing<'_, '_> {
    /// It grows to no more than `room` for now.
    fn fill_dynamic(&mut self, pool: &mut Pool, count: usize, room: usize, owner: &ClusterId) {
        let mut nodes = Vec::from_iter(revocable_nodes(pool));
        // The newest go, but one with data only after all that have none. A node that is going already stays the choice.
        nodes.sort_by_key(|node| (self.inventory.of(node).sole_copies().is_none(), node.fate != Fate::Keep));
        let present = nodes.len();
        for (position, node) in nodes.into_iter().enumerate() {
            node.fate = if position < count { Fate::Keep } else { Fate::Retire(Retirement::Surplus) };
        }
        let (name, hash) =
            (pool.name.clone(), pool.dynamic.as_ref().map(|origin| origin.hash.clone()).unwrap_or_default());
        let mut last_index = 0;
        for _ in present..count.min(room) {
            self.add(pool, &mut last_index, |index| Origin::Machine(machine_name(owner, &name, &hash, index)));
        }
    }

    fn fill_static(&mut self, pool: &mut Pool, hosts: &[StaticHost]) {
        let mut missing: BTreeMap<&str, &StaticHost> = hosts.iter().map(|host| (&*host.ssh.endpoint, host)).collect();
        for node in revocable_nodes(pool) {
            match node.host_endpoint().and_then(|endpoint| missing.remove(endpoint)) {
                Some(_) => node.fate = Fate::Keep,
                None => node.fate = Fate::Retire(Retirement::Surplus),
            }
        }
        let mut last_index = 0;
        for host in hosts.iter().filter(|host| missing.contains_key(&*host.ssh.endpoint)) {
            if self.hosts_in_use.contains(&host.ssh.endpoint) {
                // Not for workers: the host's old node may be among those that would wait.
                self.understaffed.extend((pool.role == Role::Control).then(|| pool.id.clone()));
                let blocker = format!("host {} has not finished leaving the cluster", host.ssh.endpoint);
                self.schedule.wait(
                    Subject::Cluster,
                    WaitReason::HostStillLeaving,
                    blocker,
                    "it joins again once it is clean",
                );
            } else {
                self.add(pool, &mut last_index, |_| Origin::Host(Box::new(host.clone())));
            }
        }
    }

    fn add(&mut self, pool: &mut Pool, last_index: &mut usize, origin: impl FnOnce(usize) -> Origin) {
        let Some((address, pod_range)) = self.allocator.addresses(pool.role != Role::Balancer) else {
            self.exhausted = true;
            self.understaffed.insert(pool.id.clone());
            return;
        };
        *last_index = self.allocator.index(&pool.id, *last_index);
        pool.nodes.push(Node {
            name: pool.id.node(*last_index),
            incarnation: allocation::hash(self.seed, &address.to_string()),
            origin: origin(*last_index),
            address,
            pod_range,
            fate: Fate::Keep,
            duty: Duty::Serving,
            meshed_at: None,
            join_planned: false,
            placement: None,
        });
    }
}
