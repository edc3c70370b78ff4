use std::sync::LazyLock;

use keelson_model::{
    report::{Finding, NodeFinding, Report, TaskResult},
    state::FinishedTask,
};
use keelson_telemetry::metrics::register;
use prometheus::IntCounter;

use crate::record::ClusterRecord;

macro_rules! counters {
    ($($counter:ident = $name:literal, $help:literal;)*) => {
        $(pub static $counter: LazyLock<IntCounter> = LazyLock::new(|| register(IntCounter::new($name, $help)));)*

        /// A counter shows as 0 from the start, so that a rate over its first increase is right.
        pub fn register_all() {
            $(LazyLock::force(&$counter);)*
        }
    };
}

counters! {
    SCHEDULED = "claudie_tasks_scheduled", "Tasks that the planner made";
    COMPLETED = "claudie_tasks_completed", "Tasks that succeeded, not counting observations";
    ERRORED = "claudie_tasks_errored", "Tasks in which a subject failed";
    OF_CREATION = "claudie_tasks_type_create", "Finished tasks of clusters that were being built";
    OF_UPDATE = "claudie_tasks_type_update", "Finished tasks of clusters that had been built";
    OF_DELETION = "claudie_tasks_type_delete", "Finished tasks of clusters that were being destroyed";
    OF_UNKNOWN = "claudie_tasks_type_unknown", "Always 0, since every task is of one of the other types";
    CLEARING = "claudie_clear_result", "Stored result messages that say a machine or host is released";
    UPDATING = "claudie_update_result", "Stored result messages with any other finding";
    EMPTY = "claudie_none_result", "Stored result messages with no finding";
    UNKNOWN = "claudie_unknown_result", "Result messages for a cluster that has no record";
    ACKNOWLEDGED = "claudie_nats_messages_acknowledged", "Result messages that were stored";
    DUPLICATE = "claudie_nats_messages_duplicate", "Result messages that were seen before or came from an old epoch";
    UNACKNOWLEDGED = "claudie_nats_messages_unacknowledged", "Result messages that were handed back to NATS";
    HEALTH_CHECKS = "keelson_health_checks_total", "Finished health checks of clusters at rest, which are no stored tasks";
    REFUSED = "keelson_manager_refused_total", "Calls and results that were refused because a queue was full";
    ABANDONED = "keelson_manager_abandoned_total", "Calls that were dropped because their caller had gone";
}

pub fn count_finished(before: Option<&ClusterRecord>, after: &ClusterRecord) {
    let is_new = |task: &&FinishedTask| before.is_none_or(|record| !record.history.contains(task));
    for task in after.history.iter().rev().take_while(is_new) {
        if task.error.is_some() { &ERRORED } else { &COMPLETED }.inc();
        match after.inventory.observed_at {
            _ if after.blueprint.is_destroying() => OF_DELETION.inc(),
            None => OF_CREATION.inc(),
            Some(_) => OF_UPDATE.inc(),
        }
    }
}

pub fn count_stored(result: &TaskResult) {
    ACKNOWLEDGED.inc();
    let has = |wanted: fn(&Finding) -> bool| {
        result.reports.iter().any(|report| matches!(report, Report::Found(finding) if wanted(finding)))
    };
    if has(|finding| matches!(finding, Finding::Node(_, NodeFinding::Released))) {
        CLEARING.inc();
    } else {
        if has(|_| true) { &UPDATING } else { &EMPTY }.inc();
    }
}
