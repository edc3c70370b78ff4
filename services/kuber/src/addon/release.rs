//! What was applied for an add-on. It is kept in the cluster, so that drift is mended without the source.

use std::{
    collections::BTreeSet,
    io::{Read, Write},
};

use anyhow::{Context, Result, ensure};
use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use k8s_openapi::{ByteString, api::core::v1::Secret};
use keelson_manifest::limits::SOURCE_BYTES;
use keelson_model::{Digest, job::AddonJob, names::AddonName};
use kube::{Api, Client, api::ObjectMeta};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    apply::{Additions, Style, normalise},
    marks::COMMIT,
    object::{Identity, Kind, Object},
};
use crate::{MANAGER, explain, found, or_absent};

const FORMAT: u32 = 2;
const KEY: &str = "release.json.gz";
/// What a Secret holds, less room for the rest of the release.
const LARGEST_OBJECTS: usize = (1 << 20) - (8 << 10);

#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Release {
    /// The content that the objects stand for. `None` while a change is under way.
    pub applied: Option<Digest>,
    pub installer: Installer,
    /// Of which the cluster may have objects, from this content or another that was tried.
    pub kinds: BTreeSet<Kind>,
    /// In the order in which they are applied.
    pub objects: Vec<Object>,
    /// Keelson never applies these. They complete Helm's record, should that have to be written again.
    pub hooks: Vec<Object>,
    /// The Jobs that were seen to succeed, and may now vanish.
    pub finished: BTreeSet<Identity>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Installer {
    #[default]
    Nobody,
    Keelson {
        namespace: String,
    },
    Helm(Installed),
    /// The first format does not say whether its objects came from a chart.
    Unknown(FirstFormat),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Installed {
    pub namespace: String,
    pub namespace_uid: String,
    /// Its Chart.yaml.
    pub chart: Value,
    /// Of the chart and its values, if those are known.
    pub fingerprint: Option<Digest>,
}

/// How far a release of the first format had come.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct FirstFormat {
    pub digest: Digest,
    pub stage: Stage,
    pub is_upgrade: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Stage {
    Rendered,
    /// The `pre-` hooks have run.
    Prepared,
    Applied,
    Done,
}

#[derive(Serialize)]
struct Stored<'a> {
    format: u32,
    release: &'a Release,
}

impl Installer {
    pub fn style(&self, job: &AddonJob) -> Style {
        match self {
            Self::Helm(_) => Style::HELM,
            Self::Keelson { .. } if job.addon.content.bundle.is_some() => {
                Style { manager: MANAGER, additions: Additions::Remove }
            }
            _ => Style { manager: MANAGER, additions: Additions::Keep },
        }
    }
}

impl Release {
    pub fn has(&self, content: &Digest) -> bool {
        self.applied.as_ref() == Some(content)
    }

    /// Whether it is applied in full and has just these objects, whatever commit they came with.
    pub fn is_made_of(&self, objects: &[Object]) -> bool {
        let without_commit = |object: &Object| {
            let mut object = object.clone();
            object.take_annotation(COMMIT);
            object.0.to_string()
        };
        let own = self.objects.iter().chain(self.hooks.iter().filter(|hook| super::source::is_applied(hook)));
        self.applied.is_some()
            && own.map(without_commit).collect::<BTreeSet<_>>() == objects.iter().map(without_commit).collect()
    }

    pub fn replace(&mut self, installer: Installer, mut objects: Vec<Object>, hooks: Vec<Object>) {
        objects.sort_by_key(|object| object.kind().rank());
        let kinds = objects.iter().map(Object::kind).chain(std::mem::take(&mut self.kinds)).collect();
        *self = Self { applied: None, installer, kinds, objects, hooks, finished: BTreeSet::new() };
    }

    fn unpack(packed: &[u8]) -> Option<Self> {
        let stored = unpack(packed)?;
        match stored["format"].as_u64()? {
            1 => Self::of_first_format(&stored),
            2 => Self::deserialize(&stored["release"]).ok(),
            _ => None,
        }
    }

