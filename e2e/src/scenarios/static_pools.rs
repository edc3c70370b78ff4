//! Hosts that already have the packages join, leave clean, and join again.

use anyhow::{Result, ensure};
use keelson_testbed::Node as Host;
use serde_json::{Value, json};

use crate::{
    checks::{same, step},
    cluster::Node,
    hosts::ADD_SUDO_USER,
    installation::Installation,
    manifest::Manifest,
};

const REMAINS: &str = "ls -d /etc/kubernetes/*.conf /etc/kubernetes/pki/* /etc/wireguard/* /var/lib/etcd/member /var/lib/keelson/* \
    /sys/class/net/{wg0,cni0} 2>/dev/null || true; pgrep -l 'kube|etcd|haproxy|wireguard' || true";

pub async fn run(keelson: &Installation) -> Result<()> {
    keelson.up(None).await?;
    let (key, network) = (keelson_pki::ssh_key()?, keelson.stack.nodes_network());
    let (control, worker) =
        tokio::try_join!(Host::start(&key.public, Some(&network)), Host::start(&key.public, Some(&network)))?;
    worker.exec(ADD_SUDO_USER).await?;
    let secret = |name: &str, data: Value| json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": data});
    keelson.apply(&secret("hosts", json!({"privatekey": key.private}))).await?;

    step("two hosts, one with a host name and a sudo user, become a cluster with no provider");
    let (mut manifest, docker) = Manifest::example()?;
    let (providers, containers) = (manifest.0["spec"]["providers"].take(), manifest.compute().take());
    let pool = |name: &str, endpoint: String, user: &str| {
        let node =
            json!({"endpoint": endpoint, "username": user, "secretRef": {"name": "hosts", "namespace": "claudie"}});
        json!({"name": name, "nodeProfile": "container", "nodes": [node], "labels": {"topology.kubernetes.io/zone": "Rack_7"}})
    };
    manifest.0["spec"]["providers"] = json!([]);
    manifest.0["spec"]["nodePools"] = json!({"static": [pool("control", control.address().to_string(), "root"), pool("rack", worker.container().to_owned(), "admin")]});
    manifest.cluster()["cni"] = json!("mesh");
    manifest.cluster()["storage"] = json!("none");
    manifest.cluster()["pools"]["compute"] = json!(["rack"]);
    keelson.apply_and_wait(&manifest).await?;
    let cluster = keelson.cluster().await?;
    let nodes = cluster.ready_nodes::<2>().await?;
    same("the nodes", nodes.each_ref().map(Node::name), ["control-01", "rack-01"])?;
    let labels =
        ["claudie.io/nodepool", "claudie.io/provider", "topology.kubernetes.io/region", "topology.kubernetes.io/zone"];
    same(
        "the labels",
        labels.map(|key| nodes[1].label(key)),
        ["rack", "static-provider", "static-region", "rack-7"].map(Some),
    )?;
    cluster.check_traffic(&nodes[0], &nodes[1]).await?;
    same("the objects in the bucket, which is the record's snapshot", keelson.state_objects().await?.len(), 1)?;
    let metadata: Value = serde_json::from_str(&keelson.output("metadata").await?)?;
    let expected = json!({"rack-01": {"endpoint": worker.container(), "node_private_key": key.private}});
    ensure!(metadata["static_nodepools"]["rack"]["node_info"] == expected, "the metadata Secret lacks the worker");
    // Not the worker, whose name resolves only inside the nodes' network.
    same("who logs in", keelson.keelson(&["ssh", "control-01", "whoami"]).text().await?, "root")?;

    step("a host leaves clean, and a volume that was mounted on it keeps its data");
    let volume = "/var/lib/kubelet/plugins/volume";
    worker
        .exec(&format!("mkdir -p /srv/disk {volume}; echo precious > /srv/disk/data; mount --bind /srv/disk {volume}"))
        .await?;
    manifest.cluster()["pools"]["compute"] = json!([]);
    keelson.apply_and_wait(&manifest).await?;
    cluster.ready_nodes::<1>().await?;
    same("what is left on the worker", worker.exec(REMAINS).await?, "")?;
    same("the volume's data", worker.exec("cat /srv/disk/data").await?, "precious")?;

    step("it joins again, beside a dynamic node");
    keelson.apply(&docker).await?;
    manifest.0["spec"]["providers"] = providers;
    manifest.0["spec"]["nodePools"]["dynamic"] = json!([containers]);
    manifest.0["spec"]["nodePools"]["dynamic"][0]["count"] = json!(1);
    manifest.cluster()["pools"]["compute"] = json!(["rack", "compute"]);
    keelson.apply_and_wait(&manifest).await?;
    let [_, dynamic, rack] = cluster.ready_nodes().await?;
    same("the static node, which gets its address after the dynamic one", rack.name(), "rack-01")?;
    cluster.check_traffic(&dynamic, &rack).await?;

    step("deletion cleans both hosts");
    keelson.kubectl(&["delete", "inputmanifest/local", "--timeout=5m"]).text().await?;
    same("what is left on the hosts", [control.exec(REMAINS).await?, worker.exec(REMAINS).await?], ["", ""])
}
