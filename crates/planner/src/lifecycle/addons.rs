//! The next step of each add-on.

use keelson_model::{addon::Addon, names::AddonName, work::Step};

use super::Pass;
use crate::addons;

impl Pass<'_, '_> {
    pub(super) fn tend_addons(&mut self) {
        for (name, poll) in &self.blueprint.polls {
            let facts = self.inventory.of_addon(name);
            let last = facts.head.as_ref().filter(|_| facts.head_of(poll).is_some());
            if last.is_none_or(|last| self.schedule.has_passed(last.at, poll.interval)) {
                self.schedule.want_quietly(Step::Poll, name.into());
            }
        }
        if !self.inventory.initialised || self.gateways.is_empty() {
            return;
        }
        for (name, addon) in &self.blueprint.addons {
            match self.next_step(name, addon) {
                Some(step) if addons::is_required(self.spec, name, addon) => {
                    self.schedule.want_alone(step, name.into());
                }
                // A Bundle's troubles are in its own status, and do not make the cluster unready.
                Some(step) => self.schedule.want_quietly(step, name.into()),
                None => {}
            }
        }
    }

    fn next_step(&mut self, name: &AddonName, addon: &Addon) -> Option<Step> {
        let (blueprint, inventory, facts) = (self.blueprint, self.inventory, self.inventory.of_addon(name));
        match &facts.deployed {
            _ if addon.is_leaving => (!addons::outlasts_another(blueprint, name, addon)).then_some(Step::Withdraw),
            _ if addons::has_nowhere_to_run(blueprint, inventory, name) => None,
            Some(deployed) if facts.has(addon) => {
                let interval = addon.handling.interval.unwrap_or(self.schedule.intervals().refresh);
                self.schedule.has_passed(deployed.at, interval).then_some(Step::Inspect)
            }
            _ => addons::missing_dependency(blueprint, inventory, name, &addon.handling)
                .is_none()
                .then_some(Step::Deploy),
        }
    }
}
