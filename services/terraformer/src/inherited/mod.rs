//! The machines that Claudie has made. Their state is copied once, and from then on things only leave it.

mod split;

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use keelson_model::{
    infrastructure::{Account, ProvisionJob},
    report::NodeFinding,
    work::name_some,
};

pub use self::split::{Listed, Piece, Split, pack, split};
use crate::{
    Run, credentials, guard,
    machines::Outcome,
    modules::{self, Kind, Module},
    ownership::Naming,
    root::Root,
    tofu::Tofu,
};

impl Run<'_> {
    pub(crate) async fn follow_inherited(
        &self,
        job: &ProvisionJob,
        account: &Account,
        outcome: &mut Outcome,
    ) -> Result<()> {
        if let Some(packed) = &job.inherited_state {
            if self.state.read().await.is_none() {
                let state =
                    split::unpack(packed).context("the copy of Claudie's state is damaged; abort, and start again")?;
                Tofu::start(self, Root::new([])).await?.push_state(&state).await?;
            }
            return self.check_inherited(job, account).await.map_err(|error| self.explain_first(account, error));
        }
        ensure!(
            self.state.read().await.is_some(),
            "the bucket has no copy of Claudie's state; bring {} back with `keelson restore`, or before the commit, put \
             `adopt` back into the manifest. If the provider has none of its machines any more, give the step up",
            self.state.key()
        );
        // A machine is given up for dead only once its provider has answered, so that is asked for a failing one too.
        let is_failing = job.machines.values().any(|machine| machine.is_failing);
        if !job.remove.is_empty() || is_failing {
            credentials::check(account).with_context(|| format!("for pool {}", name_some(job.pools.keys())))?;
            self.destroy_inherited(job, account).await.map_err(|error| self.explain_first(account, error))?;
            outcome.release(job.remove.values());
        }
        Ok(())
    }

    /// Keelson's own module, with no machines, stands in for Claudie's templates: a destroy needs only its provider.
    async fn open_inherited(&self, job: &ProvisionJob, account: &Account) -> Result<Tofu<'_>> {
        let empty = ProvisionJob { machines: Default::default(), ..job.clone() };
        let variables = modules::machine_variables(&self.task.cluster_id, &self.stack, &empty);
        Tofu::start(self, Module { kind: Kind::Machines, account }.root(&variables)?).await
    }

    /// While there is a way back, a plan that is never applied shows that the machines could be destroyed one day.
    async fn check_inherited(&self, job: &ProvisionJob, account: &Account) -> Result<()> {
        credentials::check(account).with_context(|| format!("for pool {}", name_some(job.pools.keys())))?;
        let tofu = self.open_inherited(job, account).await?;
        tofu.plan(&["-destroy".to_owned()]).await?;
        let missing = name_some(guard::missing(&tofu.saved_plan().await?, job).map(|machine| &machine.node));
        ensure!(
            missing.is_empty(),
            "the provider does not show the machines of {missing}; check that its Secret names the account that Claudie used"
        );
        Ok(())
    }

    async fn destroy_inherited(&self, job: &ProvisionJob, account: &Account) -> Result<()> {
        let tofu = self.open_inherited(job, account).await?;
        if !tofu.has_resources().await? && job.machines.is_empty() {
            return Ok(());
        }
        let destroy = ["-destroy".to_owned()];
        tofu.plan(&destroy).await?;
        let mut plan = tofu.saved_plan().await?;
        ensure!(
            plan.finds_any() || (job.all_may_be_gone && !job.machines.is_empty()),
            "the provider shows nothing of what Claudie made, so nothing was destroyed; check that its Secret names the \
             account that Claudie used"
        );
        for machine in guard::missing(&plan, job).filter(|machine| machine.is_failing) {
            self.task.found_on(&machine.node, NodeFinding::Missing);
        }
        // What the machines share goes with the last of them.
        if !job.machines.is_empty() {
            let leaves = |name: &str| job.remove.contains_key(name);
            let parts = plan.managed().filter(|resource| Naming::ByMention.owner(resource, job).is_some_and(leaves));
            let targets = BTreeSet::from_iter(parts.map(|resource| resource.address.clone()));
            if targets.is_empty() {
                return Ok(());
            }
            tofu.plan_only(targets, &destroy).await?;
            plan = tofu.saved_plan().await?;
        }
        guard::check_inherited(&plan, job)?;
        tofu.apply().await
    }
}
