//! Puts Helm's records in order before it runs.

use anyhow::Result;
use jiff::Timestamp;
use keelson_worker::Blocked;
use serde_json::Value;

use super::{
    History,
    rendering::{as_yaml, parse},
};
use crate::addon::{
    Work,
    apply::{Health, health_of, is_kept},
    marks::{RESOURCE_POLICY, other_owner},
};

impl Work<'_> {
    /// Helm refuses to go on after a run that did not end. The fence has cut that one off, so it is marked as failed.
    pub(super) async fn recover(&self, history: &mut History<'_>) -> Result<()> {
        let Some(record) = history.records.last_mut() else { return Ok(()) };
        if !record.status().starts_with("pending") && !record.status().starts_with("uninstall") {
            return Ok(());
        }
        let is_abandoned = record.is_keelsons() && self.release.applied.is_none();
        if !is_abandoned && self.is_recent(&record.release["info"]["last_deployed"]) {
            return Err(Blocked(format!("somebody else runs Helm on the release, which is {}", record.status())).into());
        }
        for hook in record.release["hooks"].as_array_mut().into_iter().flatten() {
            if ["Running", "Unknown"].iter().any(|phase| hook["last_run"]["phase"] == *phase) {
                hook["last_run"]["phase"] = self.outcome_of(hook).await?.into();
            }
        }
        record.release["info"]["status"] = "failed".into();
        record.release["info"]["description"] = "Interrupted".into();
        history.save(history.records.len() - 1).await
    }

    fn is_recent(&self, time: &Value) -> bool {
        let time = time.as_str().and_then(|time| time.parse().ok());
        time.is_some_and(|time| Timestamp::now().duration_since(time) < self.job.addon.handling.timeout())
    }

    /// A migration that outlived its worker is left to end. Helm would delete it, and start it again.
    async fn outcome_of(&self, hook: &Value) -> Result<&'static str> {
        let object = parse(hook["manifest"].as_str().unwrap_or_default())?.pop();
        let Some(object) = object else { return Ok("Unknown") };
        let Some(live) = self.cluster.get(&object).await? else { return Ok("Unknown") };
        let is_running_pod = live.is("", "Pod") && matches!(live.text("/status/phase"), "Pending" | "Running");
        match health_of(&live.0) {
            _ if !live.runs_once() => Ok("Succeeded"),
            Health::Failed(_) => Ok("Failed"),
            Health::Good if !is_running_pod => Ok("Succeeded"),
            _ if self.is_recent(&hook["last_run"]["started_at"]) => {
                Err(Blocked(format!("the hook {object} of a run that was interrupted has not ended")).into())
            }
            _ => Ok("Failed"),
        }
    }

    /// Helm deletes what its record lists and the chart no longer has. That must not be data, even in a release that
    /// was made by hand, nor what another add-on has taken since. And it gives up at a kind that is no longer served.
    pub(super) async fn guard(&self, history: &mut History<'_>) -> Result<()> {
        let deployed = history.records.iter().rposition(|record| record.status() == "deployed");
        let latest = history.records.len().checked_sub(1).filter(|latest| Some(*latest) != deployed);
        for index in deployed.into_iter().chain(latest) {
            let (listed, mut safe) = (history.records[index].objects()?, Vec::new());
            for mut object in listed.iter().cloned() {
                let live = self.cluster.get(&object).await?;
                let is_anothers = live.as_ref().is_some_and(|live| other_owner(live, self.job).is_some());
                if is_anothers || self.cluster.place(&object).await?.is_none() {
                    continue;
                }
                // An upgrade asks the live object, and an uninstallation the record.
                if let Some(live) = live.filter(|live| live.holds_data() || is_kept(live)) {
                    object.annotate(RESOURCE_POLICY, "keep");
                    self.applier().keep(&live).await?;
                }
                safe.push(object);
            }
            if safe != listed {
                history.records[index].release["manifest"] = as_yaml(&safe)?.into();
                history.save(index).await?;
            }
        }
        Ok(())
    }
}
