//! The management cluster's etcd or MongoDB is put back to an earlier time.

use keelson_manager::record::Obstacle;
use keelson_model::{
    bundle::BundleSubmission,
    evidence::{Evidence, Sign, SignSource},
    report::TaskRef,
    state::Submission,
};
use keelson_protocol::ManagerClient;
use mongodb::bson::{Document, doc};

use crate::{
    bundles, crew,
    loss::following,
    operator,
    rig::Rig,
    sample::{self, spec, submission},
};

const COLLECTIONS: [&str; 2] = ["manifests", "clusters"];

async fn dump(rig: &Rig) -> Vec<Document> {
    let mut documents = Vec::new();
    for name in COLLECTIONS {
        documents.push(rig.database.collection(name).find_one(doc! {}).await.unwrap().unwrap());
    }
    documents
}

async fn restore(rig: &Rig, dump: Vec<Document>) {
    for (name, document) in COLLECTIONS.into_iter().zip(dump) {
        rig.database.collection(name).replace_one(doc! {}, document).await.unwrap();
    }
}

async fn nodes(rig: &Rig) -> usize {
    rig.record().await.unwrap().blueprint.nodes().count()
}

/// Returns whether a worker got the cluster's first task.
async fn claim(rig: &Rig, manager: &ManagerClient) -> bool {
    let record = rig.record().await.unwrap();
    let task = TaskRef { cluster: record.key, id: record.tasks[0].id.clone() };
    manager.claim(&task, record.tasks[0].worker(), "crew").await.unwrap().is_some()
}

#[tokio::test]
async fn an_edit_and_a_deletion_count_after_etcd_is_restored() {
    let rig = Rig::start().await;
    let manager = &rig.replica().await.client;
    manager.submit(&submission(5, spec(1))).await.unwrap();

    operator::submit(manager, submission(2, spec(3))).await;
    assert_eq!(nodes(&rig).await, 4);

    manager.submit(&submission(7, spec(3))).await.unwrap();
    operator::submit(manager, Submission { generation: 3, ..sample::deletion() }).await;
    assert!(rig.record().await.is_none_or(|record| record.blueprint.is_destroying()));
}

#[tokio::test]
async fn the_deletion_of_a_bundle_counts_after_etcd_is_restored() {
    let rig = Rig::start().await;
    let manager = &rig.replica().await.client;
    manager.submit_bundle(&BundleSubmission { generation: 5, ..bundles::submission("team") }).await.unwrap();
    let deletion = BundleSubmission { generation: 2, deleting: true, ..bundles::submission("team") };
    operator::submit_bundle(manager, deletion).await;
    assert_eq!(rig.documents().await, []);
}

/// Builds a cluster, grows it three times, and puts the dump from before that back. Returns the advice.
async fn fall_behind(rig: &Rig, manager: &ManagerClient) -> String {
    manager.submit(&sample::first()).await.unwrap();
    let early = dump(rig).await;
    for generation in 2..=4 {
        manager.submit(&submission(generation, spec(generation))).await.unwrap();
    }
    crew::work_off(rig, manager).await;
    restore(rig, early).await;
    assert!(!claim(rig, manager).await);
    let mut record = rig.record().await.unwrap();
    assert!(matches!(record.obstacle, Some(Obstacle::Behind { .. })));
    record.waits.remove(0).wait.remedy
}

#[tokio::test]
async fn an_edit_while_the_record_is_behind_reaches_the_recovered_one() {
    let rig = Rig::start().await;
    let manager = &rig.replica().await.client;
    let advice = fall_behind(&rig, manager).await;
    let mut edited = spec(5);
    edited["kubernetes"]["clusters"][0]["deletionProtection"] = true.into();
    manager.submit(&submission(5, edited.clone())).await.unwrap();

    manager.submit(&following(&advice, "recover", submission(5, edited))).await.unwrap();
    let record = rig.record().await.unwrap();
    assert!(record.inventory.is_initialised() && record.intent.spec.deletion_protection);
    assert_eq!(nodes(&rig).await, 6);
}

#[tokio::test]
async fn a_recovered_cluster_does_not_go_back_to_the_spec_of_the_dump() {
    let rig = Rig::start().await;
    let manager = &rig.replica().await.client;
    let advice = fall_behind(&rig, manager).await;
    let before = rig.record().await.unwrap().intent.spec;

    let invalid = Submission { credentials: vec![sample::engine("rotated")], ..submission(5, spec(-1)) };
    manager.submit(&following(&advice, "recover", invalid)).await.unwrap();
    assert_ne!(rig.record().await.unwrap().intent.spec, before);
    assert_eq!(nodes(&rig).await, 5);
}

/// Returns the submission of the manifest that was made anew, with the status that it had.
async fn rebuild_and_restore_the_dump(rig: &Rig, manager: &ManagerClient) -> Submission {
    manager.submit(&sample::first()).await.unwrap();
    crew::work_off(rig, manager).await;
    manager.submit(&submission(2, spec(2))).await.unwrap();
    let early = dump(rig).await;
    manager.submit(&sample::deletion()).await.unwrap();
    crew::work_off(rig, manager).await;
    manager.submit(&sample::deletion()).await.unwrap();

    let anew = Submission { uid: "second".into(), ..sample::first() };
    manager.submit(&anew).await.unwrap();
    crew::work_off(rig, manager).await;
    let id = rig.record().await.unwrap().blueprint.id;
    restore(rig, early).await;
    let signs = vec![Sign { cluster: "prod".into(), id, source: SignSource::Status }];
    Submission { evidence: Evidence { signs, ..Evidence::default() }, ..anew }
}

#[tokio::test]
async fn an_old_dump_is_noticed_though_its_cluster_was_rebuilt() {
    let rig = Rig::start().await;
    let manager = &rig.replica().await.client;
    let anew = rebuild_and_restore_the_dump(&rig, manager).await;
    let live = anew.evidence.signs[0].id.clone();

    let lost = operator::submit(manager, anew.clone()).await.lost;
    assert!(lost.concat().contains(&format!("cluster {live} exists")), "{lost:?}");

    let state = operator::submit(manager, following(&lost[0], "recover", anew)).await;
    assert_eq!((&state.clusters["prod"].blueprint.id, nodes(&rig).await), (&live, 2));
}

#[tokio::test]
async fn the_record_of_a_cluster_that_was_rebuilt_gets_no_task() {
    let rig = Rig::start().await;
    let manager = &rig.replica().await.client;
    let anew = rebuild_and_restore_the_dump(&rig, manager).await;

    assert!(!claim(&rig, manager).await);
    let advice = rig.record().await.unwrap().waits.remove(0).wait.blocker;
    operator::submit(manager, following(&advice, "recover", anew.clone())).await;
    assert_eq!(rig.record().await.unwrap().blueprint.id, anew.evidence.signs[0].id);
}
