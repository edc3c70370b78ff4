//! Judges the world against what the user wrote. It uses none of the planner's reasoning.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, bail, ensure};
use jiff::{SignedDuration, Timestamp};
use keelson_model::{
    blueprint::Retirement,
    names::{ClusterId, NodeName},
    spec::Role,
    wait::WaitReason,
    work::Step,
};
use keelson_planner::preview::{Existing, preview};

use crate::{
    Record,
    draft::{Draft, Machines, Pool, Strategy, VERSIONS, endpoint, role_of},
    manager::TIMING,
    world::{Host, HostId, Kubeadm, Loss, Place, Tenancy, Tenant, World},
};

/// Once the faults have stopped, a change in the world is noticed within this time.
const TIME_TO_NOTICE: SignedDuration = SignedDuration::from_mins(15);

/// A removal cannot always be taken back, so what a manifest allowed stays allowed until the cluster is next at rest.
pub struct Checker {
    draft: Draft,
    unwanted: BTreeSet<Tenancy>,
    /// The first and the last moment at which each node's host was down.
    silences: BTreeMap<Tenancy, (Timestamp, Timestamp)>,
    /// They were down for long enough to be replaced, and are up again.
    returned: BTreeSet<Tenancy>,
    /// They are in one outage, and all come back within the time that repair allows after the first.
    cut_off: BTreeSet<Tenancy>,
    /// How many nodes each pool may lose, for a lower count and for nodes that have returned.
    surplus: BTreeMap<&'static str, usize>,
    was_deleted: bool,
    /// The manifest at the last rest, while there has been one edit at most and no host has failed.
    calm_since: Option<Draft>,
    /// The nodes that an autoscaler or the user has named.
    scaled_down: BTreeSet<NodeName>,
    /// A restore stops etcd on purpose, and brings back what Nodes were like.
    was_restored: bool,
    /// The pools that have had hooks ever since the last rest.
    hooked: BTreeSet<&'static str>,
    lasting: Lasting,
}

/// What the checker remembers beyond a rest.
#[derive(Default)]
struct Lasting {
    /// The cluster whose kubeconfig the user has been given, and the number of foundings by then.
    founded: Option<(ClusterId, usize)>,
    /// When the world last changed behind Keelson's back.
    troubled_at: Option<Timestamp>,
    faults_ended_at: Option<Timestamp>,
    has_new_mirror: bool,
    hosts_up: BTreeSet<HostId>,
}

impl Checker {
    pub fn new(draft: &Draft) -> Self {
        Self {
            draft: draft.clone(),
            unwanted: BTreeSet::new(),
            silences: BTreeMap::new(),
            returned: BTreeSet::new(),
            cut_off: BTreeSet::new(),
            surplus: BTreeMap::new(),
            was_deleted: false,
            calm_since: None,
            scaled_down: BTreeSet::new(),
            was_restored: false,
            hooked: draft.pools.iter().filter(|(_, pool)| pool.has_hooks).map(|(name, _)| *name).collect(),
            lasting: Lasting::default(),
        }
    }

    pub fn note_edit(&mut self, draft: &Draft) {
        for (name, old) in self.draft.pools.iter().filter(|(_, pool)| matches!(pool.machines, Machines::Dynamic { .. }))
        {
            let lowered = |new: &Pool| most(old).saturating_sub(most(new));
            *self.surplus.entry(name).or_default() += draft.pools.get(name).map_or(0, lowered);
        }
        self.hooked.retain(|name| draft.pools.get(name).is_some_and(|pool| pool.has_hooks));
        self.calm_since.take_if(|at_rest| *at_rest != self.draft || draft.is_deleted);
        self.was_deleted |= draft.is_deleted;
        self.draft = draft.clone();
    }

    pub fn note_trouble(&mut self, now: Timestamp) {
        self.calm_since = None;
        self.lasting.troubled_at = Some(now);
    }

