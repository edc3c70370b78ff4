//! Removes what an add-on applied and no longer has.

use std::{cmp::Reverse, collections::BTreeSet};

use anyhow::Result;
use serde_json::json;

use super::{Applier, Style, policy};
use crate::{
    MANAGER,
    addon::{
        marks::{OWNER, RESOURCE_POLICY},
        object::{Identity, Kind, Object},
    },
};

impl Applier<'_> {
    /// Deletes what carries the add-on's label and is not among `staying`. What must stay only loses the label, so that
    /// another add-on can take it.
    pub async fn prune(&self, kinds: &BTreeSet<Kind>, staying: &[Object]) -> Result<()> {
        let mut kinds = Vec::from_iter(kinds);
        kinds.sort_by_key(|kind| Reverse(kind.rank()));
        let staying: BTreeSet<Identity> = staying.iter().flat_map(|object| self.identities(object)).collect();
        for kind in kinds {
            for live in self.cluster.list(kind, &format!("{OWNER}={}", self.job.name)).await? {
                if staying.contains(&live.identity()) || !was_applied(&live) {
                    continue;
                }
                if may_go(&live, self.style) {
                    tracing::info!("pruning {live}");
                    self.cluster.delete(&live).await?;
                } else {
                    self.disown(&live).await?;
                }
            }
        }
        Ok(())
    }

    pub async fn disown(&self, object: &Object) -> Result<()> {
        self.cluster.mark(object, json!({"labels": {OWNER: null}}), self.style.manager).await
    }

    /// Claims outlast their chart, and their data may open only with a password that the chart made up. So where the
    /// add-on has claims, the Secrets that are not `staying` are marked to be kept. If that was a slip and is reverted,
    /// the chart's `lookup` finds them.
    pub async fn keep_secrets_of_data(&self, kinds: &BTreeSet<Kind>, staying: &[Object]) -> Result<()> {
        let staying: BTreeSet<Identity> = staying.iter().flat_map(|object| self.identities(object)).collect();
        let mut own = Vec::new();
        for kind in
            kinds.iter().filter(|kind| ["PersistentVolumeClaim", "StatefulSet", "Secret"].contains(&&*kind.name))
        {
            own.extend(self.cluster.list(kind, &format!("{OWNER}={}", self.job.name)).await?);
        }
        let has_claims = |live: &&Object| live.holds_data() || !live.0["spec"]["volumeClaimTemplates"][0].is_null();
        let with_data: BTreeSet<_> = own.iter().filter(has_claims).map(Object::namespace).collect();
        for secret in own.iter().filter(|live| live.is("", "Secret") && with_data.contains(&live.namespace())) {
            if was_applied(secret) && !staying.contains(&secret.identity()) {
                self.keep(secret).await?;
            }
        }
        Ok(())
    }

    pub async fn keep(&self, live: &Object) -> Result<()> {
        if live.annotation(RESOURCE_POLICY) == Some("keep") {
            return Ok(());
        }
        self.cluster.mark(live, json!({"annotations": {RESOURCE_POLICY: "keep"}}), self.style.manager).await
    }

    /// With a namespace and without. The live objects of one kind all have one, or all have none.
    fn identities(&self, object: &Object) -> [Identity; 2] {
        let namespace = object.namespace().unwrap_or(&self.job.addon.content.namespace).to_owned();
        [None, Some(namespace)].map(|namespace| Identity { namespace, ..object.identity() })
    }
}

/// Controllers copy labels to what they make.
fn was_applied(live: &Object) -> bool {
    let mut entries = live.0["metadata"]["managedFields"].as_array().into_iter().flatten();
    entries.any(|entry| entry["manager"] == MANAGER || entry["manager"] == Style::HELM.manager)
}

fn may_go(live: &Object, style: Style) -> bool {
    let is_free_volume = live.is("", "PersistentVolume") && live.0["spec"]["claimRef"].is_null();
    // Helm leaves what a hook made, such as a key, and so a chart may render it at its installation alone.
    let is_from_hook = live.is_hook() && (style.manager == Style::HELM.manager || !live.runs_once());
    (is_free_volume || !live.holds_data()) && !is_from_hook && !policy::is_kept(live)
}
