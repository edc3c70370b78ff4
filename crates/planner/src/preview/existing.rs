use jiff::Timestamp;
use keelson_manifest::Spec;
use keelson_model::{
    blueprint::{Adoption, Blueprint},
    inventory::Inventory,
    names::ClusterId,
    policy::Requests,
    provider::Reference,
    report::{Finding, NodeFinding},
    spec::{ClusterSpec, Role},
};

use super::{
    change::UNKNOWN_HASH,
    rehearsal::{NEVER, rehearse},
};
use crate::{
    decide::empty_blueprint,
    input::{Input, Pace},
};

/// It differs from the seed of a preview, so that a pool that replaces another never draws its hash.
const SEED: u64 = 1;

/// A cluster as it is.
#[derive(Debug, Clone)]
pub struct Existing {
    pub spec: ClusterSpec,
    pub blueprint: Blueprint,
    pub inventory: Inventory,
    /// False if it was inferred from an earlier spec.
    pub is_live: bool,
}

impl Existing {
    pub fn id(&self) -> ClusterId {
        if self.is_live { self.blueprint.id.clone() } else { ClusterId::new(&self.spec.name, UNKNOWN_HASH) }
    }

    /// For the one plan that would follow if the cluster got `spec` at this time.
    pub(super) fn input<'a>(&'a self, spec: &'a ClusterSpec, pace: Pace, now: Timestamp) -> Input<'a> {
        Input {
            spec,
            removal_requested: false,
            blueprint: &self.blueprint,
            inventory: &self.inventory,
            active: &[],
            request: None,
            intervals: NEVER,
            pace,
            now,
            seed: SEED,
        }
    }

    /// As it will be once its adoption is committed. Edits that wait for that are still to come.
    pub(super) fn once_committed(&self) -> Self {
        let (mut blueprint, mut inventory) = (self.blueprint.clone(), self.inventory.clone());
        let mut spec = unpaused(&self.spec);
        spec.requests = Requests::default();
        if blueprint.adoption() != Some(Adoption::Committing) {
            blueprint.kubeadm_mut().into_iter().for_each(|cluster| cluster.adoption = Some(Adoption::Converting));
            blueprint = rehearse(&spec, false, &blueprint, &mut inventory, SEED).blueprint;
        }
        blueprint.kubeadm_mut().into_iter().for_each(|cluster| cluster.adoption = None);
        for (_, node) in blueprint.nodes().filter(|(pool, _)| pool.role == Role::Balancer) {
            let configured = NodeFinding::BalancerConfigured(Default::default());
            inventory.learn(Finding::Node(node.name.clone(), configured), Timestamp::UNIX_EPOCH);
        }
        Self { blueprint, inventory, ..self.clone() }
    }

    /// The clusters that `spec` leads to from nothing.
    pub fn reached_by(spec: &Spec, templates: &[Reference]) -> Vec<Self> {
        let reach = |spec: ClusterSpec| {
            let mut inventory = Inventory::default();
            let blueprint =
                rehearse(&unpaused(&spec), false, &empty_blueprint(&spec, SEED), &mut inventory, SEED).blueprint;
            Self { spec, blueprint, inventory, is_live: false }
        };
        ClusterSpec::all(spec, templates).into_iter().map(reach).collect()
    }
}

pub fn unpaused(spec: &ClusterSpec) -> ClusterSpec {
    ClusterSpec { paused: false, ..spec.clone() }
}