    pub fn note_end_of_faults(&mut self, now: Timestamp) {
        self.lasting.faults_ended_at = Some(now);
    }

    pub fn note_restore(&mut self, now: Timestamp) {
        self.note_trouble(now);
        self.was_restored = true;
    }

    pub fn note_new_mirror(&mut self) {
        self.lasting.has_new_mirror = true;
    }

    pub fn note_rotation(&mut self) {
        self.calm_since = None;
    }

    pub fn note_resize(&mut self, leaving: &[NodeName]) {
        self.calm_since = None;
        self.scaled_down.extend(leaving.iter().cloned());
    }

    /// `replaced` is a node with its pool. If that is called off, its successor goes in its place.
    pub fn note_node_request(&mut self, replaced: Option<(&String, &NodeName)>) {
        self.calm_since = None;
        if let Some((pool, node)) = replaced {
            self.scaled_down.insert(node.clone());
            let pool = self.draft.pools.get_key_value(&**pool);
            pool.into_iter().for_each(|(name, _)| *self.surplus.entry(name).or_default() += 1);
        }
    }

    pub fn has_seen_a_host_down(&self) -> bool {
        !self.silences.is_empty()
    }

    pub fn note_outage<'a>(&mut self, tenants: impl Iterator<Item = &'a Tenant>) {
        self.cut_off = tenants.map(|tenant| tenant.tenancy).collect();
    }

    /// `had_quorum` is set only before a step of a worker's.
    pub fn check(&mut self, world: &mut World, record: Option<&Record>, had_quorum: bool) -> Result<()> {
        if let Some(offence) = world.offences.pop() {
            bail!(offence);
        }
        for loss in std::mem::take(&mut world.losses) {
            self.check_loss(&loss)?;
        }
        let Some(record) = record else { return Ok(()) };
        if let Some(refused) = record.waits.iter().find(|aged| aged.wait.reason == WaitReason::PlanRefused) {
            bail!("{}", refused.wait.blocker);
        }
        self.lasting.founded.take_if(|(id, _)| *id != record.blueprint.id);
        if record.is_founding_saved && !self.was_deleted {
            self.lasting.founded.get_or_insert_with(|| (record.blueprint.id.clone(), world.foundings));
        }
        if let Some((_, foundings)) = self.lasting.founded.as_ref().filter(|_| !self.was_deleted) {
            ensure!(*foundings == world.foundings, "the cluster is founded a second time");
            // With fewer than three members there is no way to restart one and keep it.
            let is_restarting = || {
                !world.rebooting.is_empty()
                    || world.tenants().any(|(.., tenant)| matches!(tenant.kubeadm, Some(Kubeadm::Upgrade(_))))
            };
            ensure!(
                !had_quorum
                    || self.was_restored
                    || world.has_quorum()
                    || (world.voters().count() < 3 && is_restarting()),
                "an action has cost etcd its quorum"
            );
        }
        let is_kept = |incarnation: &str| {
            record.blueprint.nodes().any(|(_, node)| node.incarnation == incarnation && !node.is_removing())
        };
        if let Some(offence) = world.key_offence(is_kept).filter(|_| !record.blueprint.is_destroying()) {
            bail!(offence);
        }
        check_uniqueness(world, record)?;
        self.check_disruption(world, record)?;

        self.check_readiness(world, record)?;
        for (_, host, tenant) in world.tenants() {
            if !self.wants(host, tenant) || self.scaled_down.contains(&tenant.node) {
                self.unwanted.insert(tenant.tenancy);
            }
            if !host.is_up {
                self.silences.entry(tenant.tenancy).or_insert((world.now, world.now)).1 = world.now;
            } else if self.seemed_dead(tenant) && self.returned.insert(tenant.tenancy) {
                // Its pool may have got a successor for it, and shrinks back.
                let pool =
                    self.draft.pools.get_key_value(&*tenant.pool).filter(|_| matches!(host.place, Place::Cloud { .. }));
                pool.into_iter().for_each(|(name, _)| *self.surplus.entry(name).or_default() += 1);
            }
        }
        Ok(())
    }

    /// Half of the time that repair allows is enough, since the manager dates a look by its arrival, which may be late.
    fn seemed_dead(&self, tenant: &Tenant) -> bool {
        let silence = self.silences.get(&tenant.tenancy);
        silence.is_some_and(|(first, last)| last.duration_since(*first) >= TIMING.intervals.repair / 2)
    }

    /// A cluster that is called ready must be, unless Keelson cannot have seen the last trouble yet.
    fn check_readiness(&mut self, world: &World, record: &Record) -> Result<()> {
        let hosts_up = || world.hosts.iter().filter(|(_, host)| host.is_up && host.tenant.is_some()).map(|(id, _)| *id);
        // A host that comes back changes the world too.
        if self.lasting.troubled_at.is_some() && !hosts_up().eq(self.lasting.hosts_up.iter().copied()) {
            self.lasting.hosts_up = hosts_up().collect();
            self.lasting.troubled_at = Some(world.now);
        }
        if !record.ready {
            return Ok(());
        }
        match check_match(world, &self.draft, Some(record)) {
            Ok(()) if record.tasks.is_empty() && !world.tenants().any(|(.., tenant)| world.is_restarting(tenant)) => {
                let mut lasting = std::mem::take(&mut self.lasting);
                lasting.has_new_mirror &= check_mirror(world).is_err();
                *self = Self { calm_since: Some(self.draft.clone()), lasting, ..Self::new(&self.draft) };
            }
            Ok(()) => {}
            Err(mismatch) => {
                let Lasting { troubled_at, faults_ended_at, .. } = self.lasting;
                let is_noticed = |at: Timestamp| {
                    faults_ended_at.is_some_and(|ended_at| world.now.duration_since(at.max(ended_at)) > TIME_TO_NOTICE)
                };
                ensure!(!troubled_at.is_none_or(is_noticed), "the cluster is called ready, but {mismatch}");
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
        let was_down = self.silences.contains_key(&tenant.tenancy);
        let is_in_the_way = self.was_restored && tenant.role == Role::Control && was_down;
        if self.was_deleted || is_in_the_way || self.seemed_dead(tenant) {
            return Ok(());
        }
        if !self.unwanted.contains(&tenant.tenancy) {
            let surplus = self.surplus.get_mut(&*tenant.pool).filter(|surplus| **surplus > 0);
            *surplus.with_context(|| format!("the wanted node {} is destroyed", tenant.node))? -= 1;
        }
        if *was_up && self.lasting.founded.is_some() && !self.was_restored {
            ensure!(!had_pods, "{} is destroyed with its pods on it", tenant.node);
            // The hook is skipped on a host that does not answer, and on one whose join Keelson never heard of.
            let is_spared =
                was_down || !self.hooked.contains(&*tenant.pool) || !tenant.hooks_run.contains(&Step::AfterJoin);
            ensure!(
                is_spared || tenant.hooks_run.contains(&Step::BeforeRemoval),
                "{} goes without its hook",
                tenant.node
            );
        }
        Ok(())
    }

    fn check_disruption(&self, world: &World, record: &Record) -> Result<()> {
        let failed = record.blueprint.nodes().filter(|(_, node)| node.retiring() == Some(Retirement::Failed));
        let repairs = failed.filter(|(_, node)| !record.inventory.of(node).removal.is_missing).count();
        ensure!(repairs <= self.draft.repairs_at_once, "the disruption is too great: {repairs} nodes are under repair");
        let Some(before) = &self.calm_since else { return Ok(()) };
        for (name, pool) in &self.draft.pools {
            let Some(old) = before.pools.get(name) else { continue };
            let may_restart =
                before.max_pods != self.draft.max_pods || self.lasting.has_new_mirror || self.draft.is_patched;
            let serves = |tenant: &Tenant| {
                tenant.is_running
                    && !world.is_restarting(tenant)
                    && world.object_of(tenant).is_none_or(|object| !object.is_cordoned && !object.is_drained)
            };
            let serving = world.tenants().filter(|(.., tenant)| tenant.pool == *name && serves(tenant)).count();
            let (spare, most) = match pool.strategy {
                Strategy::InPlace { unavailable } if before.version != self.draft.version || may_restart => {
                    (unavailable, usize::MAX)
                }
                Strategy::Surge { surge, unavailable } => {
                    (unavailable.max(may_restart.into()), most(old).max(most(pool)) + surge)
                }
                _ => (may_restart.into(), usize::MAX),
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

fn most(pool: &Pool) -> usize {
    match pool.machines {
        Machines::Dynamic { most: Some(most), .. } => most,
        _ => pool.size(),
    }
}

/// Keelson learns of another mirror only at a drift check, so a cluster may be ready without it.
pub fn check_mirror(world: &World) -> Result<()> {
    let mut kubelets = world.tenants().filter(|(id, _, tenant)| tenant.role != Role::Balancer && world.is_ready(*id));
    ensure!(
        kubelets.all(|(_, host, tenant)| tenant.config.mirror == world.mirror || host.may_be_given_up()),
        "a node lacks the mirror"
    );
    Ok(())
}

/// Keelson learns of an update only at its next look, so a cluster may be ready without it.
pub fn check_patches(world: &World) -> Result<()> {
    let mut nodes = world.tenants().filter(|(id, host, _)| world.is_ready(*id) && !host.may_be_given_up());
    ensure!(nodes.all(|(.., tenant)| tenant.system.booted == world.security_release), "a node lacks an update");
    Ok(())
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

fn has_config(tenant: &Tenant, draft: &Draft) -> bool {
    tenant.role == Role::Balancer || tenant.config.max_pods == u16::from(draft.max_pods)
}

fn is_unique<T: Ord>(items: impl Iterator<Item = T>) -> bool {
    let mut seen = BTreeSet::new();
    items.into_iter().all(|item| seen.insert(item))
}

fn check_uniqueness(world: &World, record: &Record) -> Result<()> {
    let planned = || record.blueprint.nodes().map(|(_, node)| node);
    // A static host that was given up on may still think that it has both.
    let live = || world.tenants().filter(|(_, host, _)| !host.may_be_given_up()).map(|(.., tenant)| tenant);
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
///
/// The record is asked only for the size that an autoscaled pool was last given.
pub fn check_match(world: &World, draft: &Draft, record: Option<&Record>) -> Result<()> {
    let pools = || draft.pools.iter().filter(|_| !draft.is_deleted);
    let mut wanted: Vec<&Tenant> = Vec::new();
    for (id, host) in &world.hosts {
        let pool = match &host.place {
            Place::Cloud { pool, .. } => pools().find(|(name, wanted)| *name == pool && fits(&host.place, wanted)),
            Place::Rack(_) => pools().find(|(_, wanted)| fits(&host.place, wanted)),
        };
        match (pool, &host.tenant, &host.place) {
            (Some((name, _)), Some(tenant), _)
                if tenant.pool == *name
                    && world.is_ready(*id)
                    && has_version(tenant, draft)
                    && has_config(tenant, draft) =>
            {
                wanted.push(tenant)
            }
            (Some(_), _, place) => bail!("{place:?} is not at work as it should be"),
            (None, None, Place::Rack(_)) => {}
            (None, _, Place::Rack(_)) if host.may_be_given_up() || host.is_dead => {}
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
        let target =
            record.and_then(|record| record.blueprint.kubeadm()?.targets.get(*name)).filter(|_| pool.is_autoscaled());
        let is_right =
            (pool.size()..=most(pool)).contains(&present) && target.is_none_or(|target| target.size == present);
        ensure!(is_right, "pool {name} has {present} nodes");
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
