//! A Bundle's login, and its reach.

use keelson_model::{
    Secret,
    bundle::{BundleSubmission, SourceLogin},
    job::{KuberAction, KuberJob},
    names::ManifestKey,
    report::TaskRef,
    work::{Step, Worker},
};
use serde_json::json;

use crate::{crew, rig::Rig, sample};

const TOKEN: &str = "planted-git-token";

pub fn submission(namespace: &str) -> BundleSubmission {
    BundleSubmission {
        bundle: ManifestKey { namespace: namespace.into(), name: "app".into() },
        uid: "first".into(),
        generation: 1,
        spec: Some(json!({"source": {"git": {"url": "https://git.test/app"}}, "clusterSelector": {}})),
        deleting: false,
        cascaded: false,
        read_after: None,
        login: Some(SourceLogin::new(None, Secret::new(TOKEN))),
    }
}

#[tokio::test]
async fn a_bundle_reaches_only_its_own_namespace_and_its_token_only_its_own_tasks() {
    let rig = Rig::start().await;
    let manager = &rig.replica().await;
    manager.client.submit(&sample::first()).await.unwrap();
    crew::work_off(&rig, &manager.client).await;
    assert_eq!(manager.client.submit_bundle(&submission("elsewhere")).await.unwrap(), []);
    assert_eq!(manager.client.submit_bundle(&submission("team")).await.unwrap().len(), 1);

    let record = rig.record().await.unwrap();
    let id = record.tasks.iter().find(|task| task.pending.step == Step::Poll).unwrap().id.clone();
    let grant = manager.client.claim(&TaskRef { cluster: record.key, id }, Worker::Kuber, "a").await.unwrap().unwrap();
    let KuberAction::Poll { login, .. } = crew::job::<KuberJob>(&grant).action else { panic!("it is no poll") };
    assert_eq!(login.unwrap().token.expose(), TOKEN);
    assert!(!format!("{:?}", rig.documents().await).contains(TOKEN));

    let stored = rig.documents().await.len();
    let deletion = BundleSubmission { deleting: true, spec: None, ..submission("team") };
    assert_eq!(manager.client.submit_bundle(&deletion).await.unwrap().len(), 1);
    assert_eq!(manager.client.submit_bundle(&deletion).await.unwrap(), []);
    assert_eq!((rig.documents().await.len(), rig.record().await.unwrap().blueprint.polls.len()), (stored - 1, 0));
}
