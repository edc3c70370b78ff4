//! `keelson logs`: the output of finished tasks and, when following, each step of the running ones.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, ensure};
use clap::Args;
use console::style;
use futures::StreamExt;
use jiff::Timestamp;
use keelson_crds::status::ClusterStatus;
use keelson_model::{names::NodeName, state::FinishedTask, work::name_some};
use keelson_planner::tasks;

use crate::{
    access::ClusterName,
    management::Management,
    output::{self, Format},
    status,
};

#[derive(Args)]
pub struct Options {
    #[command(flatten)]
    name: ClusterName,
    /// Go on with each step as it starts and each task as it ends, until interrupted
    #[arg(short, long, conflicts_with = "output")]
    follow: bool,
    /// Only what concerns this node, by its name in Kubernetes or its machine's
    #[arg(long)]
    node: Option<String>,
    /// Print data instead of text
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
}

pub async fn run(management: &Management, options: &Options) -> Result<()> {
    let cluster = management.cluster(&options.name.cluster).await?;
    let report = management.report(&cluster).await?;
    let node = options.node.as_deref().map(|wanted| {
        let present = report.blueprint.nodes().find(|(_, node)| node.is_named(wanted));
        present.map_or_else(|| wanted.into(), |(_, node)| node.name.clone())
    });
    let history = Vec::from_iter(report.history.iter().filter_map(|task| part_of(task, node.as_ref())));
    if let Some(node) = node.as_ref().filter(|_| history.is_empty()) {
        let names = || report.blueprint.nodes().map(|(_, node)| &node.name);
        ensure!(
            names().any(|name| name == node),
            "cluster {} has no node {node}; it has {}",
            cluster.id,
            name_some(names())
        );
    }
    if let Some(format) = options.output {
        return format.print(&serde_json::json!({"tasks": history}));
    }
    if history.is_empty() {
        eprintln!(
            "No recent task has finished{}.",
            node.as_ref().map(|node| format!(" on {node}")).unwrap_or_default()
        );
    }
    history.iter().try_for_each(print)?;
    if options.follow { follow(management, cluster, node.as_ref(), &report.history).await } else { Ok(()) }
}

/// `None` if the task has nothing to do with the node.
fn part_of(task: &FinishedTask, node: Option<&NodeName>) -> Option<FinishedTask> {
    let mut task = task.clone();
    let Some(node) = node else { return Some(task) };
    task.output.retain(|(subject, _)| subject.node() == Some(node));
    let names_it = |text: &String| text.split([' ', ',', ':', ';']).any(|word| word == node.as_str());
    (!task.output.is_empty() || names_it(&task.description) || task.error.as_ref().is_some_and(names_it))
        .then_some(task)
}

fn print(task: &FinishedTask) -> Result<()> {
    let worker = tasks::of(task.step).worker.name();
    let length = output::seconds(task.finished_at.duration_since(task.started_at));
    output::print(style(format!("{:.0}  {worker}: {}  ({length})", task.started_at, task.description)).bold())?;
    for (subject, text) in &task.output {
        let prefix = style(format!("  {subject} |")).dim();
        text.lines().try_for_each(|line| output::print(format_args!("{prefix} {line}")))?;
    }
    task.error.iter().try_for_each(|error| output::print(style(format_args!("  failed: {error}")).red()))
}

async fn follow(
    management: &Management,
    cluster: ClusterStatus,
    node: Option<&NodeName>,
    shown: &[FinishedTask],
) -> Result<()> {
    let key = |task: &FinishedTask| (task.finished_at, task.description.clone());
    let (mut seen, mut activities) = (BTreeSet::from_iter(shown.iter().map(key)), BTreeMap::new());
    let (mut changes, mut previous) = (status::watch(management, Some(&management.namespace)), None);
    loop {
        let views = changes.next().await.context("the watch on the management cluster ended")?;
        let Some(now) = views.iter().flat_map(|view| view.status.clusters.values()).find(|one| one.id == cluster.id)
        else {
            return output::print(format_args!("Cluster {} is gone.", cluster.id));
        };
        // The operator writes the report before the status. Only a cluster that is going lacks one.
        if previous.as_ref() != Some(&now.previous) {
            match management.report(now).await {
                Ok(report) => {
                    let news = report.history.iter().filter(|task| !seen.contains(&key(task)));
                    news.filter_map(|task| part_of(task, node)).try_for_each(|task| print(&task))?;
                    (seen, previous) = (report.history.iter().map(key).collect(), Some(now.previous.clone()));
                }
                Err(error) => eprintln!("warning: {error:#}"),
            }
        }
        let wanted = now.nodes.iter().filter(|one| node.is_none_or(|node| node.as_str() == one.name));
        let current = BTreeMap::from_iter(wanted.filter_map(|one| Some((one.name.clone(), one.activity.clone()?))));
        for (name, activity) in current.iter().filter(|(name, activity)| activities.get(*name) != Some(*activity)) {
            output::print(style(format_args!("{:.0}  {name} > {activity}", Timestamp::now())).cyan())?;
        }
        activities = current;
    }
}
