//! What a member needs over the years.

use jiff::SignedDuration;
use keelson_model::{
    blueprint::{Duty, Node, Pool},
    spec::Role,
    work::{Step, Subject, WaitReason},
};

use super::Pass;
use crate::{goal::Goal, mesh};

/// A kubelet that was restarted to register its Node is left alone for this long.
const TIME_TO_REGISTER: SignedDuration = SignedDuration::from_mins(1);

impl Pass<'_, '_> {
    pub(super) fn keep_up(&mut self, pool: &Pool, node: &Node, goal: &Goal) {
        let facts = self.inventory.of(node);
        // Peers come first: a member that cannot be prepared again must still hear of new nodes.
        let is_connected = self.connect(node);
        if pool.role == Role::Balancer {
            self.balance(node, goal);
        }
        let is_prepared = goal.is_prepared(facts);
        let is_due = self.needs_preparing(node, goal);
        let is_still_unregistered =
            |at| facts.unregistered_at.is_some_and(|look| look.duration_since(at) >= TIME_TO_REGISTER);
        let is_outdated = |at| is_due || is_still_unregistered(at) || self.is_stale(node, at);
        if facts.prepared.as_ref().map(|prepared| prepared.at).is_none_or(is_outdated) {
            match pool.role {
                Role::Control => self.change_control_node(Step::Prepare, node, !is_prepared),
                _ => drop(self.schedule.want(Step::Prepare, (&node.name).into())),
            }
        }
        if pool.role == Role::Control {
            self.certify(node, goal);
        }
        if is_connected {
            self.prove(node);
        }
        if node.duty == Duty::Upgrading {
            if self.drain(node) && is_prepared {
                self.upgrade(pool, node);
            }
        } else if self.run_hook(Step::AfterJoin, pool, node) && pool.role != Role::Balancer && !self.gateways.is_empty()
        {
            // Until it is labelled, its startup taint or its cordon keeps pods away.
            let applied = facts.metadata.as_ref().filter(|_| goal.is_labelled(facts));
            let refresh = self.schedule.intervals().refresh;
            let is_due = applied.is_none_or(|applied| self.schedule.has_passed(applied.at, refresh));
            if is_due && facts.unregistered_at.is_none() {
                self.schedule.want(Step::Label, (&node.name).into());
            }
        }
    }

    pub(super) fn balance(&mut self, node: &Node, goal: &Goal) {
        let facts = self.inventory.of(node);
        let is_down_since = |at| facts.ready == Some(false) && self.inventory.probed_at > Some(at);
        if facts
            .balanced
            .as_ref()
            .is_some_and(|last| !goal.is_balanced(facts) || is_down_since(last.at) || self.is_stale(node, last.at))
        {
            self.schedule.want(Step::Balance, (&node.name).into());
        }
    }

    fn upgrade(&mut self, pool: &Pool, node: &Node) {
        match pool.role {
            _ if self.gateways.is_empty() => {}
            Role::Control if !self.members_list_each_other() => {}
            Role::Control => drop(self.take_turn(Step::Upgrade, node)),
            _ => drop(self.schedule.want(Step::Upgrade, (&node.name).into())),
        }
    }

    /// A node whose join was never reported may be a member too.
    fn members_list_each_other(&self) -> bool {
        let may_be_member = |node: &&Node| node.join_planned && node.meshed_at.is_some();
        let mut possible = self.blueprint.control_nodes().map(|(_, node)| node).filter(may_be_member);
        self.unlinked(&Vec::from_iter(self.etcd_members())).is_empty()
            && possible.all(|peer| self.etcd_members().all(|member| mesh::lists(member, peer, self.inventory)))
    }

    pub(super) fn renew_if_due(&mut self, node: &Node) {
        if self.is_renewal_due(node) {
            self.change_control_node(Step::Certify, node, false);
        }
    }

    fn is_renewal_due(&mut self, node: &Node) -> bool {
        let due = self.inventory.of(node).renewal_due(&self.blueprint.care);
        due.is_some_and(|due| self.schedule.has_passed(due, SignedDuration::ZERO))
    }

    fn certify(&mut self, node: &Node, goal: &Goal) {
        let facts = self.inventory.of(node);
        let expires = facts.certified.as_ref().map(|certified| certified.expires);
        let has_failed = self.schedule.has_failed(Step::Certify, &(&node.name).into());
        if (self.is_renewal_due(node) || !goal.is_certified(facts) || has_failed) && !self.gateways.is_empty() {
            // Once they have expired, no node is well until most are renewed.
            let is_valid = expires.is_some_and(|expires| !self.schedule.has_passed(expires, SignedDuration::ZERO));
            self.change_control_node(Step::Certify, node, is_valid);
        }
    }

    /// A change may restart the node, so it takes its turn. With `is_gated`, it stops at a node that it has harmed.
    fn change_control_node(&mut self, step: Step, node: &Node, is_gated: bool) {
        // A dead node would otherwise let the others' certificates run out.
        let is_unwell = |other: &Node| {
            let (facts, has_failed) = (self.inventory.of(other), self.schedule.has_failed(step, &(&other.name).into()));
            match step {
                Step::Certify => has_failed && facts.silent_since.is_none(),
                _ => has_failed || facts.silent_since.is_some(),
            }
        };
        // A node that is unwell itself has nothing to lose, and the change may be its cure.
        match self.gateways.iter().find(|other| is_unwell(other)).filter(|_| is_gated && !is_unwell(node)) {
            Some(other) => {
                let blocker = format!("it is not changed while control node {} is unwell", other.name);
                self.schedule.wait(
                    Subject::from(&node.name),
                    WaitReason::ControlPlaneUnhealthy,
                    blocker,
                    "mend or remove that node",
                );
            }
            None => drop(self.take_turn(step, node)),
        }
    }
}
