//! Which nodes come, go and are replaced between two blueprints.

use std::collections::{BTreeMap, BTreeSet};

use keelson_model::{
    blueprint::{Blueprint, Node, Pool},
    inventory::Inventory,
    spec::{ClusterSpec, Machines},
};

use super::{
    change::{Action, Changes, UNKNOWN_HASH},
    differences,
};

/// A static node's name passes to another host once it is free, so the name alone is no identity.
fn identity(node: &Node) -> (&str, Option<&str>) {
    (node.name.as_str(), node.host_endpoint())
}

pub fn compare(
    spec: &ClusterSpec,
    before: &Blueprint,
    inventory: &Inventory,
    after: &Blueprint,
    is_live: bool,
    changes: &mut Changes,
) {
    let whole: BTreeSet<_> =
        before.nodes().filter(|(_, node)| node.is_intact()).map(|(_, node)| identity(node)).collect();
    // A node that is left retiring, because something holds its removal up, is still on its way out.
    let kept: BTreeSet<_> = after
        .nodes()
        .filter(|(_, node)| node.is_wanted())
        .map(|(_, node)| identity(node))
        .filter(|node| whole.contains(node))
        .collect();
    let members: BTreeSet<_> =
        before.nodes().filter(|(_, node)| inventory.of(node).has_started()).map(|(_, node)| identity(node)).collect();
    let mut leaving: Vec<(&Pool, &Node)> = before.nodes().filter(|(_, node)| !kept.contains(&identity(node))).collect();
    let shown = |pool: &Pool, node: &Node| match &pool.dynamic {
        Some(origin) if !(is_live && before.pools().iter().any(|known| known.id == pool.id)) => {
            format!("node/{}", node.name.as_str().replace(&origin.hash, UNKNOWN_HASH))
        }
        _ => format!("node/{}", node.name),
    };

    for pool in after.pools() {
        let same = before.pools().iter().find(|old| old.id == pool.id && old.role == pool.role);
        let is_successor = |old: &Pool| old.shares_entry_with(pool) && old.id != pool.id;
        let replace = |old_pool: &Pool, old: &Node, changes: &mut Changes| {
            let reason = differences::of_machines(old_pool, pool).join(", ");
            changes.add(Action::Replace, shown(old_pool, old), Some(&pool.name), reason);
        };
        if let Some(old) = same.filter(|old| old.nodes.iter().any(|node| kept.contains(&identity(node)))) {
            changes.update(format!("pool/{}", pool.name), Some(&pool.name), differences::of_pool(old, pool));
        }
        let earlier = BTreeMap::from_iter(same.into_iter().flat_map(|old| &old.nodes).map(|old| (&old.name, old)));
        let mut replaced = leaving.extract_if(.., |(old, _)| is_successor(old));
        for node in pool.wanted_nodes() {
            if kept.contains(&identity(node)) && members.contains(&identity(node)) {
                if let Some(old) = earlier.get(&node.name).filter(|old| old.origin != node.origin || !old.is_wanted()) {
                    changes.update(shown(pool, node), Some(&pool.name), differences::of_node(old, node));
                }
            } else if let Some((old_pool, old)) = replaced.next() {
                replace(old_pool, old, changes);
            } else {
                changes.add(Action::Create, shown(pool, node), Some(&pool.name), describe(pool, node));
            }
        }
        drop(replaced);
        // Successors for which there is no address yet replace nodes all the same.
        let wanted = spec.pools().iter().find(|wanted| {
            pool.stands_for(wanted)
                && wanted.template().zip(pool.template()).is_some_and(|(new, own)| own.makes_same_machines(new))
        });
        if let Some(Machines::Dynamic { count, .. }) = wanted.map(|wanted| &wanted.machines) {
            for (old_pool, old) in
                leaving.extract_if(.., |(old, _)| is_successor(old)).take(count.saturating_sub(pool.nodes.len()))
            {
                replace(old_pool, old, changes);
            }
        }
    }
    let wanted_before = BTreeMap::from_iter(before.pools().iter().map(|pool| (&pool.id, pool.wanted_nodes().count())));
    for (pool, node) in leaving {
        let cause = match after.pools().iter().find(|new| new.shares_entry_with(pool)) {
            _ if after.is_destroying() => "goes with the cluster".to_owned(),
            _ if !node.is_wanted() => "is already on its way out".to_owned(),
            None => format!("goes with pool {}, which the cluster no longer lists as {}", pool.name, pool.role),
            Some(_) if pool.dynamic.is_none() => format!("is no longer listed in pool {}", pool.name),
            Some(new) => {
                let count = wanted_before.get(&pool.id).copied().unwrap_or_default();
                format!("goes as pool {} shrinks from {count} to {}", pool.name, new.nodes.len())
            }
        };
        let reason = match node.host() {
            Some(host) => format!("this {} node {cause}; host {} is cleaned", pool.role, host.ssh.endpoint),
            None => format!("this {} node {cause}", pool.role),
        };
        changes.add(Action::Destroy, shown(pool, node), Some(&pool.name), reason);
    }
}

fn describe(pool: &Pool, node: &Node) -> String {
    let place = match (pool.template(), node.host()) {
        (Some(template), _) => format!(
            "{} at {} in {}",
            template.server_type,
            template.provider,
            template.zone.as_ref().unwrap_or(&template.region)
        ),
        (None, host) => format!("host {}", host.map_or("", |host| &host.ssh.endpoint)),
    };
    format!("{} node, {place}", pool.role)
}
