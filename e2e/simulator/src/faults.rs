//! What goes wrong, and the end of it.

use fastrand::Rng;
use jiff::SignedDuration;
use keelson_model::spec::Role;

use crate::{
    Event, Record, Simulation,
    draft::{Builder, Machines, Provenance, endpoint, role_of},
    world::{HostId, Place},
};

/// In percent. Each seed has its own, so that some runs are gentle and some are not.
#[derive(Default)]
pub struct Rates {
    /// That a step fails, before or after its effect.
    pub failure: u8,
    /// That a message is lost, late or doubled.
    pub message: u8,
    /// That the user edits a cluster that is still changing.
    pub haste: u8,
    /// That an edit or a fault is aimed at the control plane, and that a change of etcd's members fails or goes unreported.
    pub control_plane: u8,
    /// The user rotates keys, and edits the control plane's settings.
    pub rotates: bool,
}

impl Rates {
    /// Left to chance, several troubles would meet in etcd only once in tens of thousands of seeds.
    pub fn random(seed: u64, dice: &mut Rng) -> Self {
        let mut pick = |choices: [u8; 4]| choices[dice.usize(..4)];
        let (failure, message, haste) = (pick([0, 2, 8, 20]), pick([0, 1, 4, 10]), pick([0, 15, 50, 100]));
        let rotates = seed % 3 == 2;
        match seed % 10 {
            3 => Self { failure, message, haste: haste.max(50), control_plane: 75, rotates },
            _ => Self { failure, message, haste, control_plane: 0, rotates },
        }
    }
}

impl Simulation {
    pub(crate) fn aims_at_control_plane(&mut self) -> bool {
        self.rates.control_plane > 0 && self.chance(self.rates.control_plane)
    }

    pub(crate) fn strike(&mut self) {
        let Some(left) = self.faults_left.checked_sub(1) else { return };
        self.faults_left = left;
        self.tally.faults += 1;
        let fault = if self.aims_at_control_plane() { self.harm_etcd_member() } else { self.any_fault() };
        self.tell(|| format!("FAULT {}", fault.unwrap_or_default()));
        let pause = if self.dice.bool() { 0..20 } else { 0..200 };
        self.after(pause, Event::Fault);
    }

    fn harm_etcd_member(&mut self) -> Option<String> {
        let (host, kind) = (self.dice.choice(&self.world.etcd)?.host, self.dice.u8(9..12));
        Some(self.harm(host, kind))
    }

    fn any_fault(&mut self) -> Option<String> {
        let run = self.dice.choice(self.runs.keys()).copied();
        let used = self
            .world
            .hosts
            .iter()
            .filter(|(_, host)| host.tenant.is_some() || matches!(host.place, Place::Cloud { .. }));
        let host = self.dice.choice(Vec::from_iter(used.map(|(id, _)| *id)));
        let until = self.now + SignedDuration::from_secs(self.dice.i64(2..120));
        // An adoption waits for every host, so none dies during it, and the user asks for nothing else.
        let kinds = if matches!(self.draft.provenance, Provenance::BeingAdopted(_)) { 10 } else { 17 };
        match (self.dice.u8(..kinds), run, host) {
            (0..2, Some(run), _) => self.runs.remove(&run).map(|run| format!("the worker of {} is killed", run.epoch)),
            (2..4, Some(run), _) => self.runs.get_mut(&run).map(|run| {
                run.frozen_until = until;
                format!("the worker of {} is frozen", run.epoch)
            }),
            (4, ..) => {
                self.stop_manager(SignedDuration::ZERO);
                Some("the manager stops".into())
            }
            (5, ..) if self.manager.record.is_some() => {
                // It takes a person longer than a lease to notice.
                self.stop_manager(SignedDuration::from_mins(2));
                self.manager.is_recovering = true;
                self.checker.note_trouble(self.now);
                Some("MongoDB loses its data".into())
            }
            (6, ..) => {
                self.events.retain(|_, event| !matches!(event, Event::Ticket(..) | Event::Result(_)));
                if self.manager.is_up(self.now) {
                    self.update(Record::doubt_tickets);
                }
                Some("NATS loses its data".into())
            }
            (7, ..) => {
                self.world.api_is_down_until = self.now + SignedDuration::from_secs(self.dice.i64(5..600));
                Some("the cluster's API cannot be reached".into())
            }
            (12, ..) => Some(format!("the hosts {:?} are cut off", self.begin_outage())),
            (13, ..) => self.dice.choice(self.world.kubernetes.keys()).cloned().map(|node| {
                self.checker.note_trouble(self.now);
                self.world.kubernetes.remove(&node);
                format!("the user deletes the Node {node}")
            }),
            (14, ..) => self.restore(),
            (15, ..) if self.dice.bool() => self.destroy_control_plane(),
            (15 | 16, ..) => {
                self.world.mirror += 1;
                self.checker.note_new_mirror();
                Some("the ansibler gets another mirror".into())
            }
            (kind, _, Some(host)) => Some(self.harm(host, kind)),
            _ => None,
        }
    }

