//! Makes a stack's machines match the job.
//!
//! A new machine that the provider refuses is left out and the rest is applied again, so it holds up no other.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, bail, ensure};
use keelson_model::{
    failure::FailureKind,
    infrastructure::{MachinePool, ProvisionJob},
    inventory::Machine,
    names::PoolId,
    report::{Finding, NodeFinding, PoolFinding},
    work::name_some,
};
use serde::Deserialize;
use serde_json::Value;

use crate::{
    Run, adoption, credentials,
    diagnostics::{Diagnostic, Failure},
    external::Groups,
    guard,
    modules::{self, Kind, Module},
    refusal,
    root::Root,
    tofu::Tofu,
};

/// Errors can show at a plan, at its apply, and again for what was waiting on those.
const ROUNDS: usize = 5;

struct Provisioning<'a> {
    run: &'a Run<'a>,
    job: ProvisionJob,
    /// `None` for a built-in module.
    groups: Option<Groups>,
    tofu: Option<Tofu<'a>>,
    /// Of the machines in `job.remove`, those that are wanted and were refused.
    left_out: BTreeSet<String>,
    refusals: BTreeMap<PoolId, (FailureKind, String)>,
}

impl Run<'_> {
    pub(crate) async fn provision(&self, job: ProvisionJob) -> Result<()> {
        ensure!(
            self.state.read().await.is_some() || !job.machines.values().any(|machine| machine.is_established()),
            "the bucket has no state for machines that exist, and tofu would make them twice; bring {} back with `keelson restore`",
            self.state.key()
        );
        let mut provisioning = Provisioning {
            run: self,
            job,
            groups: None,
            tofu: None,
            left_out: BTreeSet::new(),
            refusals: BTreeMap::new(),
        };
        let outcome = provisioning.converge().await;
        for (pool, (kind, refusal)) in provisioning.refusals {
            self.task.found(Finding::Pool(pool, PoolFinding::Refused(kind, self.task.scrubbed(&refusal))));
        }
        outcome
    }
}

impl<'a> Provisioning<'a> {
    async fn converge(&mut self) -> Result<()> {
        if !self.job.gives_up && self.run.state.is_blank().await {
            self.look_for_the_removed().await?;
        }
        // With nothing recorded there is nothing to ask the provider, whose credentials may be the very fault.
        if self.job.machines.is_empty() && (self.job.gives_up || self.run.state.is_blank().await) {
            return self.report(BTreeMap::new()).await;
        }
        self.load_accounts().await?;
        for _ in 0..ROUNDS {
            let failure = match self.attempt().await.map_err(anyhow::Error::downcast::<Failure>) {
                Ok(machines) => return self.report(machines).await,
                Err(failure) => failure?,
            };
            if !self.forget_gone(&failure).await? && !self.leave_out_the_refused(&failure) {
                bail!("{}", self.explain(&failure));
            }
        }
        bail!("the provider keeps refusing other machines; see `keelson logs`")
    }

    /// The state is lost, or was deleted by an attempt whose result is. Only the provider can tell which.
    async fn look_for_the_removed(&self) -> Result<()> {
        if !self.job.remove.values().any(|machine| machine.is_established()) {
            return Ok(());
        }
        ensure!(
            self.any_pool()?.account.templates.is_none(),
            "the bucket has no state for machines that may exist; bring {} back with `keelson restore`",
            self.run.state.key()
        );
        self.run.mark(&self.variables_with_the_removed()).await
    }

    async fn load_accounts(&mut self) -> Result<()> {
        if self.any_pool()?.account.templates.is_none() {
            return credentials::check(&self.any_pool()?.account).with_context(|| self.name_pools());
        }
        let (groups, faults) = Groups::fetch(self.run, &self.job).await?;
        self.groups = Some(groups);
        for (pool, fault) in faults {
            let names = self.job.machines.iter().filter(|(_, machine)| machine.pool == pool);
            self.leave_out(names.map(|(name, _)| name.clone()).collect(), FailureKind::Other, &fault);
        }
        Ok(())
    }

