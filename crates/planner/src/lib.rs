//! Decides what a cluster needs next.
//!
//! [`plan`] is pure: time and randomness come in as arguments, so the manager, a preview and a
//! test all get the same answer from the same input.

mod addons;
mod allocation;
mod balancers;
mod built_in;
pub mod bundles;
mod death;
mod deletion;
mod dns;
pub mod events;
mod firewall;
mod goal;
pub mod infrastructure;
mod lifecycle;
mod managed;
mod mesh;
mod placement;
mod pools;
pub mod preview;
pub mod rehearsal;
mod repair;
mod restore;
mod retirement;
mod rollout;
pub mod scaling;
mod schedule;
mod versions;

use std::{
    borrow::Cow,
    collections::{BTreeMap, BTreeSet},
};

use jiff::{SignedDuration, Timestamp};
use keelson_model::{
    blueprint::{Blueprint, MeshVersion},
    inventory::Inventory,
    names::ClusterId,
    spec::ClusterSpec,
    work::{Lock, Step, Subject, Wait, WaitReason, Work},
};

pub use balancers::{listeners, scrape_targets};
pub use built_in::wanted as built_in_addons;
pub use firewall::ingress;
pub use goal::{certification, etcd_members, gateways, software};
pub use mesh::{mesh, trial};

use crate::{goal::Goal, schedule::Schedule};

pub struct Input<'a> {
    pub spec: &'a ClusterSpec,
    /// The manifest was deleted, or no longer lists the cluster. `spec` is then the last one.
    pub removal_requested: bool,
    pub blueprint: &'a Blueprint,
    pub inventory: &'a Inventory,
    /// The unfinished tasks, each with the subjects that it has not concluded.
    pub active: &'a [Work],
    pub intervals: Intervals,
    pub now: Timestamp,
    pub seed: u64,
}

#[derive(Debug, Clone, Copy)]
pub struct Intervals {
    /// Between looks at a cluster that is not ready.
    pub recheck: SignedDuration,
    /// Between checks for drift.
    pub refresh: SignedDuration,
    /// How long a node may be silent before it is replaced.
    pub repair: SignedDuration,
}

