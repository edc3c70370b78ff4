//! The checker can fail: each test spoils the stored record in one way, and some seed must catch it.
#![cfg(test)]

use keelson_model::{
    blueprint::{
        Node, Pool, Retirement,
        lifecycle::{Event, Maintenance},
    },
    inventory::{Health, Scheduling},
    rotation::{KeyKind, KeyState, RotationPhase},
    spec::Role,
    work::Step,
};
use keelson_simulator::{Options, Record, simulate};

fn is_caught(sabotage: fn(&mut Record), as_what: &str) {
    let options = Options { sabotage: Some(sabotage), ..Options::default() };
    let violations = (0..400).filter_map(|seed| simulate(seed, options).err());
    assert!(violations.map(|violation| violation.to_string()).any(|violation| violation.contains(as_what)));
}

fn pools(record: &mut Record) -> impl Iterator<Item = &mut Pool> {
    record.blueprint.kubeadm_mut().into_iter().flat_map(|cluster| &mut cluster.pools)
}

fn nodes(record: &mut Record, role: Role) -> impl Iterator<Item = &mut Node> {
    pools(record).filter(move |pool| pool.role == role).flat_map(|pool| &mut pool.nodes)
}

fn force(node: &mut Node, event: Event) {
    node.transition(event).unwrap();
}

#[test]
fn a_seed_replays_exactly() {
    assert_eq!(simulate(1, Options::default()).unwrap(), simulate(1, Options::default()).unwrap());
}

#[test]
fn removing_a_healthy_worker_is_caught() {
    let sabotage = |record: &mut Record| {
        let is_ready = record.ready;
        let wanted = nodes(record, Role::Compute).filter(|node| is_ready && node.is_wanted());
        wanted.take(1).for_each(|node| force(node, Event::Retire(Retirement::ScaledDown)));
    };
    is_caught(sabotage, "the wanted node");
}

#[test]
fn replacing_a_node_for_a_short_silence_is_caught() {
    let sabotage = |record: &mut Record| {
        for facts in record.inventory.nodes.values_mut().filter(|facts| facts.health.is_silent()) {
            facts.health = Health::Silent { since: jiff::Timestamp::UNIX_EPOCH };
        }
        record.inventory.failures.values_mut().for_each(|failure| failure.kind_since = jiff::Timestamp::UNIX_EPOCH);
    };
    is_caught(sabotage, "the wanted node");
}

#[test]
fn counting_the_time_of_a_hold_towards_a_nodes_death_is_caught() {
    is_caught(|record| record.blueprint.kubeadm_mut().unwrap().repair_holds.clear(), "for an outage that has ended");
}

#[test]
fn skipping_the_drain_is_caught() {
    let sabotage = |record: &mut Record| {
        nodes(record, Role::Compute)
            .filter(|node| node.lifecycle.is_draining())
            .for_each(|node| force(node, Event::Remove));
    };
    is_caught(sabotage, "with its pods on it");
}

#[test]
fn skipping_the_hook_before_a_removal_is_caught() {
    let sabotage = |record: &mut Record| {
        record.inventory.nodes.values_mut().for_each(|facts| _ = facts.host.hooks.insert(Step::BeforeRemoval));
    };
    is_caught(sabotage, "goes without its hook");
}

#[test]
fn destroying_a_control_node_that_is_still_in_etcd_is_caught() {
    let sabotage = |record: &mut Record| {
        let leaving = nodes(record, Role::Control).filter(|node| node.lifecycle.is_leaving_etcd());
        leaving.for_each(|node| force(node, Event::Remove));
        record.tasks.retain(|task| task.pending.step != Step::LeaveEtcd);
    };
    is_caught(sabotage, "cost etcd its quorum");
}

#[test]
fn restoring_etcd_beside_an_old_member_is_caught() {
    let sabotage = |record: &mut Record| {
        let request = record.blueprint.restore().map(|request| request.at);
        let Some(unpacking) = record.tasks.iter().find(|task| task.pending.step == Step::UnpackSnapshot) else {
            return;
        };
        let others =
            record.inventory.nodes.iter_mut().filter(|(name, _)| unpacking.pending.nodes().all(|own| own != *name));
        others.for_each(|(_, facts)| facts.member.stopped = request);
    };
    is_caught(sabotage, "still has the old one");
}

