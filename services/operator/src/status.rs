//! A manifest's state and conditions.

use std::{collections::BTreeSet, fmt::Display};

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use keelson_crds::status::{ACCEPTED, MANIFEST_BEHIND, READY, RECONCILING, STALLED, Status};
use keelson_model::work::name_some;

use crate::{answers::Answer, cluster_status};

const LISTED_LINES: usize = 20;

/// Why the manifest's spec is not in force.
#[derive(Clone)]
pub struct Refusal {
    reason: RefusalReason,
    message: String,
}

#[derive(Debug, Clone, Copy)]
pub enum RefusalReason {
    InvalidManifest,
    SecretNotFound,
    SecretIncomplete,
    TemplatesNotFound,
    RecordLost,
    DestructionHeld,
    ManifestBehind,
}

impl Refusal {
    pub fn new(reason: RefusalReason, problems: impl IntoIterator<Item = impl Display>) -> Self {
        Self { reason, message: list_some(problems).join("\n") }
    }

    pub fn is_behind(&self) -> bool {
        matches!(self.reason, RefusalReason::ManifestBehind)
    }

    /// A Secret or a reference may still come by itself, as from another controller.
    fn needs_user(&self) -> bool {
        use RefusalReason::{SecretIncomplete, SecretNotFound, TemplatesNotFound};
        !matches!(self.reason, SecretNotFound | SecretIncomplete | TemplatesNotFound)
    }

    pub fn followed_by(self, lines: &[String]) -> Self {
        Self { message: [vec![self.message], list_some(lines)].concat().join("\n"), ..self }
    }
}

/// Whether the spec of this generation has been in force, so that it is no new edit.
pub fn was_in_force(status: &Status, generation: i64) -> bool {
    let accepted = status.condition(ACCEPTED).filter(|accepted| accepted.observed_generation == Some(generation));
    accepted.is_some_and(|accepted| accepted.status == "True" || accepted.reason == MANIFEST_BEHIND)
}

/// The first lines, and a count of the rest.
pub fn list_some(lines: impl IntoIterator<Item = impl Display>) -> Vec<String> {
    let mut lines = lines.into_iter();
    let mut listed: Vec<String> = lines.by_ref().take(LISTED_LINES).map(|line| line.to_string()).collect();
    listed.extend(Some(lines.count()).filter(|rest| *rest > 0).map(|rest| format!("and {rest} more")));
    listed
}

/// `warnings` are the operator's own.
pub fn describe(before: &Status, answer: &Answer, warnings: &[String], namespace: &str) -> Status {
    let Answer { generation, refusal, state, .. } = answer;
    let of_manager = |reason, lines: &[String]| (!lines.is_empty()).then(|| Refusal::new(reason, lines));
    let refusal = refusal
        .clone()
        .or_else(|| of_manager(RefusalReason::InvalidManifest, &state.refusals))
        .or_else(|| of_manager(RefusalReason::DestructionHeld, &state.holds));
    let mut status = Status {
        clusters: state
            .clusters
            .iter()
            .map(|(name, cluster)| (name.clone(), cluster_status::describe(cluster, namespace)))
            .collect(),
        observed_generation: Some(*generation),
        warnings: list_some(warnings.iter().chain(&state.warnings)),
        ..Status::default()
    };
    let unready = || status.clusters.iter().filter(|(_, cluster)| cluster.state != "DONE");
    let failed = unready().any(|(_, cluster)| cluster.state == "ERROR");
    let summary = name_some(
        unready().map(|(name, cluster)| format!("{name}: {}", cluster.message.lines().next().unwrap_or("in progress"))),
    );
    let (overall, reason, message) = match &refusal {
        _ if state.deleting => ("SCHEDULED_FOR_DELETION", "Deleting".to_owned(), summary),
        Some(refusal) => ("ERROR", format!("{:?}", refusal.reason), refusal.message.clone()),
        None if failed => ("ERROR", "WorkflowFailed".to_owned(), summary),
        None if !summary.is_empty() => ("IN_PROGRESS", "InProgress".to_owned(), summary),
        None => ("WATCHING_FOR_CHANGES", "Ready".to_owned(), "every cluster matches the manifest".to_owned()),
    };
    let is_ready = if reason == READY { "True" } else { "False" };
    overall.clone_into(&mut status.state);
    let ready = condition(&before.conditions, *generation, READY, is_ready, &reason, &message);
    status.conditions = vec![accepted(before, *generation, refusal.as_ref())];
    status.conditions.extend(with_kstatus(
        &before.conditions,
        ready,
        refusal.as_ref().is_some_and(Refusal::needs_user),
    ));
    let clusters = || status.clusters.values();
    status.version = name_some(BTreeSet::from_iter(clusters().map(|cluster| &cluster.version)));
    let [ready, wanted]: [i32; 2] =
        [clusters().map(|cluster| cluster.ready_nodes).sum(), clusters().map(|cluster| cluster.wanted_nodes).sum()];
    status.nodes = format!("{ready}/{wanted}");
    status
}