    fn any_pool(&self) -> Result<&MachinePool> {
        self.job.pools.values().next().context("the job has no pool")
    }

    fn variables(&self) -> Value {
        modules::machine_variables(&self.run.task.cluster_id, &self.run.stack, &self.job)
    }

    fn variables_with_the_removed(&self) -> Value {
        let mut job = self.job.clone();
        job.machines.append(&mut job.remove);
        modules::machine_variables(&self.run.task.cluster_id, &self.run.stack, &job)
    }

    fn root(&self) -> Result<Root> {
        match &self.groups {
            Some(groups) => groups.root(&self.job),
            None => Module { kind: Kind::Machines, account: &self.any_pool()?.account }.root(&self.variables()),
        }
    }

    async fn attempt(&mut self) -> Result<BTreeMap<String, Machine>> {
        if self.job.machines.is_empty() && self.run.state.is_blank().await {
            return Ok(BTreeMap::new());
        }
        let mut tofu = match self.tofu.take() {
            Some(tofu) => tofu,
            None => Tofu::start(self.run, self.root()?).await?,
        };
        let outcome = self.apply(&mut tofu).await;
        self.tofu = Some(tofu);
        outcome
    }

    async fn apply(&mut self, tofu: &mut Tofu<'a>) -> Result<BTreeMap<String, Machine>> {
        let (run, account) = (self.run, self.any_pool()?.account.clone());
        let module = Module { kind: Kind::Machines, account: &account };
        let replaced = run.adopt(tofu, module).await?;
        tofu.load(self.root()?)?;
        if self.job.machines.is_empty() {
            match self.groups {
                Some(_) => tofu.destroy().await?,
                None => run.destroy_and_check(tofu, module, &self.variables_with_the_removed()).await?,
            }
            return Ok(BTreeMap::new());
        }
        let options: Vec<String> = replaced.iter().map(|address| format!("-replace={address}")).collect();
        let has_changes = tofu.plan(&options).await?;
        tofu.confirm_account().await?;
        if has_changes {
            let vanished = match self.groups {
                Some(_) => guard::check_templates(&tofu.saved_plan().await?, &self.job)?,
                // A built-in module imports nothing, so with no state its plan can only create.
                None if run.state.read().await.is_none() => BTreeSet::new(),
                None => guard::check_module(&tofu.saved_plan().await?, &self.job, &replaced)?,
            };
            for (_, machine) in self.job.machines.iter_mut().filter(|(name, _)| vanished.contains(*name)) {
                machine.address = None;
                run.task.found_on(&machine.node, NodeFinding::Vanished);
            }
            if let Some(groups) = &mut self.groups {
                groups.keep(run, &self.job).await?;
                tofu.apply().await?;
            } else {
                run.apply_marked(tofu, module, &self.variables()).await?;
            }
        }
        run.settle().await?;
        let outputs = tofu.outputs().await?;
        match &self.groups {
            Some(groups) => Ok(groups.machines(&self.job, &outputs)),
            None => Deserialize::deserialize(outputs.get("machines").context("the module has no output machines")?)
                .context("cannot read the module's output machines"),
        }
    }

    async fn forget_gone(&self, failure: &Failure) -> Result<bool> {
        let Some(tofu) = self.tofu.as_ref().filter(|_| self.groups.is_none()) else { return Ok(false) };
        let has_forgotten = adoption::forget_gone(tofu, self.any_pool()?.account.provider_type, failure).await?;
        if has_forgotten {
            // If the provider was wrong, they are found again.
            self.run.mark(&self.variables_with_the_removed()).await?;
        }
        Ok(has_forgotten)
    }

