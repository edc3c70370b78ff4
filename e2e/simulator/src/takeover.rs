//! A cluster that someone else has built on the rack is adopted while faults strike. Some users abort once first.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use fastrand::Rng;
use jiff::{SignedDuration, Timestamp};
use keelson_manifest::KubernetesVersion;
use keelson_model::{
    blueprint::{Adoption, Handover},
    names::NodeName,
    spec::Role,
};

use crate::{
    Event, Simulation, TIME_TO_CONVERGE,
    checker::Checker,
    draft::{Draft, Machines, Pool, Provenance, Strategy, VERSIONS, endpoint, node_name, role_of},
    world::{KubeletConfig, Member, NodeObject, Place, System, Tenancy, Tenant, World},
};

impl Draft {
    pub fn inherited(self, dice: &mut Rng) -> Self {
        let controls = if dice.bool() { 1 } else { 3 };
        let pool = |hosts: std::ops::RangeInclusive<u8>| Pool {
            machines: Machines::Static(hosts.collect()),
            strategy: Strategy::InPlace { unavailable: 1 },
            label: 0,
            has_hooks: false,
        };
        let pools = BTreeMap::from([("metal", pool(1..=controls)), ("rack", pool(4..=dice.u8(4..6)))]);
        Self { pools, provenance: Provenance::BeingAdopted, ..self }
    }
}

impl World {
    fn build_by_hand(&mut self, draft: &Draft) -> Result<()> {
        self.lacks_wireguard = true;
        let version = KubernetesVersion::try_from(VERSIONS[draft.version].to_owned()).map_err(anyhow::Error::msg)?;
        for (pool, Pool { machines, .. }) in &draft.pools {
            let Machines::Static(numbers) = machines else { continue };
            for number in numbers {
                let (tenancy, place, role) = (self.next_id(), Place::Rack(endpoint(*number)), role_of(pool));
                let (node, address) = (NodeName::from(&*node_name(*number)), endpoint(*number).parse()?);
                let Some((id, host)) = self.hosts.iter_mut().find(|(_, host)| host.place == place) else { continue };
                self.etcd.extend((role == Role::Control).then_some(Member {
                    host: *id,
                    tenancy,
                    address,
                    is_voter: true,
                }));
                let object = NodeObject { tenancy, is_cordoned: false, is_drained: false, is_labelled: false };
                self.kubernetes.insert(node.clone(), object);
                host.tenant = Some(Tenant {
                    tenancy,
                    incarnation: String::new(),
                    node,
                    pool: (*pool).to_owned(),
                    role,
                    address,
                    version: version.clone(),
                    peers: Default::default(),
                    api_servers: Default::default(),
                    has_foreign_kubelet: true,
                    is_running: true,
                    has_joined: true,
                    config: KubeletConfig { max_pods: draft.max_pods.into(), mirror: 0, restored: None },
                    restarts_until: Timestamp::MIN,
                    system: System { installed: 0, booted: 0, token: None },
                    unpacked: None,
                    hooks_run: Default::default(),
                    kubeadm: None,
                });
            }
        }
        Ok(())
    }

    /// The nodes that have not been wiped, drained or cordoned, and how often a cluster was founded.
    fn undisturbed(&self) -> (Vec<Tenancy>, usize) {
        let takes_pods = |object: &NodeObject| !object.is_cordoned && !object.is_drained;
        let tenants = self.tenants().map(|(.., tenant)| tenant);
        let tenants = tenants.filter(|tenant| tenant.has_joined && self.object_of(tenant).is_some_and(takes_pods));
        (tenants.map(|tenant| tenant.tenancy).collect(), self.foundings)
    }
}

impl Simulation {
    /// It ends with the commit, and with a manifest that no longer has `adopt`.
    pub(crate) fn take_over(&mut self) -> Result<()> {
        let (later, faults_of_the_storm) = (self.draft.clone(), self.faults_left);
        let draft = Draft { defers_hardening: true, has_metrics: false, ..later.clone() };
        self.world.build_by_hand(&draft)?;
        self.faults_left = self.dice.u32(..6);
        self.after(0..60, Event::Fault);
        if self.chance(40) {
            self.start_adoption(&draft)?;
            self.abort_adoption()?;
        }
        self.start_adoption(&draft)?;
        if self.dice.bool() {
            self.adopt_until("the trial", |simulation| simulation.adoption() == Some(Adoption::Trial))?;
            self.checker.check_empty_plan(self.manager.record.as_ref(), &draft)?;
        }
        self.manager.requests.commit = Some(self.now);
        self.submit(draft.clone());
        self.adopt_until("the commit", |simulation| simulation.adoption().is_none())?;
        ensure!(!self.world.tenants().any(|(.., tenant)| tenant.has_foreign_kubelet), "a node is not converted");
        ensure!(self.submit(Draft { provenance: Provenance::Adopted, ..later }), "`adopt` cannot be removed");
        (self.faults_left, self.tally.adoptions) = (faults_of_the_storm, 1);
        Ok(())
    }

    fn start_adoption(&mut self, draft: &Draft) -> Result<()> {
        self.checker = Checker::new(draft);
        self.checker.note_trouble(self.now);
        ensure!(self.submit(draft.clone()), "the first manifest is refused: {draft:?}");
        Ok(())
    }

    /// By the command, or by deleting the manifest alone.
    fn abort_adoption(&mut self) -> Result<()> {
        let moment = self.now + SignedDuration::from_secs(self.dice.i64(0..150));
        self.adopt_until("the moment of the abort", |simulation| simulation.now >= moment)?;
        if self.dice.bool() {
            self.manager.requests.abort = Some(self.now);
            self.submit(self.draft.clone());
            self.adopt_until("the abort", |simulation| {
                simulation
                    .manager
                    .record
                    .as_ref()
                    .is_some_and(|record| record.blueprint.handover == Some(Handover::Done))
            })?;
        }
        self.submit(Draft { is_deleted: true, ..self.draft.clone() });
        self.checker.note_trouble(self.now);
        self.adopt_until("the end of the record", |simulation| {
            simulation.manager.record.is_none() && simulation.runs.is_empty()
        })?;
        let is_as_before = |tenant: &Tenant| tenant.has_foreign_kubelet && tenant.incarnation.is_empty();
        ensure!(self.world.tenants().all(|(.., tenant)| is_as_before(tenant)), "a host is not given back");
        Ok(())
    }

    fn adoption(&self) -> Option<Adoption> {
        self.manager.record.as_ref()?.blueprint.adoption()
    }

    /// It returns only while the manager is up, so that the user's next word reaches it.
    fn adopt_until(&mut self, what: &str, has_happened: impl Fn(&Self) -> bool) -> Result<()> {
        let (deadline, before) = (self.now + TIME_TO_CONVERGE, self.world.undisturbed());
        while !has_happened(self) || !self.manager.is_up(self.now) {
            let waits = self.manager.record.iter().flat_map(|record| &record.waits).map(|aged| &aged.wait.blocker);
            ensure!(self.now < deadline, "it does not converge: {what} never comes: {:?}", Vec::from_iter(waits));
            self.step()?;
            ensure!(self.world.undisturbed() == before, "the adoption has disturbed an inherited node");
            let restarting = self.world.tenants().filter(|(.., tenant)| self.world.is_restarting(tenant));
            let controls = restarting.filter(|(.., tenant)| tenant.role == Role::Control);
            // A node that was last seen unwell needs no turn.
            ensure!(
                controls.count() <= 1 || self.checker.has_seen_a_host_down(),
                "the adoption restarts two control nodes at once"
            );
        }
        Ok(())
    }
}
