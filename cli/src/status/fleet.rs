//! One row for each cluster, which `keelson status` and the console both start with.

use console::{Alignment, measure_text_width, pad_str, style, truncate_str};
use jiff::{SignedDuration, Timestamp};
use keelson_crds::status::{ClusterStatus, READY};
use keelson_model::overview::ClusterHealth;
use serde::Serialize;

use super::view::{Line, View, painted};

const LONGEST_WAIT: usize = 80;

#[derive(Serialize)]
pub struct Row {
    pub namespace: String,
    pub manifest: String,
    /// `None` for a manifest that has no cluster yet.
    pub cluster: Option<String>,
    pub version: String,
    pub nodes: String,
    pub health: ClusterHealth,
    pub waits_for: String,
    /// The age of the latest snapshot of etcd.
    pub snapshot: String,
    /// The time until the next certificate expires.
    pub certificate: String,
}

/// To two or three digits, as kubectl shows ages.
pub fn brief(time: SignedDuration) -> String {
    match time.as_secs().max(0) {
        seconds @ ..120 => format!("{seconds}s"),
        seconds @ ..7200 => format!("{}m", seconds / 60),
        seconds @ ..172_800 => format!("{}h", seconds / 3600),
        seconds => format!("{}d", seconds / 86400),
    }
}

impl Row {
    pub fn of(view: &View, cluster: Option<(&String, &ClusterStatus)>, now: Timestamp) -> Self {
        let (name, status) = cluster.unzip();
        let or_dash = |text: Option<String>| text.unwrap_or_else(|| "-".to_owned());
        let of_manifest =
            view.status.condition(READY).filter(|_| view.is_refused() || view.is_unknown() || status.is_none());
        let waits_for = match of_manifest {
            _ if !view.current => "the operator, which has not seen the latest edit",
            Some(ready) if ready.status != "True" => &ready.message,
            _ => status.map_or("", |status| &status.message),
        };
        let left = status.and_then(|status| status.certificate_expiry.as_ref()).map(|at| at.0.duration_since(now));
        Self {
            namespace: view.namespace.clone(),
            manifest: view.name.clone(),
            cluster: name.cloned(),
            version: or_dash(status.map(|status| status.version.clone())),
            nodes: or_dash(status.map(|status| format!("{}/{}", status.ready_nodes, status.wanted_nodes))),
            health: status.map_or_else(|| view.health(), |status| view.health_of(status)),
            waits_for: waits_for.lines().next().unwrap_or_default().to_owned(),
            snapshot: or_dash(
                status.and_then(|status| Some(brief(now.duration_since(status.last_snapshot.as_ref()?.0)))),
            ),
            certificate: or_dash(left.map(|left| if left.is_negative() { "expired".to_owned() } else { brief(left) })),
        }
    }
}

/// Those that need attention come first.
pub fn rows<'a>(views: impl IntoIterator<Item = &'a View>, now: Timestamp) -> Vec<Row> {
    let mut rows = Vec::new();
    for view in views {
        rows.extend(view.status.clusters.is_empty().then(|| Row::of(view, None, now)));
        rows.extend(view.status.clusters.iter().map(|cluster| Row::of(view, Some(cluster), now)));
    }
    rows.sort_by_key(|row| row.health);
    rows
}

pub fn table(rows: &[Row]) -> Vec<Line> {
    let heading = ["MANIFEST", "CLUSTER", "VERSION", "NODES", "HEALTH", "SNAPSHOT", "CERTIFICATE", "WAITS FOR"];
    let cells = |row: &Row| {
        [
            format!("{}/{}", row.namespace, row.manifest),
            row.cluster.clone().unwrap_or_else(|| "-".to_owned()),
            row.version.clone(),
            row.nodes.clone(),
            painted(&row.health.to_string()).to_string(),
            row.snapshot.clone(),
            row.certificate.clone(),
            truncate_str(&row.waits_for, LONGEST_WAIT, "…").into_owned(),
        ]
    };
    let all =
        Vec::from_iter([heading.map(|word| style(word).bold().to_string())].into_iter().chain(rows.iter().map(cells)));
    let widths: [usize; 8] =
        std::array::from_fn(|column| all.iter().map(|row| measure_text_width(&row[column])).max().unwrap_or_default());
    let line = |row: &[String; 8]| {
        let padded = row.iter().zip(widths).map(|(cell, width)| pad_str(cell, width, Alignment::Left, None));
        // The two ages change by themselves, and are no news.
        let news = [&row[..5], &row[7..]].concat().join(" ");
        Line { text: Vec::from_iter(padded).join("  ").trim_end().to_owned(), news }
    };
    all.iter().map(line).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn view(name: &str, generation: i64, status: Value) -> View {
        let metadata = json!({"namespace": "team", "name": name, "generation": generation});
        View::of(&serde_json::from_value(json!({"metadata": metadata, "status": status})).unwrap())
    }

    fn status(health: &str, message: &str, conditions: &[[&str; 3]]) -> Value {
        let condition = |[kind, status, message]: &[&str; 3]| json!({"type": kind, "status": status, "reason": "R", "message": message, "lastTransitionTime": "1970-01-01T00:00:00Z"});
        let cluster = json!({
            "state": "", "phase": "", "previous": [], "id": "", "outputNamespace": "", "version": "v1.34.3", "readyNodes": 2,
            "wantedNodes": 3, "health": health, "message": message, "lastSnapshot": "1970-01-01T21:00:00Z",
            "certificateExpiry": "1970-02-01T00:00:00Z",
        });
        json!({"observedGeneration": 1, "clusters": {"shop": cluster}, "conditions": Vec::from_iter(conditions.iter().map(condition))})
    }

    #[test]
    fn the_worst_comes_first_and_a_stale_status_is_never_called_ready() {
        console::set_colors_enabled(false);
        let views = [
            view("fine", 1, status("Ready", "", &[["Ready", "True", ""]])),
            view("edited", 2, status("Ready", "", &[["Ready", "True", ""]])),
            view("unheard", 1, status("Ready", "", &[["Ready", "Unknown", "the manager does not answer"]])),
            view("sick", 1, status("Degraded", "a: it is not ready\nmore", &[["Ready", "False", "shop: a"]])),
            view("typo", 1, status("Ready", "", &[["Accepted", "False", ""], ["Ready", "False", "spec.x: unknown"]])),
            view("new", 1, json!({"observedGeneration": -1})),
        ];
        let lines = table(&rows(&views, Timestamp::from_second(86400).unwrap()));
        let expected = "\
MANIFEST      CLUSTER  VERSION  NODES  HEALTH    SNAPSHOT  CERTIFICATE  WAITS FOR
team/typo     shop     v1.34.3  2/3    Failing   3h        30d          spec.x: unknown
team/sick     shop     v1.34.3  2/3    Degraded  3h        30d          a: it is not ready
team/edited   shop     v1.34.3  2/3    Unknown   3h        30d          the operator, which has not seen the latest edit
team/unheard  shop     v1.34.3  2/3    Unknown   3h        30d          the manager does not answer
team/new      -        -        -      Unknown   -         -            the operator, which has not seen the latest edit
team/fine     shop     v1.34.3  2/3    Ready     3h        30d";
        assert_eq!(Vec::from_iter(lines.into_iter().map(|line| line.text)).join("\n"), expected);
    }
}