impl Intervals {
    /// Between looks at a cluster that is ready.
    fn watch(self) -> SignedDuration {
        (self.repair / 5).max(self.recheck).min(self.refresh)
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct Plan {
    pub blueprint: Blueprint,
    pub tasks: Vec<Work>,
    /// Positions in `Input::active` of the tasks that nothing needs any more.
    pub obsolete: Vec<usize>,
    pub waits: Vec<Wait>,
    /// When the answer will change by the mere passing of time.
    pub wake_at: Option<Timestamp>,
    pub phase: Phase,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    Converging,
    Ready,
    /// Nothing of the cluster is left.
    Gone,
}

/// One decision can call for another, as when a node that is gone makes room for a new one.
const ROUNDS: usize = 8;

pub fn plan(input: &Input) -> Plan {
    let Input { spec, inventory, .. } = *input;
    let mut blueprint = input.blueprint.clone();
    let mut schedule = Schedule::new(input);
    let held = Held::by(input.active);

    let last_snapshot_asked_at = blueprint.last_snapshot_asked_at.take();
    if spec.paused {
        repair::hold_all(&mut blueprint, inventory);
        let Wait { subject, reason, blocker, way_out } = paused();
        schedule.wait(subject, reason, blocker, way_out);
        // A Bundle that is to leave its objects needs nothing of the cluster.
        blueprint.addons.retain(|_, addon| !(addon.is_leaving && addon.handling.keeps_objects));
        let ready = !input.removal_requested
            && match blueprint.managed {
                Some(_) => managed::is_ready(spec, inventory),
                None => {
                    goal::is_ready(&blueprint, inventory, &Goal::of_each_pool(&blueprint, inventory))
                        && pools::match_spec(&blueprint, input)
                }
            };
        return schedule.finish(blueprint, if ready { Phase::Ready } else { Phase::Converging });
    }
    if input.removal_requested && spec.deletion_protection && !blueprint.destroying {
        let way_out = "set `deletionProtection: false` on the cluster to let the deletion go ahead";
        schedule.wait(Subject::Cluster, WaitReason::DeletionProtected, "the cluster is protected", way_out);
    } else if input.removal_requested || spec.managed.is_some() != blueprint.managed.is_some() {
        // The name of a cluster that was dropped while it was paused may come back as that of the other kind.
        if !blueprint.destroying
            && deletion::awaits_snapshot(&mut blueprint, last_snapshot_asked_at, input, &mut schedule)
        {
            pools::follow_credentials(&mut blueprint, spec);
            return schedule.finish(blueprint, Phase::Converging);
        }
        blueprint.destroying = true;
    }
    if blueprint.managed.is_some() {
        return managed::plan(blueprint, input, schedule);
    }

    let (schedule_before, mut before) = (schedule.clone(), Cow::Borrowed(input.blueprint));
    for round in 1..=ROUNDS {
        decide(&mut blueprint, input, &held, &mut schedule);
        if blueprint == *before || round == ROUNDS {
            break;
        }
        (schedule, before) = (schedule_before.clone(), Cow::Owned(blueprint.clone()));
    }
    mesh::revise(&mut blueprint, inventory);
    if !blueprint.destroying {
        built_in::follow_spec(&mut blueprint, spec, inventory);
    }
    addons::await_blueprint(spec, &blueprint, inventory, &mut schedule);
    let is_ready = lifecycle::advance(spec, &mut blueprint, inventory, &mut schedule);

    let phase = if blueprint.destroying
        && blueprint.pools.is_empty()
        && blueprint.records.is_empty()
        && input.active.is_empty()
    {
        Phase::Gone
    } else if is_ready {
        Phase::Ready
    } else {
        Phase::Converging
    };
    schedule.finish(blueprint, phase)
}

/// Everything but the next steps: which nodes there are, and what becomes of each.
fn decide(blueprint: &mut Blueprint, input: &Input, held: &Held, schedule: &mut Schedule) {
    if !blueprint.destroying {
        blueprint.care = input.spec.care.clone();
        restore::follow_requests(blueprint, input, schedule);
        repair::follow_health(blueprint, input, schedule);
        let understaffed = pools::follow_spec(blueprint, input, schedule);
        rollout::assign_duties(blueprint, input, &understaffed, schedule);
        dns::follow_spec(blueprint, input);
        balancers::move_endpoint(blueprint, input.inventory);
    }
    pools::follow_credentials(blueprint, input.spec);
    dns::follow_credentials(blueprint, input.spec);
    dns::drop_deleted(blueprint, input.inventory, held);
    retirement::settle(blueprint, input, held);
    placement::place(blueprint, input, schedule);
}

fn paused() -> Wait {
    Wait {
        subject: Subject::Cluster,
        reason: WaitReason::Paused,
        blocker: "the cluster is paused".to_owned(),
        way_out: "list the cluster in the manifest with `paused: false`".to_owned(),
    }
}

/// Where a new cluster starts.
pub fn empty_blueprint(spec: &ClusterSpec, seed: u64) -> Blueprint {
    Blueprint {
        id: ClusterId::new(&spec.name, &allocation::hash(seed, &spec.name)),
        version: spec.version.clone(),
        network: spec.network,
        cni: spec.cni,
        ranges: spec.ranges,
        tuning: spec.tuning.clone(),
        care: spec.care.clone(),
        upgrade_asked_at: None,
        requests: Default::default(),
        restoring_since: None,
        balancers: BTreeMap::new(),
        endpoint: None,
        profile: spec.profile(),
        pools: Vec::new(),
        targets: BTreeMap::new(),
        records: BTreeMap::new(),
        addons: BTreeMap::new(),
        polls: BTreeMap::new(),
        founder: None,
        mesh: MeshVersion::default(),
        destroying: false,
        managed: spec.managed.clone(),
        engines: BTreeMap::new(),
        last_snapshot_asked_at: None,
        repair_holds: BTreeMap::new(),
        departures: BTreeMap::new(),
    }
}

/// The locks of the unfinished tasks.
#[derive(Clone)]
struct Held(BTreeMap<Subject, BTreeSet<Step>>);

impl Held {
    fn by(active: &[Work]) -> Self {
        let mut held = Self(BTreeMap::new());
        for work in active {
            for subject in &work.subjects {
                held.take(work.step, subject.clone());
            }
        }
        held
    }

    fn take(&mut self, step: Step, subject: Subject) {
        self.0.entry(subject).or_default().insert(step);
    }

    fn steps(&self, subject: &Subject) -> impl Iterator<Item = Step> {
        self.0.get(subject).into_iter().flatten().copied()
    }

    fn locks(&self, lock: Lock, subject: &Subject) -> bool {
        self.steps(subject).any(|step| step.lock() == lock)
    }
}
