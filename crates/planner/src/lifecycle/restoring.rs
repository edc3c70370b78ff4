//! The steps of a restore.

use keelson_model::{
    blueprint::{Fate, Node},
    work::{Step, Subject},
};

use super::Pass;
use crate::{goal::Goal, restore};

impl Pass<'_, '_> {
    pub(super) fn restore(&mut self) {
        let Some(request) = self.blueprint.restore().map(|request| request.at).filter(|_| !self.blueprint.destroying)
        else {
            return;
        };
        let Some(founder) = restore::founder(self.blueprint, self.inventory) else { return self.stage() };
        let mut is_clear = true;
        for (pool, node) in self.blueprint.control_nodes() {
            let facts = self.inventory.of(node);
            if node.fate == Fate::Remove {
                let was_tried = || self.schedule.has_failed(Step::Reset, &(&node.name).into());
                is_clear &=
                    facts.released || (node.host().is_some() && (facts.reset || !node.join_planned || was_tried()));
            } else if facts.left_etcd {
                // It is kept only for its volumes, and has no member to stop.
            } else if node.join_planned && facts.dissolved != Some(request) && facts.prepared.is_some() {
                is_clear = false;
                self.schedule.want(Step::Dissolve, (&node.name).into());
            } else if node.name == founder.name {
                is_clear &= Goal::of(self.blueprint, self.inventory, pool).is_prepared(facts) && self.connect(node);
            }
        }
        if is_clear && !self.control_plane_is_busy && self.schedule.want_alone(Step::Refound, (&founder.name).into()) {
            self.joining.insert(founder.name.clone());
        }
        // Nothing else may start on a control plane that is being taken apart.
        self.control_plane_is_busy = true;
    }

    /// On the control node that has failed at it least.
    fn stage(&mut self) {
        let controls = self.blueprint.control_nodes().map(|(_, node)| node);
        let candidates: Vec<&Node> =
            controls.filter(|node| node.fate == Fate::Keep && self.inventory.of(node).prepared.is_some()).collect();
        let failures = |node: &&&Node| {
            self.inventory.setback(Step::Stage, &Subject::from(&node.name)).map_or(0, |setback| setback.attempts)
        };
        let running = candidates.iter().find(|node| self.schedule.is_running(Step::Stage, &(&node.name).into()));
        if let Some(node) = running.or(candidates.iter().min_by_key(failures)) {
            self.schedule.want_alone(Step::Stage, (&node.name).into());
        }
    }
}
