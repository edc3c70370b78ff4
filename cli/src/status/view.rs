//! A manifest's status as lines of text.

use console::style;
use jiff::{SignedDuration, Timestamp};
use keelson_crds::status::{ACCEPTED, ClusterStatus, READY, Status};
use keelson_model::overview::ClusterHealth;
use kube::{ResourceExt, api::DynamicObject};
use serde::Serialize;

#[derive(Clone, Serialize)]
pub struct View {
    pub namespace: String,
    pub name: String,
    /// The operator has seen the latest edit.
    pub current: bool,
    pub status: Status,
}

pub struct Line {
    pub text: String,
    /// Equal for two lines that differ only by the passing of time.
    pub news: String,
}

impl View {
    pub fn of(manifest: &DynamicObject) -> Self {
        let status = Status::of(manifest);
        let current = status.observed_generation == manifest.metadata.generation;
        Self { namespace: manifest.namespace().unwrap_or_default(), name: manifest.name_any(), current, status }
    }

    pub fn is_ready(&self) -> bool {
        self.current && self.status.is(READY)
    }

    pub fn is_refused(&self) -> bool {
        self.status.condition(ACCEPTED).is_some_and(|accepted| accepted.status == "False")
    }

    pub fn is_failing(&self) -> bool {
        self.status.state == "ERROR" || self.is_unknown()
    }

    /// The operator cannot reach the manager, so what it says of the clusters may be old.
    pub fn is_unknown(&self) -> bool {
        self.status.condition(READY).is_some_and(|ready| ready.status == "Unknown")
    }

    /// What holds for all of its clusters, whatever their own entries say.
    fn overriding_health(&self) -> Option<ClusterHealth> {
        match self.current && !self.is_unknown() {
            true => self.is_refused().then_some(ClusterHealth::Failing),
            false => Some(ClusterHealth::Unknown),
        }
    }

    pub fn health_of(&self, cluster: &ClusterStatus) -> ClusterHealth {
        let own = cluster.health.parse().unwrap_or(ClusterHealth::Unknown);
        self.overriding_health().map_or(own, |overriding| overriding.min(own))
    }

    /// The worst of its clusters.
    pub fn health(&self) -> ClusterHealth {
        let worst = self.status.clusters.values().map(|cluster| self.health_of(cluster)).min();
        worst.or(self.overriding_health()).unwrap_or(if self.is_ready() {
            ClusterHealth::Ready
        } else {
            ClusterHealth::Progressing
        })
    }

    pub fn errors(&self) -> impl Iterator<Item = &str> {
        let refusals = self.status.condition(ACCEPTED).filter(|_| self.is_refused());
        let outage = self.status.condition(READY).filter(|_| self.is_unknown());
        refusals.into_iter().chain(outage).flat_map(|condition| condition.message.lines())
    }

    pub fn lines(&self) -> Vec<Line> {
        let id = format!("{}/{}", self.namespace, self.name);
        let mut lines = vec![line(format!("{}  {}", style(&id).bold(), painted(&self.health().to_string())))];
        lines.extend(self.errors().map(|error| line(format!("  {} {error}", style("error:").red()))));
        lines.extend(
            self.status.warnings.iter().map(|warning| line(format!("  {} {warning}", style("warning:").yellow()))),
        );
        for (name, cluster) in &self.status.clusters {
            lines.extend(cluster_lines(name, cluster, self.health_of(cluster)));
        }
        lines.iter_mut().for_each(|line| line.news.insert_str(0, &id));
        lines
    }
}

fn cluster_lines(name: &str, cluster: &ClusterStatus, health: ClusterHealth) -> Vec<Line> {
    let (ClusterStatus { version, ready_nodes, wanted_nodes, .. }, health) = (cluster, health.to_string());
    let (name, health) = (style(name).bold(), painted(&health));
    let mut lines =
        vec![line(format!("  cluster {name}  {version}  {ready_nodes}/{wanted_nodes} nodes ready  {health}"))];
    let width = cluster.nodes.iter().map(|node| node.name.len()).max().unwrap_or_default();
    for node in &cluster.nodes {
        let (activity, stage) = (style(node.activity.as_deref().unwrap_or_default()).dim(), painted(&node.stage));
        let engine = node.engine.as_ref().map(|engine| format!("on {engine}  ")).unwrap_or_default();
        let pending = match node.pending_updates {
            Some(1) => "1 security update  ".to_owned(),
            Some(count @ 2..) => format!("{count} security updates  "),
            _ => String::new(),
        };
        let reboot = if node.needs_reboot == Some(true) { "needs a reboot  " } else { "" };
        let notes = format!("{engine}{pending}{reboot}{activity}");
        let text = format!("    {:width$}  {:8}  {:15}  {stage:12}  {notes}", node.name, node.role, node.address);
        lines.push(line(text.trim_end().to_owned()));
    }
    for (name, balancer) in &cluster.load_balancers {
        let names: Vec<&str> = balancer.hostname.iter().chain(&balancer.addresses).map(String::as_str).collect();
        lines.push(line(format!("    load balancer {name}  {}", names.join(" "))));
    }
    for wait in &cluster.waits {
        let age = SignedDuration::from_secs(Timestamp::now().duration_since(wait.since.0).as_secs().max(0));
        let news = format!("{}: {}; {}", wait.subject, wait.blocker, wait.way_out);
        lines.push(Line { text: format!("    {} {news}", style(format_args!("waiting {age:#}:")).yellow()), news });
    }
    lines
}

pub fn line(text: String) -> Line {
    Line { news: text.clone(), text }
}

pub fn painted(state: &str) -> console::StyledObject<&str> {
    match state {
        "Ready" => style(state).green(),
        "Failing" | "Degraded" | "NotReady" | "Failed" | "Refused" => style(state).red(),
        _ => style(state).cyan(),
    }
}
