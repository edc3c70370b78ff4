//! The Bundles that are not ready.

use anyhow::{Context, Result};
use console::style;
use futures::stream::BoxStream;
use keelson_crds::{
    api,
    bundle::{self, BundleStatus},
    status::READY,
};
use kube::{ResourceExt, api::DynamicObject};
use serde::{Deserialize, Serialize};

use super::view::{Line, View, line, painted};
use crate::management::{Management, call};

const NAMED_CLUSTERS: usize = 5;

#[derive(Clone, Serialize)]
pub struct BundleView {
    pub namespace: String,
    pub name: String,
    /// The operator has seen the latest edit.
    pub current: bool,
    pub status: BundleStatus,
}

pub async fn list(management: &Management, namespace: Option<&str>) -> Result<Vec<BundleView>> {
    let listed = call(api(&management.client, namespace, &bundle::resource()).list(&Default::default())).await;
    Ok(listed.context("cannot list Bundles")?.iter().map(BundleView::of).collect())
}

pub fn watch(management: &Management, namespace: Option<&str>) -> BoxStream<'static, Vec<BundleView>> {
    super::watch_all(api(&management.client, namespace, &bundle::resource()), "Bundles", BundleView::of)
}

impl BundleView {
    pub fn of(bundle: &DynamicObject) -> Self {
        let status = BundleStatus::deserialize(&bundle.data["status"]).unwrap_or_default();
        let current = Some(status.observed_generation) == bundle.metadata.generation;
        Self { namespace: bundle.namespace().unwrap_or_default(), name: bundle.name_any(), current, status }
    }

    pub fn is_ready(&self) -> bool {
        self.current && self.status.state == READY
    }

    pub fn is_unready_in(&self, manifest: &View) -> bool {
        let mut entries = self.status.clusters.iter().filter(|entry| entry.manifest == manifest.name);
        self.namespace == manifest.namespace
            && entries.any(|entry| entry.state != READY || self.is_refused() || !self.current)
    }

    pub fn is_failing(&self) -> bool {
        self.current && (self.is_refused() || self.status.state == "Failed")
    }

    fn is_refused(&self) -> bool {
        self.status.state == "Refused"
    }

    pub fn lines(&self) -> Vec<Line> {
        let (id, status) = (format!("{}/{}", self.namespace, self.name), &self.status);
        let state = painted(if self.current { &status.state } else { "Unknown" });
        let count = format!("{}/{} clusters ready", status.ready_clusters, status.wanted_clusters);
        let mut lines = vec![line(format!("bundle {}  {count}  {state}", style(&id).bold()))];
        let refusals = status
            .conditions
            .iter()
            .filter(|one| one.type_ == READY && self.is_refused())
            .flat_map(|one| one.message.lines());
        lines.extend(refusals.map(|refusal| line(format!("  {} {refusal}", style("error:").red()))));
        let unready: Vec<_> = status.clusters.iter().filter(|entry| entry.state != READY).collect();
        for entry in unready.iter().take(NAMED_CLUSTERS) {
            let text = format!("  cluster {}  {}  {}", entry.name, painted(&entry.state), entry.message);
            lines.push(line(text.trim_end().to_owned()));
        }
        if unready.len() > NAMED_CLUSTERS {
            lines.push(line(format!("  and more; see `kubectl get bundle {} -o yaml`", self.name)));
        }
        lines.iter_mut().for_each(|line| line.news.insert_str(0, &id));
        lines
    }
}