    fn stop_manager(&mut self, at_least: SignedDuration) {
        let until = self.now + at_least + SignedDuration::from_secs(self.dice.i64(1..90));
        self.manager.down_until = self.manager.down_until.max(until);
        self.at(until, Event::ManagerStart);
    }

    pub(crate) fn harm(&mut self, id: HostId, kind: u8) -> String {
        self.checker.note_trouble(self.now);
        self.world.stop(id);
        // Nothing but a restore mends the loss of most of etcd, and a fault of its own does that.
        let lasts = |host: HostId| host != id && self.world.hosts.get(&host).is_some_and(|host| !host.is_dead);
        let lasting = self.world.voters().filter(|member| lasts(member.host)).count();
        let may_die = !self.world.voters().any(|member| member.host == id) || 2 * lasting > self.world.voters().count();
        let Some(host) = self.world.hosts.get_mut(&id) else { return String::new() };
        let name = format!("host {id} ({:?})", host.place);
        match kind {
            10 if may_die => host.is_dead = true,
            11 if may_die && matches!(host.place, Place::Cloud { .. }) => {
                self.world.hosts.remove(&id);
                return format!("{name} vanishes");
            }
            _ => {
                self.after(5..500, Event::HostStart(id));
                return format!("{name} goes down");
            }
        }
        format!("{name} dies")
    }

    /// The faults stop, and the user takes the rack's dead hosts out of the manifest.
    pub(crate) fn calm_down(&mut self) {
        self.tell(|| "THE FAULTS STOP".into());
        self.checker.note_end_of_faults(self.now);
        (self.edits_left, self.faults_left, self.rates) = (0, 0, Rates::default());
        if !self.manager.is_up(self.now) {
            self.now = self.now.max(self.manager.down_until);
            self.start_manager();
        }
        let is_alive = |host: &u8| {
            self.world.hosts.values().any(|known| known.place == Place::Rack(endpoint(*host)) && !known.is_dead)
        };
        let mut draft = self.draft.clone();
        draft.pools.retain(|_, pool| match &mut pool.machines {
            Machines::Dynamic { .. } => true,
            Machines::Static(hosts) => {
                hosts.retain(is_alive);
                !hosts.is_empty()
            }
        });
        if !draft.pools.keys().any(|name| role_of(name) == Role::Control) {
            match draft.provenance.builder() {
                None | Some(Builder::Claudie) => draft.add_pool("control", &mut self.dice),
                Some(Builder::Kubeadm) => {
                    let hosts = draft.free_hosts().into_iter().filter(is_alive).take(1).collect();
                    draft.add_pool("metal", &mut self.dice);
                    draft.pools.entry("metal").and_modify(|pool| pool.machines = Machines::Static(hosts));
                }
            }
        }
        if draft != self.draft {
            self.submit(draft);
        }
    }

    /// What the wait tells the user to do when many nodes are silent together.
    pub(crate) fn delete_dead_machines(&mut self) {
        self.world.hosts.retain(|_, host| !host.is_dead || matches!(host.place, Place::Rack(_)));
    }
}