    /// Returns whether any error was about a machine that does not exist yet.
    fn leave_out_the_refused(&mut self, failure: &Failure) -> bool {
        let before = self.left_out.len();
        for error in &failure.errors {
            let new = || self.job.machines.iter().filter(|(_, machine)| !machine.is_established());
            let (named, pools) = (guard::machine_named_in(&error.address, &self.job), self.pools_of(error));
            let blamed =
                new().filter(|(name, machine)| named.map_or(pools.contains(&&machine.pool), |named| named == *name));
            let (names, pools): (Vec<String>, Vec<&PoolId>) =
                blamed.map(|(name, machine)| (name.clone(), &machine.pool)).unzip();
            if let Some(pool) = pools.first().and_then(|id| self.job.pools.get(id)) {
                let kind = refusal::failure_kind(pool.account.provider_type, error);
                self.leave_out(names, kind, &self.run.explain(&pool.account, Some(&pool.template), error));
            }
        }
        self.left_out.len() > before
    }

    /// The pools that an error names, or else those of the templates that it is in.
    fn pools_of(&self, error: &Diagnostic) -> Vec<&PoolId> {
        let machine = guard::machine_named_in(&error.address, &self.job).and_then(|name| self.job.machines.get(name));
        let is_named = |id: &&PoolId| {
            guard::mentions(&error.address, id.as_str()) || machine.is_some_and(|machine| machine.pool == **id)
        };
        let named: Vec<&PoolId> = self.job.pools.keys().filter(is_named).collect();
        match &self.groups {
            Some(groups) if named.is_empty() => groups.pools_of_file(&error.range.filename),
            _ => named,
        }
    }

    fn leave_out(&mut self, names: Vec<String>, kind: FailureKind, refusal: &str) {
        for (name, machine) in names.into_iter().filter_map(|name| self.job.machines.remove_entry(&name)) {
            self.refusals.entry(machine.pool.clone()).or_insert_with(|| (kind, refusal.to_owned()));
            self.left_out.insert(name.clone());
            self.job.remove.insert(name, machine);
        }
    }

    fn name_pools(&self) -> String {
        format!("for pool {}", name_some(self.job.pools.keys()))
    }

    fn explain(&self, failure: &Failure) -> String {
        let explained = failure.errors.first().and_then(|error| {
            let named = self.pools_of(error);
            let pool = self.job.pools.get(named.first().copied().or(self.job.pools.keys().next())?)?;
            let pools = if named.is_empty() { self.name_pools() } else { format!("for pool {}", name_some(named)) };
            Some(format!("{pools}: {}", self.run.explain(&pool.account, Some(&pool.template), error)))
        });
        explained.unwrap_or_else(|| failure.to_string())
    }

    async fn report(&mut self, mut machines: BTreeMap<String, Machine>) -> Result<()> {
        let (task, job) = (self.run.task, &self.job);
        if job.machines.is_empty() && self.left_out.is_empty() {
            self.run.delete_state().await?;
        }
        for (name, wanted) in &job.machines {
            match machines.remove(name).filter(|machine| !machine.address.is_empty()) {
                Some(machine) => task.found_on(&wanted.node, NodeFinding::Machine(machine)),
                // It is stopped. Its last address stands, and the other machines are not held up.
                None if wanted.is_established() => {}
                None => {
                    let refusal = match &self.groups {
                        Some(groups) => groups.missing_output(name, &wanted.pool),
                        None => format!("machine {name} has no address; check that it can start from its image"),
                    };
                    self.refusals.entry(wanted.pool.clone()).or_insert((FailureKind::Other, refusal));
                }
            }
        }
        for (id, pool) in job.pools.iter().filter(|(id, _)| job.machines.values().any(|machine| machine.pool == **id)) {
            task.found(Finding::Pool(id.clone(), PoolFinding::Opened(pool.ingress.digest.clone())));
            let commit = self.groups.as_ref().and_then(|groups| groups.commit_of(id));
            commit
                .into_iter()
                .for_each(|commit| task.found(Finding::Pool(id.clone(), PoolFinding::Pinned(commit.to_owned()))));
        }
        for (_, machine) in job.remove.iter().filter(|(name, _)| !self.left_out.contains(*name)) {
            task.found_on(&machine.node, NodeFinding::Released);
        }
        task.found(Finding::Provisioned(self.run.stack.clone()));
        Ok(())
    }
}
