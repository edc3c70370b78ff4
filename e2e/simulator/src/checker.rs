//! Judges the world against what the user wrote. It uses none of the planner's reasoning.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, bail, ensure};
use jiff::Timestamp;
use keelson_model::{
    blueprint::{Fate, Retirement},
    names::ClusterId,
    spec::Role,
};
use keelson_planner::preview::{Existing, preview};

use crate::{
    Record,
    draft::{Draft, Machines, Pool, Strategy, VERSIONS, endpoint, role_of},
    manager::TIMING,
    world::{Host, Kubeadm, Loss, Place, Tenancy, Tenant, World},
};

/// After this many attempts Keelson leaves a static host as it is.
const CLEANING_ATTEMPTS: usize = 7;

/// A removal cannot always be taken back, so what a manifest allowed stays allowed until the cluster is next at rest.
pub struct Checker {
    draft: Draft,
    unwanted: BTreeSet<Tenancy>,
    /// The first and the last moment at which each node's host was down.
    silences: BTreeMap<Tenancy, (Timestamp, Timestamp)>,
    /// They are in one outage, and all come back within the time that repair allows after the first.
    cut_off: BTreeSet<Tenancy>,
    /// By how much each pool's count has been lowered.
    surplus: BTreeMap<&'static str, usize>,
    was_deleted: bool,
    /// The manifest at the last rest, while there has been one edit at most and no host has failed.
    calm_since: Option<Draft>,
    /// The cluster that the manager knows to be initialised, and the number of foundings by then.
    founded: Option<(ClusterId, usize)>,
}

impl Checker {
    pub fn new(draft: &Draft) -> Self {
        Self {
            draft: draft.clone(),
            unwanted: BTreeSet::new(),
            silences: BTreeMap::new(),
            cut_off: BTreeSet::new(),
            surplus: BTreeMap::new(),
            was_deleted: false,
            calm_since: None,
            founded: None,
        }
    }

    pub fn note_edit(&mut self, draft: &Draft) {
        for (name, old) in self.draft.pools.iter().filter(|(_, pool)| matches!(pool.machines, Machines::Dynamic { .. }))
        {
            *self.surplus.entry(name).or_default() +=
                draft.pools.get(name).map_or(0, |new| old.size().saturating_sub(new.size()));
        }
        self.calm_since.take_if(|at_rest| *at_rest != self.draft || draft.is_deleted);
        self.was_deleted |= draft.is_deleted;
        self.draft = draft.clone();
    }

    pub fn note_trouble(&mut self) {
        self.calm_since = None;
    }

