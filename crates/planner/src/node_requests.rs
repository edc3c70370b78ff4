//! Which nodes a request of `keelson node` concerns, or why it cannot be granted. The CLI and the planner both ask here.

use keelson_model::{
    blueprint::{KubeadmBlueprint, Node, Pool, upkeep::Order},
    inventory::Inventory,
    node_request::{NodeAction, NodeRequest},
    spec::{ClusterSpec, Machines, PoolSpec, Role},
    work::name_some,
};

use crate::desired::scaling;

pub type Named<'a> = Vec<(&'a Pool, &'a Node)>;

pub fn named<'a>(
    cluster: &'a KubeadmBlueprint,
    spec: &ClusterSpec,
    inventory: &Inventory,
    request: &NodeRequest,
) -> Result<Named<'a>, String> {
    let NodeRequest { action, pool, nodes } = request;
    if *action == NodeAction::Resume {
        return cluster.upkeep.halted_by.as_ref().map(|_| Vec::new()).ok_or_else(|| {
            "no lost node has halted patching or reboots; `keelson status` says what the cluster waits for".to_owned()
        });
    }
    let mut named = Named::new();
    for (name, incarnation) in nodes {
        let found = cluster.nodes().find(|(_, node)| node.name == *name && node.incarnation == *incarnation);
        let (pool, node) = found.ok_or_else(|| format!("node {name} is gone; `keelson status` lists the nodes"))?;
        objection(cluster, *action, node).map_or(Ok(()), |cause| Err(format!("node {name} {cause}")))?;
        named.push((pool, node));
    }
    if nodes.is_empty() {
        named = of_pool(cluster, *action, pool.as_deref())?;
    }
    for entry in spec.pools() {
        let own = named.iter().filter(|(pool, _)| pool.stands_for(entry)).count();
        if own > 0 {
            check_enough_stay(cluster, spec, entry, *action, &named, own)?;
        }
    }
    if *action == NodeAction::Remove {
        check_balancers_keep_serving(cluster, inventory, &named)?;
    }
    Ok(named)
}

fn check_balancers_keep_serving(
    cluster: &KubeadmBlueprint,
    inventory: &Inventory,
    named: &Named,
) -> Result<(), String> {
    let serves = |node: &Node| node.is_wanted() && inventory.of(node).is_at_work();
    let stays = |node: &Node| serves(node) && named.iter().all(|(_, leaving)| leaving.name != node.name);
    for (pool, node) in named.iter().filter(|(_, node)| serves(node)) {
        if let Some(balancer) = pool.balancer.as_ref().filter(|name| !cluster.balancer_nodes(name).any(stays)) {
            return Err(format!(
                "without {}, no node of load balancer {balancer} would serve; mend another first",
                node.name
            ));
        }
    }
    Ok(())
}

/// With no pool, only a cancellation concerns any node.
fn of_pool<'a>(cluster: &'a KubeadmBlueprint, action: NodeAction, name: Option<&str>) -> Result<Named<'a>, String> {
    if action == NodeAction::Remove || (name.is_none() && action != NodeAction::Cancel) {
        return Err(format!("name the nodes to {action}"));
    }
    if let Some(name) = name.filter(|name| cluster.pools.iter().all(|pool| pool.name != *name)) {
        let known = name_some(cluster.pools.iter().map(|pool| &pool.name));
        return Err(format!("the cluster has no pool {name}; its pools are {known}"));
    }
    let nodes = cluster.nodes().filter(|(pool, _)| name.is_none_or(|name| pool.name == name));
    let named = Named::from_iter(nodes.filter(|(_, node)| objection(cluster, action, node).is_none()));
    match action {
        _ if !named.is_empty() => Ok(named),
        NodeAction::Cancel => Err("there is no request that can still be called off".to_owned()),
        _ => Err(format!("the pool has no node to {action}; see `keelson status`")),
    }
}

fn objection(cluster: &KubeadmBlueprint, action: NodeAction, node: &Node) -> Option<&'static str> {
    let order = cluster.upkeep.order_for(&node.name);
    match action {
        _ if !node.is_intact() => Some("is being removed, and can no longer be kept"),
        NodeAction::Cancel => order.is_none().then_some("has no request of yours to call off"),
        _ if !node.is_wanted() => Some("is on its way out already; see `keelson status`"),
        NodeAction::Replace if node.is_inherited && node.host().is_some() && node.lifecycle.join_planned() => {
            Some("was adopted, and could not join again; remove it, purge its kubeadm package, and add it again")
        }
        NodeAction::Reboot if !node.lifecycle.has_arrived() => Some("has not joined yet; wait for it, or replace it"),
        NodeAction::Reboot if order == Some(Order::Replace) => Some("is to be replaced; call that off first"),
        _ => None,
    }
}

/// `own` is how many of the named nodes are of `entry`.
fn check_enough_stay(
    cluster: &KubeadmBlueprint,
    spec: &ClusterSpec,
    entry: &PoolSpec,
    action: NodeAction,
    named: &Named,
    own: usize,
) -> Result<(), String> {
    let group = match &entry.balancer {
        Some(name) => format!("load balancer {name}"),
        None => "the control plane".to_owned(),
    };
    let size = size_of_group(cluster, spec, entry);
    let leaving = named.iter().filter(|(pool, _)| (pool.role, &pool.balancer) == (entry.role, &entry.balancer)).count();
    let least = entry.autoscaling.as_ref().map_or(0, |range| range.min);
    match (action, entry.role, &entry.machines) {
        (NodeAction::Remove, Role::Compute, _) if scaling::count(cluster, entry) < least + own => {
            Err(format!("pool {} would have fewer than {least} nodes; lower its autoscaler's min first", entry.name))
        }
        (NodeAction::Remove, Role::Control | Role::Balancer, _) if leaving >= size => {
            Err(format!("{group} would have no node left; add one first, or use `keelson node replace`"))
        }
        (NodeAction::Replace, Role::Control | Role::Balancer, Machines::Static(_)) if size < 2 => {
            Err(format!("a host leaves before it joins again, and {group} has no other node; add one first"))
        }
        _ => Ok(()),
    }
}

/// How many nodes the pools should have that share the role and the load balancer of `entry`.
pub(crate) fn size_of_group(cluster: &KubeadmBlueprint, spec: &ClusterSpec, entry: &PoolSpec) -> usize {
    let group = spec.pools().iter().filter(|other| (other.role, &other.balancer) == (entry.role, &entry.balancer));
    group.map(|other| scaling::count(cluster, other)).sum()
}

/// What the manifest must say once the pool has lost `hosts`, or has shrunk to `count`.
pub(crate) fn edit_after_removal<'a>(entry: &PoolSpec, count: usize, hosts: impl Iterator<Item = &'a str>) -> String {
    let name = &entry.name;
    match entry.machines {
        Machines::Dynamic { .. } => format!("in the manifest, set the count of pool {name} to {count}"),
        Machines::Static(_) => format!("in the manifest, take {} out of pool {name}", name_some(hosts)),
    }
}
