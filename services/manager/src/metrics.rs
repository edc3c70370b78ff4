use std::sync::LazyLock;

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
    ACKNOWLEDGED = "claudie_nats_messages_acknowledged", "Result messages that were stored";
    DUPLICATE = "claudie_nats_messages_duplicate", "Result messages that were seen before or came from an old epoch";
    UNACKNOWLEDGED = "claudie_nats_messages_unacknowledged", "Result messages that were handed back to NATS";
}

pub fn count_finished(before: Option<&ClusterRecord>, after: &ClusterRecord) {
    let known = before.and_then(|record| record.history.last());
    for task in after.history.iter().rev().take_while(|task| Some(*task) != known) {
        if task.error.is_some() { &ERRORED } else { &COMPLETED }.inc();
    }
}
