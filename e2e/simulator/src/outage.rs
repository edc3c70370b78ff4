//! An outage of several machines that ends node by node. It must cost none of them.

use anyhow::Result;
use jiff::SignedDuration;

use crate::{
    Event, Simulation,
    manager::TIMING,
    world::{HostId, Place},
};

impl Simulation {
    /// Cuts off at least two, and a third, of the machines, for longer than repair allows. Returns those.
    pub(crate) fn begin_outage(&mut self) -> Vec<HostId> {
        let machines = self.world.hosts.iter().filter(|(_, host)| matches!(host.place, Place::Cloud { .. }));
        let mut machines = Vec::from_iter(machines.map(|(id, _)| *id));
        let least = machines.len().div_ceil(3).max(2);
        if machines.len() < least {
            return Vec::new();
        }
        self.dice.shuffle(&mut machines);
        machines.truncate(self.dice.usize(least..=machines.len()));
        self.checker.note_trouble(self.now);
        let allowed = TIMING.intervals.repair.as_secs();
        let end = self.now + SignedDuration::from_secs(self.dice.i64(2 * allowed..5 * allowed));
        for host in &machines {
            self.world.stop(*host);
            let delay = SignedDuration::from_secs(self.dice.i64(0..allowed * 3 / 4));
            self.at(end + delay, Event::HostStart(*host));
        }
        machines
    }

    /// On a cluster at rest, where nothing else could account for a loss.
    pub(crate) fn survive_outage(&mut self) -> Result<()> {
        // What is left of an earlier fault would bring one host back long before the others.
        let starts = Vec::from_iter(self.events.extract_if(.., |_, event| matches!(event, Event::HostStart(_))));
        for (_, event) in starts {
            if let Event::HostStart(host) = event {
                self.world.start(host);
            }
        }
        let machines = self.begin_outage();
        self.tell(|| format!("FAULT the hosts {machines:?} are cut off"));
        self.tally.faults += 1;
        self.checker.note_outage(machines.iter().filter_map(|id| self.world.hosts.get(id)?.tenant.as_ref()));
        self.converge()
    }
}
