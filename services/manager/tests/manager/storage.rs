//! When records go, and when they must be left alone.

use keelson_model::{
    job::HostJob,
    work::{Step, Worker},
};
use mongodb::bson::{Document, doc};

use crate::{crew, rig::Rig, sample};

#[tokio::test]
async fn deletion_needs_no_secret_and_removes_both_records() {
    let rig = Rig::start().await;
    let manager = rig.replica().await;
    manager.client.submit(&sample::hybrid()).await.unwrap();
    crew::work_off(&rig, &manager.client).await;

    manager.client.submit(&sample::deletion()).await.unwrap();
    crew::take_last_snapshot(&rig, &manager.client).await;
    let state = manager.client.submit(&sample::deletion()).await.unwrap();
    assert!(state.clusters["prod"].outputs.is_none());
    assert_eq!(rig.documents().await.len(), 2);

    let grants = crew::work_off(&rig, &manager.client).await;
    let of_step = |step| grants.iter().find(|grant| grant.work.step == step).unwrap();
    let destroy = crew::machines(crew::job(of_step(Step::Provision)));
    assert_eq!((destroy.machines.len(), destroy.remove.len()), (0, 2));
    assert_eq!(crew::engine_of(crew::job(of_step(Step::Provision))), sample::ENGINE);
    let release: HostJob = crew::job(of_step(Step::Release));
    assert_eq!(release.targets[0].login.private_key.expose(), sample::HOST_KEY);

    for _ in 0..2 {
        assert_eq!(manager.client.submit(&sample::deletion()).await.unwrap().clusters.len(), 0);
        assert_eq!(rig.documents().await, []);
    }
}

#[tokio::test]
async fn a_document_of_a_newer_format_is_refused_and_left_untouched() {
    let rig = Rig::start().await;
    let manager = rig.replica().await;
    manager.client.submit(&sample::first()).await.unwrap();
    let task = rig.only_task().await;

    for collection in ["manifests", "clusters"].map(|name| rig.database.collection::<Document>(name)) {
        collection.update_one(doc! {}, doc! {"$inc": {"format": 1}}).await.unwrap();
        let before = rig.documents().await;
        let refusals = [
            manager.client.submit(&sample::submission(2, sample::spec(3))).await.unwrap_err(),
            manager.client.submit(&sample::deletion()).await.unwrap_err(),
            manager.client.claim(&task, Worker::Terraformer, "first").await.unwrap_err(),
        ];
        for refusal in refusals {
            assert!(refusal.message().contains("newer release"), "{refusal}");
        }
        assert_eq!(rig.documents().await, before);
        collection.update_one(doc! {}, doc! {"$inc": {"format": -1}}).await.unwrap();
    }
}
