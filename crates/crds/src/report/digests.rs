//! The inventory's digests of things that have withheld values in them. A guess could be tried against those.

use keelson_model::{
    Digest,
    blueprint::{Blueprint, Pool},
    inventory::Inventory,
};
use keelson_planner::desired::node::config;

use super::ClusterReport;

/// Runs `edit`. A digest that was current then becomes that of the edited report, and any other is blanked.
pub fn follow(report: &mut ClusterReport, edit: impl FnOnce(&mut ClusterReport)) {
    let before = current(&report.blueprint, &report.inventory);
    edit(report);
    let after = current(&report.blueprint, &report.inventory);
    let translate = |digest: &mut Digest| {
        let position = before.iter().position(|known| known == digest);
        *digest = position.and_then(|position| after.get(position)).cloned().unwrap_or_default();
    };
    for facts in report.inventory.nodes.values_mut() {
        facts.host.prepared.iter_mut().for_each(|prepared| translate(&mut prepared.value));
    }
    for facts in report.inventory.addons.values_mut() {
        facts.deployed.iter_mut().for_each(|deployed| translate(&mut deployed.value));
        facts.tried.iter_mut().for_each(translate);
        facts.head.iter_mut().for_each(|head| translate(&mut head.value.0));
    }
}

fn current(blueprint: &Blueprint, inventory: &Inventory) -> Vec<Digest> {
    let of_pool = |pool: &Pool| Some(Digest::of(&config(blueprint.kubeadm()?, inventory, pool)));
    let of_addons = blueprint.addons.values().map(|addon| addon.content.digest());
    let of_polls = blueprint.polls.values().map(|poll| poll.digest());
    blueprint.pools().iter().filter_map(of_pool).chain(of_addons).chain(of_polls).collect()
}
