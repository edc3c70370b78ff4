//! Which load balancers there are, and the moves of the API endpoint.
//!
//! The endpoint moves once its successor serves and is in every certificate. Until then the old one stays as it is.

use std::collections::BTreeSet;

use keelson_model::{
    Digest,
    balancer::{Balancer, Endpoint, Naming},
    blueprint::{KubeadmBlueprint, Node, Pool},
    inventory::{Inventory, NodeFacts},
    names::ClusterId,
    spec::{KubeadmSpec, Role},
};

use super::allocation;
use crate::desired::{
    balancers::{api_balancer, is_api_closed, listeners},
    dns, firewall,
    goal::Goal,
};

pub fn follow_spec(cluster: &mut KubeadmBlueprint, spec: &KubeadmSpec, seed: u64) {
    for (name, wanted) in &spec.balancers {
        let earlier = cluster.balancers.remove(name);
        let hostname = match (&wanted.naming, &earlier) {
            (Naming::None, _) => None,
            (Naming::Given(hostname), _) => Some(hostname.clone()),
            // It follows the records.
            (Naming::Published(_), earlier) => earlier.as_ref().and_then(|earlier| earlier.hostname.clone()),
        };
        let (id, grants) = match earlier {
            Some(earlier) => (earlier.id, earlier.grants),
            None => (ClusterId::new(name, &allocation::hash(seed, name)), Default::default()),
        };
        cluster.balancers.insert(name.clone(), Balancer { id, spec: wanted.clone(), hostname, grants });
    }
    let staffed: BTreeSet<&String> = cluster.pools.iter().filter_map(|pool| pool.balancer.as_ref()).collect();
    cluster.balancers.retain(|name, _| spec.balancers.contains_key(name) || staffed.contains(name));
    // One that has left the manifest keeps the API only for as long as it is the endpoint.
    for (_, leaving) in cluster.balancers.iter_mut().filter(|(name, _)| !spec.balancers.contains_key(*name)) {
        leaving.spec.roles.retain(|role| !role.is_api());
    }
}

pub fn move_endpoint(cluster: &mut KubeadmBlueprint, inventory: &Inventory) {
    let is_current =
        |node: &Node| cluster.endpoint.as_ref().is_some_and(|endpoint| endpoint.node.as_ref() == Some(&node.name));
    // A reboot is over sooner than users could change their kubeconfigs.
    if cluster
        .pools_of(Role::Balancer)
        .flat_map(|pool| &pool.nodes)
        .any(|node| node.maintenance().is_some() && is_current(node) && !inventory.of(node).health.is_unwell())
    {
        return;
    }
    // The control nodes that would answer, each with what `is_fit` says of it.
    let controls = |is_fit: &dyn Fn(&Pool, &Goal, &NodeFacts) -> bool| {
        let mut nodes = Vec::new();
        for pool in cluster.pools_of(Role::Control) {
            let goal = Goal::of(cluster, inventory, pool);
            let alive = |node: &&Node| {
                node.is_intact() && inventory.of(node).member.joined && !inventory.of(node).health.is_silent()
            };
            nodes.extend(pool.nodes.iter().filter(alive).map(|node| (node, is_fit(pool, &goal, inventory.of(node)))));
        }
        nodes
    };
    let is_open = |pool: &Pool, goal: &Goal, facts: &NodeFacts| {
        goal.is_prepared(facts) && firewall::is_current(cluster, inventory, pool)
    };
    let walled_in =
        BTreeSet::from_iter(cluster.pools.iter().flat_map(|pool| firewall::outdated_machines(cluster, pool)));
    let on_node = |node: &Node, balancer: Option<&String>| {
        Some(Endpoint {
            host: inventory.endpoint(node)?.0.to_owned(),
            port: None,
            balancer: balancer.cloned(),
            node: Some(node.name.clone()),
        })
    };
    let is_named = || {
        let certified = controls(&|_, goal, facts| goal.is_certified(facts));
        !certified.is_empty() && certified.iter().all(|(node, is_certified)| *is_certified || !node.is_wanted())
    };
    if let Some(host) = cluster.api_front.host.clone() {
        let own = is_named().then_some(Endpoint { host, port: cluster.api_front.port, balancer: None, node: None });
        cluster.endpoint = own.or(cluster.endpoint.take());
        return;
    }
    let through_balancer = api_balancer(cluster).and_then(|(name, balancer)| {
        let listeners = Digest::of(&listeners(cluster, inventory, name));
        let mut pools = cluster.pools.iter().filter(|pool| pool.balancer.as_ref() == Some(name));
        let is_reachable = pools.all(|pool| firewall::is_current(cluster, inventory, pool));
        let forwards = |node: &&Node| {
            is_reachable
                && !walled_in.contains(&node.name)
                && inventory.of(node).balancer.configured.as_ref().is_some_and(|known| known.value == listeners)
        };
        let serving = inventory.healthy_addresses(cluster, name).map(|(node, _)| node);
        let node = serving
            .filter(|node| node.is_wanted())
            .filter(|node| is_current(node) || forwards(node))
            .min_by_key(|node| !is_current(node))?;
        match &balancer.hostname {
            _ if !is_named() || !dns::resolves(cluster, inventory, name) => None,
            Some(hostname) => {
                Some(Endpoint { host: hostname.clone(), port: None, balancer: Some(name.clone()), node: None })
            }
            None => on_node(node, Some(name)),
        }
    });
    let was_balanced = cluster.endpoint.as_ref().is_some_and(|endpoint| endpoint.balancer.is_some());
    let on_control_node = || {
        // Coming from a load balancer, the node must first have opened its port.
        let open = controls(&|pool, goal, facts| was_balanced && is_open(pool, goal, facts)).into_iter().filter(
            |(node, is_open)| !was_balanced || (*is_open && node.is_wanted() && !walled_in.contains(&node.name)),
        );
        let is_hidden = |node: &Node| node.host().is_some_and(|host| host.jump.is_some());
        on_node(
            open.map(|(node, _)| node).min_by_key(|node| (!node.is_wanted(), is_hidden(node), !is_current(node)))?,
            None,
        )
    };
    let next = through_balancer.or_else(|| if is_api_closed(cluster) { None } else { on_control_node() });
    cluster.endpoint = next.or(cluster.endpoint.take());
}