/// What is known of the clusters stays, since a failed call says nothing about them.
pub fn unknown(before: &Status, generation: i64, refusal: Option<Refusal>, message: &str) -> Status {
    let unknown = |kind| condition(&before.conditions, generation, kind, "Unknown", "ReconcileFailed", message);
    let accepted = match (refusal, before.condition(ACCEPTED)) {
        (Some(refusal), _) => accepted(before, generation, Some(&refusal)),
        (None, Some(earlier)) if earlier.observed_generation == Some(generation) => earlier.clone(),
        (None, _) => unknown(ACCEPTED),
    };
    let conditions = [accepted].into_iter().chain(with_kstatus(&before.conditions, unknown(READY), false)).collect();
    Status { conditions, observed_generation: Some(generation), ..before.clone() }
}

/// The clusters stay in it, since they are a sign of what was lost.
pub fn stopped(before: &Status, generation: i64, lost: &[String]) -> Status {
    let refusal = Refusal::new(RefusalReason::RecordLost, lost);
    let accepted = accepted(before, generation, Some(&refusal));
    let ready = condition(&before.conditions, generation, READY, "False", &accepted.reason, &refusal.message);
    Status {
        state: "ERROR".to_owned(),
        conditions: [accepted].into_iter().chain(with_kstatus(&before.conditions, ready, true)).collect(),
        observed_generation: Some(generation),
        ..before.clone()
    }
}

fn accepted(before: &Status, generation: i64, refusal: Option<&Refusal>) -> Condition {
    match refusal {
        Some(refusal) => condition(
            &before.conditions,
            generation,
            ACCEPTED,
            "False",
            &format!("{:?}", refusal.reason),
            &refusal.message,
        ),
        None => condition(&before.conditions, generation, ACCEPTED, "True", "Accepted", "the spec is in force"),
    }
}

/// `ready`, and unless that is true, whether waiting helps. A step that fails is tried again, so it does not stall.
pub fn with_kstatus(
    before: &[Condition],
    ready: Condition,
    needs_user: bool,
) -> impl Iterator<Item = Condition> + use<> {
    let (kind, generation) =
        (if needs_user { STALLED } else { RECONCILING }, ready.observed_generation.unwrap_or_default());
    let summary = ready.message.lines().next().unwrap_or_default();
    let abnormal =
        (ready.status != "True").then(|| condition(before, generation, kind, "True", &ready.reason, summary));
    [ready].into_iter().chain(abnormal)
}

pub fn condition(
    before: &[Condition],
    generation: i64,
    kind: &str,
    status: &str,
    reason: &str,
    message: &str,
) -> Condition {
    let unchanged = before.iter().find(|earlier| earlier.type_ == kind && earlier.status == status);
    Condition {
        type_: kind.to_owned(),
        status: status.to_owned(),
        reason: reason.to_owned(),
        message: message.to_owned(),
        observed_generation: Some(generation),
        last_transition_time: unchanged
            .map_or_else(|| time(Timestamp::now()), |earlier| earlier.last_transition_time.clone()),
    }
}

/// In whole seconds, as the API server returns it, or every status would differ from the stored one.
pub fn time(at: Timestamp) -> Time {
    Time(Timestamp::from_second(at.as_second()).unwrap_or(at))
}
