//! The database is lost, or is older than the bucket.

use keelson_manager::record::Obstacle;
use keelson_model::{
    Secret,
    evidence::{Evidence, Override, Sign, SignSource},
    names::ClusterId,
    state::Submission,
    wait::WaitReason,
    work::Worker,
};
use keelson_planner::tasks;
use keelson_protocol::ManagerClient;
use mongodb::bson::{Document, doc};

use crate::{crew, rig::Rig, sample};

async fn build(rig: &Rig, manager: &ManagerClient) -> ClusterId {
    manager.submit(&sample::hybrid()).await.unwrap();
    crew::work_off(rig, manager).await;
    rig.record().await.unwrap().blueprint.id
}

/// The submission after the user has run the command that `advice` quotes.
pub fn following(advice: &str, verb: &str, submission: Submission) -> Submission {
    let annotation = advice.split([' ', '`']).find(|word| word.starts_with(&format!("{verb}.keelson.io/"))).unwrap();
    let (key, value) = annotation.split_once('=').unwrap();
    let overrides = [Override::read(key, value).unwrap()].into();
    Submission { evidence: Evidence { overrides, ..submission.evidence }, ..submission }
}

fn seen(id: &ClusterId, source: SignSource, submission: Submission) -> Submission {
    let signs = vec![Sign { cluster: "prod".into(), id: id.clone(), source }];
    Submission { evidence: Evidence { signs, ..Evidence::default() }, ..submission }
}

#[tokio::test]
async fn an_empty_database_builds_and_deletes_nothing_until_the_record_is_recovered() {
    let rig = Rig::start().await;
    let manager = &rig.replica().await.client;
    let id = build(&rig, manager).await;
    let before = rig.record().await.unwrap();
    let snapshot = rig.bucket.get(&format!("team/shop/{id}/record")).await.unwrap().unwrap();
    assert!(!String::from_utf8(snapshot.body).unwrap().contains(sample::HOST_ENDPOINT));
    rig.database.drop().await.unwrap();

    for submission in [sample::hybrid(), sample::deletion()] {
        let state = manager.submit(&submission).await.unwrap();
        assert!(state.lost[0].starts_with(&format!("the bucket shows that cluster {id} exists")), "{:?}", state.lost);
        assert_eq!(rig.documents().await, []);
    }

    let advice = manager.submit(&sample::hybrid()).await.unwrap().lost.remove(0);
    assert_eq!(manager.submit(&following(&advice, "recover", sample::hybrid())).await.unwrap().lost.len(), 0);
    let redone = crew::work_off(&rig, manager).await;
    assert!(
        redone
            .iter()
            .all(|grant| tasks::of(grant.work.step).worker != Worker::Terraformer && grant.epoch > before.epoch)
    );
    assert_eq!(rig.record().await.unwrap().blueprint, before.blueprint);
}

#[tokio::test]
async fn status_and_secrets_stop_a_new_manifest_until_their_cluster_is_abandoned() {
    let rig = Rig::start().await;
    let manager = &rig.replica().await.client;
    let id = ClusterId::from("prod-abc1234");
    for source in [SignSource::Status, SignSource::Outputs, SignSource::Claudie] {
        let state = manager.submit(&seen(&id, source, sample::first())).await.unwrap();
        assert_eq!((state.lost.len(), rig.documents().await.len()), (1, 0));
    }
    let submission = seen(&id, SignSource::Claudie, sample::first());
    let advice = manager.submit(&submission).await.unwrap().lost.remove(0);
    assert_eq!(manager.submit(&following(&advice, "abandon", submission)).await.unwrap().clusters.len(), 1);
}

#[tokio::test]
async fn a_status_that_lags_behind_a_deletion_is_no_sign_of_a_loss() {
    let rig = Rig::start().await;
    let manager = &rig.replica().await.client;
    let lagging = seen(&build(&rig, manager).await, SignSource::Status, sample::deletion());
    manager.submit(&lagging).await.unwrap();
    crew::work_off(&rig, manager).await;
    for _ in 0..2 {
        let state = manager.submit(&lagging).await.unwrap();
        assert!(state.lost.is_empty() && state.clusters.is_empty() && state.accepted.is_some());
    }
    assert!(manager.submit(&sample::deletion()).await.unwrap().accepted.is_none());
    assert_eq!((rig.documents().await.len(), rig.bucket.keys("").await.unwrap().len()), (0, 0));
}

