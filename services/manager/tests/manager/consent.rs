//! No cluster is destroyed without the user's word.

use keelson_model::{
    blueprint::Operation,
    bundle::{BundleSubmission, DeliveryState},
    names::ClusterId,
    state::{ManifestState, Submission},
};
use keelson_protocol::ManagerClient;
use mongodb::bson::{Document, doc};
use serde_json::{Value, json};

use crate::{
    bundles, crew, operator,
    rig::Rig,
    sample::{self, spec, submission},
};

/// Builds the cluster, so that a destruction would take tasks and show in its record.
async fn build(rig: &Rig, manager: &ManagerClient) -> ClusterId {
    manager.submit(&sample::first()).await.unwrap();
    crew::work_off(rig, manager).await;
    rig.record().await.unwrap().blueprint.id
}

fn with(field: &str, value: Value) -> Value {
    let mut spec = spec(1);
    spec["kubernetes"]["clusters"][0][field] = value;
    spec
}

fn renamed() -> Value {
    with("name", json!("other"))
}

fn dropped() -> Value {
    let mut spec = spec(1);
    spec["kubernetes"]["clusters"] = json!([]);
    spec
}

fn consenting(id: &ClusterId, submission: Submission) -> Submission {
    Submission { consents: [id.clone()].into(), ..submission }
}

fn cascaded() -> Submission {
    Submission { deleting: false, cascaded: true, ..sample::deletion() }
}

#[track_caller]
fn assert_held(state: &ManifestState, words: &str) {
    assert!(state.holds.concat().contains(words), "{:?} {:?}", state.holds, state.refusals);
    assert_eq!(Vec::from_iter(state.clusters.keys()), ["prod"]);
    assert!(!is_destroying(state) && !state.deleting);
}

/// It starts with the last snapshot.
fn is_destroying(state: &ManifestState) -> bool {
    let blueprint = &state.clusters["prod"].blueprint;
    blueprint.is_destroying()
        || blueprint.kubeadm().is_some_and(|cluster| matches!(cluster.operation, Some(Operation::Deletion(_))))
}

#[tokio::test]
async fn an_update_that_drops_a_cluster_is_held_whole_until_it_is_reverted_or_has_consent() {
    let rig = Rig::start().await;
    let manager = &rig.replica().await.client;
    let id = build(&rig, manager).await;
    let before = rig.record().await.unwrap();
    let mut cut_off = spec(1);
    cut_off.as_object_mut().unwrap().remove("kubernetes");

    for (generation, slip) in [(2, cut_off), (3, renamed())] {
        let state = manager.submit(&consenting(&"prod-another".into(), submission(generation, slip))).await.unwrap();
        assert_held(&state, &format!("destroy.keelson.io/{id}=true"));
        assert_eq!(rig.record().await.unwrap(), before);
    }
    assert_eq!(manager.submit(&submission(4, spec(1))).await.unwrap().holds, [""; 0]);
    assert_eq!(rig.record().await.unwrap(), before);

    manager.submit(&submission(5, renamed())).await.unwrap();
    let state = manager.submit(&consenting(&id, submission(5, renamed()))).await.unwrap();
    assert!(is_destroying(&state) && state.clusters.contains_key("other"));
    let state = manager.submit(&submission(5, renamed())).await.unwrap();
    assert!(is_destroying(&state) && state.holds.is_empty());
}

#[tokio::test]
async fn a_managed_cluster_that_has_no_machine_yet_needs_consent_too() {
    let rig = Rig::start().await;
    let manager = &rig.replica().await.client;
    manager.submit(&sample::managed(1, "first")).await.unwrap();
    assert_held(&manager.submit(&submission(2, renamed())).await.unwrap(), "would destroy cluster prod");
}

#[tokio::test]
async fn a_consent_that_was_left_beside_its_cluster_is_void_until_it_is_given_anew() {
    let rig = Rig::start().await;
    let manager = &rig.replica().await.client;
    let id = build(&rig, manager).await;
    manager.submit(&submission(2, with("deletionProtection", json!(true)))).await.unwrap();
    let state = manager.submit(&consenting(&id, submission(3, renamed()))).await.unwrap();
    assert!(state.refusals[0].contains("deletionProtection") && !is_destroying(&state));

    let state = manager.submit(&consenting(&id, submission(4, spec(1)))).await.unwrap();
    assert!(state.warnings[0].contains("is void"), "{:?}", state.warnings);
    assert_held(&manager.submit(&consenting(&id, submission(5, renamed()))).await.unwrap(), "consent is void");
    assert_held(&manager.submit(&consenting(&id, Submission { generation: 5, ..cascaded() })).await.unwrap(), "void");

    manager.submit(&submission(5, renamed())).await.unwrap();
    assert!(is_destroying(&manager.submit(&consenting(&id, submission(5, renamed()))).await.unwrap()));
}

