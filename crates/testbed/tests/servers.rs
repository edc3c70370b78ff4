//! The servers start, and nothing outlives its test.
#![cfg(test)]

use std::net::TcpStream;

use keelson_local_stack::docker::{self, Kind};
use keelson_testbed::{Mongo, Nats, Network, S3Server, sweep};

#[tokio::test]
async fn servers_listen_on_loopback_until_dropped() {
    let (nats, mongo, s3) = tokio::try_join!(Nats::start(), Mongo::start(), S3Server::start()).unwrap();
    let addresses = [
        format!("127.0.0.1:{}", nats.port()),
        mongo.url().strip_prefix("mongodb://").unwrap().to_owned(),
        s3.url().strip_prefix("http://").unwrap().to_owned(),
    ];
    for address in &addresses {
        assert!(address.starts_with("127.0.0.1:"), "{address}");
        TcpStream::connect(address).unwrap();
    }
    drop((nats, mongo, s3));
    let publishers = Kind::Container.list().arg("--format={{.Ports}}").text().await.unwrap();
    for address in &addresses {
        assert!(!publishers.contains(&format!("{address}->")), "{publishers}");
    }
}

#[tokio::test]
async fn the_sweep_takes_only_what_an_ended_process_left() {
    // Above the kernel's largest process id.
    let abandoned = format!("keelson-test-99999999-{}", std::process::id());
    let label = |name: &str| format!("keelson.io/testbed={name}");
    docker::command(["network", "create", "--internal", "--label", &label(&abandoned), &abandoned])
        .text()
        .await
        .unwrap();
    let mine = Network::create().await.unwrap();

    sweep().await.unwrap();

    assert_eq!(docker::find(Kind::Network, &[&label(&abandoned)]).await.unwrap().len(), 0);
    assert_eq!(docker::find(Kind::Network, &[&label(mine.name())]).await.unwrap().len(), 1);
}
