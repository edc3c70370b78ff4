//! Software that kuber keeps on a cluster: Keelson's own, and that of users' Bundles.

use std::collections::BTreeSet;

use jiff::SignedDuration;
use keelson_manifest::{ChartSource, IgnoreRule, Values};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    Dated, Digest, Secret,
    digest::{Digested, digested, write_fields},
    names::{AddonName, ManifestKey, NodeName},
};

/// Each compute node's folders for `storage: local` are `<this>/<incarnation>/<number>`.
pub const LOCAL_VOLUMES_FOLDER: &str = "/var/lib/keelson-volumes";
pub const LOCAL_VOLUMES_PER_NODE: usize = 10;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Addon {
    pub content: Content,
    pub handling: Handling,
    /// The `blueprint` version that this stands for.
    pub pinned: Option<String>,
    /// Nothing wants it any more, and its objects are to be removed.
    pub is_leaving: bool,
}

/// All that decides the objects.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Content {
    pub source: Source,
    pub namespace: String,
    pub values: Values,
    /// `None` for an add-on of Keelson's.
    pub bundle: Option<ManifestKey>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    Git {
        url: String,
        commit: String,
        path: String,
    },
    Chart(ChartSource),
    Inline(String),
    /// The nodes that offer them, each with its incarnation.
    LocalVolumes(Vec<(NodeName, String)>),
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Handling {
    pub after: BTreeSet<AddonName>,
    /// Between checks for drift. `None` means as often as the cluster's own.
    pub interval: Option<SignedDuration>,
    pub keeps_drift: bool,
    pub keeps_objects: bool,
    /// For the objects to become healthy, and for each hook. `None` means the default.
    pub timeout: Option<SignedDuration>,
    pub ignored: Vec<IgnoreRule>,
    pub recreates: bool,
}

/// A revision of a git repository that this cluster's tasks follow for all the clusters that share it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Poll {
    pub url: String,
    pub revision: String,
    pub interval: SignedDuration,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct AddonFacts {
    /// The content that was last applied and found healthy.
    pub deployed: Option<Dated<Digest>>,
    /// The content of the latest attempt, to which a failure belongs.
    pub tried: Option<Digest>,
    /// Some content has been applied in full, healthy or not.
    pub applied: bool,
    /// Some of the objects that differ from it.
    pub drifted: Vec<String>,
    pub withdrawn: bool,
    /// The digest of a poll's URL and revision, and the commit that they named.
    pub head: Option<Dated<(Digest, String)>>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AddonFinding {
    Tried(Digest),
    Applied,
    Deployed(Digest),
    Drifted(Vec<String>),
    Withdrawn,
    Head(Digest, String),
}

digested!(Content { v1 { "source": source, "namespace": namespace, "values": values, "bundle": bundle } });

impl Digested for Source {
    fn write(&self, json: &mut Vec<u8>) {
        struct Git<'a> {
            url: &'a str,
            commit: &'a str,
            path: &'a str,
        }
        digested!(Git<'_> { v1 { "url": url, "commit": commit, "path": path } });
        let kind: (&str, &dyn Digested) = match self {
            Self::Git { url, commit, path } => ("git", &Git { url, commit, path }),
            Self::Chart(chart) => ("chart", chart),
            Self::Inline(objects) => ("inline", objects),
            Self::LocalVolumes(nodes) => ("local_volumes", nodes),
        };
        write_fields([kind], json);
    }
}

impl Content {
    pub fn digest(&self) -> Digest {
        Digest::of(self)
    }

    /// What users know it by: the commit, the chart's version, or a digest of the objects.
    pub fn commit(&self) -> String {
        match &self.source {
            Source::Git { commit, .. } => commit.clone(),
            Source::Chart(chart) => chart.version.clone(),
            source => Digest::of(source).to_string(),
        }
    }

    /// What a user wrote of it, which Helm or the API server may repeat in an error.
    pub fn private_texts(&self) -> Vec<Secret> {
        let texts = self.values.0.values().flat_map(texts_in);
        match (&self.bundle, &self.source) {
            // Only in quotes, since Keelson's own values are among them and have words such as `kubernetes`.
            (None, _) => texts.flat_map(|text| [format!("\"{text}\""), format!("'{text}'")]).map(Secret::new).collect(),
            (Some(_), Source::Inline(objects)) => texts.chain([objects.as_str()]).map(Secret::new).collect(),
            (Some(_), _) => texts.map(Secret::new).collect(),
        }
    }
}

fn texts_in(value: &Value) -> Vec<&str> {
    match value {
        Value::String(text) => vec![text],
        Value::Array(items) => items.iter().flat_map(texts_in).collect(),
        Value::Object(fields) => fields.values().flat_map(texts_in).collect(),
        _ => Vec::new(),
    }
}

impl Source {
    pub fn url(&self) -> Option<&str> {
        match self {
            Self::Git { url, .. } => Some(url),
            Self::Chart(chart) => Some(&chart.repository),
            Self::Inline(_) | Self::LocalVolumes(_) => None,
        }
    }
}

impl Handling {
    pub fn timeout(&self) -> SignedDuration {
        self.timeout.unwrap_or(SignedDuration::from_mins(10))
    }
}

impl Poll {
    pub fn digest(&self) -> Digest {
        Digest::of(&(&self.url, &self.revision))
    }
}

impl AddonFacts {
    pub fn has(&self, addon: &Addon) -> bool {
        !addon.is_leaving && self.deployed.as_ref().is_some_and(|deployed| deployed.value == addon.content.digest())
    }

    pub fn was_ever_applied(&self) -> bool {
        self.applied || self.deployed.is_some()
    }

    pub fn head_of(&self, poll: &Poll) -> Option<&str> {
        self.head.as_ref().filter(|head| head.value.0 == poll.digest()).map(|head| &*head.value.1)
    }

    pub(crate) fn learn(&mut self, finding: AddonFinding, at: jiff::Timestamp) {
        match finding {
            // Going back to what was deployed before is a deployment too.
            AddonFinding::Tried(digest) => {
                self.applied = self.was_ever_applied();
                self.tried = Some(digest);
                self.deployed = None;
                self.withdrawn = false;
            }
            AddonFinding::Applied => self.applied = true,
            AddonFinding::Deployed(value) => self.deployed = Some(Dated { value, at }),
            AddonFinding::Drifted(objects) => self.drifted = objects,
            AddonFinding::Withdrawn => *self = Self { withdrawn: true, head: self.head.take(), ..Self::default() },
            AddonFinding::Head(poll, commit) => self.head = Some(Dated { value: (poll, commit), at }),
        }
    }
}
