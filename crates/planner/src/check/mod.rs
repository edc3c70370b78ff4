//! The invariants that every plan must keep, before anything is stored.
//!
//! It calls none of the code that decides, and reads only the spec, the two blueprints and the inventory. So a fault
//! in a decision cannot hide itself here. Its rules are looser than the planner's, and name only what must never be.

mod adoption;
mod handover;
mod keys;
mod nodes;
mod services;
mod tasks;

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use keelson_model::blueprint::{Blueprint, KubeadmBlueprint, Operation};

use crate::{input::Input, output::Plan};

/// The error is the first violation.
pub fn check(input: &Input, plan: &Plan) -> Result<()> {
    let (before, after) = (input.blueprint, &plan.blueprint);
    if before.is_released() || after.is_released() {
        return handover::check(input, plan);
    }
    adoption::check(input, plan)?;
    if before != after {
        check_cluster(input, after)?;
        if let Some((before, after)) = before.kubeadm().zip(after.kubeadm()) {
            // A record that is damaged already must not keep its cluster from being deleted.
            if !matches!(after.operation, Some(Operation::Deletion(_))) {
                check_uniqueness(after)?;
                services::check(after)?;
            }
            nodes::check(input, before, after)?;
            keys::check(input, before, after)?;
        }
    }
    tasks::check(input, plan)
}

fn check_cluster(input: &Input, after: &Blueprint) -> Result<()> {
    let before = input.blueprint;
    let permanent =
        |cluster: &KubeadmBlueprint| (cluster.network, cluster.cni, cluster.ranges, cluster.lacks_wireguard);
    ensure!(
        before.id == after.id && before.kubeadm().map(permanent) == after.kubeadm().map(permanent),
        "it would change the cluster's id, its kind or its networks"
    );
    ensure!(after.is_destroying() || !before.is_destroying(), "it would bring a half-destroyed cluster back");
    let is_deleted = input.removal_requested && !input.spec.deletion_protection;
    let is_of_other_kind = input.spec.managed().is_some() != before.managed().is_some();
    ensure!(
        before.is_destroying() || !after.is_destroying() || (!input.spec.paused && (is_deleted || is_of_other_kind)),
        "it would destroy the cluster without the user's word"
    );
    Ok(())
}

fn check_uniqueness(cluster: &KubeadmBlueprint) -> Result<()> {
    let nodes = || cluster.nodes().map(|(_, node)| node);
    ensure!(are_unique(nodes().map(|node| &node.name)), "two nodes would have one name");
    ensure!(are_unique(nodes().map(|node| node.address)), "two nodes would have one address");
    ensure!(are_unique(nodes().filter_map(|node| node.pod_range)), "two nodes would have one pod range");
    ensure!(are_unique(nodes().filter_map(|node| node.host_endpoint())), "two nodes would have one host");
    Ok(())
}

fn are_unique<T: Ord>(items: impl Iterator<Item = T>) -> bool {
    let items = Vec::from_iter(items);
    items.len() == BTreeSet::from_iter(items).len()
}
