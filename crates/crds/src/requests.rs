//! What users ask of a cluster by hand. A request is an annotation on the manifest, so RBAC decides who may.
//!
//! The operator writes it for a user who may only create a ClusterRequest.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use keelson_model::{Dated, names::ClusterId, node_request::NodeRequest, policy::Requests, rotation::KeyKind};

use crate::report::ClusterReport;

/// The two annotations of `keelson release`. No ClusterRequest can ask for them.
pub const RELEASE: &str = "release";
pub const KEYS_SAVED: &str = "keys-saved";
/// The two ends of an adoption. No ClusterRequest can ask for them either.
pub const COMMIT: &str = "commit";
pub const ABORT: &str = "abort";

#[derive(Debug, Clone, PartialEq)]
pub enum Request<'a> {
    Renewal,
    Snapshot,
    /// From the snapshot of this name.
    Restore(&'a str),
    /// An autoscaled pool, to this many nodes.
    Scale(&'a str, usize),
    Rotate(&'a BTreeSet<KeyKind>),
    /// To drop the old keys.
    FinishRotation(&'a BTreeSet<KeyKind>),
    Node(NodeRequest),
}

impl Request<'_> {
    pub fn annotation(&self, cluster: &str, at: Timestamp) -> (String, String) {
        let listing = |kinds: &BTreeSet<KeyKind>| {
            format!("{at} {}", Vec::from_iter(kinds.iter().map(KeyKind::to_string)).join(","))
        };
        match self {
            Self::Rotate(kinds) => (format!("rotate.keelson.io/{cluster}"), listing(kinds)),
            Self::FinishRotation(kinds) => (format!("finish-rotation.keelson.io/{cluster}"), listing(kinds)),
            Self::Node(request) => (format!("node.keelson.io/{cluster}"), format!("{at} {request}")),
            Self::Renewal => (format!("renew.keelson.io/{cluster}"), at.to_string()),
            Self::Snapshot => (format!("snapshot.keelson.io/{cluster}"), at.to_string()),
            Self::Restore(snapshot) => (format!("restore.keelson.io/{cluster}"), format!("{at} {snapshot}")),
            Self::Scale(pool, size) => (format!("scale.keelson.io/{cluster}"), format!("{at} {pool}={size}")),
        }
    }
}

/// The time for a new request. Only a later one counts, and the last may have come from a clock that is ahead.
pub fn next_time(report: &ClusterReport, now: Timestamp) -> Result<Timestamp> {
    let known = report.blueprint.kubeadm().map(|cluster| cluster.requests.clone()).unwrap_or_default();
    let last = report
        .blueprint
        .renewal()
        .max(known.snapshot)
        .max(known.restore.map(|restore| restore.at))
        .max(known.rotate.map(|rotate| rotate.at))
        .max(known.finish_rotation.map(|finish| finish.at))
        .max(known.node.map(|node| node.at))
        .max(known.scale.map(|scale| scale.at));
    Ok(now.max(last.unwrap_or_default().checked_add(SignedDuration::from_secs(1))?))
}

/// The two parts of an annotation's value.
pub fn time_and_detail(value: &str) -> Option<(Timestamp, &str)> {
    let (time, detail) = value.split_once(' ').unwrap_or((value, ""));
    Some((time.parse().ok()?, detail))
}

pub fn read(annotations: &BTreeMap<String, String>) -> BTreeMap<ClusterId, Requests> {
    let mut requests = BTreeMap::<ClusterId, Requests>::new();
    for (key, value) in annotations {
        let Some((kind, cluster)) = key.split_once(".keelson.io/") else { continue };
        // Whoever writes a release by hand, as they would a consent, may delete the manifest next.
        let is_word = [RELEASE, ABORT].contains(&kind) && !value.eq_ignore_ascii_case("false");
        let by_hand = is_word.then_some((Timestamp::UNIX_EPOCH, ""));
        let Some((at, detail)) = time_and_detail(value).or(by_hand) else { continue };
        let asked = requests.entry(cluster.into()).or_default();
        let kinds = || {
            Some(Dated { value: detail.split(',').map(|kind| kind.trim().parse().ok()).collect::<Option<_>>()?, at })
        };
        match kind {
            "rotate" => asked.rotate = kinds(),
            "finish-rotation" => asked.finish_rotation = kinds(),
            "node" => asked.node = detail.parse().ok().map(|value| Dated { value, at }),
            "renew" => asked.renewal = Some(at),
            "give-up" => asked.give_up = Some(at),
            RELEASE => asked.release = Some(at),
            KEYS_SAVED => asked.keys_saved = Some(at),
            COMMIT => asked.commit = Some(at),
            ABORT => asked.abort = Some(at),
            "checked" => asked.checked = Some(at),
            "snapshot" => asked.snapshot = Some(at),
            "restore" => asked.restore = Some(Dated { value: detail.to_owned(), at }),
            "scale" => {
                asked.scale = detail
                    .split_once('=')
                    .and_then(|(pool, size)| Some(Dated { value: (pool.to_owned(), size.parse().ok()?), at }))
            }
            _ => {}
        }
    }
    requests
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_release_may_be_written_by_hand_and_the_word_that_its_keys_are_saved_may_not() {
        let asked = |kind: &str, value: &str| {
            let annotations = [(format!("{kind}.keelson.io/prod-abc1234"), value.to_owned())].into();
            read(&annotations).into_values().any(|asked| asked != Requests::default())
        };
        assert!(["true", "yes", "", "2027-01-01T00:00:00Z"].iter().all(|value| asked(RELEASE, value)));
        assert!(!asked(RELEASE, "false") && !asked(KEYS_SAVED, "true") && asked(KEYS_SAVED, "2027-01-01T00:00:00Z"));
    }
}
