use std::collections::BTreeSet;

use ipnet::Ipv4Net;
use keelson_manifest::{KubernetesVersion, NodeProfile};
use serde::{Deserialize, Serialize};

use super::node::Node;
use crate::{
    metadata::NodeMetadata,
    names::{PoolId, StackId},
    node_config::Bootstrap,
    policy::Rollout,
    provider::Secrets,
    role::Role,
    spec::{MachineTemplate, PoolSpec},
    work::Step,
};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Pool {
    pub id: PoolId,
    pub name: String,
    pub role: Role,
    pub balancer: Option<String>,
    /// What its nodes should run.
    pub version: KubernetesVersion,
    pub rollout: Rollout,
    /// How many of its nodes have failed and have no ready successor yet.
    pub under_repair: usize,
    pub profile: NodeProfile,
    /// It came with a plain kubeadm cluster, whose nodes have zones and taints of their own.
    pub is_inherited: bool,
    pub metadata: NodeMetadata,
    pub bootstrap: Bootstrap,
    /// `None` for a static pool.
    pub dynamic: Option<DynamicOrigin>,
    /// In the order in which they were added.
    pub nodes: Vec<Node>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct DynamicOrigin {
    pub hash: String,
    pub stack: StackId,
    pub template: MachineTemplate,
    pub secrets: Secrets,
    /// Only for external templates.
    pub subnet: Option<Ipv4Net>,
}

impl Pool {
    /// Whether it stands for this entry of the manifest. A pool and the one that replaces it both do.
    pub fn stands_for(&self, entry: &PoolSpec) -> bool {
        (&self.name, self.role, &self.balancer) == (&entry.name, entry.role, &entry.balancer)
    }

    pub fn with_nodes(&self) -> impl Iterator<Item = (&Self, &Node)> {
        self.nodes.iter().map(move |node| (self, node))
    }

    pub fn wanted_nodes(&self) -> impl Iterator<Item = &Node> {
        self.nodes.iter().filter(|node| node.is_wanted())
    }

    /// Where the metadata Secret has it.
    pub fn metadata_path(&self) -> Vec<&str> {
        match (&self.balancer, self.dynamic.is_some()) {
            (None, true) => vec!["dynamic_nodepools", self.id.as_str()],
            (None, false) => vec!["static_nodepools", self.id.as_str()],
            (Some(name), true) => vec!["dynamic_load_balancer_nodepools", name, self.id.as_str()],
            (Some(name), false) => vec!["static_load_balancer_nodepools", name, self.id.as_str()],
        }
    }

    /// Whether both stand for the same entry of the manifest.
    pub fn shares_entry_with(&self, other: &Self) -> bool {
        (&self.name, self.role, &self.balancer) == (&other.name, other.role, &other.balancer)
    }

    /// Empty for a step that is no hook.
    pub fn playbooks(&self, step: Step) -> &[String] {
        match (step, &self.bootstrap.hooks) {
            (Step::BeforeJoin, Some(hooks)) => &hooks.before_join,
            (Step::AfterJoin, Some(hooks)) => &hooks.after_join,
            (Step::BeforeRemoval, Some(hooks)) => &hooks.before_removal,
            _ => &[],
        }
    }

    pub fn template(&self) -> Option<&MachineTemplate> {
        self.dynamic.as_ref().map(|origin| &origin.template)
    }

    /// `None` for a static node, and for one that has no engine yet.
    pub fn stack_of<'a>(&'a self, node: &'a Node) -> Option<&'a StackId> {
        match &node.placement {
            None if node.is_inherited => node.inherited_machine().map(|machine| &machine.stack),
            None => self.dynamic.as_ref().map(|origin| &origin.stack),
            Some(_) => node.assignment().map(|assignment| &assignment.stack),
        }
    }

    /// The stacks that have its machines.
    pub fn stacks(&self) -> BTreeSet<&StackId> {
        self.nodes.iter().filter_map(|node| self.stack_of(node)).collect()
    }
}
