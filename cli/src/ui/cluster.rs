//! What the page of one cluster shows.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use keelson_crds::{report::ClusterReport, status::ClusterStatus};
use keelson_model::{
    state::FinishedTask,
    timeline::{Period, Timeline},
};
use keelson_planner::tasks;
use serde_json::{Value, json};

use super::picture;
use crate::{
    output::seconds,
    status::{
        View,
        bundles::BundleView,
        fleet::{Row, brief},
    },
};

/// Without the report, which needs a right of its own, it has what the status says.
pub fn describe(
    view: &View,
    cluster: Option<(&String, &ClusterStatus)>,
    report: Option<&ClusterReport>,
    bundles: &[Arc<BundleView>],
    now: Timestamp,
) -> Value {
    let age = |at: Timestamp| brief(now.duration_since(at));
    let errors = Vec::from_iter(view.errors());
    let mut shown = json!({"row": Row::of(view, cluster, now), "errors": errors, "warnings": view.status.warnings});
    let Some((name, status)) = cluster else { return shown };
    shown["status"] = json!(status);
    shown["waits"] = status.waits.iter().map(|wait| json!({"wait": wait, "age": age(wait.since.0)})).collect();
    shown["events"] =
        status.events.iter().rev().map(|event| json!({"event": event, "age": age(event.timestamp.0)})).collect();
    let delivery = |bundle: &Arc<BundleView>| {
        let own = bundle.status.clusters.iter().find(|entry| entry.manifest == view.name && entry.name == *name);
        // A Bundle's status lists only 200 clusters, and those that need attention first.
        let has_it = report.is_some_and(|report| {
            report
                .blueprint
                .addons
                .get(&bundle.name.as_str().into())
                .is_some_and(|addon| addon.content.bundle.is_some())
        });
        (own.is_some() || has_it).then(|| json!({"name": bundle.name, "delivery": own}))
    };
    shown["bundles"] =
        bundles.iter().filter(|bundle| bundle.namespace == view.namespace).filter_map(delivery).collect();
    let Some(report) = report else { return shown };
    shown["picture"] = json!(picture::of(report, status));
    let snapshots = report.inventory.snapshots.iter().rev();
    shown["snapshots"] = snapshots.map(|one| json!({"snapshot": one.value, "age": age(one.at)})).collect();
    shown["logs"] = report.history.iter().rev().map(|task| log(task, &age(task.finished_at))).collect();
    shown["timeline"] = json!(report.timeline.as_ref().map(|timeline| bars(timeline, status, now)));
    shown
}

fn log(task: &FinishedTask, age: &str) -> Value {
    let output =
        Vec::from_iter(task.output.iter().map(|(subject, text)| json!({"subject": subject.to_string(), "text": text})));
    json!({
        "id": task.finished_at.as_microsecond(), "worker": tasks::of(task.step).worker.name(), "description": task.description,
        "age": age, "length": seconds(task.finished_at.duration_since(task.started_at)), "error": task.error, "output": output,
    })
}

fn bars(timeline: &Timeline, status: &ClusterStatus, now: Timestamp) -> Value {
    let whole = Period { from: timeline.started_at, to: timeline.finished_at.unwrap_or(now) };
    let percent = |length: SignedDuration| {
        (100.0 * length.as_secs_f64() / whole.length().as_secs_f64().max(0.001)).clamp(0.0, 100.0)
    };
    let bars = timeline.tasks.iter().map(|task| {
        let period = task.effort.period;
        json!({
            "text": task.description, "failed": task.failed, "length": seconds(period.length()),
            "start": format!("{:.2}", percent(period.from.duration_since(whole.from)).min(99.5)),
            "width": format!("{:.2}", percent(period.length()).max(0.5)),
        })
    });
    // The status has a line for each wait, and then one for each task that has not ended.
    let running = status
        .message
        .lines()
        .filter(|line| !status.waits.iter().any(|wait| line.starts_with(&format!("{}: ", wait.subject))));
    json!({
        "isDone": timeline.finished_at.is_some(), "length": brief(whole.length()), "omitted": timeline.omitted_tasks,
        "bars": Vec::from_iter(bars), "running": Vec::from_iter(running.filter(|_| timeline.finished_at.is_none())),
    })
}
