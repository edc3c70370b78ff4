//! Turns the local stack into one with two of every service and a NATS cluster of three.

use anyhow::Result;
use keelson_local_stack::{SERVICES, docker};
use serde_json::{Map, json};

use crate::{
    checks::{TIMEOUT, eventually},
    installation::Installation,
};

const SERVERS: [&str; 3] = ["nats-1", "nats-2", "nats-3"];

pub async fn multiply(keelson: &Installation) -> Result<()> {
    let routes = SERVERS.map(|name| format!("nats://{name}:6222")).join(",");
    let server = |name: &str| {
        let cluster =
            ["--server_name", name, "--cluster_name=keelson", "--cluster=nats://0.0.0.0:6222", "--routes", &routes];
        let service = json!({
            "extends": {"file": keelson.stack.kubeconfig().with_file_name("compose.yaml"), "service": "nats"},
            "command": ([&["nats-server", "--config=/etc/keelson/nats.conf"][..], &cluster].concat()),
            "volumes": [format!("{name}:/data")],
            "networks": {"default": {"aliases": ["nats"]}},
        });
        (name.to_owned(), service)
    };
    let mut services = Map::from_iter(SERVERS.map(server));
    services.insert("manager".into(), json!({"environment": {"NATS_CLUSTER_SIZE": "3"}}));
    let file = keelson.folder.path().join("replicas.json");
    let volumes = Map::from_iter(SERVERS.map(|name| (name.to_owned(), json!({}))));
    std::fs::write(&file, json!({"services": services, "volumes": volumes}).to_string())?;

    let up = keelson.stack.compose().await?.arg("--file").arg(&file).args(["up", "--detach", "--scale=nats=0"]);
    up.args(SERVICES.map(|service| format!("--scale={service}=2"))).deadline(TIMEOUT).text().await?;
    for service in SERVICES {
        for replica in keelson.stack.containers(service).await? {
            let probe = async || docker::command(["exec", &replica, "keelson", "probe", service]).text().await;
            eventually(&format!("{service} is ready"), probe).await?;
        }
    }
    Ok(())
}
