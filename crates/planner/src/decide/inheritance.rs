//! The first nodes of an adopted cluster: those that its manifest lists, all of them running already.

use anyhow::Result;
use keelson_model::{
    balancer::Endpoint,
    blueprint::{
        KubeadmBlueprint, Node, Origin, Pool,
        lifecycle::{Event, Lifecycle, Progress},
    },
    inheritance::{InheritedNodes, InheritedPool},
    spec::{PoolSpec, Role, StaticHost},
};

use super::{allocation, balancers, pools, scaling, staffing::Staffing};
use crate::{
    desired::{balancers::api_balancer, firewall},
    input::Input,
    schedule::Schedule,
};

pub fn inherit_nodes(cluster: &mut KubeadmBlueprint, input: &Input, schedule: &mut Schedule) -> Result<()> {
    let Some(spec) = input.spec.kubeadm() else { return Ok(()) };
    balancers::follow_spec(cluster, spec, input.seed);
    let mut staffing = Staffing::new(cluster, input);
    for wanted in &spec.pools {
        let owner = cluster.owner(&input.blueprint.id, wanted.balancer.as_deref());
        let mut pool = pools::new_pool(wanted, &cluster.version, owner, cluster.pools.iter(), input);
        pool.is_inherited = !cluster.is_from_claudie();
        let is_running = |host: &&StaticHost| {
            pool.is_inherited || host.name.as_ref().is_some_and(|name| spec.inherited.addresses.contains_key(name))
        };
        let hosts = Vec::from_iter(wanted.hosts().iter().filter(is_running));
        staffing.fill_static(&mut pool, &hosts, schedule)?;
        if let Some(inherited) = machines_of(wanted, &spec.inherited) {
            add_machines(&mut pool, inherited, input.seed);
        }
        for node in &mut pool.nodes {
            node.is_inherited = true;
            node.address = spec.inherited.addresses.get(&node.name).copied().unwrap_or(node.address);
            node.incarnation = allocation::hash(input.seed, &node.address.to_string());
            if wanted.role != Role::Balancer {
                node.transition(Event::JoinPlanned)?;
            }
        }
        cluster.pools.push(pool);
    }
    scaling::follow_spec(cluster, input, schedule)?;
    cluster.endpoint = balanced_endpoint(cluster, input);
    note_firewalls(cluster);
    Ok(())
}

fn machines_of<'a>(wanted: &PoolSpec, inherited: &'a InheritedNodes) -> Option<&'a InheritedPool> {
    let mut pools = inherited.pools.iter().filter(|_| wanted.template().is_some());
    pools.find(|pool| {
        (pool.name_and_hash().0, pool.role, &pool.balancer) == (&wanted.name, wanted.role, &wanted.balancer)
    })
}

/// The pool keeps its id, so the label that selects its old nodes selects its new ones too.
fn add_machines(pool: &mut Pool, inherited: &InheritedPool, seed: u64) {
    pool.id = inherited.id.clone();
    pool.dynamic.iter_mut().for_each(|origin| origin.hash = inherited.name_and_hash().1.to_owned());
    let lifecycle = Lifecycle::new(pool.role, Progress::HasMachine);
    pool.nodes.extend(inherited.nodes.iter().map(|node| Node {
        name: node.name.clone(),
        incarnation: allocation::hash(seed, &node.address.to_string()),
        origin: Origin::Inherited(Box::new(node.origin.clone())),
        is_inherited: true,
        address: node.address,
        pod_range: None,
        lifecycle,
        meshed_at: None,
        placement: None,
    }));
}

/// Claudie's load balancer serves the API already, and the control nodes' own port may be closed.
fn balanced_endpoint(cluster: &KubeadmBlueprint, input: &Input) -> Option<Endpoint> {
    let (name, balancer) = api_balancer(cluster)?;
    let (host, node) = match &balancer.hostname {
        Some(hostname) => (hostname.clone(), None),
        None => {
            let node = cluster.balancer_nodes(name).next()?;
            (input.inventory.endpoint(node)?.0.to_owned(), Some(node.name.clone()))
        }
    };
    Some(Endpoint { host, port: None, balancer: Some(name.clone()), node })
}

fn note_firewalls(cluster: &mut KubeadmBlueprint) {
    let digests = Vec::from_iter(cluster.pools.iter().map(|pool| firewall::at_cloud(cluster, pool).digest));
    for (pool, digest) in cluster.pools.iter_mut().zip(digests) {
        for node in &mut pool.nodes {
            if let Origin::Inherited(machine) = &mut node.origin {
                machine.firewall = Some(digest.clone());
            }
        }
    }
}
