//! The HTTP proxy, which is the only way to the depot.

use anyhow::{Context, Result, ensure};
use keelson_testbed::Node as Host;
use serde_json::json;

use super::rig::{PROXY_PORT, Rig};
use crate::{
    air_gap::{AirGap, SHORT_IMAGE},
    checks::{contains, eventually, same, step},
    cluster::Cluster,
    installation::Installation,
    manifest::Manifest,
};

const NEXT_PORT: u16 = PROXY_PORT + 1;
const EXCEPTION: &str = "intranet.test";
const FILES: [&str; 2] = ["/etc/environment", "/etc/apt/apt.conf.d/proxy.conf"];

pub async fn check_downloads(rig: &Rig, gap: &AirGap<'_>) -> Result<()> {
    step("the bare host got packages, binaries and images through the proxy");
    let direct = format!("curl --noproxy '*' --max-time 3 {}", rig.depot.mirror());
    ensure!(rig.west.exec(&direct).await.is_err(), "the depot can be reached without the proxy");
    let kubelet = gap.of_kind("binary").find(|binary| binary.name == "kubelet").context("no kubelet is listed")?;
    contains(&rig.proxy.requests(PROXY_PORT).await?, &["/haproxy_", &kubelet.source, "/kube-proxy/blobs/"])
}

pub async fn roll_out_a_change(
    keelson: &Installation,
    cluster: &Cluster,
    rig: &Rig,
    manifest: &mut Manifest,
) -> Result<()> {
    step("another proxy is rolled out, one control node at a time");
    let (old, new) = (format!(":{PROXY_PORT}"), rig.proxy.listen(NEXT_PORT).await?);
    manifest.cluster()["installationProxy"] = json!({"mode": "on", "endpoint": new, "noProxy": EXCEPTION});
    keelson.apply(&manifest.0).await?;
    // One wait for each, since kubeadm takes minutes to replace a node's pods.
    for host in &rig.control {
        let programs = ["kube-apiserver", "kube-controller", "kube-scheduler"];
        eventually("its pods have the proxy", async || check_environment(host, &programs, &new).await).await?;
    }
    keelson.wait_until_ready().await?;
    for host in rig.hosts() {
        for file in FILES {
            let text = host.exec(&format!("cat {file}")).await?;
            ensure!(text.contains(&new) && !text.contains(&old), "{file} holds:\n{text}");
        }
        check_environment(host, &["containerd", "kubelet"], &new).await?;
    }
    let mut turns = [turn(&rig.control[0]).await?, turn(&rig.control[1]).await?];
    turns.sort_unstable();
    ensure!(turns[0].1 <= turns[1].0, "the control nodes' turns overlap: {turns:?}");

    let place = json!({"spec": {"nodeName": "west-01"}}).to_string();
    cluster
        .run(&["run", "pull", "--image", SHORT_IMAGE, "--restart=Never", "--overrides", &place, "--", "true"])
        .await?;
    cluster.run(&["wait", "--for=jsonpath={.status.phase}=Succeeded", "pod/pull", "--timeout=3m"]).await?;
    let pulled = async |port| rig.proxy.requests(port).await.map(|requests| requests.contains("/tools/busybox/"));
    same("the proxies that saw the pull", [pulled(PROXY_PORT).await?, pulled(NEXT_PORT).await?], [false, true])
}

/// Of the running processes. The kernel keeps 15 characters of a name.
async fn check_environment(host: &Host, programs: &[&str], proxy: &str) -> Result<()> {
    for program in programs {
        let environment = host.exec(&format!("tr '\\0' '\\n' </proc/$(pgrep -nx {program})/environ")).await?;
        contains(&environment, &[&format!("HTTPS_PROXY={proxy}"), EXCEPTION]).context(format!("in {program}"))?;
    }
    Ok(())
}

/// From the change of the variables that a control node's units read to the start of its new API server, in seconds of the one kernel's clock.
async fn turn(host: &Host) -> Result<(u64, u64)> {
    let began = host.exec("stat --format %Y /etc/keelson/proxy.env").await?;
    let ended = host.exec(r#"date --date "$(ps -o lstart= "$(pgrep -nx kube-apiserver)")" +%s"#).await?;
    Ok((began.parse()?, ended.parse()?))
}