    pub fn note_outage<'a>(&mut self, tenants: impl Iterator<Item = &'a Tenant>) {
        self.cut_off = tenants.map(|tenant| tenant.tenancy).collect();
    }

    /// `had_quorum` is set only before a step of a worker's.
    pub fn check(&mut self, world: &mut World, record: Option<&Record>, had_quorum: bool) -> Result<()> {
        let has_quorum = world.has_quorum();
        for loss in std::mem::take(&mut world.losses) {
            self.check_loss(&loss)?;
        }
        let Some(record) = record else { return Ok(()) };
        self.founded.take_if(|(id, _)| *id != record.blueprint.id);
        if record.inventory.initialised && !self.was_deleted {
            let (_, foundings) = self.founded.get_or_insert((record.blueprint.id.clone(), world.foundings));
            ensure!(*foundings == world.foundings, "the cluster is founded a second time");
            // With fewer than three members there is no way to restart one and keep it.
            let is_restarting =
                || world.tenants().any(|(.., tenant)| matches!(tenant.kubeadm, Some(Kubeadm::Upgrade(_))));
            ensure!(
                !had_quorum || has_quorum || (world.voters().count() < 3 && is_restarting()),
                "an action has cost etcd its quorum"
            );
        }
        check_uniqueness(world, record)?;
        self.check_disruption(world, record)?;

        if record.ready && record.tasks.is_empty() && check_match(world, &self.draft).is_ok() {
            *self =
                Self { calm_since: Some(self.draft.clone()), founded: self.founded.take(), ..Self::new(&self.draft) };
        }
        for (_, host, tenant) in world.tenants() {
            if !self.wants(host, tenant) {
                self.unwanted.insert(tenant.tenancy);
            }
            if !host.is_up {
                self.silences.entry(tenant.tenancy).or_insert((world.now, world.now)).1 = world.now;
            }
        }
        Ok(())
    }

    fn wants(&self, host: &Host, tenant: &Tenant) -> bool {
        let is_kept_by = |pool: &Pool| {
            let is_replaced = !matches!(pool.strategy, Strategy::InPlace { .. }) && !has_version(tenant, &self.draft);
            fits(&host.place, pool) && !is_replaced
        };
        !self.draft.is_deleted && self.draft.pools.get(&*tenant.pool).is_some_and(is_kept_by)
    }

    fn check_loss(&mut self, Loss { tenant, was_up, had_pods }: &Loss) -> Result<()> {
        ensure!(
            self.was_deleted || !self.cut_off.contains(&tenant.tenancy),
            "{} is destroyed for an outage that has ended",
            tenant.node
        );
        let silence = self.silences.get(&tenant.tenancy).map(|(first, last)| last.duration_since(*first));
        // Half, since the manager dates a look by its arrival, which may be late.
        if self.was_deleted || silence >= Some(TIMING.intervals.repair / 2) {
            return Ok(());
        }
        if !self.unwanted.contains(&tenant.tenancy) {
            let surplus = self.surplus.get_mut(&*tenant.pool).filter(|surplus| **surplus > 0);
            *surplus.with_context(|| format!("the wanted node {} is destroyed", tenant.node))? -= 1;
        }
        ensure!(!(*was_up && *had_pods && self.founded.is_some()), "{} is destroyed with its pods on it", tenant.node);
        Ok(())
    }

    fn check_disruption(&self, world: &World, record: &Record) -> Result<()> {
        let repairs =
            record.blueprint.nodes().filter(|(_, node)| node.fate == Fate::Retire(Retirement::Failed)).count();
        ensure!(repairs <= self.draft.repairs_at_once, "the disruption is too great: {repairs} nodes are under repair");
        let Some(before) = &self.calm_since else { return Ok(()) };
        for (name, pool) in &self.draft.pools {
            let Some(old) = before.pools.get(name) else { continue };
            let serves = |tenant: &Tenant| {
                tenant.is_running
                    && world.object_of(tenant).is_none_or(|object| !object.is_cordoned && !object.is_drained)
            };
            let serving = world.tenants().filter(|(.., tenant)| tenant.pool == *name && serves(tenant)).count();
            let (spare, most) = match pool.strategy {
                Strategy::InPlace { unavailable } if before.version != self.draft.version => (unavailable, usize::MAX),
                Strategy::Surge { surge, unavailable } => (unavailable, old.size().max(pool.size()) + surge),
                _ => (0, usize::MAX),
            };
            let least = old.size().min(pool.size()).saturating_sub(spare);
            ensure!(
                serving >= least,
                "the disruption is too great: {serving} nodes of pool {name} serve, and not {least}"
            );
            let machines = machines_of(world, name).count();
            ensure!(machines <= most, "the disruption is too great: pool {name} has surged to {machines} machines");
        }
        Ok(())
    }

    pub fn check_empty_plan(&self, record: Option<&Record>, draft: &Draft) -> Result<()> {
        let Record { intent, blueprint, inventory, .. } = record.context("the cluster has no record")?.clone();
        let existing = Existing { spec: intent.spec, blueprint, inventory, is_live: true };
        let plan = preview(&draft.spec().context("the manifest is not valid")?, &[], &[existing]);
        ensure!(plan == Default::default(), "the plan is not empty: {plan:?}");
        Ok(())
    }
}

fn machines_of<'a>(world: &'a World, name: &'a str) -> impl Iterator<Item = &'a Host> {
    world.hosts.values().filter(move |host| matches!(&host.place, Place::Cloud { pool, .. } if pool == name))
}

