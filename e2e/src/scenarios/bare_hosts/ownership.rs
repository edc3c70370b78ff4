//! Which machine a node is, and which cluster it belongs to.

use anyhow::{Context, Result};
use serde_json::json;

use super::{
    hooks::{self, COMMANDS},
    rig::{HOST_KEY, Rig},
};
use crate::{
    checks::{contains, eventually, same, step},
    cluster::Cluster,
    hosts::{REMAINS, pool},
    installation::Installation,
    manifest::Manifest,
    progress::wait_with,
};

const CLAIM: &str = "cat /var/lib/keelson/cluster; pgrep -x kubelet";
const CHANGE_HOST_KEY: &str = "rm /etc/ssh/ssh_host_ed25519_key*
    ssh-keygen -q -t ed25519 -N '' -f /etc/ssh/ssh_host_ed25519_key; systemctl restart ssh";
const VOLUME: &str = "/var/lib/kubelet/plugins/volume";

pub async fn refuse_a_second_manifest(keelson: &Installation, rig: &Rig, manifest: &mut Manifest) -> Result<()> {
    step("a second manifest cannot have one of the hosts");
    let before = rig.control.exec(CLAIM).await?;
    let mut second = Manifest::of_static_pools(&[pool("control", &[manifest.static_pool(0)["nodes"][0].clone()])])?;
    second.0["metadata"]["name"] = json!("second");
    second.cluster()["name"] = json!("second");
    keelson.apply(&second.0).await?;
    keelson.kubectl(&["wait", "--for=condition=Accepted=False", "inputmanifest/second", "--timeout=2m"]).text().await?;
    let status = keelson.get(&["inputmanifest/second"]).await?["status"].to_string();
    contains(&status, &[&rig.control.address().to_string(), "belongs to cluster", "local"])?;
    keelson.kubectl(&["delete", "inputmanifest/second", "--timeout=2m"]).text().await?;
    same("the host's cluster and kubelet", rig.control.exec(CLAIM).await?, before)
}

pub async fn stop_at_a_changed_host_key(keelson: &Installation, rig: &Rig, manifest: &mut Manifest) -> Result<()> {
    step("a changed host key stops work on that host, until the manifest names the new one");
    let marked = "ls /srv/edited 2>/dev/null || true";
    rig.older.exec(CHANGE_HOST_KEY).await?;
    tokio::time::sleep(keelson_ssh::REUSED_FOR).await;
    manifest.static_pool(1)["preBootstrapCommands"] = json!([COMMANDS[0], COMMANDS[1], "touch /srv/edited"]);
    keelson.apply(&manifest.0).await?;
    wait_with(keelson, &["rack-01", "host key"]).await?;
    eventually("the other host gets the edit", async || rig.newer.exec("ls /srv/edited").await).await?;
    same("the edit on the changed host", rig.older.exec(marked).await?, "")?;

    manifest.static_pool(1)["nodes"][0]["hostKey"] = json!(rig.older.exec(HOST_KEY).await?);
    keelson.apply_and_wait(manifest).await?;
    same("the edit on the changed host", rig.older.exec(marked).await?, "/srv/edited")
}

pub async fn leave_and_join_again(
    keelson: &Installation,
    cluster: &Cluster,
    rig: &Rig,
    manifest: &mut Manifest,
) -> Result<()> {
    step("a host leaves clean, and a volume that was mounted on it keeps its data");
    let host = &rig.newer;
    host.exec(&format!("mkdir -p /srv/disk {VOLUME}; echo precious >/srv/disk/data; mount --bind /srv/disk {VOLUME}"))
        .await?;
    let mut without = manifest.clone();
    without.static_pool(1)["nodes"].as_array_mut().context("the pool has no nodes")?.pop();
    keelson.apply_and_wait(&without).await?;
    cluster.ready_nodes::<2>().await?;
    same("what is left on the host", host.exec(REMAINS).await?, "")?;
    same("the volume's data", host.exec("cat /srv/disk/data").await?, "precious")?;
    contains(&host.exec("cat /etc/containerd/config.toml").await?, &["io.containerd.foreign.v1"])?;
    hooks::check_runs("rack-02", host, &["beforeJoin", "afterJoin", "beforeRemoval"]).await?;

    step("it joins again");
    keelson.apply_and_wait(manifest).await?;
    let [_, older, newer] = cluster.ready_nodes().await?;
    cluster.check_traffic(&newer, &older).await?;
    hooks::check_runs("rack-02", host, &["beforeJoin", "afterJoin", "beforeRemoval", "beforeJoin", "afterJoin"])
        .await?;
    hooks::check_runs("rack-01", &rig.older, &["beforeJoin", "afterJoin"]).await
}
