//! What happens to machines, and what the cluster must survive.

use anyhow::Result;
use serde_json::json;

use super::{
    building::{DATA_FILE, await_traffic},
    rig::Rig,
};
use crate::{
    checks::{contains, eventually, same, step},
    cluster::{Cluster, pod_spec},
    installation::Installation,
    progress::follow,
};

const ROUTING: &str = "ip -4 rule; ip -4 route show table all | grep -v veth | sort";

pub async fn restart_networkd(cluster: &Cluster, rig: &Rig) -> Result<()> {
    step("a restart of systemd-networkd leaves the routes, and a rule that it did not make");
    rig.on_both("ip rule add fwmark 0x7777 lookup 77").await?;
    let before = rig.on_both(ROUTING).await?;
    rig.on_both("systemctl restart systemd-networkd; /usr/lib/systemd/systemd-networkd-wait-online --any").await?;
    same("the routing", rig.on_both(ROUTING).await?, before)?;
    let [control, worker] = cluster.ready_nodes().await?;
    cluster.check_traffic(&control, &worker).await
}

pub async fn reboot(keelson: &Installation, cluster: &Cluster, rig: &Rig) -> Result<()> {
    step("both reboot, and a pod is given time to end");
    let script = "trap 'sleep 3; echo ended >/host/farewell; exit' TERM; while true; do sleep 5 & wait; done";
    let mut spec = pod_spec(script);
    spec["nodeName"] = json!("rack-01");
    spec["terminationGracePeriodSeconds"] = json!(20);
    spec["volumes"] = json!([{"name": "host", "hostPath": {"path": "/srv"}}]);
    spec["containers"][0]["volumeMounts"] = json!([{"name": "host", "mountPath": "/host"}]);
    cluster.apply(&[json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "polite"}, "spec": spec})]).await?;
    cluster.run(&["wait", "--for=condition=Ready", "pod/polite", "--timeout=3m"]).await?;
    for inhibitors in rig.on_both("systemd-inhibit --list --no-pager").await? {
        contains(&inhibitors, &["kubelet"])?;
    }

    tokio::try_join!(rig.control.reboot(), rig.worker.reboot())?;
    same("the pod's last words", rig.worker.exec("cat /srv/farewell").await?, "ended")?;
    check_recovery(keelson, cluster, rig).await?;
    cluster.run(&["delete", "pod/polite", "--ignore-not-found"]).await.map(drop)
}

pub async fn cut_power(keelson: &Installation, cluster: &Cluster, rig: &Rig) -> Result<()> {
    step("both lose their power, just after a write");
    cluster.run(&["create", "configmap", "last", "--from-literal=word=kept"]).await?;
    tokio::try_join!(rig.control.cut_power(), rig.worker.cut_power())?;
    tokio::try_join!(rig.control.power_on(), rig.worker.power_on())?;
    check_recovery(keelson, cluster, rig).await?;
    same("the last write", cluster.run(&["get", "configmap/last", "-o=jsonpath={.data.word}"]).await?, "kept")
}

async fn check_recovery(keelson: &Installation, cluster: &Cluster, rig: &Rig) -> Result<()> {
    let boots = [rig.control.boot_id().await?, rig.worker.boot_id().await?];
    let [control, worker] = eventually("both nodes are ready in their new boot", async || {
        let nodes = cluster.ready_nodes().await?;
        let reported = nodes.each_ref().map(|node| &node.0["status"]["nodeInfo"]["bootID"]);
        same("the boots", reported, boots.each_ref()).map(|()| nodes.clone())
    })
    .await?;
    follow(keelson, |cluster| cluster["state"] == "DONE").await?;
    await_traffic(cluster, &control, &worker).await?;
    same("the data disk's file", rig.worker.exec(&format!("cat {DATA_FILE}")).await?, "precious")?;
    contains(&rig.control.exec("ufw status verbose").await?, &["Status: active", "deny (incoming)"])?;
    same("the failed units", rig.on_both("systemctl --failed --no-legend --plain").await?, [""; 2])
}
