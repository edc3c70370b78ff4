//! Troubles of the control plane that few seeds bring together. Each story runs with many timings.

use std::collections::BTreeMap;

use jiff::SignedDuration;

use crate::{
    Options, Simulation,
    checker::Checker,
    draft::{Draft, Machines, Pool, Provenance, Strategy},
    faults::Rates,
};

const DIES: u8 = 10;

fn hosts(hosts: &[u8]) -> Machines {
    Machines::Static(hosts.iter().copied().collect())
}

fn machines(count: usize) -> Machines {
    Machines::Dynamic { count, most: None, image: 0, region: 0 }
}

fn with_control(machines: Machines) -> Draft {
    let name = if matches!(machines, Machines::Static(_)) { "metal" } else { "control" };
    let pool = Pool { machines, strategy: Strategy::InPlace { unavailable: 1 }, label: 0, has_hooks: false };
    Draft {
        version: 0,
        pools: BTreeMap::from([(name, pool)]),
        serves_api: false,
        has_dns: false,
        repairs_at_once: 1,
        has_metrics: false,
        max_pods: 110,
        event_hours: 0,
        defers_hardening: false,
        is_patched: false,
        has_windows: false,
        is_deleted: false,
        provenance: Provenance::Founded,
    }
}

/// During `story` no join of a control node is reported, and no member leaves etcd. Then the cluster must converge.
fn converges_after(first: &Machines, story: impl Fn(&mut Simulation)) {
    for seed in 0..12 {
        let (mut simulation, draft) = (Simulation::new(seed, Options::default()), with_control(first.clone()));
        (simulation.rates, simulation.checker) = (Rates::default(), Checker::new(&draft));
        assert!(simulation.submit(draft));
        simulation.converge().unwrap();
        simulation.rates.control_plane = 100;
        story(&mut simulation);
        simulation.calm_down();
        simulation.converge().unwrap_or_else(|error| panic!("seed {seed}: {error:#}"));
    }
}

impl Simulation {
    fn list(&mut self, machines: Machines) {
        assert!(self.submit(with_control(machines)));
    }

    fn run_until(&mut self, has_happened: impl Fn(&Self) -> bool) {
        let deadline = self.now + SignedDuration::from_hours(1);
        while !has_happened(self) {
            assert!(self.now < deadline, "the story does not go as written");
            self.step().unwrap();
        }
    }

    fn leaving_etcd(&self) -> usize {
        let nodes = self.manager.record.iter().flat_map(|record| record.blueprint.nodes());
        nodes.filter(|(_, node)| node.lifecycle.is_leaving_etcd()).count()
    }
}

#[test]
fn a_host_that_has_begun_to_leave_etcd_is_listed_again_in_place_of_a_dead_one_and_a_live_one() {
    converges_after(&hosts(&[1, 2, 3]), |simulation| {
        simulation.list(hosts(&[2, 3]));
        simulation.run_until(|simulation| simulation.leaving_etcd() == 1);
        simulation.harm(2, DIES);
        simulation.list(hosts(&[1]));
    });
}

#[test]
fn the_member_that_was_to_stay_dies_while_both_others_have_begun_to_leave_etcd() {
    for listed in [&[1][..], &[2], &[1, 2], &[4]] {
        converges_after(&hosts(&[1, 2, 3]), |simulation| {
            simulation.list(hosts(&[2, 3]));
            simulation.run_until(|simulation| simulation.leaving_etcd() == 1);
            // A second member begins to leave only if it counts as dead.
            simulation.checker.note_trouble(simulation.now);
            simulation.world.stop(2);
            simulation.list(hosts(&[3]));
            simulation.run_until(|simulation| simulation.leaving_etcd() == 2);
            simulation.world.start(2);
            simulation.harm(3, DIES);
            simulation.list(hosts(listed));
        });
    }
}

#[test]
fn the_only_known_member_dies_while_two_whose_joins_were_never_reported_are_being_removed() {
    for leaving in [0, 2] {
        converges_after(&machines(1), |simulation| {
            let founder = simulation.world.etcd[0].host;
            simulation.list(machines(3));
            simulation.run_until(|simulation| simulation.world.voters().count() == 3);
            simulation.list(machines(1));
            simulation.run_until(|simulation| simulation.leaving_etcd() == leaving);
            simulation.harm(founder, DIES);
        });
    }
}