#[test]
fn giving_an_address_twice_is_caught() {
    let sabotage = |record: &mut Record| {
        let first = record.blueprint.nodes().next().map(|(_, node)| node.address);
        nodes(record, Role::Compute).skip(1).zip(first).for_each(|(node, address)| node.address = address);
    };
    is_caught(sabotage, "two nodes have one address");
}

#[test]
fn upgrading_a_whole_pool_at_once_is_caught() {
    let sabotage = |record: &mut Record| {
        for pool in pools(record).filter(|pool| pool.role == Role::Compute && pool.nodes.iter().any(Node::is_upgrading))
        {
            let serving = pool.nodes.iter_mut().filter(|node| node.lifecycle.is_in_service());
            serving.for_each(|node| force(node, Event::BeginMaintenance(Maintenance::Upgrade)));
        }
    };
    is_caught(sabotage, "the disruption is too great");
}

#[test]
fn restarting_a_whole_pool_at_once_is_caught() {
    let sabotage = |record: &mut Record| {
        // A node that is not labelled may restart without the gate.
        let waiting = record.inventory.nodes.values_mut().filter(|facts| facts.host.awaits_restart);
        waiting.for_each(|facts| facts.member.scheduling = Scheduling::Unknown);
    };
    is_caught(sabotage, "the disruption is too great");
}

#[test]
fn forgetting_a_machine_is_caught() {
    is_caught(|record| pools(record).for_each(|pool| pool.nodes.retain(|node| !node.is_removing())), "has leaked");
}

#[test]
fn a_false_ready_is_caught() {
    let sabotage = |record: &mut Record| {
        record.ready |= record.blueprint.nodes().any(|(_, node)| node.maintenance().is_some());
    };
    is_caught(sabotage, "is called ready");
}

#[test]
fn dns_is_checked_again_after_the_database_is_lost() {
    simulate(9904, Options::default()).unwrap();
}

#[test]
fn a_successor_goes_only_once_the_node_that_it_replaces_is_back() {
    simulate(7617, Options::default()).unwrap();
}

#[test]
fn a_node_that_is_deleted_before_any_was_labelled_is_registered_again() {
    simulate(11858, Options::default()).unwrap();
}

#[test]
fn a_drain_that_fails_once_lets_no_other_node_restart_beyond_the_budget() {
    for seed in [18920, 19482] {
        simulate(seed, Options::default()).unwrap();
    }
}

#[test]
fn an_upgrade_goes_on_when_the_only_upgraded_control_node_is_removed() {
    simulate(52408, Options::default()).unwrap();
}

#[test]
fn no_cluster_is_founded_while_a_removed_node_may_still_found_one() {
    for seed in [64937, 64963, 75221] {
        simulate(seed, Options::default()).unwrap();
    }
}

#[test]
fn a_node_that_is_removed_while_it_restores_etcd_stays_until_another_has_joined() {
    simulate(64207, Options::default()).unwrap();
}

#[test]
fn a_record_from_the_bucket_knows_which_nodes_take_pods() {
    simulate(97420, Options::default()).unwrap();
}

fn skip_phase(record: &mut Record, kind: KeyKind, skipped: RotationPhase, next: Option<RotationPhase>) {
    let keys = &mut record.blueprint.kubeadm_mut().unwrap().keys;
    if keys.of(kind).phase == Some(skipped) {
        keys.set(KeyState { phase: next, ..keys.of(kind) });
    }
}

#[test]
fn switching_to_an_authority_that_a_node_does_not_trust_is_caught() {
    is_caught(
        |record| skip_phase(record, KeyKind::Ca, RotationPhase::Trusting, Some(RotationPhase::Switching)),
        "refuse",
    );
}

#[test]
fn dropping_the_key_of_stored_secrets_is_caught() {
    is_caught(
        |record| skip_phase(record, KeyKind::Encryption, RotationPhase::Switching, None),
        "cannot read the Secrets",
    );
}

#[test]
fn setting_an_inherited_host_up_as_a_new_one_is_caught() {
    let sabotage = |record: &mut Record| {
        let is_on_trial = record.blueprint.adoption().is_some() && record.inventory.is_initialised();
        nodes(record, Role::Control).filter(|_| is_on_trial).for_each(|node| node.incarnation = "another".into());
    };
    is_caught(sabotage, "the wanted node");
}
