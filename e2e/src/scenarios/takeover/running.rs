//! After the commit it is a cluster like any other.

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::rack::{NAMES, Rack};
use crate::{
    checks::{TIMEOUT, contains, eventually, same, step},
    cluster::Node,
    etcd::{ETCDCTL, stored_secret},
    installation::Installation,
    manifest::Manifest,
    progress::apply_and_follow,
    scenarios::{
        recovery::restore,
        upgrade::{NEWER, check_system_pods, version},
    },
};

const REMAINS: &str =
    "ls -d /etc/kubernetes/*.conf /etc/kubernetes/pki/* /var/lib/etcd/member /var/lib/keelson/* 2>/dev/null || true
    pgrep -l 'kube|etcd' || true";

pub async fn change_and_release(keelson: &Installation, rack: &Rack, mut manifest: Manifest) -> Result<()> {
    step("it grows, and needs the imported Secret no more");
    manifest.cluster()["adopt"].take();
    apply_and_follow(keelson, &manifest).await?;
    keelson.kubectl(&["delete", "secret/local-keys"]).text().await?;
    rack.cluster.ready_nodes::<5>().await?;

    replace_nodes(keelson, rack, &mut manifest).await?;

    step("it is upgraded");
    manifest.cluster()["version"] = json!(NEWER);
    apply_and_follow(keelson, &manifest).await?;
    same("the versions", rack.cluster.ready_nodes::<4>().await?.each_ref().map(version), [NEWER; 4])?;
    check_system_pods(&rack.cluster).await?;
    check_inheritance(rack).await?;

    step("a snapshot is restored, and the Nodes keep their own labels");
    rack.cluster.run(&["label", "nodes", "--all", "shelf=top"]).await?;
    let snapshot = keelson.keelson(&["etcd", "snapshot", "local"]).text().await?;
    rack.cluster.run(&["create", "configmap", "later"]).await?;
    restore(keelson, &snapshot).await?;
    check_inheritance(rack).await?;
    same(
        "the Nodes without the label",
        rack.cluster.run(&["get", "nodes", "--selector=!shelf", "-o=name"]).await?,
        "",
    )?;
    same("the later write", rack.cluster.run(&["get", "configmap/later", "--ignore-not-found"]).await?, "")?;
    contains(&stored_secret(rack.hosts[1].container(), "default/old").await?, &["k8s:enc:aescbc:v1:first"])?;

    step("it is hardened, which moves its Secrets to Keelson's key");
    manifest.cluster()["deferHardening"].take();
    apply_and_follow(keelson, &manifest).await?;
    check_inheritance(rack).await?;
    contains(&stored_secret(rack.hosts[1].container(), "default/old").await?, &["k8s:enc:secretbox:v1:keelson-"])?;

    step("it is released, and serves on");
    keelson.keelson(&["release", "local", "--out=saved", "--yes"]).deadline(TIMEOUT).text().await?;
    manifest.cluster()["deletionProtection"] = json!(false);
    keelson.apply(&manifest.0).await?;
    keelson.kubectl(&["delete", "inputmanifest/local", "--timeout=1m"]).text().await?;
    let nodes = rack.cluster.ready_nodes::<4>().await?;
    let named = |name: &str| nodes.iter().find(|node| node.name() == name).with_context(|| format!("{name} is gone"));
    rack.cluster.check_traffic(named("workers-01")?, named(NAMES[1])?).await
}

async fn replace_nodes(keelson: &Installation, rack: &Rack, manifest: &mut Manifest) -> Result<()> {
    step("the first control node is replaced, and the inherited worker leaves");
    let first = &mut manifest.static_pool(0)["nodes"][0];
    same("the first control node", first["name"].as_str(), Some(NAMES[0]))?;
    *first = json!({"endpoint": rack.hosts[5].address(), "secretRef": first["secretRef"]});
    let workers = &mut manifest.static_pool(1)["nodes"];
    *workers = Value::from(vec![workers[1].take()]);
    apply_and_follow(keelson, manifest).await?;
    let nodes = eventually("the nodes are ready", async || rack.cluster.ready_nodes::<4>().await).await?;
    let mut names = nodes.each_ref().map(Node::name);
    names.sort_unstable();
    same("the nodes", names, [NAMES[1], "control-01", NAMES[2], "workers-01"])?;
    for index in [0, 3] {
        same("what is left on a host", rack.hosts[index].exec(REMAINS).await?, "")?;
    }
    check_inheritance(rack).await
}

/// Every control node has the foreign flags and reads the old Secret, and the inherited nodes are who they were.
async fn check_inheritance(rack: &Rack) -> Result<()> {
    eventually("the cluster has all that it came with", async || {
        for host in [1, 2, 5].map(|index| &rack.hosts[index]) {
            contains(
                &host.exec("pgrep -ax kube-apiserver").await?,
                &["--event-ttl=3h", "--admission-control-config-file="],
            )?;
            let server = format!("--server=https://{}:6443", host.address());
            let read = [
                "get",
                "secret/old",
                "-o=go-template={{.data.word | base64decode}}",
                "--tls-server-name=api.example.test",
                &server,
            ];
            same("the old Secret", rack.cluster.run(&read).await?, "precious")?;
        }
        let members = rack.hosts[1].exec(&format!("{ETCDCTL} member list")).await?;
        ensure!(members.lines().count() == 3 && !members.contains(NAMES[0]), "etcd has\n{members}");
        same(
            "the provider id",
            rack.cluster.run(&["get", "node", NAMES[1], "-o=jsonpath={.spec.providerID}"]).await?,
            "rack://2",
        )?;
        for node in rack.cluster.ready_nodes::<4>().await? {
            let kubelet =
                rack.cluster.run(&["get", "--raw", &format!("/api/v1/nodes/{}/proxy/configz", node.name())]).await?;
            contains(&kubelet, &[r#""containerLogMaxFiles":7"#])?;
        }
        Ok(())
    })
    .await
}
