//! The health checks of a cluster at rest. They change no node, so they need no lease and no stored task.
//!
//! One that finds what the inventory already has stores nothing. Any other outcome is thrown away, and an ordinary task
//! repeats the check. So the inventory still learns only from leased tasks and their signed results.

use std::collections::BTreeSet;

use anyhow::Result;
use jiff::Timestamp;
use keelson_model::{
    Digest,
    names::ClusterId,
    report::{Outcome, Report},
    work::{Step, Subject, Work},
};
use keelson_planner::{
    HealthChecks, Intervals,
    tasks::{self, AnyJob, JobContext, Keyring},
};

use crate::{record::ClusterRecord, stored::Stored};

/// The time between two health checks has this many slots, and each cluster has one of them.
pub const SLOTS: i32 = 1000;
const MARK: &str = "check";

/// The same for ever, so that clusters which were built together do not fall due together.
pub fn slot_of(cluster: &ClusterId) -> i32 {
    i32::from_str_radix(Digest::of(cluster).short(), 16).unwrap_or_default() % SLOTS
}

/// The number of slots that have begun since the Unix epoch. All replicas of the manager count alike.
pub fn slots_until(now: Timestamp, intervals: Intervals) -> i64 {
    let slots = now.as_nanosecond() * i128::from(SLOTS) / intervals.watch().as_nanos().max(1);
    slots.try_into().unwrap_or(i64::MAX)
}

/// All that is known of it is in the id of its ticket.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct HealthCheck {
    pub step: Step,
    /// When it fell due, as [`slots_until`] counts.
    pub due: i64,
}

impl HealthCheck {
    pub fn id(self, cluster: &ClusterId) -> String {
        format!("{cluster}/{MARK}/{}/{}", self.step.store().as_str().unwrap_or_default(), self.due)
    }

    /// `None` for the id of a stored task.
    pub fn from_id(id: &str) -> Option<Self> {
        let [_, MARK, step, due] = Vec::from_iter(id.split('/'))[..] else { return None };
        Some(Self { step: Step::load(step.into()).ok()?, due: due.parse().ok()? })
    }

    pub fn work(self) -> Work {
        Work { step: self.step, subjects: BTreeSet::from([Subject::Cluster]) }
    }

    /// Whether the cluster's next one is due already.
    pub fn is_late(self, now: Timestamp, intervals: Intervals) -> bool {
        slots_until(now, intervals).saturating_sub(self.due) >= SLOTS.into()
    }
}

impl<Keys: Stored> ClusterRecord<Keys> {
    /// Puts a ready cluster to rest if its health checks are the next thing to do. Returns when it needs its next plan.
    pub(crate) fn rest(&mut self, checks: HealthChecks, wake_at: Option<Timestamp>) -> Option<Timestamp> {
        let has_failed = |(step, _): &(Step, Timestamp)| self.inventory.failure(*step, &Subject::Cluster).is_some();
        let is_at_rest = self.ready
            && self.tasks.is_empty()
            && wake_at != checks.other_wake_at
            && !checks.upcoming.iter().any(has_failed);
        self.health_checks = if is_at_rest { checks.upcoming } else { Vec::new() };
        if self.health_checks.is_empty() { wake_at } else { checks.other_wake_at }
    }

    /// When the stored findings of this step were made. `None` if the cluster is not at rest, or has no such check.
    fn last_checked(&self, check: HealthCheck) -> Option<Timestamp> {
        self.health_checks.iter().find(|(step, _)| *step == check.step).map(|(_, last)| *last)
    }

    pub fn has_check(&self, check: HealthCheck) -> bool {
        self.last_checked(check).is_some()
    }

    /// Whether a health check is all that the cluster needs. `planned` is a copy of the record after a plan made now.
    ///
    /// Other settings or a new release may want more than the last plan did. And only the claim of a stored task moves
    /// the checkpoint, and so brings the bucket's copy up to date.
    pub fn needs_only_checks(&self, planned: &Self) -> bool
    where
        Keys: PartialEq,
    {
        planned.tasks.iter().all(|task| self.health_checks.iter().any(|(step, _)| *step == task.pending.step))
            && (&planned.blueprint, &planned.keys, &planned.waits) == (&self.blueprint, &self.keys, &self.waits)
            && planned.ready
            && self.checkpoint.digest == self.digest_of_irreplaceable()
    }

    pub fn job_of_check(&self, check: HealthCheck, keyring: &dyn Keyring, now: Timestamp) -> Result<AnyJob> {
        let Self { intent, blueprint, inventory, .. } = self;
        let context = JobContext { spec: &intent.spec, blueprint, inventory, keyring, now };
        (tasks::of(check.step).job)(&context, &check.work())
    }

    /// Whether the check has failed, or has found anything that the inventory does not have.
    pub fn is_news(&self, check: HealthCheck, reports: &[Report]) -> bool {
        let Some(last) = self.last_checked(check) else { return false };
        let mut inventory = self.inventory.clone();
        for report in reports {
            match report {
                // As of the last check, so that the time alone makes no difference.
                Report::Found(finding) => inventory.learn(finding.clone(), last),
                Report::Concluded(_, Outcome::Failed(..)) => return true,
                Report::Concluded(_, Outcome::Done) | Report::Output(..) | Report::Worked(_) => {}
            }
        }
        inventory != self.inventory
    }

    /// Makes a stored task of the check. A cluster that is no longer at rest gets such tasks from its plan.
    pub fn repeat_as_task(&mut self, check: HealthCheck, now: Timestamp) {
        if self.has_check(check) && self.tasks.iter().all(|task| task.pending.step != check.step) {
            self.add_task(check.work(), now);
        }
    }
}
