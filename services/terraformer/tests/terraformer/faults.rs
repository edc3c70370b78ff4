//! A mistake fails plainly, makes nothing twice, and never stands in the way of deletion.

use std::net::Ipv4Addr;

use keelson_model::{Secret, job::ProvisionJob};
use keelson_settings::Settings;
use tokio::net::TcpListener;

use crate::rig::{Rig, pool};

#[tokio::test]
async fn a_wrong_image_fails_plainly_and_the_stack_can_be_destroyed() {
    // Docker tries to pull what it lacks, so the image names an empty registry of the test's own.
    let registry = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.unwrap();
    let image = format!("{}/missing:1", registry.local_addr().unwrap());
    tokio::spawn(axum::serve(registry, axum::Router::new()).into_future());
    let mut rig = Rig::start().await;
    let with_image = |mut job: ProvisionJob| {
        pool(&mut job).template.image = image.clone();
        job
    };

    let failure = rig.failure(with_image(rig.job(&["one"], &[], &[]))).await;
    assert!(failure.starts_with("tofu apply failed: ") && failure.contains(&image), "{failure}");
    assert!(!failure.contains(['\n', '\x1b', '│']) && !failure.contains("main.tf"), "{failure}");

    let found = rig.run(with_image(rig.job(&[], &[], &["one"]))).await.unwrap();
    assert_eq!(found.released, ["one"]);
    assert_eq!((rig.containers().await.len(), rig.state_keys().await.len()), (0, 0));
}

#[tokio::test]
async fn a_wrong_engine_address_blocks_destruction_only_once_machines_exist() {
    let folder = tempfile::tempdir().unwrap();
    let mut rig = Rig::start().await;
    let astray = |mut job: ProvisionJob| {
        let socket = folder.path().join("absent.sock");
        job.credentials.insert("host".into(), Secret::new(format!("unix://{}", socket.display())));
        job
    };

    let failure = rig.failure(astray(rig.job(&["one"], &[], &[]))).await;
    assert!(failure.contains("absent.sock"), "{failure}");
    assert_eq!(rig.run(astray(rig.job(&[], &[], &["one"]))).await.unwrap().released, ["one"]);
    assert_eq!(rig.state_keys().await.len(), 0);

    rig.run(rig.job(&["one"], &[], &[])).await.unwrap();
    let failure = rig.failure(astray(rig.job(&[], &[], &["one"]))).await;
    assert!(failure.contains("absent.sock"), "{failure}");
    assert_eq!((rig.containers().await.len(), rig.state_keys().await.len()), (1, 1));
}

#[tokio::test]
async fn established_machines_with_no_state_are_not_made_again() {
    let mut rig = Rig::start().await;
    // Twice, because the first attempt leaves an object that holds only its epoch.
    for _ in 0..2 {
        let refusal = rig.failure(rig.job(&["two"], &["one"], &[])).await;
        assert!(refusal.contains("no state for machines that exist"), "{refusal}");
    }
    assert_eq!(rig.containers().await.len(), 0);
}

#[tokio::test]
async fn the_docker_provider_is_off_by_default() {
    let mut rig = Rig::start().await;
    rig.settings.docker_provider = keelson_settings::Terraformer::from_pairs(&[]).unwrap().docker_provider;

    let refusal = rig.failure(rig.job(&["one"], &[], &[])).await;
    assert!(refusal.contains("KEELSON_DOCKER_PROVIDER"), "{refusal}");
    assert_eq!(rig.containers().await.len(), 0);
}
