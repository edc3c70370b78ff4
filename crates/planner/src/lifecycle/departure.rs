//! From a member to nothing.

use keelson_model::{
    blueprint::{Duty, Fate, Node, Pool},
    inventory::claims::Claims,
    spec::Role,
    work::{Step, WaitReason},
};

use super::Pass;
use crate::{goal::Goal, mesh, repair, retirement};

impl<'a> Pass<'a, '_> {
    /// Before any join, since a dead member counts against the quorum that a join needs.
    pub(super) fn shrink_etcd(&mut self) {
        let is_leaving = |node: &Node| node.fate == Fate::LeaveEtcd && !self.inventory.of(node).left_etcd;
        for (_, node) in Vec::from_iter(self.blueprint.control_nodes().filter(|(_, node)| is_leaving(node))) {
            let mut rest = Vec::from_iter(self.etcd_members().filter(|member| member.name != node.name));
            if self.inventory.of(node).joined {
                // A join may have worked although its host went down before it could say so.
                let is_doubtful = |other: &&Node| {
                    let is_planned = other.join_planned && other.fate != Fate::Remove;
                    let lists_all = || rest.iter().all(|member| mesh::lists(other, member, self.inventory));
                    is_planned && !self.inventory.of(other).joined && !lists_all()
                };
                let controls = self.blueprint.control_nodes().map(|(_, other)| other);
                rest.extend(Vec::from_iter(controls.filter(is_doubtful)));
            }
            if !self.gateways.is_empty() && self.would_hold(&rest) {
                self.take_turn(Step::LeaveEtcd, node);
            }
        }
    }

    pub(super) fn retire(&mut self, pool: &Pool, node: &Node, goal: &Goal) {
        self.connect(node);
        if pool.role == Role::Balancer {
            self.balance(node, goal);
        }
        let facts = self.inventory.of(node);
        if pool.role == Role::Control && facts.joined && facts.drained_at.is_none() && facts.silent_since.is_none() {
            // Behind a blocked drain it may stay for long.
            self.renew_if_due(node);
        }
        if repair::is_failed_member(node, self.inventory) {
            return self.explain_sole_copies(node);
        }
        if node.duty != Duty::Leaving {
            return;
        }
        if facts.sole_copies().is_some() {
            // One drain cordons the node, so that a claim that is made anew goes elsewhere. It evicts nothing.
            if !self.inventory.setback(Step::Drain, &(&node.name).into()).is_some_and(|setback| setback.blocked) {
                self.drain(node);
            }
            return self.explain_sole_copies(node);
        }
        if pool.role != Role::Balancer && !self.drain(node) {
            return;
        }
        match retirement::soak_end(pool, node, self.inventory)
            .filter(|end| !self.schedule.has_passed(*end, Default::default()))
        {
            Some(end) => {
                let (state, way_out) = match pool.role {
                    Role::Balancer => ("for clients that have its address", "wait, or revert the manifest"),
                    _ => ("drained and cordoned", "revert the manifest to go back to it, or shorten `soak`"),
                };
                let blocker = format!("it stays, {state}, until {end:.0}");
                self.schedule.wait((&node.name).into(), WaitReason::Soaking, blocker, way_out);
            }
            None => drop(self.run_hook(Step::BeforeRemoval, pool, node)),
        }
    }

    pub(super) fn explain_sole_copies(&mut self, node: &Node) {
        if let Some(claims) = self.inventory.of(node).sole_copies() {
            let blocker = format!("it stays, since it has the only copy of {claims}");
            self.schedule.wait((&node.name).into(), WaitReason::VolumesHeld, blocker, Claims::remedy(&node.name));
        }
    }

    /// Returns whether the node is drained.
    pub(super) fn drain(&mut self, node: &Node) -> bool {
        let is_drained = self.inventory.of(node).drained_at.is_some();
        if !is_drained && !self.gateways.is_empty() && self.balancers_are_current {
            self.schedule.want(Step::Drain, (&node.name).into());
        }
        is_drained
    }

    pub(super) fn remove(&mut self, pool: &'a Pool, node: &'a Node) {
        match retirement::removal_step(node, self.blueprint.destroying, self.inventory) {
            Some(Step::Provision) => self.unfinished_stacks.extend(pool.stack_of(node)),
            Some(Step::Forget) if self.gateways.is_empty() => {}
            Some(step) => drop(self.schedule.want(step, (&node.name).into())),
            None => {}
        }
    }
}