#[tokio::test]
async fn no_task_starts_before_its_snapshot_is_in_the_bucket() {
    let mut rig = Rig::start().await;
    let manager = &rig.replica().await.client;
    manager.submit(&sample::first()).await.unwrap();
    let task = rig.only_task().await;
    rig.settings.bucket.secret_key = Secret::new("not the bucket's key");
    let shut_out = &rig.replica().await.client;

    assert!(shut_out.claim(&task, Worker::Terraformer, "first").await.unwrap().is_none());
    assert_eq!(rig.record().await.unwrap().waits[0].wait.reason, WaitReason::RecordNotSaved);

    assert!(manager.claim(&task, Worker::Terraformer, "second").await.unwrap().is_some());
    assert_eq!((rig.record().await.unwrap().waits.len(), rig.bucket.keys("").await.unwrap().len()), (0, 1));
}

#[tokio::test]
async fn a_database_from_an_old_dump_hands_out_nothing() {
    let rig = Rig::start().await;
    let manager = &rig.replica().await.client;
    manager.submit(&sample::hybrid()).await.unwrap();
    let clusters = rig.database.collection::<Document>("clusters");
    let (dump, early) = (clusters.find_one(doc! {}).await.unwrap().unwrap(), rig.record().await.unwrap());
    build(&rig, manager).await;
    clusters.replace_one(doc! {}, dump).await.unwrap();

    let task = keelson_model::report::TaskRef { cluster: early.key, id: early.tasks[0].id.clone() };
    for attempt in 0..30 {
        assert!(manager.claim(&task, early.tasks[0].worker(), &attempt.to_string()).await.unwrap().is_none());
    }
    let record = rig.record().await.unwrap();
    assert!(matches!(record.obstacle, Some(Obstacle::Behind { .. })));

    manager.submit(&following(&record.waits[0].wait.remedy, "recover", sample::hybrid())).await.unwrap();
    assert!(rig.record().await.unwrap().inventory.is_initialised());
}

#[tokio::test]
async fn retries_while_the_bucket_is_away_do_not_let_an_old_dump_catch_up() {
    let mut rig = Rig::start().await;
    let manager = &rig.replica().await.client;
    manager.submit(&sample::first()).await.unwrap();
    let clusters = rig.database.collection::<Document>("clusters");
    let (dump, task) = (clusters.find_one(doc! {}).await.unwrap().unwrap(), rig.only_task().await);
    crew::work_off(&rig, manager).await;
    let reached = rig.record().await.unwrap().epoch;
    clusters.replace_one(doc! {}, dump).await.unwrap();
    rig.settings.bucket.secret_key = Secret::new("not the bucket's key");
    let shut_out = &rig.replica().await.client;

    for attempt in 0..=reached {
        assert!(shut_out.claim(&task, Worker::Terraformer, &attempt.to_string()).await.unwrap().is_none());
    }
    assert!(manager.claim(&task, Worker::Terraformer, "crew").await.unwrap().is_none());
    let wait = rig.record().await.unwrap().waits.remove(0).wait;
    assert_eq!(wait.reason, WaitReason::RecordBehind);
    assert!(manager.export(&task.cluster.manifest).await.unwrap_err().message().contains("older than the bucket's"));
}

#[tokio::test]
async fn a_recovered_cluster_is_deleted_with_credentials_that_only_the_snapshot_has() {
    let rig = Rig::start().await;
    let manager = &rig.replica().await.client;
    build(&rig, manager).await;
    rig.database.drop().await.unwrap();
    assert!(manager.export(&sample::cluster().manifest).await.unwrap_err().message().contains("is lost"));

    let advice = manager.submit(&sample::deletion()).await.unwrap().lost.remove(0);
    manager.submit(&following(&advice, "recover", sample::deletion())).await.unwrap();
    let grants = crew::work_off(&rig, manager).await;

    let destruction = grants.iter().find(|grant| tasks::of(grant.work.step).worker == Worker::Terraformer).unwrap();
    assert_eq!((&*crew::engine_of(crew::job(destruction)), rig.record().await), (sample::ENGINE, None));
}
