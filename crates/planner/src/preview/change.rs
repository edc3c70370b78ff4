//! The lines of a plan.

use std::fmt;

use keelson_model::wait::Wait;
use serde::Serialize;

/// Stands for a hash that is not drawn yet, or that an offline preview cannot know.
pub const UNKNOWN_HASH: &str = "???????";

#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Change {
    pub cluster: String,
    pub action: Action,
    /// `cluster/NAME`, `loadbalancer/NAME`, `pool/NAME`, `node/NAME`, `bundle/NAME` or `templategitreference/NAME`.
    pub object: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pool: Option<String>,
    pub destructive: bool,
    /// It takes away a cluster, its storage, a Bundle's objects, or a node that may have the only copy of a volume.
    pub loses_data: bool,
    /// How many nodes are drained for it.
    pub drains: usize,
    pub reason: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    Create,
    Update,
    Replace,
    Destroy,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Preview {
    pub changes: Vec<Change>,
    /// What would keep the changes from being made.
    pub holds: Vec<Hold>,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Hold {
    pub cluster: String,
    /// That of the wait, or of the condition, that the status would have.
    pub reason: String,
    pub blocker: String,
    pub way_out: String,
}

impl Hold {
    pub(super) fn of(cluster: &str, Wait { reason, blocker, remedy, .. }: Wait) -> Self {
        Self { cluster: cluster.to_owned(), reason: reason.to_string(), blocker, way_out: remedy }
    }
}

pub struct Changes<'a> {
    pub cluster: &'a str,
    pub list: Vec<Change>,
}

impl Changes<'_> {
    pub fn add(&mut self, action: Action, object: String, pool: Option<&str>, reason: String) {
        let destructive = matches!(action, Action::Replace | Action::Destroy);
        self.list.push(Change {
            cluster: self.cluster.to_owned(),
            action,
            loses_data: destructive && ["cluster/", "bundle/"].iter().any(|kind| object.starts_with(kind)),
            object,
            pool: pool.map(str::to_owned),
            destructive,
            drains: 0,
            reason,
        });
    }

    pub fn update(&mut self, object: String, pool: Option<&str>, differences: Vec<String>) {
        if !differences.is_empty() {
            self.add(Action::Update, object, pool, differences.join(", "));
        }
    }
}

impl fmt::Display for Action {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(match self {
            Self::Create => "create",
            Self::Update => "update",
            Self::Replace => "replace",
            Self::Destroy => "destroy",
        })
    }
}