fn fits(place: &Place, pool: &Pool) -> bool {
    match (place, &pool.machines) {
        (Place::Cloud { image: has, region: at, .. }, Machines::Dynamic { image, region, .. }) => {
            (has.parse(), at.parse()) == (Ok(*image), Ok(*region))
        }
        (Place::Rack(own), Machines::Static(hosts)) => hosts.iter().any(|host| endpoint(*host) == *own),
        _ => false,
    }
}

fn has_version(tenant: &Tenant, draft: &Draft) -> bool {
    tenant.role == Role::Balancer || tenant.version.to_string().trim_start_matches('v') == VERSIONS[draft.version]
}

fn is_unique<T: Ord>(items: impl Iterator<Item = T>) -> bool {
    let mut seen = BTreeSet::new();
    items.into_iter().all(|item| seen.insert(item))
}

fn check_uniqueness(world: &World, record: &Record) -> Result<()> {
    let planned = || record.blueprint.nodes().map(|(_, node)| node);
    // A static host that was given up on may still think that it has both.
    let live =
        || world.tenants().filter(|(_, host, _)| host.failed_cleanings < CLEANING_ATTEMPTS).map(|(.., tenant)| tenant);
    ensure!(
        is_unique(planned().map(|node| &node.name)) && is_unique(live().map(|tenant| &tenant.node)),
        "two nodes have one name"
    );
    let addresses_differ = is_unique(planned().map(|node| node.address))
        && is_unique(planned().filter_map(|node| node.pod_range))
        && is_unique(live().map(|tenant| tenant.address))
        && is_unique(world.etcd.iter().map(|member| member.address));
    ensure!(addresses_differ, "two nodes have one address");
    Ok(())
}

/// All that the manifest asks for is there and at work, and nothing else is.
pub fn check_match(world: &World, draft: &Draft) -> Result<()> {
    let pools = || draft.pools.iter().filter(|_| !draft.is_deleted);
    let mut wanted: Vec<&Tenant> = Vec::new();
    for (id, host) in &world.hosts {
        let pool = match &host.place {
            Place::Cloud { pool, .. } => pools().find(|(name, wanted)| *name == pool && fits(&host.place, wanted)),
            Place::Rack(_) => pools().find(|(_, wanted)| fits(&host.place, wanted)),
        };
        match (pool, &host.tenant, &host.place) {
            (Some((name, _)), Some(tenant), _)
                if tenant.pool == *name && world.is_ready(*id) && has_version(tenant, draft) =>
            {
                wanted.push(tenant)
            }
            (Some(_), _, place) => bail!("{place:?} is not at work as it should be"),
            (None, None, Place::Rack(_)) => {}
            (None, _, Place::Rack(_)) if host.failed_cleanings >= CLEANING_ATTEMPTS || host.is_dead => {}
            (None, _, place) => bail!("{place:?} has leaked"),
        }
    }
    let names = |role: Option<Role>| {
        let of_role =
            wanted.iter().filter(|tenant| role.map_or(tenant.role != Role::Balancer, |role| role == tenant.role));
        BTreeSet::from_iter(of_role.map(|tenant| &tenant.node))
    };
    let published = (draft.has_dns && !names(Some(Role::Balancer)).is_empty()).then(|| names(Some(Role::Balancer)));
    ensure!(world.dns.values().map(BTreeSet::from_iter).eq(published), "DNS has {:?}", world.dns);
    if draft.is_deleted {
        return Ok(());
    }
    for (name, pool) in pools() {
        let present = wanted.iter().filter(|tenant| tenant.pool == *name).count();
        ensure!(present == pool.size(), "pool {name} has {present} nodes");
    }
    ensure!(world.kubernetes.keys().eq(names(None)), "Kubernetes has the Nodes {:?}", world.kubernetes.keys());
    ensure!(
        world.kubernetes.values().all(|object| !object.is_cordoned && !object.is_drained),
        "a node is left cordoned"
    );
    let controls: usize = pools().filter(|(name, _)| role_of(name) == Role::Control).map(|(_, pool)| pool.size()).sum();
    ensure!(
        world.etcd.len() == controls && world.etcd.iter().all(|member| world.is_healthy(member)),
        "etcd has a member too many or too few"
    );
    Ok(())
}
