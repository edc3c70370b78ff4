//! Records that each stored format was caught with in mid-operation, and what they must still mean.
//!
//! `capture.rs` writes them to `formats/moments/<format>`. A fixture is never written again.

mod capture;
mod digests;
mod playing;

use std::{collections::BTreeSet, fs, path::PathBuf};

use jiff::Timestamp;
use keelson_manager::record::{BundleRecord, ClusterKeys, ClusterRecord, ManifestRecord};
use keelson_model::{
    bundle::SourceLogin, names::AddonName, provider::Templates, spec::ClusterSpec, state::Credential, work::Step,
};
use keelson_planner::bundles::{Bundle, Member, roll_out};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value;

use self::{digests::Digests, playing::Played};
use crate::stored;

#[derive(Serialize, Deserialize)]
pub struct Moment {
    #[serde(skip)]
    pub name: String,
    at: Timestamp,
    /// As MongoDB held them.
    pub manifest: Value,
    pub cluster: Value,
    pub bundles: Vec<Value>,
    digests: Digests,
    /// What the code of that time went on to do to nodes.
    disturbances: BTreeSet<String>,
}

fn folder() -> PathBuf {
    PathBuf::from(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/formats/moments"))
}

pub fn moments() -> Vec<Moment> {
    let mut moments = Vec::new();
    for format in fs::read_dir(folder()).unwrap() {
        for file in fs::read_dir(format.unwrap().path()).unwrap() {
            let path = file.unwrap().path();
            let name = path.strip_prefix(folder()).unwrap().display().to_string();
            moments.push(Moment { name, ..serde_json::from_slice(&fs::read(path).unwrap()).unwrap() });
        }
    }
    assert!(moments.len() >= 12, "fixtures are missing");
    moments
}

impl Moment {
    fn record(&self) -> ClusterRecord {
        serde_json::from_value(stored::record(&self.cluster)).unwrap()
    }

    /// With the spec that today's code makes of the stored manifest, as it does at the next edit.
    fn record_resolved_again(&self) -> ClusterRecord {
        let (mut record, mut manifest) = (self.record(), stored::record(&self.manifest));
        let templates: Templates = serde_json::from_value(manifest["templates"].take()).unwrap();
        let spec = ClusterSpec::all(&serde_json::from_value(manifest["spec"].take()).unwrap(), &templates).remove(0);
        record.intent.spec = ClusterSpec { requests: record.intent.spec.requests.clone(), ..spec };
        record
    }

    fn is_at_rest(&self) -> bool {
        self.name.contains("at-rest")
    }
}

/// The places at which `read` lacks something that `stored` has. It may have more fields.
pub fn losses(place: &str, stored: &Value, read: Option<&Value>) -> Vec<String> {
    match (stored, read) {
        (Value::Object(fields), Some(Value::Object(read))) => {
            fields.iter().flat_map(|(name, field)| losses(&format!("{place}.{name}"), field, read.get(name))).collect()
        }
        (Value::Array(items), Some(Value::Array(read))) if items.len() == read.len() => {
            let numbered = items.iter().enumerate();
            numbered.flat_map(|(index, item)| losses(&format!("{place}[{index}]"), item, read.get(index))).collect()
        }
        _ if read == Some(stored) => Vec::new(),
        _ => vec![place.to_owned()],
    }
}

fn losses_as<T: Serialize + DeserializeOwned>(place: &str, stored: &Value) -> Vec<String> {
    let read: T = serde_json::from_value(stored.clone()).unwrap_or_else(|error| panic!("{place}: {error}"));
    losses(place, stored, Some(&serde_json::to_value(read).unwrap()))
}

#[test]
fn every_stored_value_survives_reading() {
    for moment in moments() {
        let (manifest, cluster) = (stored::record(&moment.manifest), stored::record(&moment.cluster));
        let credentials = stored::unseal(&manifest["credentials"], stored::id(&moment.manifest));
        let keys = stored::unseal(&cluster["keys"], stored::id(&moment.cluster));
        let mut lost = losses_as::<ManifestRecord>("manifest", &manifest);
        lost.extend(losses_as::<Vec<Credential>>("credentials", &credentials));
        lost.extend(losses_as::<ClusterRecord>("cluster", &cluster));
        lost.extend(losses_as::<ClusterKeys>("keys", &keys));
        for document in &moment.bundles {
            let bundle = stored::record(document);
            let login = stored::unseal(&bundle["login"], stored::id(document));
            lost.extend(losses_as::<BundleRecord>("bundle", &bundle));
            lost.extend(losses_as::<Option<SourceLogin>>("login", &login));
        }
        assert!(lost.is_empty(), "{} loses {lost:#?}", moment.name);
    }
}

#[test]
fn a_renamed_field_with_a_default_counts_as_a_loss() {
    #[derive(Serialize, Deserialize)]
    struct Renamed {
        #[serde(default)]
        has_joined: bool,
    }
    let stored = serde_json::json!([{"joined": true}]);
    assert_eq!(losses_as::<Vec<Renamed>>("nodes", &stored), ["nodes[0].joined"]);
}

#[test]
fn every_digest_and_name_that_sets_off_work_keeps_its_value() {
    for moment in moments() {
        let today = digests::of(&moment.record(), moment.at);
        for (name, stored) in &moment.digests {
            assert_eq!(today.get(name), Some(stored), "{name} in {}", moment.name);
        }
    }
}

#[test]
fn each_operation_ends_and_disturbs_no_other_node() {
    for moment in moments() {
        for record in [moment.record(), moment.record_resolved_again()] {
            let Played { disturbances, .. } = playing::to_the_end(record, moment.at);
            let new = Vec::from_iter(disturbances.difference(&moment.disturbances));
            assert!(new.is_empty(), "{} now goes on to {new:?}", moment.name);
        }
    }
}

#[test]
fn a_cluster_at_rest_is_at_most_looked_at_and_saved() {
    for moment in moments().into_iter().filter(Moment::is_at_rest) {
        for record in [moment.record(), moment.record_resolved_again()] {
            let Played { mut steps, disturbances } = playing::to_the_end(record, moment.at);
            steps.retain(|step| !matches!(step, Step::Observe | Step::Snapshot));
            assert_eq!((steps, disturbances), Default::default(), "{}", moment.name);
        }
    }
}

#[test]
fn a_bundle_at_rest_gives_its_cluster_what_it_has() {
    let mut checked = 0;
    for moment in moments().into_iter().filter(Moment::is_at_rest) {
        let ClusterRecord { key, intent, blueprint, inventory, .. } = &moment.record();
        for mut stored in moment.bundles.iter().map(stored::record) {
            let bundle = Bundle {
                key: &serde_json::from_value(stored["key"].take()).unwrap(),
                spec: &serde_json::from_value(stored["spec"].take()).unwrap(),
                deleting: false,
            };
            let outcomes = roll_out(&bundle, &[Member { key, spec: &intent.spec, blueprint, inventory }], moment.at);
            assert!(blueprint.addons.contains_key(&AddonName::from(&*bundle.key.name)));
            assert!(outcomes[0].before == outcomes[0].after, "{} in {}", bundle.key, moment.name);
            checked += 1;
        }
    }
    assert!(checked >= 3);
}
