//! Makes a stack's machines match the job, and reports what became of each.

mod conclusion;
mod convergence;
mod outcome;
mod planning;
mod setbacks;

use anyhow::{Context, Result, ensure};
use keelson_model::{infrastructure::ProvisionJob, report::Finding, work::name_some};

pub use self::{
    convergence::{Convergence, Source},
    outcome::Outcome,
};
use crate::{Run, credentials, external};

impl Run<'_> {
    pub(crate) async fn provision(&self, job: ProvisionJob) -> Result<()> {
        let account = &job.pools.values().next().context("the job has no pool")?.account;
        let mut outcome = Outcome::default();
        let is_blank = self.state.is_all_blank().await;
        let has_made_any = job.machines.values().chain(job.remove.values()).any(|machine| machine.is_established());
        // With nothing recorded there is nothing to ask the provider, whose credentials may be the very fault.
        let result = if job.machines.is_empty() && (job.gives_up || (is_blank && !has_made_any)) {
            outcome.release(job.remove.values());
            Ok(())
        } else if self.stack.is_inherited() {
            Box::pin(self.follow_inherited(&job, account, &mut outcome)).await
        } else if account.templates.is_some() {
            Box::pin(self.provision_by_templates(&job, &mut outcome)).await
        } else {
            credentials::check(account).with_context(|| format!("for pool {}", name_some(job.pools.keys())))?;
            Convergence::run(self, job.clone(), Source::BuiltIn, &mut outcome).await
        };

        let modules = self.state.all_notes().await;
        self.report_left_alone(&modules, job.checked);
        outcome.report_refusals(self.task);
        if result.is_ok() && job.machines.is_empty() {
            if !job.gives_up {
                external::refuse_to_forget(&modules, job.checked)?;
                let unknown = self.state.living_parts().await;
                ensure!(unknown.is_empty(), "the state still has {}, which the cluster lacks", name_some(&unknown));
            }
            self.delete_state().await?;
        }
        outcome.report(self.task);
        result?;
        self.task.found(Finding::Provisioned(self.stack.clone()));
        Ok(())
    }
}
