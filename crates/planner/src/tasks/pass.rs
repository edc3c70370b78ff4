//! What the tasks' modules share while one plan asks each of them whether it is due.

use std::collections::BTreeSet;

use jiff::Timestamp;
use keelson_model::{
    blueprint::{Blueprint, KubeadmBlueprint, Node},
    failure::FailureKind,
    inventory::Inventory,
    names::{NodeName, StackId},
    spec::Role,
    work::{Step, Subject},
};

use super::kind::TaskKind;
use crate::{
    desired::{
        control_plane,
        deferrals::Deferrals,
        goal::{self, Goal},
        mesh,
        patching::{self, Patching},
    },
    input::Input,
    rollout::gate,
    schedule::Schedule,
};

pub struct Pass<'a, 's> {
    pub input: &'a Input<'a>,
    pub blueprint: &'a Blueprint,
    pub cluster: &'a KubeadmBlueprint,
    pub inventory: &'a Inventory,
    pub schedule: &'a mut Schedule<'s>,
    pub deferrals: Deferrals<'a>,
    pub patching: Patching<'a>,
    /// Empty while a restore takes the control plane apart, and while `is_api_away`.
    pub api_servers: Vec<&'a Node>,
    /// The only control node is rebooting.
    pub is_api_away: bool,
    pub has_reached_goal: bool,
    /// No load balancer sends traffic to a node that is to be drained.
    pub balancers_are_current: bool,
    /// The oldest mesh revision that any peer has.
    pub oldest_applied: u64,
    /// Goes into the blueprint.
    pub init_node: Option<NodeName>,
    /// The nodes whose join this plan has scheduled. It goes into the blueprint.
    pub joining: BTreeSet<NodeName>,
    /// The stacks that have machines to make or to destroy, or a firewall to change.
    pub unfinished_stacks: BTreeSet<&'a StackId>,
}

impl<'a, 's> Pass<'a, 's> {
    pub fn new(
        blueprint: &'a Blueprint,
        cluster: &'a KubeadmBlueprint,
        input: &'a Input<'a>,
        goals: &[Goal],
        schedule: &'a mut Schedule<'s>,
    ) -> Self {
        let inventory = input.inventory;
        schedule.guard_control_plane(cluster);
        let balancers_are_current = goals.iter().filter(|goal| goal.pool.role == Role::Balancer).all(|goal| {
            let is_current = |node: &Node| {
                let facts = inventory.of(node);
                // A load balancer that does not answer holds nobody up.
                !facts.has_started() || goal.has_listeners(facts) || inventory.has_failed(Step::ConfigureBalancer, node)
            };
            goal.pool.nodes.iter().filter(|node| node.is_intact()).all(is_current)
        });
        let deferrals = Deferrals::of(input);
        let mut controls = cluster.control_nodes().filter(|(_, node)| node.is_intact()).peekable();
        let is_api_away =
            controls.peek().is_some() && controls.all(|(pool, node)| patching::is_away(pool, node, inventory));
        let api_servers = match control_plane::restoring_node(cluster, inventory) {
            Some(_) => Vec::new(),
            None if is_api_away => Vec::new(),
            None => control_plane::usable_api_servers(cluster, inventory),
        };
        Self {
            input,
            blueprint,
            cluster,
            inventory,
            schedule,
            api_servers,
            is_api_away,
            has_reached_goal: goal::is_reached(blueprint, cluster, inventory, goals, &deferrals),
            patching: Patching::of(cluster, inventory, &deferrals.window),
            deferrals,
            balancers_are_current,
            oldest_applied: mesh::oldest_applied(cluster, inventory),
            init_node: cluster.init_node.clone(),
            joining: BTreeSet::new(),
            unfinished_stacks: BTreeSet::new(),
        }
    }

    /// Whether what was applied at that time is to be checked: for drift, or since the node has fallen silent.
    pub fn is_stale(&mut self, node: &Node, applied_at: Timestamp) -> bool {
        self.inventory.of(node).health.silent_since() > Some(applied_at)
            || self.schedule.has_passed(applied_at, self.input.intervals.refresh)
    }

    /// Asks for a step that may harm a control node, unless it has harmed another.
    pub fn want_if_others_are_well(&mut self, kind: &'static TaskKind, node: &Node) {
        match gate::objection_to(kind.step, node, &self.api_servers, self.inventory) {
            Some(objection) => self.schedule.wait(objection),
            None => _ = self.schedule.want(kind, node.subject()),
        }
    }

    /// Whether an etcd of these members would have a quorum that lists each other, and only dead hosts beside it.
    pub fn would_have_quorum(&self, members: &[&Node]) -> bool {
        let is_unreachable = |node: &&Node| {
            let failure = self.inventory.failure(Step::Connect, &node.subject());
            failure.is_some_and(|failure| failure.kind == FailureKind::Unreachable)
        };
        let unlinked = mesh::unlinked(members, self.inventory);
        unlinked.iter().all(is_unreachable) && 2 * unlinked.len() < members.len()
    }

    /// A control node that cannot be reached holds nobody up, as long as another one lists the node.
    pub fn control_plane_lists(&self, node: &Node) -> bool {
        let inventory = self.inventory;
        let controls: Vec<&Node> = match inventory.is_initialised() {
            true => self.api_servers.clone(),
            false => self.cluster.pools_of(Role::Control).flat_map(|pool| pool.wanted_nodes()).collect(),
        };
        let lists = |control: &&Node| mesh::lists(control, node, inventory);
        let is_absent = |control: &&Node| {
            // A first attempt is waited for, or the quickest node would start etcd with no peer to try.
            let is_arriving = self.schedule.is_running(Step::Prepare, &control.subject())
                && !inventory.has_failed(Step::Prepare, control);
            (inventory.of(control).host.prepared.is_none() && !is_arriving)
                || inventory.has_failed(Step::Connect, control)
        };
        controls.iter().any(lists) && controls.iter().all(|control| lists(control) || is_absent(control))
    }

    /// Asks for a look at nodes: at once for one that was not seen since it started, and more often while one is unwell.
    pub fn look(&mut self, kind: &'static TaskKind, last: Option<Timestamp>, has_unseen: bool, has_unwell: bool) {
        // The result of the first look may have been cut before its end.
        let has_begun = || self.inventory.nodes.values().any(|facts| facts.health != Default::default());
        if has_unseen || last.map_or_else(has_begun, |last| self.schedule.is_check_due(kind, last, has_unwell)) {
            self.schedule.want(kind, Subject::Cluster);
        }
    }
}
