//! The definitions in a chart's folder `crds`, where the cluster has some of them already.

use anyhow::{Context, Result};

use crate::addon::{
    Work,
    apply::{Applier, Style, normalise},
    object::Object,
    source::Chart,
};

impl Work<'_> {
    /// Helm documents that it leaves a definition that exists. With server-side apply it overwrites that, perhaps with
    /// an older one, or fails on a conflict. So then this adds the missing ones, and returns true: Helm is to skip all.
    pub(super) async fn complete_definitions(&self, chart: &Chart) -> Result<bool> {
        let (mut missing, mut has_some) = (Vec::new(), false);
        for (path, text) in &chart.definitions {
            for mut definition in Object::parse_all(text).with_context(|| format!("file {path}"))? {
                if self.cluster.get(&definition).await?.is_some() {
                    has_some = true;
                } else {
                    normalise(&mut definition);
                    missing.push(definition);
                }
            }
        }
        if has_some {
            let applier = Applier::new(&self.cluster, self.job, Style::HELM, &self.release.finished);
            applier.carry_out(applier.plan(&missing).await?).await?;
        }
        Ok(has_some)
    }
}