#[tokio::test]
async fn a_paused_cluster_that_was_dropped_holds_up_no_edit_and_does_not_turn_into_the_other_kind() {
    let rig = Rig::start().await;
    let manager = &rig.replica().await.client;
    let id = build(&rig, manager).await;
    manager.submit(&submission(2, with("paused", json!(true)))).await.unwrap();
    manager.submit(&consenting(&id, submission(3, dropped()))).await.unwrap();
    assert_eq!(manager.submit(&submission(4, dropped())).await.unwrap().holds, [""; 0]);
    assert!(rig.record().await.unwrap().intent.removal_requested);

    assert_held(&manager.submit(&sample::managed(5, "first")).await.unwrap(), "would destroy cluster prod");
    assert!(!is_destroying(&manager.submit(&submission(6, spec(1))).await.unwrap()));
    assert!(!rig.record().await.unwrap().intent.removal_requested);
}

#[tokio::test]
async fn a_cluster_that_the_manifests_record_lacks_is_not_taken_for_dropped() {
    let rig = Rig::start().await;
    let manager = &rig.replica().await.client;
    let manifests = rig.database.collection::<Document>("manifests");
    manager.submit(&submission(1, dropped())).await.unwrap();
    let dump = manifests.find_one(doc! {}).await.unwrap().unwrap();
    build(&rig, manager).await;
    manifests.replace_one(doc! {}, dump).await.unwrap();

    let rotation = Submission { spec: None, credentials: vec![sample::engine("rotated")], ..sample::first() };
    assert_held(&manager.submit(&rotation).await.unwrap(), "would destroy cluster prod");
}

#[tokio::test]
async fn an_object_that_was_made_anew_neither_drops_nor_deletes_a_cluster_that_it_never_listed() {
    let rig = Rig::start().await;
    let manager = &rig.replica().await.client;
    build(&rig, manager).await;
    let stranger = Submission { uid: "second".into(), ..submission(1, renamed()) };
    assert_held(&operator::submit(manager, stranger.clone()).await, "would destroy cluster prod");
    let deleted = Submission { generation: 2, deleting: true, ..stranger };
    assert_held(&operator::submit(manager, deleted).await, "cluster prod is kept");

    operator::submit(manager, Submission { uid: "third".into(), ..sample::first() }).await;
    assert!(is_destroying(&manager.submit(&Submission { uid: "third".into(), ..sample::deletion() }).await.unwrap()));
}

#[tokio::test]
async fn a_manifest_that_goes_with_its_namespace_destroys_only_with_consent() {
    let rig = Rig::start().await;
    let manager = &rig.replica().await.client;
    let id = build(&rig, manager).await;
    let before = rig.record().await.unwrap();
    assert_held(&manager.submit(&cascaded()).await.unwrap(), &format!("destroy.keelson.io/{id}=true"));
    assert_eq!(rig.record().await.unwrap(), before);

    let consented = consenting(&id, Submission { spec: Some(spec(1)), ..cascaded() });
    assert!(manager.submit(&consented).await.unwrap().deleting);
    crew::work_off(&rig, manager).await;
    for _ in 0..2 {
        assert!(manager.submit(&consented).await.unwrap().accepted.is_none());
        assert_eq!(rig.documents().await, []);
    }
}

#[tokio::test]
async fn a_deletion_that_the_user_began_goes_on_when_the_namespace_follows() {
    let rig = Rig::start().await;
    let manager = &rig.replica().await.client;
    manager.submit(&submission(1, with("paused", json!(true)))).await.unwrap();
    manager.submit(&sample::deletion()).await.unwrap();
    assert!(manager.submit(&cascaded()).await.unwrap().deleting);
}

#[tokio::test]
async fn a_bundle_that_goes_with_its_namespace_stays_on_its_clusters() {
    let rig = Rig::start().await;
    let manager = &rig.replica().await.client;
    build(&rig, manager).await;
    manager.submit_bundle(&bundles::submission("team")).await.unwrap();
    let before = rig.record().await.unwrap().blueprint;

    let cascaded = BundleSubmission { generation: 2, spec: None, cascaded: true, ..bundles::submission("team") };
    assert_ne!(manager.submit_bundle(&cascaded).await.unwrap()[0].state, DeliveryState::Removing);
    assert_eq!(rig.record().await.unwrap().blueprint, before);
}