    fn of_first_format(stored: &Value) -> Option<Self> {
        let (first, all) = (FirstFormat::deserialize(stored).ok()?, Vec::deserialize(&stored["objects"]).ok()?);
        let (hooks, mut objects): (Vec<Object>, Vec<Object>) = all.into_iter().partition(Object::is_hook);
        objects.iter_mut().for_each(normalise);
        Some(Self {
            applied: (first.stage == Stage::Done).then(|| first.digest.clone()),
            installer: Installer::Unknown(first),
            kinds: BTreeSet::deserialize(&stored["kinds"]).ok()?,
            objects,
            hooks,
            finished: BTreeSet::new(),
        })
    }
}

/// To be asked before any of them is applied.
pub fn check_size(objects: &[Object], hooks: &[Object]) -> Result<()> {
    let bytes = pack(&(objects, hooks))?.len();
    ensure!(bytes <= LARGEST_OBJECTS, "the objects take over 1 MiB when compressed; split them into several Bundles");
    Ok(())
}

/// JSON in gzip, as Helm's records are too.
pub fn pack(value: &impl Serialize) -> Result<Vec<u8>> {
    let mut packed = GzEncoder::new(Vec::new(), Compression::default());
    packed.write_all(&serde_json::to_vec(value)?)?;
    Ok(packed.finish()?)
}

pub fn unpack(packed: &[u8]) -> Option<Value> {
    let mut text = Vec::new();
    GzDecoder::new(packed).take(4 * SOURCE_BYTES as u64).read_to_end(&mut text).ok()?;
    serde_json::from_slice(&text).ok()
}

/// The Secret that holds a release.
pub struct ReleaseStore {
    secrets: Api<Secret>,
    name: String,
    /// Each write names the one before, so a worker that has lost its task stops at its next.
    version: Option<String>,
}

impl ReleaseStore {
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
        let packed = pack(&Stored { format: FORMAT, release })?;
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
    use serde_json::json;

    use super::*;

    const FIRST_FORMAT: &str = r#"{"format": 1, "digest": "0123", "stage": "Done", "is_upgrade": false,
        "kinds": [{"api_version": "v1", "name": "ConfigMap"}],
        "objects": [{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "settings"}}]}"#;
    const SECOND_FORMAT: &str = r#"{"format": 2, "release": {"applied": "0123",
        "installer": {"helm": {"namespace": "shop", "namespace_uid": "89", "chart": {"name": "a"}, "fingerprint": "4567"}},
        "kinds": [{"api_version": "v1", "name": "ConfigMap"}], "hooks": [],
        "objects": [{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "settings"}}],
        "finished": [{"group": "batch", "kind": "Job", "namespace": null, "name": "once"}]}}"#;

    fn open(text: &str) -> Option<Release> {
        Release::unpack(&pack(&serde_json::from_str::<Value>(text).unwrap()).unwrap())
    }

    #[test]
    fn a_release_of_each_format_opens_and_a_newer_one_does_not() {
        for text in [FIRST_FORMAT, SECOND_FORMAT] {
            let release = open(text).unwrap();
            assert_eq!(json!(release.applied), "0123");
            assert!(release.kinds.iter().eq([&release.objects[0].kind()]));
        }
        let written = json!(Stored { format: FORMAT, release: &open(SECOND_FORMAT).unwrap() });
        assert_eq!(written, serde_json::from_str::<Value>(SECOND_FORMAT).unwrap());
        assert!(open(&SECOND_FORMAT.replace(r#""format": 2"#, r#""format": 1000"#)).is_none());
    }

    #[test]
    fn a_release_of_the_first_format_is_not_applied_until_its_last_hook_has_run() {
        assert_eq!(open(&FIRST_FORMAT.replace("Done", "Applied")).unwrap().applied, None);
    }

    #[test]
    fn a_hook_of_the_first_format_is_never_put_back_as_drift() {
        let hook = r#""name": "settings", "annotations": {"helm.sh/hook": "pre-install"}"#;
        let release = open(&FIRST_FORMAT.replace(r#""name": "settings""#, hook)).unwrap();
        assert_eq!((release.objects.len(), release.hooks.len()), (0, 1));
    }
}
