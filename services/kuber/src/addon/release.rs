//! What was rendered for an add-on. It is kept in the cluster, so that drift is mended without the source, and
//! a chart that makes up a password makes it up once.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use k8s_openapi::{ByteString, api::core::v1::Secret};
use keelson_manifest::limits::SOURCE_BYTES;
use keelson_model::{Digest, names::AddonName};
use kube::{Api, Client, api::ObjectMeta};
use serde::{Deserialize, Serialize};

use super::{
    hooks,
    object::{Kind, Object},
};
use crate::{explain, found, or_absent};

const FORMAT: u32 = 1;
const KEY: &str = "release.json.gz";
const LARGEST_SECRET: usize = 1 << 20;

#[derive(Serialize, Deserialize)]
pub struct Release {
    format: u32,
    pub digest: Digest,
    pub stage: Stage,
    pub is_upgrade: bool,
    /// Of which the cluster may have objects, from this release or an earlier one.
    pub kinds: BTreeSet<Kind>,
    /// In the order in which they are applied.
    pub objects: Vec<Object>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Stage {
    Rendered,
    Prepared,
    Applied,
    Done,
}

impl Release {
    pub fn new(digest: Digest, mut objects: Vec<Object>, earlier: Option<Self>) -> Self {
        objects.sort_by_key(|object| object.kind().rank());
        let is_upgrade = earlier.as_ref().is_some_and(Self::was_ever_whole);
        let kinds = objects.iter().map(Object::kind).chain(earlier.into_iter().flat_map(|earlier| earlier.kinds));
        Self { format: FORMAT, digest, stage: Stage::Rendered, is_upgrade, kinds: kinds.collect(), objects }
    }

    fn unpack(packed: &[u8]) -> Option<Self> {
        let text = std::io::Read::take(GzDecoder::new(packed), 4 * SOURCE_BYTES as u64);
        let release: Self = serde_json::from_reader(std::io::BufReader::new(text)).ok()?;
        (release.format <= FORMAT).then_some(release)
    }

    pub fn was_ever_whole(&self) -> bool {
        self.is_upgrade || self.stage == Stage::Done
    }

    pub fn lasting(&self) -> impl Iterator<Item = &Object> {
        self.objects.iter().filter(|object| !hooks::is_hook(object))
    }

    pub fn forget_pruned_kinds(&mut self) {
        self.kinds = self.objects.iter().map(Object::kind).collect();
    }
}

/// The Secret that holds a release.
pub struct Shelf {
    secrets: Api<Secret>,
    name: String,
    /// Each write names the one before, so a worker that has lost its task stops at its next.
    version: Option<String>,
}

impl Shelf {
    pub fn new(client: &Client, addon: &AddonName) -> Self {
        Self {
            secrets: Api::namespaced(client.clone(), "kube-system"),
            name: format!("keelson-addon-{addon}"),
            version: None,
        }
    }

    pub async fn load(&mut self) -> Result<Option<Release>> {
        let Some(secret) = found(self.secrets.get(&self.name).await)? else { return Ok(None) };
        self.version = secret.metadata.resource_version;
        let packed = secret.data.unwrap_or_default().remove(KEY).unwrap_or_default().0;
        let release = Release::unpack(&packed).with_context(|| {
            format!(
                "Secret kube-system/{} is damaged, or from a newer release of Keelson; delete it, or run that",
                self.name
            )
        })?;
        Ok(Some(release))
    }

    pub async fn save(&mut self, release: &Release) -> Result<()> {
        let mut packed = GzEncoder::new(Vec::new(), Compression::default());
        std::io::Write::write_all(&mut packed, &serde_json::to_vec(release)?)?;
        let packed = packed.finish()?;
        ensure!(
            packed.len() <= LARGEST_SECRET,
            "the objects take over 1 MiB when compressed; split them into several Bundles"
        );
        let secret = Secret {
            metadata: ObjectMeta {
                name: Some(self.name.clone()),
                resource_version: self.version.clone(),
                ..Default::default()
            },
            data: Some([(KEY.to_owned(), ByteString(packed))].into()),
            ..Default::default()
        };
        let saved = match self.version {
            Some(_) => self.secrets.replace(&self.name, &Default::default(), &secret).await,
            None => self.secrets.create(&Default::default(), &secret).await,
        };
        let saved = saved.map_err(explain).with_context(|| format!("cannot write Secret kube-system/{}", self.name))?;
        self.version = saved.metadata.resource_version;
        Ok(())
    }

    pub async fn clear(&self) -> Result<()> {
        or_absent(self.secrets.delete(&self.name, &Default::default()).await)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FIRST_FORMAT: &str = r#"{"format": 1, "digest": "0123", "stage": "Done", "is_upgrade": false,
        "kinds": [{"api_version": "v1", "name": "ConfigMap"}],
        "objects": [{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "settings"}}]}"#;

    fn unpack(text: &str) -> Option<Release> {
        let mut packed = GzEncoder::new(Vec::new(), Compression::default());
        std::io::Write::write_all(&mut packed, text.as_bytes()).unwrap();
        Release::unpack(&packed.finish().unwrap())
    }

    #[test]
    fn a_release_of_the_first_format_opens_and_a_newer_one_does_not() {
        let release = unpack(FIRST_FORMAT).unwrap();
        assert!(release.was_ever_whole() && release.kinds.iter().eq([&release.objects[0].kind()]));
        assert!(unpack(&FIRST_FORMAT.replace(r#""format": 1"#, r#""format": 1000"#)).is_none());
    }
}
