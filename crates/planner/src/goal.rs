//! What a cluster's nodes should have, and whether they have it.

use std::{cell::OnceCell, collections::BTreeSet, net::Ipv4Addr};

use keelson_manifest::KubernetesVersion;
use keelson_model::{
    Digest,
    blueprint::{Blueprint, Duty, Fate, Node, Pool},
    care::Certification,
    inventory::{Inventory, NodeFacts},
    metadata::NodeMetadata,
    software::Software,
    spec::Role,
};

use crate::{addons, balancers, dns, firewall};

pub fn software(blueprint: &Blueprint, inventory: &Inventory, pool: &Pool) -> Software {
    let tuning = &blueprint.tuning;
    let api_clients = match balancers::is_api_closed(blueprint) {
        true => Some(Vec::new()),
        false => Some(tuning.authorized_networks.clone()).filter(|ranges| !ranges.is_empty()),
    };
    Software {
        version: pool.version.clone(),
        cluster_version: if pool.role == Role::Balancer { &pool.version } else { &blueprint.version }.clone(),
        restored: inventory.restored.filter(|_| pool.role == Role::Compute),
        cni: blueprint.cni,
        profile: pool.profile,
        cluster_profile: blueprint.profile,
        network: blueprint.network,
        ranges: blueprint.ranges,
        max_pods: tuning.max_pods,
        storage: Some(tuning.storage).filter(|_| pool.role == Role::Compute),
        proxy: tuning.proxy.clone().filter(|_| pool.role != Role::Balancer),
        api_clients: api_clients.filter(|_| pool.role == Role::Control),
        ingress: firewall::on_host(blueprint, pool),
        pre_bootstrap_commands: pool.setup.pre_bootstrap_commands.clone(),
        runs_playbooks: pool.setup.hooks.is_some(),
    }
}

pub fn certification(blueprint: &Blueprint, inventory: &Inventory) -> Certification {
    Certification {
        names: balancers::api_names(blueprint, inventory),
        lifetime: blueprint.care.certificate_lifetime,
        request: blueprint.requests.renewal,
    }
}

/// The control nodes that serve the API: ready ones first, and of those the ones that stay.
pub fn gateways<'a>(blueprint: &'a Blueprint, inventory: &Inventory) -> Vec<(&'a Pool, &'a Node)> {
    let mut gateways: Vec<_> =
        blueprint.control_nodes().filter(|(_, node)| node.fate.is_whole() && inventory.of(node).joined).collect();
    gateways.sort_by_key(|(_, node)| {
        let ready = inventory.of(node).ready;
        (ready == Some(false), node.fate != Fate::Keep, node.duty != Duty::Serving, ready.is_none())
    });
    gateways
}

/// The mesh addresses at which etcd may have a member.
pub fn etcd_members(blueprint: &Blueprint, inventory: &Inventory) -> BTreeSet<Ipv4Addr> {
    blueprint.control_nodes().filter(|(_, node)| is_in_etcd(node, inventory)).map(|(_, node)| node.address).collect()
}

/// Of a control node.
pub fn is_in_etcd(node: &Node, inventory: &Inventory) -> bool {
    let facts = inventory.of(node);
    facts.joined && !facts.left_etcd && node.fate != Fate::Remove
}

/// No node is ever taken back to an earlier minor.
pub fn is_outdated(facts: &NodeFacts, wanted: &KubernetesVersion) -> bool {
    facts.joined && facts.version.as_ref().is_some_and(|version| version != wanted && version.minor() <= wanted.minor())
}

/// It is at work, as far as anyone knows.
pub fn is_in_service(facts: &NodeFacts) -> bool {
    facts.ready == Some(true) && (facts.metadata.is_some() || facts.balanced.is_some())
}

pub fn is_ready(blueprint: &Blueprint, inventory: &Inventory, goals: &[Goal]) -> bool {
    let is_reached = |goal: &Goal| {
        let is_done = |node: &Node| {
            let facts = inventory.of(node);
            (node.fate, node.duty) == (Fate::Keep, Duty::Serving)
                && goal.is_met(facts)
                && !is_outdated(facts, &goal.pool.version)
        };
        goal.pool.nodes.iter().all(is_done) && firewall::is_current(blueprint, inventory, goal.pool)
    };
    !blueprint.destroying
        && blueprint.upgrade_asked_at.is_none()
        && inventory.etcd_alarm.is_none()
        && inventory.dns_ready.as_ref().is_some_and(|dns| dns.value)
        && balancers::is_published(blueprint, inventory)
        && dns::is_settled(blueprint, inventory)
        && addons::built_ins_are_ready(blueprint, inventory)
        && goals.iter().all(is_reached)
}

/// The digests of what the nodes of a pool should have. Each is worked out when it is first needed.
pub struct Goal<'a> {
    blueprint: &'a Blueprint,
    inventory: &'a Inventory,
    pub pool: &'a Pool,
    software: OnceCell<Digest>,
    metadata: OnceCell<Digest>,
    certification: OnceCell<Digest>,
    listeners: OnceCell<Digest>,
}

impl<'a> Goal<'a> {
    pub fn of(blueprint: &'a Blueprint, inventory: &'a Inventory, pool: &'a Pool) -> Self {
        let (software, metadata, certification, listeners) = Default::default();
        Self { blueprint, inventory, pool, software, metadata, certification, listeners }
    }

    pub fn of_each_pool(blueprint: &'a Blueprint, inventory: &'a Inventory) -> Vec<Self> {
        blueprint.pools.iter().map(|pool| Self::of(blueprint, inventory, pool)).collect()
    }

    pub fn is_prepared(&self, facts: &NodeFacts) -> bool {
        let wanted = || Digest::of(&software(self.blueprint, self.inventory, self.pool));
        facts.prepared.as_ref().is_some_and(|prepared| prepared.value == *self.software.get_or_init(wanted))
    }

    pub fn is_labelled(&self, facts: &NodeFacts) -> bool {
        let wanted = || Digest::of(&NodeMetadata::of_pool(self.pool));
        self.pool.role == Role::Balancer
            || facts.metadata.as_ref().is_some_and(|metadata| metadata.value == *self.metadata.get_or_init(wanted))
    }

    pub fn is_certified(&self, facts: &NodeFacts) -> bool {
        let wanted = || Digest::of(&certification(self.blueprint, self.inventory));
        self.pool.role != Role::Control
            || facts.certified.as_ref().is_some_and(|known| known.digest == *self.certification.get_or_init(wanted))
    }

    pub fn is_balanced(&self, facts: &NodeFacts) -> bool {
        self.pool.balancer.as_ref().is_none_or(|name| {
            let wanted = || Digest::of(&balancers::listeners(self.blueprint, self.inventory, name));
            facts.balanced.as_ref().is_some_and(|balanced| balanced.value == *self.listeners.get_or_init(wanted))
        })
    }

    fn is_met(&self, facts: &NodeFacts) -> bool {
        facts.ready == Some(true)
            && facts.mesh_revision.as_ref().is_some_and(|mesh| mesh.value == self.blueprint.mesh.revision)
            && self.is_prepared(facts)
            && self.is_certified(facts)
            && self.is_balanced(facts)
            && self.is_labelled(facts)
    }
}
