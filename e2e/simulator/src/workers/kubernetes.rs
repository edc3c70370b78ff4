//! kuber.

use keelson_model::{
    names::NodeName,
    report::{Finding, NodeFinding},
    work::{Step, Subject},
};

use super::{Attempt, Move, Run, failure};
use crate::world::World;

impl Run {
    pub(super) fn in_cluster(&self, world: &mut World, subject: &Subject) -> Attempt {
        let gateway = self.gateways().iter().find_map(|(_, node)| self.reach(world, node).ok());
        if world.now < world.api_is_down_until || !gateway.is_some_and(|gateway| world.reaches_api(gateway)) {
            return Err(failure("the Kubernetes API does not answer"));
        }
        let Subject::Node(name) = subject else {
            return Ok(Move::Ends(if self.step == Step::Observe {
                self.observe(world)
            } else {
                self.expected.clone()
            }));
        };
        match (self.step, world.kubernetes.get_mut(name)) {
            (Step::Label, None) => return Err(failure("there is no such Node")),
            (Step::Label, Some(object)) => {
                (object.is_cordoned, object.is_drained, object.is_labelled) = (false, false, true)
            }
            (Step::Drain, Some(object)) if !object.is_cordoned => {
                object.is_cordoned = true;
                return Ok(Move::GoesOn(Vec::new()));
            }
            (Step::Drain, Some(object)) => object.is_drained = true,
            (Step::Forget, _) => drop(world.kubernetes.remove(name)),
            _ => {}
        }
        let own = self.expected.iter().filter(|finding| matches!(finding, Finding::Node(other, _) if other == name));
        Ok(Move::Ends(own.cloned().collect()))
    }

    fn observe(&self, world: &mut World) -> Vec<Finding> {
        let is_known = |name: &NodeName| self.basis.blueprint.members().any(|(_, node)| node.name == *name);
        let strays: Vec<_> =
            world.kubernetes.keys().filter(|name| !is_known(name) && !world.is_node_ready(name)).cloned().collect();
        world.kubernetes.retain(|name, _| !strays.contains(name));
        let labelled = self
            .basis
            .blueprint
            .members()
            .filter(|(_, node)| node.fate.is_whole() && self.basis.inventory.of(node).metadata.is_some());
        let unlabelled = labelled
            .filter(|(_, node)| world.kubernetes.get(&node.name).is_some_and(|object| !object.is_labelled))
            .map(|(_, node)| Finding::Node(node.name.clone(), NodeFinding::Unlabelled));
        let readiness = self.with_readiness(|node| match world.is_node_ready(&node.name) {
            true => NodeFinding::Ready(true),
            false if world.kubernetes.contains_key(&node.name) => NodeFinding::Silent,
            false => NodeFinding::Unregistered,
        });
        unlabelled.chain(readiness).collect()
    }
}
