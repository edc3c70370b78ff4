//! Records of an older format or under a retired key, which no event would ever write again.

use keelson_model::Secret;
use mongodb::bson::{Document, doc};
use serde_json::{Value, json};

use crate::{
    moments::{Moment, losses, moments},
    rig::{Rig, eventually},
    sample, stored,
};

/// The fixtures have this in a proxy's URL, a command, an add-on's values and each Bundle.
const PLANTED: &str = "planted-";

fn at_rest() -> Moment {
    moments().into_iter().find(|moment| moment.name == "1/clouds-at-rest.json").unwrap()
}

/// Without the time at which the sweep would look at them. Returns the documents in the order of `Rig::documents`.
async fn insert_idle(rig: &Rig, moment: Moment) -> Vec<Value> {
    let bundles = moment.bundles.into_iter().map(|bundle| ("bundles", bundle));
    let mut documents = Vec::new();
    for (collection, mut document) in bundles.chain([("clusters", moment.cluster), ("manifests", moment.manifest)]) {
        document["due_at"] = Value::Null;
        rig.database.collection(collection).insert_one(stored::from_json(&document)).await.unwrap();
        documents.push(document);
    }
    documents
}

/// Once it is stored anew a cluster is planned, and time has passed since the fixture was made.
fn lasting(document: &Value) -> Value {
    let record = &document["record"];
    let Some(blueprint) = record.get("blueprint") else { return record.clone() };
    json!({"intent": record["intent"], "blueprint": blueprint, "history": record["history"]})
}

async fn once_all(rig: &Rig, what: &str, holds: impl Fn(&Value) -> bool) -> Vec<Value> {
    eventually(what, async || {
        let documents = Vec::from_iter(rig.documents().await.into_iter().map(stored::to_json));
        documents.iter().all(&holds).then_some(documents)
    })
    .await
}

#[tokio::test]
async fn idle_records_of_format_1_are_sealed_whole_and_then_follow_a_new_key() {
    let mut rig = Rig::start().await;
    let old = insert_idle(&rig, at_rest()).await;
    assert!(Value::from(old.clone()).to_string().contains(PLANTED));
    let manager = rig.replica().await;
    let migrated = once_all(&rig, "the migration", |document| document["format"] != 1).await;
    manager.stop().await;
    assert_eq!(migrated.len(), old.len());
    for (old, new) in old.iter().zip(&migrated) {
        assert!(!new.to_string().contains(PLANTED), "{new}");
        assert_eq!(losses(&lasting(old), &stored::record(new)), [""; 0]);
    }

    let new_key = Secret::new("b".repeat(64));
    rig.settings.sealing_keys.insert(0, new_key.clone());
    let _manager = rig.replica().await;
    let rotated = once_all(&rig, "the rotation", |document| document["sealed"]["key"] != migrated[0]["sealed"]["key"]);
    for (old, new) in old.iter().zip(&rotated.await) {
        assert_eq!(losses(&lasting(old), &stored::record_under(&new_key, new)), [""; 0]);
    }
}

#[tokio::test]
async fn a_host_is_known_to_be_taken_in_either_format() {
    let rig = Rig::start().await;
    let manager = rig.replica().await;
    let cluster = insert_idle(&rig, at_rest()).await.into_iter().nth_back(1).unwrap();
    let mut thief = sample::hybrid();
    let rack = &mut thief.spec.as_mut().unwrap()["nodePools"]["static"][0];
    let secret = rack["nodes"][0]["secretRef"].clone();
    rack["jumpHost"] = json!({"endpoint": "192.0.2.99", "secretRef": secret});
    rack["nodes"][0]["endpoint"] = "192.0.2.1".into();
    let refusal = format!("belongs to cluster {}", stored::id(&cluster));
    let refusals = manager.client.submit(&thief).await.unwrap().refusals;
    assert!(refusals.concat().contains(&refusal), "{refusals:?}");

    let manager = rig.replica().await;
    once_all(&rig, "the migration", |document| document["format"] != 1).await;
    let refusals = manager.client.submit(&thief).await.unwrap().refusals;
    assert!(refusals.concat().contains(&refusal), "{refusals:?}");
}

#[tokio::test]
async fn a_sealed_record_opens_only_under_its_own_id() {
    let rig = Rig::start().await;
    let manager = rig.replica().await;
    manager.client.submit(&sample::first()).await.unwrap();
    let manifests = rig.database.collection::<Document>("manifests");
    let mut copy = manifests.find_one(doc! {}).await.unwrap().unwrap();
    copy.insert("_id", "team/other");
    manifests.insert_one(copy).await.unwrap();
    let mut other = sample::first();
    other.manifest.name = "other".into();
    let refusal = manager.client.submit(&other).await.unwrap_err();
    assert!(refusal.message().contains("record team/other are damaged"), "{refusal}");
}
