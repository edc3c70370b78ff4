//! Keeps an empty or outdated database from building a cluster twice, or from calling a deletion done.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use keelson_model::{
    evidence::{Override, Sign, SignSource},
    names::{ClusterId, ManifestKey},
    state::Submission,
};

use crate::{Manager, record::ClusterRecord, snapshots};

impl Manager {
    /// Recovers each record that the user has asked for and that the database lacks.
    pub(crate) async fn follow_rulings(&self, submission: &Submission) -> Result<()> {
        for (id, decision) in &submission.evidence.overrides {
            let Override::Recover(epoch) = *decision else { continue };
            if self.store.cluster_with_id(id).await?.is_none_or(|cluster| cluster.is_older_than(epoch)) {
                self.recover(submission, id, epoch).await?;
            }
        }
        Ok(())
    }

    /// What to do about each cluster that exists and has no record. `stored_uid` is from its manifest's, if that has one.
    pub(crate) async fn find_lost(
        &self,
        submission: &Submission,
        stored_uid: Option<&str>,
        clusters: &[ClusterRecord],
    ) -> Result<Vec<String>> {
        let Submission { manifest, evidence, .. } = submission;
        let listed = submission.spec.iter().flat_map(keelson_manifest::listed_clusters);
        let names = listed.filter_map(|(_, cluster)| Some(cluster["name"].as_str()?.to_lowercase()));
        let new: BTreeSet<String> =
            names.filter(|name| !clusters.iter().any(|known| known.key.name == *name)).collect();
        let is_known = stored_uid.is_some();
        let has_every_name = is_known && new.is_empty() && !clusters.is_empty();
        // A dump from before a cluster was rebuilt has every name too, but with the ids and the uid of its time.
        let is_foreign = |seen: &Sign| {
            seen.source != SignSource::Claudie && !clusters.iter().any(|known| known.blueprint.id == seen.id)
        };
        if has_every_name && stored_uid == Some(&submission.uid) && !evidence.signs.iter().any(is_foreign) {
            return Ok(Vec::new());
        }
        // With the manifest's record there, Keelson's own status and outputs may merely lag behind a deletion.
        let counts = |seen: &&Sign| !is_known || (seen.source == SignSource::Claudie && new.contains(&seen.cluster));
        let mut signs: BTreeMap<ClusterId, SignSource> =
            self.ids_in_bucket(manifest, &new).await?.into_iter().map(|id| (id, SignSource::Bucket)).collect();
        for seen in evidence.signs.iter().filter(counts) {
            let source = signs.entry(seen.id.clone()).or_insert(seen.source);
            *source = seen.source.max(*source);
        }
        let mut lost = Vec::new();
        for (id, source) in signs {
            let is_settled = evidence.overrides.get(&id) == Some(&Override::Abandon)
                || clusters.iter().any(|cluster| cluster.blueprint.id == id)
                || self.store.cluster_with_id(&id).await?.is_some();
            if !is_settled {
                let epoch = self.snapshot(manifest, &id).await?.map(|(snapshot, _)| snapshot.checkpoint.epoch);
                // What a deletion has left in the bucket stops no manifest that needs nothing built.
                if epoch.is_some() || !has_every_name {
                    lost.push(advice(manifest, &id, source, epoch));
                }
            }
        }
        Ok(lost)
    }

    /// Those with external templates alone are found only by name, so only if they are among `new`.
    pub(crate) async fn ids_in_bucket(
        &self,
        manifest: &ManifestKey,
        new: &BTreeSet<String>,
    ) -> Result<BTreeSet<ClusterId>> {
        self.bucket.create_if_missing().await?;
        let (own, external) = (format!("{manifest}/"), manifest.external_folder());
        let (own_keys, external_keys) = tokio::try_join!(self.bucket.keys(&own), self.bucket.keys(&external))?;
        // etcd's snapshots may outlive a cluster.
        let own = own_keys.iter().filter_map(|key| key.strip_prefix(&own)?.split_once('/'));
        let own = own.filter(|(_, name)| *name == snapshots::NAME || name.ends_with(".json")).map(|(id, _)| id.into());
        let external = external_keys.iter().filter_map(|key| key.strip_prefix(&external).map(ClusterId::from));
        Ok(own.chain(external.filter(|id| new.contains(id.name_and_hash().0))).collect())
    }
}

fn advice(manifest: &ManifestKey, id: &ClusterId, source: SignSource, snapshot: Option<u64>) -> String {
    let sign = match source {
        SignSource::Bucket => "the bucket shows",
        SignSource::Status => "the status shows",
        SignSource::Outputs => "its output Secrets show",
        SignSource::Claudie => "Claudie's status or output Secrets show",
    };
    let remedy = match (snapshot, source) {
        (Some(epoch), _) => {
            format!("take it from the bucket with `{}`", Override::Recover(epoch).command(manifest, id))
        }
        (None, SignSource::Claudie) => {
            "take it over with `keelson adopt`, from a Keelson in another management cluster".into()
        }
        (None, _) => "check DATABASE_URL, or bring it back with `keelson restore`".into(),
    };
    format!(
        "{sign} that cluster {id} exists, but MongoDB has no record of it, so nothing is built or deleted; {remedy}; \
         or, if its machines are gone or yours to remove, run `{}`",
        Override::Abandon.command(manifest, id)
    )
}
