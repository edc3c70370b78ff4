//! The first installation, and what it must be like.

use anyhow::Result;
use keelson_ssh::Step;
use keelson_testbed::Machine;

use super::rig::Rig;
use crate::{
    checks::{contains, eventually, same, step},
    cluster::{Cluster, Node},
    installation::Installation,
    manifest::Manifest,
    procedures,
    progress::apply_and_follow,
    scenarios::upgrade::{OLDER, version},
};

pub const DATA_FILE: &str = "/opt/claudie/data/kept";

const MOUNT_DATA_DISK: Step =
    Step::checked("mount the data disk", include_str!("../../../../services/ansibler/scripts/mount_data_disk.sh"));

pub async fn build(keelson: &Installation, rig: &Rig, manifest: &Manifest) -> Result<Cluster> {
    step("the control node gets ufw with the documented ports, and the worker mounts its data disk");
    let firewall = format!(
        "ufw default deny incoming; ufw default deny routed
        ufw allow {},6443/tcp; ufw allow 51820/udp; ufw --force enable",
        rig.ssh_port()
    );
    tokio::try_join!(rig.control.exec(&firewall), mount_data_disk(rig))?;

    step("the cluster is built");
    apply_and_follow(keelson, manifest).await?;
    keelson.cluster().await
}

/// Only a cloud's module can name a data disk, so this runs the ansibler's step by itself.
async fn mount_data_disk(rig: &Rig) -> Result<()> {
    let install =
        "cloud-init status --wait || true; apt-get update; apt-get install --yes --no-install-recommends xfsprogs";
    rig.worker.exec(install).await?;
    procedures::run(&rig.worker_login, MOUNT_DATA_DISK.with_list("DATA_DISK", [Machine::DATA_DISK])).await?;
    rig.worker.exec(&format!("echo precious >{DATA_FILE}; sync {DATA_FILE}")).await.map(drop)
}

pub async fn check_result(cluster: &Cluster, rig: &Rig) -> Result<()> {
    step("both have cgroup v2, the kernel's WireGuard and containerd 2");
    let nodes = cluster.ready_nodes::<2>().await?;
    same("the versions", nodes.each_ref().map(version), [OLDER; 2])?;
    for node in &nodes {
        contains(&node.0["status"]["nodeInfo"]["containerRuntimeVersion"].to_string(), &["containerd://2."])?;
    }
    let look = "stat --file-system --format=%T /sys/fs/cgroup; ip -details link show wg0 | grep -ow wireguard";
    same("their cgroups and mesh", rig.on_both(look).await?, ["cgroup2fs\nwireguard"; 2])?;
    for result in rig.on_both("tr -d ' \n' </run/cloud-init/result.json").await? {
        contains(&result, &[r#""errors":[]"#])?;
    }

    step("kubeadm has founded etcd, which cannot be founded again");
    let flags = "pgrep --list-full --exact etcd | grep -o 'initial-cluster-state=[a-z]*'";
    same("etcd's flag", rig.control.exec(flags).await?, "initial-cluster-state=existing")?;

    step("pods, Services and DNS work in both directions");
    await_traffic(cluster, &nodes[0], &nodes[1]).await?;
    cluster.check_traffic(&nodes[1], &nodes[0]).await
}

/// An emulated API server that has just started lets some requests time out.
pub async fn await_traffic(cluster: &Cluster, client: &Node, server: &Node) -> Result<()> {
    eventually("pods reach each other", async || cluster.check_traffic(client, server).await).await
}
