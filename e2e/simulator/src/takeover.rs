//! A cluster that someone else has built is adopted while faults strike. Some users abort once first.

use anyhow::{Result, ensure};
use jiff::SignedDuration;
use keelson_model::{
    blueprint::{Adoption, Handover},
    spec::Role,
    wait::WaitReason,
    work::Subject,
};

use crate::{
    Event, Simulation, TIME_TO_CONVERGE,
    checker::Checker,
    draft::{Builder, Draft, Machines, Provenance},
    workers::pool_name,
    world::{NodeObject, Tenancy, Tenant, World},
};

impl World {
    /// The nodes that have not been wiped, drained or cordoned, and how often a cluster was founded.
    fn undisturbed(&self) -> (Vec<Tenancy>, usize) {
        let takes_pods = |object: &NodeObject| !object.is_cordoned && !object.is_drained;
        let tenants = self.tenants().map(|(.., tenant)| tenant);
        let tenants = tenants.filter(|tenant| {
            tenant.has_joined && (tenant.role == Role::Balancer || self.object_of(tenant).is_some_and(takes_pods))
        });
        (tenants.map(|tenant| tenant.tenancy).collect(), self.foundings)
    }
}

impl Simulation {
    /// It ends with the commit, and with a manifest that no longer has `adopt`.
    pub(crate) fn take_over(&mut self, builder: Builder) -> Result<()> {
        let (later, faults_of_the_storm) = (self.draft.clone(), self.faults_left);
        let draft = Draft { defers_hardening: true, has_metrics: false, ..later.clone() };
        self.world.build_without_keelson(&draft)?;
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
        ensure!(self.submit(Draft { provenance: Provenance::Adopted(builder), ..later }), "`adopt` cannot be removed");
        (self.faults_left, self.tally.adoptions) = (faults_of_the_storm, 1);
        Ok(())
    }

    /// What the notice tells the user to do when Claudie's firewalls lack a port.
    pub(crate) fn replace_outdated_machines(&mut self) {
        let record = self.manager.record.iter().filter(|record| record.tasks.is_empty());
        let mut draft = self.draft.clone();
        for wait in record.flat_map(|record| &record.waits).map(|aged| &aged.wait) {
            if let (WaitReason::Drifted, Subject::Pool(id)) = (wait.reason, &wait.subject)
                && let Some(Machines::Dynamic { image, .. }) =
                    draft.pools.get_mut(&*pool_name(id)).map(|pool| &mut pool.machines)
            {
                *image = 2;
            }
        }
        if draft != self.draft {
            self.submit(draft);
        }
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
