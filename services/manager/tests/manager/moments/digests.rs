//! What is worked out anew from a record and compared with what a node, a cloud or the bucket has.

use std::collections::BTreeMap;

use jiff::Timestamp;
use keelson_manager::record::ClusterRecord;
use keelson_model::{
    Digest,
    metadata::NodeMetadata,
    names::{PoolId, machine_name},
    report::Finding,
    work::{Step, Subject, Work},
};
use keelson_planner::{certification, ingress, listeners, rehearsal::success_of, scrape_targets, software};

use super::playing::TIMING;

pub type Digests = BTreeMap<String, String>;

pub fn of(record: &ClusterRecord, now: Timestamp) -> Digests {
    let ClusterRecord { key, blueprint, inventory, .. } = record;
    let mut digests = Digests::new();
    let mut note = |name: &str, value: &dyn ToString| digests.insert(name.to_owned(), value.to_string());

    note("owner label", &key.manifest.label());
    note("project label", &key.manifest.project());
    note("folder of snapshots", &key.manifest.snapshots_folder(&blueprint.id));
    for (name, addon) in &blueprint.addons {
        note(&format!("content of {name}"), &addon.content.digest());
        note(&format!("commit of {name}"), &addon.content.commit());
    }
    for (name, poll) in &blueprint.polls {
        note(&format!("poll of {name}"), &poll.digest());
    }
    if let Some(managed) = &blueprint.managed {
        note("settings on GKE", &Digest::of(&managed.settings()));
        note("occasion of the kubeconfig", &inventory.managed.occasion(blueprint.requests.renewal));
        return digests;
    }

    let mut planned = record.clone();
    planned.blueprint.mesh.digest = Digest::default();
    planned.replan(TIMING, now, 0);
    note("mesh", &planned.blueprint.mesh.digest);
    note("certification", &Digest::of(&certification(blueprint, inventory)));
    note("published", &Digest::of(&scrape_targets(blueprint)));
    for name in blueprint.balancers.keys() {
        note(&format!("listeners of {name}"), &Digest::of(&listeners(blueprint, inventory, name)));
    }
    for stack in blueprint.records.keys() {
        let work = Work { step: Step::Announce, subjects: [Subject::Records(stack.clone())].into() };
        for finding in success_of(&work, blueprint, inventory) {
            if let Finding::Announced(_, announcement) = finding {
                note(&format!("records of {stack}"), &announcement.digest);
            }
        }
    }
    for pool in &blueprint.pools {
        let id = &pool.id;
        note(&format!("software of {id}"), &Digest::of(&software(blueprint, inventory, pool)));
        note(&format!("metadata of {id}"), &Digest::of(&NodeMetadata::of_pool(pool)));
        note(&format!("ingress of {id}"), &Digest::of(&ingress(blueprint, pool)));
        if let Some(origin) = &pool.dynamic {
            let owner = blueprint.owner(pool.balancer.as_deref());
            let (stack, is_external) = (origin.template.stack(owner), origin.template.templates.is_some());
            note(&format!("state of {id}"), &key.manifest.state_key(&blueprint.id, &stack, is_external));
            note(&format!("first node of {id}"), &PoolId::new(&pool.name, Some(&origin.hash)).node(1).provider_id());
            note(&format!("first machine of {id}"), &machine_name(owner, &pool.name, &origin.hash, 1));
        }
    }
    digests
}
