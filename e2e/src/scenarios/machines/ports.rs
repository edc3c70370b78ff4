//! What the machines show to a neighbour on their network.

use anyhow::Result;
use keelson_testbed::Machine;
use serde_json::json;

use super::rig::Rig;
use crate::{
    checks::{contains, eventually, same, step},
    cluster::Cluster,
};

const NODE_PORT: u16 = 30080;
const UDP_LISTENERS: &str =
    r"ss --listening --udp --numeric --no-header | awk '{ sub(/.*:/, x, $4); print $4 }' | sort -u | paste -sd,";

pub async fn scan(cluster: &Cluster, rig: &Rig) -> Result<()> {
    step("only the documented ports answer the neighbour");
    let [control, worker] = cluster.ready_nodes().await?;
    cluster.send_traffic(&control, &worker).await?;
    let ports = json!([{"port": 80, "targetPort": 8080, "nodePort": NODE_PORT}]);
    let patch = json!({"spec": {"type": "NodePort", "ports": ports}}).to_string();
    cluster.run(&["patch", "service/server", "--patch", &patch]).await?;
    // A port that nothing serves would be closed with no help from Keelson.
    let fetch = format!("curl --silent --show-error --max-time 10 {}:{NODE_PORT}", worker.address());
    eventually("the NodePort answers on the mesh", async || same("the page", rig.control.exec(&fetch).await?, "hello"))
        .await?;
    contains(&rig.worker.exec("ss --listening --tcp --udp --numeric").await?, &["0.0.0.0:111 ", ":10250 "])?;

    let ssh = format!("{}/tcp", rig.ssh_port());
    same("the control node's open ports", open_ports(rig, &rig.control).await?, ["6443/tcp", &ssh])?;
    same("the worker's open ports", open_ports(rig, &rig.worker).await?, [&*ssh])?;
    cluster.run(&["delete", "pod/client", "pod/server", "service/server"]).await.map(drop)
}

/// Of every TCP port, and of the UDP ports that have a listener. WireGuard answers no stranger.
async fn open_ports(rig: &Rig, machine: &Machine) -> Result<Vec<String>> {
    let (udp, address) = (machine.exec(UDP_LISTENERS).await?, machine.address());
    let scan = format!("nmap -n -Pn -sS -sU -p T:1-65535,U:{udp} --min-rate 2000 --max-retries 1 {address}");
    let report = rig.depot.exec(&scan).await?;
    let open_port = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
        [port, "open", ..] => Some(port.to_owned()),
        _ => None,
    };
    Ok(report.lines().filter_map(open_port).collect())
}
