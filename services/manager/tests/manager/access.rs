//! Who may call the manager.

use keelson_model::work::Worker;
use keelson_protocol::ManagerClient;
use keelson_testbed::Authority;
use tonic::{Code, transport::Endpoint};

use crate::{rig::Rig, sample};

#[tokio::test]
async fn each_service_can_make_only_its_own_calls() {
    let rig = Rig::start().await;
    let manager = rig.replica().await;
    let url = format!("http://{}", manager.address);
    let client = |name| ManagerClient::new(&url, &rig.authority.folder(&[name]).unwrap()).unwrap();
    let (operator, kuber, terraformer) = (client("operator"), client("kuber"), client("terraformer"));

    assert_eq!(kuber.submit(&sample::first()).await.unwrap_err().code(), Code::PermissionDenied);
    assert_eq!(kuber.watch().await.err().unwrap().code(), Code::PermissionDenied);
    assert_eq!(kuber.outputs(&"prod-abcdefg".into()).await.unwrap_err().code(), Code::PermissionDenied);
    operator.submit(&sample::first()).await.unwrap();
    let task = rig.only_task().await;
    for caller in [&operator, &kuber] {
        assert_eq!(caller.claim(&task, Worker::Terraformer, "a").await.unwrap_err().code(), Code::PermissionDenied);
    }
    assert!(kuber.claim(&task, Worker::Kuber, "a").await.unwrap().is_none());
    let grant = terraformer.claim(&task, Worker::Terraformer, "a").await.unwrap().unwrap();
    assert_eq!(operator.renew(&task, grant.epoch, &[]).await.unwrap_err().code(), Code::PermissionDenied);
}

#[tokio::test]
async fn a_caller_without_the_installations_certificate_gets_nothing() {
    let rig = Rig::start().await;
    let manager = rig.replica().await;
    let url = format!("http://{}", manager.address);

    // It trusts the manager, so only the manager's own check can stop it.
    let stranger = Authority::new().unwrap();
    let folder = stranger.folder(&["operator"]).unwrap();
    std::fs::copy(rig.settings.telemetry.tls_folder.join("ca.crt"), folder.join("ca.crt")).unwrap();
    let client = ManagerClient::new(&url, &folder).unwrap();
    assert!(client.submit(&sample::first()).await.is_err());

    let mut plain = tonic::client::Grpc::new(Endpoint::from_shared(url).unwrap().connect().await.unwrap());
    plain.ready().await.unwrap();
    let (path, codec) = ("/keelson.v1.Manager/Submit".parse().unwrap(), tonic_prost::ProstCodec::<(), ()>::default());
    assert_eq!(plain.unary(tonic::Request::new(()), path, codec).await.unwrap_err().code(), Code::Unauthenticated);
    assert_eq!(rig.documents().await, []);

    // A renewed certificate counts from the next connection on.
    for file in ["tls.crt", "tls.key"] {
        std::fs::copy(rig.settings.telemetry.tls_folder.join(file), folder.join(file)).unwrap();
    }
    crate::rig::eventually("the new certificate", async || client.submit(&sample::first()).await.ok()).await;
}
