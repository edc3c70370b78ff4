//! From the inspection to the abort or the commit. A worker is killed at each step.

use std::{collections::BTreeSet, fs};

use anyhow::{Result, ensure};
use futures::future::try_join_all;
use serde_json::json;

use super::{
    rack::{Rack, SSH_KEY},
    workload,
};
use crate::{
    checks::{TIMEOUT, contains, eventually, same, step},
    cluster::Cluster,
    etcd::ETCDCTL,
    installation::{Installation, on_node},
    manifest::Manifest,
    progress::wait_with,
    scenarios::{
        chaos::{Fault, Moment, strike},
        upgrade::OLDER,
    },
};

pub const FILE: &str = "adopted.yaml";
pub const INSPECT: [&str; 6] = ["adopt", "inspect", "--from=admin.conf", "--name=local", "--out", FILE];
pub const START: [&str; 7] = ["adopt", "start", "--from=admin.conf", "--ssh-key", SSH_KEY, "-f", FILE];
pub const STEPS_OF_START: [(&str, &str); 6] = [
    ("enrol", "ansibler"),
    ("prepare", "ansibler"),
    ("connect", "ansibler"),
    ("extend_certificate", "kube-eleven"),
    ("snapshot", "kube-eleven"),
    ("observe", "kuber"),
];
pub const CONTAINERS: &str = "ctr --namespace k8s.io tasks list | awk '$3 == \"RUNNING\" { print $1 }' | sort";

/// Runs the command, and kills the worker of each of these steps once.
pub async fn run_with_kills(
    keelson: &Installation,
    command: &[&str],
    kills: &[(&'static str, &'static str)],
) -> Result<String> {
    let kills = kills.iter().map(|(step, worker)| strike(keelson, Moment::Held(step), Fault::Kill(worker), 0));
    Ok(tokio::try_join!(keelson.keelson(command).deadline(TIMEOUT * 2).text(), try_join_all(kills))?.0)
}

/// The workloads' containers, etcd's cluster id and the authorities.
pub async fn identity_of(cluster: &Cluster, control_node: &str) -> Result<[String; 3]> {
    let containers = cluster.run(&["get", "pods", "-o=jsonpath={.items[*].status.containerStatuses[*].containerID}"]);
    let etcd = format!("{ETCDCTL} member list -w fields | grep ClusterID");
    let authorities = "cd /etc/kubernetes/pki; sha256sum {ca,front-proxy-ca,etcd/ca}.{crt,key} sa.key";
    Ok([containers.await?, on_node(control_node, &etcd).await?, on_node(control_node, authorities).await?])
}

async fn identity(rack: &Rack) -> Result<[String; 3]> {
    identity_of(&rack.cluster, rack.hosts[1].container()).await
}

pub fn same_lines(what: &str, now: &[String], before: &[String]) -> Result<()> {
    let (now, before) = (BTreeSet::from_iter(now), BTreeSet::from_iter(before));
    same(what, Vec::from_iter(now.symmetric_difference(&before).copied()), Vec::<&String>::new())
}

async fn inspect(keelson: &Installation) -> Result<Manifest> {
    let findings = keelson.keelson(&INSPECT).args(["--ssh-key", SSH_KEY]).text().await?;
    contains(&findings, &["the keys that encrypt Secrets", "event-ttl", "Left unmanaged"])?;
    let text = fs::read_to_string(keelson.folder.path().join(FILE))?;
    ensure!(!text.contains("PRIVATE KEY"), "the manifest holds a key");
    Ok(Manifest(serde_saphyr::from_str(&text)?))
}

