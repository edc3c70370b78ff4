//! What changes in pools beyond the nodes that a preview knows.
//!
//! An earlier file does not say how many nodes an autoscaler has added, so such a pool may have any number up to its
//! `max`.

use keelson_model::{
    blueprint::{Blueprint, Pool},
    policy::Rollout,
    spec::{ClusterSpec, Machines, PoolSpec},
};

use super::{
    change::{Action, Changes, UNKNOWN_HASH},
    differences,
    existing::Existing,
};

pub fn compare(spec: &ClusterSpec, before: Option<&Existing>, after: &Blueprint, changes: &mut Changes) {
    if after.is_destroying() {
        return;
    }
    let earlier: Vec<Earlier> = before.into_iter().flat_map(Earlier::all).collect();
    for (wanted, new) in pools_in_force(spec, after) {
        match earlier.iter().find(|old| old.pool.shares_entry_with(new)) {
            None if new.nodes.is_empty() => {
                let reason = format!("a {} pool with no nodes for now", new.role);
                changes.add(Action::Create, object(new), Some(&new.name), reason);
            }
            None => {}
            Some(old) => old.compare(wanted, new, changes),
        }
    }
    for old in earlier.iter().filter(|old| old.pool.nodes.is_empty()) {
        if pools_in_force(spec, after).all(|(_, new)| !new.shares_entry_with(old.pool)) {
            let (action, effect) = match old.unseen_max {
                Some(_) => (Action::Destroy, "any nodes that the autoscaler has added go"),
                None => (Action::Update, "it has no nodes"),
            };
            let reason = format!("the cluster no longer lists it as {}; {effect}", old.pool.role);
            changes.add(action, object(old.pool), Some(&old.pool.name), reason);
        }
    }
}

struct Earlier<'a> {
    pool: &'a Pool,
    /// How many nodes it may have, if that is not known.
    unseen_max: Option<usize>,
}

impl<'a> Earlier<'a> {
    fn all(cluster: &'a Existing) -> impl Iterator<Item = Self> {
        pools_in_force(&cluster.spec, &cluster.blueprint).map(|(wanted, pool)| {
            let max = wanted.autoscaling.as_ref().map(|range| range.max);
            Self { pool, unseen_max: max.filter(|max| !cluster.is_live && *max > pool.nodes.len()) }
        })
    }

    fn compare(&self, wanted: &PoolSpec, new: &Pool, changes: &mut Changes) {
        let (old, pool) = (self.pool, Some(new.name.as_str()));
        if old.nodes.is_empty() {
            match (would_be_replaced(old, new), self.unseen_max) {
                (false, _) => changes.update(object(new), pool, differences::of_pool(old, new)),
                (true, None) => changes.update(object(new), pool, differences::of_machines(old, new)),
                (true, Some(_)) => {
                    let edits = differences::of_machines(old, new).join(", ");
                    let reason = format!("{edits}; any nodes that the autoscaler has added are replaced");
                    changes.add(Action::Replace, object(new), pool, reason);
                }
            }
        }
        let most = match (&wanted.autoscaling, &wanted.machines) {
            (Some(range), _) => range.max,
            (None, Machines::Dynamic { count, .. }) => *count,
            (None, Machines::Static(_)) => return,
        };
        if let Some(max) = self.unseen_max.filter(|max| *max > most) {
            let reason =
                format!("the autoscaler may have grown pool {} to {max}, and nodes beyond {most} go", new.name);
            changes.add(Action::Destroy, format!("node/{}-{UNKNOWN_HASH}", new.name), pool, reason);
        }
    }
}

fn would_be_replaced(old: &Pool, new: &Pool) -> bool {
    match (old.template(), new.template()) {
        (Some(was), Some(is)) => {
            !was.makes_same_machines(is)
                || old.profile != new.profile
                || (old.version != new.version && !matches!(new.rollout, Rollout::InPlace { .. }))
        }
        (was, is) => was != is,
    }
}

/// A pool in force comes before those that it replaces.
fn pools_in_force<'a>(
    spec: &'a ClusterSpec,
    blueprint: &'a Blueprint,
) -> impl Iterator<Item = (&'a PoolSpec, &'a Pool)> {
    spec.pools().iter().filter_map(|wanted| {
        let stands_for_it = |pool: &&Pool| pool.stands_for(wanted);
        Some((wanted, blueprint.pools().iter().find(stands_for_it)?))
    })
}

fn object(pool: &Pool) -> String {
    format!("pool/{}", pool.name)
}
