//! What is worked out anew from a record and compared with what a node, a cloud or the bucket has.

use std::collections::BTreeMap;

use jiff::Timestamp;
use keelson_manager::record::ClusterRecord;
use keelson_model::{
    Digest,
    names::{PoolId, machine_name},
    report::Finding,
    work::{Step, Subject, Work},
};
use keelson_planner::{
    desired::{
        balancers::{listeners, scrape_targets},
        firewall::ingress,
        node::{certification, config},
    },
    preview::rehearsal::success_of,
};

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
    if let Some(managed) = blueprint.managed() {
        note("settings on GKE", &Digest::of_any(&managed.settings()));
        note("occasion of the kubeconfig", &inventory.managed.occasion(blueprint.renewal()));
        return digests;
    }

    let cluster = blueprint.kubeadm().unwrap();
    let mut planned = record.clone();
    planned.blueprint.kubeadm_mut().unwrap().mesh.digest = Digest::default();
    planned.replan(TIMING, now, 0);
    note("mesh", &planned.blueprint.kubeadm().unwrap().mesh.digest);
    note("certification", &Digest::of(&certification(cluster, inventory)));
    note("published", &Digest::of(&scrape_targets(cluster)));
    for name in cluster.balancers.keys() {
        note(&format!("listeners of {name}"), &Digest::of(&listeners(cluster, inventory, name)));
    }
    for stack in cluster.records.keys() {
        let work = Work { step: Step::UpdateDns, subjects: [Subject::Records(stack.clone())].into() };
        for finding in success_of(&work, &record.intent.spec, blueprint, inventory, now) {
            if let Finding::DnsUpdated(_, announcement) = finding {
                note(&format!("records of {stack}"), &announcement.digest);
            }
        }
    }
    for pool in blueprint.pools() {
        let id = &pool.id;
        note(&format!("software of {id}"), &Digest::of(&config(cluster, inventory, pool)));
        note(&format!("metadata of {id}"), &Digest::of(&pool.node_metadata()));
        note(&format!("ingress of {id}"), &Digest::of(&ingress(cluster, pool)));
        if let Some(origin) = &pool.dynamic {
            let owner = cluster.owner(&blueprint.id, pool.balancer.as_deref());
            let (stack, is_external) = (origin.template.stack(owner), origin.template.templates.is_some());
            note(&format!("state of {id}"), &key.manifest.state_key(&blueprint.id, &stack, is_external));
            note(&format!("first node of {id}"), &PoolId::new(&pool.name, Some(&origin.hash)).node(1).provider_id());
            note(&format!("first machine of {id}"), &machine_name(owner, &pool.name, &origin.hash, 1));
        }
    }
    digests
}
