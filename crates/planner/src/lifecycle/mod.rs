//! The next step of each node. A node waits only for what that step depends on.

mod arrival;
mod cluster;
mod departure;
mod restoring;
mod upkeep;

use std::collections::BTreeSet;

use keelson_model::{
    blueprint::{Blueprint, Fate, Node, Pool},
    inventory::Inventory,
    names::{NodeName, StackId},
    spec::{ClusterSpec, Role},
    work::{Step, Subject},
};

use crate::{
    death,
    goal::{self, Goal},
    mesh, restore, retirement,
    schedule::Schedule,
};

/// Returns whether the cluster is ready.
pub fn advance(spec: &ClusterSpec, blueprint: &mut Blueprint, inventory: &Inventory, schedule: &mut Schedule) -> bool {
    let control_plane_is_busy = blueprint.control_nodes().any(|(_, node)| {
        let is_running = |step| schedule.is_running(step, &(&node.name).into());
        [Step::Init, Step::Join, Step::LeaveEtcd, Step::Certify, Step::Upgrade].into_iter().any(is_running)
            || (inventory.of(node).joined && is_running(Step::Prepare))
    });
    let goals = Goal::of_each_pool(blueprint, inventory);
    // A load balancer that does not answer holds nobody up.
    let balancers_are_current = blueprint.pools.iter().zip(&goals).all(|(pool, goal)| {
        let is_current = |node: &Node| {
            let facts = inventory.of(node);
            facts.balanced.is_none()
                || goal.is_balanced(facts)
                || schedule.has_failed(Step::Balance, &(&node.name).into())
        };
        pool.nodes.iter().filter(|node| node.fate.is_whole()).all(is_current)
    });
    let is_dissolving = restore::founder(blueprint, inventory).is_some();
    let gateways = goal::gateways(blueprint, inventory).into_iter().map(|(_, node)| node);
    let mut pass = Pass {
        spec,
        blueprint,
        inventory,
        gateways: gateways.filter(|_| !is_dissolving).collect(),
        schedule,
        control_plane_is_busy,
        balancers_are_current,
        oldest_applied: mesh::oldest_applied(blueprint, inventory),
        founder: blueprint.founder.clone(),
        joining: BTreeSet::new(),
        unfinished_stacks: BTreeSet::new(),
    };
    pass.restore();
    pass.look_for_members();
    pass.shrink_etcd();
    for (pool, goal) in blueprint.pools.iter().zip(&goals) {
        pool.nodes.iter().for_each(|node| pass.advance_node(pool, node, goal));
    }
    let has_reached_goal = goal::is_ready(blueprint, inventory, &goals);
    pass.tend_cluster(has_reached_goal);

    let Pass { founder, joining, .. } = pass;
    let is_ready = !schedule.is_waiting() && has_reached_goal;
    blueprint.founder = founder;
    for node in blueprint.nodes_mut() {
        node.join_planned |= joining.contains(&node.name);
    }
    is_ready
}

struct Pass<'a, 's> {
    spec: &'a ClusterSpec,
    blueprint: &'a Blueprint,
    inventory: &'a Inventory,
    gateways: Vec<&'a Node>,
    schedule: &'a mut Schedule<'s>,
    /// etcd takes one change of membership at a time, and no member restarts beside it.
    control_plane_is_busy: bool,
    /// None of them sends traffic to a node that is to be drained.
    balancers_are_current: bool,
    oldest_applied: u64,
    founder: Option<NodeName>,
    joining: BTreeSet<NodeName>,
    unfinished_stacks: BTreeSet<&'a StackId>,
}

impl<'a> Pass<'a, '_> {
    fn advance_node(&mut self, pool: &'a Pool, node: &'a Node, goal: &Goal) {
        let has_joined = self.inventory.of(node).joined && (self.inventory.initialised || pool.role == Role::Balancer);
        match node.fate {
            Fate::Keep if self.inventory.endpoint(node).is_none() => {}
            Fate::Keep if has_joined => self.keep_up(pool, node, goal),
            Fate::Keep => self.bring_up(pool, node, goal),
            Fate::Retire(_) if self.blueprint.destroying => drop(self.run_hook(Step::BeforeRemoval, pool, node)),
            Fate::Retire(_) => self.retire(pool, node, goal),
            Fate::LeaveEtcd => {
                // Until it has left, a new member needs it for its quorum.
                self.connect(node);
                self.explain_sole_copies(node);
            }
            Fate::Remove => self.remove(pool, node),
        }
    }

    /// Whether what was applied at that time is to be checked: for drift, or since the node has fallen silent.
    fn is_stale(&mut self, node: &Node, applied_at: jiff::Timestamp) -> bool {
        self.inventory.of(node).silent_since > Some(applied_at)
            || self.schedule.has_passed(applied_at, self.schedule.intervals().refresh)
    }

    /// Returns whether the node has the current list of peers.
    fn connect(&mut self, node: &Node) -> bool {
        let facts = self.inventory.of(node);
        let applied = facts.mesh_revision.as_ref().filter(|applied| applied.value == self.blueprint.mesh.revision);
        // A silent node's host is tried again and again, since only that can show that it is dead, or back.
        let mut is_due = |at| {
            self.is_stale(node, at)
                || (death::is_silent(node, self.inventory)
                    && self.schedule.has_passed(at, self.schedule.intervals().watch()))
        };
        if facts.prepared.is_some() && applied.is_none_or(|applied| is_due(applied.at)) {
            self.schedule.want(Step::Connect, (&node.name).into());
        }
        applied.is_some()
    }

    /// Returns whether the node is past the hook.
    fn run_hook(&mut self, step: Step, pool: &Pool, node: &Node) -> bool {
        let is_due = retirement::awaits_hook(step, pool, node, self.inventory);
        if is_due {
            self.schedule.want(step, (&node.name).into());
        }
        !is_due
    }

    fn etcd_members(&self) -> impl Iterator<Item = &'a Node> + use<'a> {
        let (controls, inventory) = (self.blueprint.control_nodes().map(|(_, node)| node), self.inventory);
        controls.filter(move |node| goal::is_in_etcd(node, inventory))
    }

    /// Those that lack one of the others in their list. They may hear the leader, and so look healthy until it stops.
    fn unlinked<'n>(&self, members: &[&'n Node]) -> Vec<&'n Node> {
        let lists_all = |node: &Node| members.iter().all(|peer| mesh::lists(node, peer, self.inventory));
        members.iter().copied().filter(|node| !lists_all(node)).collect()
    }

    /// Whether an etcd of these members has a quorum that lists each other, and only dead hosts beside it.
    fn would_hold(&self, members: &[&Node]) -> bool {
        let is_unreachable = |node: &&Node| {
            let setback = self.inventory.setback(Step::Connect, &(&node.name).into());
            setback.is_some_and(|setback| setback.unreachable_since.is_some())
        };
        let unlinked = self.unlinked(members);
        unlinked.iter().all(is_unreachable) && 2 * unlinked.len() < members.len()
    }

    fn take_turn(&mut self, step: Step, node: &Node) -> bool {
        let subject = Subject::from(&node.name);
        // Asking again for a step that runs schedules nothing, and keeps its last failure in view.
        let may_ask = !self.control_plane_is_busy || self.schedule.is_running(step, &subject);
        let scheduled = may_ask && self.schedule.want_alone(step, subject);
        self.control_plane_is_busy |= scheduled;
        scheduled
    }
}
