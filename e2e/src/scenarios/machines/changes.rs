//! Edits of the manifest: an upgrade, and a host that leaves and comes back.

use anyhow::Result;
use keelson_versions::ETCD_TAG_BEFORE_3_6;
use serde_json::json;

use super::{
    building::{DATA_FILE, await_traffic},
    internet,
    rig::Rig,
};
use crate::{
    air_gap::AirGap,
    checks::{contains, eventually, same, step},
    cluster::Cluster,
    hosts::REMAINS,
    installation::Installation,
    manifest::Manifest,
    progress::apply_and_follow,
    scenarios::upgrade::{NEWER, check_system_pods, version},
};

const ETCD_POD: &str = "/etc/kubernetes/manifests/etcd.yaml";
const RELEASED_ETCD: &str = "3.5.21-0";

/// Gives the cluster the etcd with which the last release built 1.33.
async fn age_etcd(cluster: &Cluster, rig: &Rig) -> Result<()> {
    rig.depot.offer_image("etcd", &format!("registry.k8s.io/etcd:{RELEASED_ETCD}")).await?;
    let configuration = cluster.run(&["get", "--namespace=kube-system", "configmap/kubeadm-config", "-o=json"]).await?;
    let aged = configuration.replace(ETCD_TAG_BEFORE_3_6, RELEASED_ETCD);
    cluster.kubectl(&["replace", "-f", "-"]).input(aged).text().await?;
    let edit = format!("s/etcd:{ETCD_TAG_BEFORE_3_6}/etcd:{RELEASED_ETCD}/");
    rig.control.exec(&format!("sed '{edit}' {ETCD_POD} >/root/etcd.yaml; mv /root/etcd.yaml {ETCD_POD}")).await?;
    eventually("etcd runs under its older tag", async || {
        let image = "-o=jsonpath={.spec.containers[0].image} {.status.containerStatuses[0].ready}";
        let pod = cluster.run(&["get", "--namespace=kube-system", "pod/etcd-control-01", image]).await?;
        contains(&pod, &[&format!("{RELEASED_ETCD} true")])
    })
    .await
}

pub async fn upgrade(keelson: &Installation, cluster: &Cluster, rig: &Rig, manifest: &mut Manifest) -> Result<()> {
    step("the cluster goes from 1.33 to 1.34, and its etcd by the path that the guide allows");
    age_etcd(cluster, rig).await?;
    manifest.cluster()["version"] = json!(NEWER);
    if !internet::is_wanted() {
        rig.depot.take_from_stock(NEWER).await?;
        AirGap::restock(keelson, &rig.depot, manifest).await?;
    }
    apply_and_follow(keelson, manifest).await?;
    let nodes = cluster.ready_nodes::<2>().await?;
    same("the versions", nodes.each_ref().map(version), [NEWER; 2])?;
    check_system_pods(cluster).await?;
    contains(
        &rig.control.exec(&format!("cat {ETCD_POD}")).await?,
        &["/etcd:3.6.", "--initial-cluster-state=existing"],
    )?;
    let earlier = "grep --no-filename -oP '/etcd:\\K.*' /etc/kubernetes/tmp/kubeadm-backup-manifests-*/etcd.yaml";
    same("etcd's earlier tags", rig.control.exec(earlier).await?, format!("{RELEASED_ETCD}\n{ETCD_TAG_BEFORE_3_6}"))?;
    await_traffic(cluster, &nodes[0], &nodes[1]).await
}

pub async fn leave_and_join_again(
    keelson: &Installation,
    cluster: &Cluster,
    rig: &Rig,
    manifest: &Manifest,
) -> Result<()> {
    step("the worker leaves clean, and keeps its data disk");
    let mut without = manifest.clone();
    without.cluster()["pools"]["compute"] = json!([]);
    without.0["spec"]["nodePools"]["static"] = json!([without.static_pool(0)]);
    apply_and_follow(keelson, &without).await?;
    cluster.ready_nodes::<1>().await?;
    same("what is left on the host", rig.worker.exec(REMAINS).await?, "")?;
    same("the data disk's file", rig.worker.exec(&format!("cat {DATA_FILE}")).await?, "precious")?;

    step("it joins again");
    apply_and_follow(keelson, manifest).await?;
    let [control, worker] = cluster.ready_nodes().await?;
    cluster.check_traffic(&worker, &control).await
}
