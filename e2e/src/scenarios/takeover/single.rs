//! The most common cluster that is built by hand: one control node and no load balancer, reached as a user with sudo.

use anyhow::Result;
use serde_json::json;

use super::{
    rack::{Rack, SSH_KEY},
    trial::{FILE, INSPECT, START},
};
use crate::{
    checks::{TIMEOUT, contains, eventually, hold_on_failure, same, step},
    hosts::ADD_SUDO_USER,
    installation::Installation,
    manifest::Manifest,
    progress::{apply_and_follow, wait_with},
};

const FLAGS: [(&str, &str); 4] = [
    ("audit-policy-file", "/etc/kubernetes/own/audit.yaml"),
    ("audit-log-path", "/tmp/audit.log"),
    ("oidc-issuer-url", "https://127.0.0.1:9"),
    ("oidc-client-id", "ours"),
];

pub async fn run(keelson: &Installation) -> Result<()> {
    keelson.up(None).await?;
    step("a script builds the cluster");
    let rack = Rack::with_one_control_node(keelson, &FLAGS).await?;
    hold_on_failure(play(keelson, &rack).await).await
}

async fn play(keelson: &Installation, rack: &Rack) -> Result<()> {
    for host in &rack.hosts {
        host.exec(ADD_SUDO_USER).await?;
    }
    rack.cluster.run(&["create", "secret", "generic", "old", "--from-literal=word=precious"]).await?;
    keelson.keelson(&INSPECT).args(["--ssh-key", SSH_KEY, "--ssh-user=admin"]).text().await?;
    let mut manifest = Manifest(serde_saphyr::from_str(&std::fs::read_to_string(keelson.folder.path().join(FILE))?)?);

    step("deleting the manifest on trial gives the hosts back");
    keelson.keelson(&START).text().await?;
    manifest.cluster()["deletionProtection"] = json!(false);
    keelson.apply(&manifest.0).await?;
    keelson.kubectl(&["delete", "inputmanifest/local", "--timeout=5m"]).text().await?;
    contains(&rack.hosts[0].exec("pgrep -ax kubelet").await?, &["/usr/bin/kubelet"])?;
    rack.await_ready::<2>().await?;

    step("a Node that has joined on trial holds the commit");
    keelson.keelson(&START).text().await?;
    rack.cluster.apply(&[json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "latecomer"}})]).await?;
    let remove_it = async {
        wait_with(keelson, &["the Node latecomer has joined"]).await?;
        rack.cluster.run(&["delete", "node/latecomer"]).await
    };
    tokio::try_join!(keelson.keelson(&["adopt", "commit", "local", "--yes"]).deadline(TIMEOUT * 2).text(), remove_it)?;
    keelson.refuses(&["node", "replace", "beta", "--yes"], "was adopted").await?;

    step("a new control node takes the place of the only one, and has its flags, its policy and its keys");
    let node = &mut manifest.static_pool(0)["nodes"][0];
    *node = json!({"endpoint": rack.hosts[2].address(), "username": "admin", "secretRef": node["secretRef"]});
    apply_and_follow(keelson, &manifest).await?;
    contains(&rack.hosts[2].exec("pgrep -ax kube-apiserver").await?, &["--oidc-client-id=ours"])?;
    let cluster = keelson.cluster().await?;
    let read = ["get", "secret/old", "-o=go-template={{.data.word | base64decode}}"];
    same("the old Secret", cluster.run(&read).await?, "precious")?;
    let kinds = r#"grep -o '"resource":"[a-z]*"' /var/log/kubernetes/audit/audit.log | sort -u"#;
    same("what the audit log has", rack.hosts[2].exec(kinds).await?, r#""resource":"secrets""#)?;
    let [one, other] = eventually("the nodes are ready", async || cluster.ready_nodes().await).await?;
    cluster.check_traffic(&one, &other).await
}