pub async fn abort_one(keelson: &Installation, rack: &Rack) -> Result<()> {
    step("an inspection, and slips, change nothing");
    let (files, before) = (rack.files().await?, identity(rack).await?);
    keelson.refuses(&[&INSPECT[..], &["--ssh-key=id-rack.pub"]].concat(), "without .pub").await?;
    keelson.refuses(&[&INSPECT[..], &["--ssh-key", SSH_KEY, "--ssh-user=nobody"]].concat(), "SSH fails").await?;
    let mut manifest = inspect(keelson).await?;
    same("the endpoint", &manifest.cluster()["apiEndpoint"], &json!(rack.endpoint))?;
    same("the further names", &manifest.cluster()["apiNames"], &json!(["api.example.test"]))?;
    manifest.cluster()["controlPlane"].take();
    fs::write(keelson.folder.path().join("edited.yaml"), manifest.0.to_string())?;
    keelson.refuses(&[&START[..6], &["edited.yaml"]].concat(), "differ in controlPlane").await?;
    same_lines("the files that differ", &rack.files().await?, &files)?;

    step("the adoption starts, and restarts no container");
    let containers = async || try_join_all(rack.hosts[..4].iter().map(|host| host.exec(CONTAINERS))).await;
    let running = containers().await?;
    contains(&run_with_kills(keelson, &START, &STEPS_OF_START).await?, &["is adopted on trial"])?;
    for host in &rack.hosts[..4] {
        contains(&host.exec("pgrep -ax kubelet").await?, &["/opt/keelson/"])?;
    }
    keelson.keelson(&["plan", "-f", FILE, "--detailed-exitcode"]).text().await?;
    keelson.cluster().await?.ready_nodes::<4>().await?;
    contains(&keelson.keelson(&["etcd", "list", "local"]).text().await?, &[OLDER])?;
    same("the hosts' containers", containers().await?, running.clone())?;

    step("the abort puts every file back");
    keelson.refuses(&["adopt", "abort", "local"], "nothing was changed; add --yes").await?;
    let abort = ["adopt", "abort", "local", "--yes"];
    contains(&run_with_kills(keelson, &abort, &[("give_back", "ansibler")]).await?, &["are as before"])?;
    same_lines("the files that differ", &rack.files().await?, &files)?;
    same("the hosts' containers", containers().await?, running)?;
    same("what must not change", identity(rack).await?, before)?;
    same("the records", keelson.records().await?.len(), 0)?;
    let secrets = keelson.kubectl(&["get", "secrets", "-o=name"]).text().await?;
    ensure!(!secrets.contains("secret/local-"), "the Secrets are {secrets}");
    workload::check(&rack.cluster).await?;

    // To the same version, since the images have only one later minor, which Keelson's own upgrade needs.
    step("plain kubeadm upgrades it");
    let flags = "--ignore-preflight-errors=CreateJob,SystemVerification";
    rack.hosts[0].exec(&format!("kubeadm upgrade apply {OLDER} --yes {flags}")).await?;
    eventually("the worker is upgraded", async || rack.hosts[3].exec(&format!("kubeadm upgrade node {flags}")).await)
        .await?;
    rack.await_ready::<4>().await?;
    Ok(fs::remove_file(keelson.folder.path().join(FILE))?)
}

/// Returns the manifest, which has one more worker than the cluster had.
pub async fn commit_one(keelson: &Installation, rack: &Rack) -> Result<Manifest> {
    step("it is adopted again, and a new worker waits for the commit");
    let (before, mut manifest) = (identity(rack).await?, inspect(keelson).await?);
    run_with_kills(keelson, &START, &[]).await?;
    let secret = manifest.static_pool(1)["nodes"][0]["secretRef"].clone();
    let workers =
        json!([manifest.static_pool(1)["nodes"][0], {"endpoint": rack.hosts[4].address(), "secretRef": secret}]);
    manifest.static_pool(1)["nodes"] = workers;
    keelson.apply(&manifest.0).await?;
    wait_with(keelson, &["an edit waits for the commit"]).await?;

    step("the commit keeps the workloads, etcd and the authorities");
    let kills = [("configure", "kube-eleven"), ("commit_adoption", "kube-eleven")];
    contains(&run_with_kills(keelson, &["adopt", "commit", "local", "--yes"], &kills).await?, &["Keelson now runs"])?;
    keelson.refuses(&["adopt", "abort", "local", "--yes"], "is committed").await?;
    same("what must not change", eventually("the API answers", async || identity(rack).await).await?, before)?;
    Ok(manifest)
}
