//! Whose pools an autoscaler sees and changes.

use std::fs;

use keelson_model::scaling::AUTOSCALER_NAME_SUFFIX;
use keelson_protocol::{
    ManagerClient,
    autoscaler::wire::{Delta, Nothing, cloud_provider_client::CloudProviderClient},
};
use serde_json::json;
use tonic::{
    Code,
    transport::{Certificate, Channel, ClientTlsConfig, Identity},
};

use crate::{rig::Rig, sample};

#[tokio::test]
async fn an_autoscaler_acts_on_its_own_cluster_and_on_nothing_else() {
    let rig = Rig::start().await;
    let manager = rig.replica().await;
    let mut spec = sample::spec(0);
    spec["nodePools"]["dynamic"][1]["autoscaler"] = json!({"max": 3});
    let mut other = spec["kubernetes"]["clusters"][0].clone();
    other["name"] = json!("test");
    spec["kubernetes"]["clusters"].as_array_mut().unwrap().push(other);
    let submission = sample::submission(1, spec);
    let state = manager.client.submit(&submission).await.unwrap();
    let folder = |cluster: &str| {
        rig.authority.folder(&[&format!("{}{AUTOSCALER_NAME_SUFFIX}", state.clusters[cluster].blueprint.id)]).unwrap()
    };
    let connect = async |folder: std::path::PathBuf| {
        let read = |name| fs::read(folder.join(name)).unwrap();
        let tls = ClientTlsConfig::new().domain_name("manager").ca_certificate(Certificate::from_pem(read("ca.crt")));
        let tls = tls.identity(Identity::from_pem(read("tls.crt"), read("tls.key")));
        let channel = Channel::from_shared(format!("https://{}", manager.address)).unwrap().tls_config(tls).unwrap();
        CloudProviderClient::new(channel.connect().await.unwrap())
    };
    let (mut prod, mut test) = (connect(folder("prod")).await, connect(folder("test")).await);
    let groups = prod.node_groups(Nothing {}).await.unwrap().into_inner().groups;
    assert_eq!(groups.len(), 1);
    let grow = || Delta { id: groups[0].id.clone(), delta: 2 };

    assert_eq!(test.node_group_increase_size(grow()).await.unwrap_err().code(), Code::FailedPrecondition);
    let mut kuber = connect(rig.authority.folder(&["kuber"]).unwrap()).await;
    assert_eq!(kuber.node_group_increase_size(grow()).await.unwrap_err().code(), Code::PermissionDenied);
    let as_operator = ManagerClient::new(&format!("http://{}", manager.address), &folder("prod")).unwrap();
    assert_eq!(as_operator.submit(&submission).await.unwrap_err().code(), Code::PermissionDenied);

    prod.node_group_increase_size(grow()).await.unwrap();
    let state = manager.client.submit(&submission).await.unwrap();
    assert_eq!(
        ["prod", "test"].map(|cluster| state.clusters[cluster].blueprint.kubeadm().unwrap().targets["compute"].size),
        [2, 0]
    );
}
