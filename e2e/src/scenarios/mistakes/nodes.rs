//! Slips in a running cluster: deleted Nodes, a finalizer, pods that resist a drain, a refused login and a full etcd.

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::{
    checks::{contains, eventually, same, step},
    cluster::{Cluster, Node, pod_spec},
    installation::{Installation, on_node},
    manifest::Manifest,
    progress::{apply_and_follow, follow, wait_with},
};

const ETCDCTL: &str = "cd /etc/kubernetes/pki/etcd; etcdctl --cacert ca.crt --cert server.crt --key server.key";
const FINALIZER: &str = r#"{"metadata": {"finalizers": ["example.com/keep"]}}"#;

pub async fn run(keelson: &Installation) -> Result<()> {
    std::fs::write(keelson.folder.path().join(".env"), "MANAGER_TIME_FOR_NODE_DELETION=1\n")?;
    let (manifest, secret) = Manifest::example()?;
    let mut manifest = manifest.with_image(&keelson_testbed::node_image().await?).with_workers(1);
    manifest.add_pool("edge");
    let role = json!({"name": "web", "protocol": "tcp", "port": 80, "targetPort": 30080, "targetPools": ["control"]});
    let front = json!({"name": "front", "roles": ["web"], "targetedK8s": "local", "pools": ["edge"]});
    manifest.0["spec"]["loadBalancers"] = json!({"roles": [role], "clusters": [front]});
    keelson.up(Some(&format!("{secret}\n---\n{}", manifest.0))).await?;
    let cluster = keelson.cluster().await?;
    let [control, worker] = cluster.ready_nodes().await?;

    come_to_rest(keelson).await?;
    refuse_login_and_delete_nodes(keelson, &cluster, &control, &worker).await?;
    fill_etcd(keelson, &control).await?;
    resist_removal(keelson, &cluster, manifest, &worker).await
}

/// So that what follows must be found by checks that are no stored tasks.
async fn come_to_rest(keelson: &Installation) -> Result<()> {
    step("at rest, the nodes and the load balancer are checked with no stored task");
    let counters = async || {
        let page = keelson.metrics("manager").await?;
        let value = |name: &str| page.lines().find_map(|line| line.strip_prefix(name)?.trim().parse::<u64>().ok());
        value("keelson_health_checks_total").zip(value("claudie_tasks_scheduled")).context("a counter is missing")
    };
    eventually("two rounds of checks make no task", async || {
        let (checks, tasks) = counters().await?;
        tokio::time::sleep(std::time::Duration::from_secs(32)).await;
        let (later_checks, later_tasks) = counters().await?;
        ensure!(later_checks >= checks + 4, "only {} checks were made", later_checks - checks);
        same("the tasks", later_tasks, tasks)
    })
    .await
}

/// Together, since each must be shown to outlast the time that repair allows.
async fn refuse_login_and_delete_nodes(
    keelson: &Installation,
    cluster: &Cluster,
    control: &Node,
    worker: &Node,
) -> Result<()> {
    step("a load balancer that refuses Keelson's login stays in service");
    let (machines, edge) = (keelson.machine_ids().await?, keelson.container_of("-edge-").await?);
    on_node(&edge, "mv /root/.ssh /root/.ssh-away").await?;
    wait_with(keelson, &["edge", "is not known", "refused the key"]).await?;
    let refused_at = tokio::time::Instant::now();

    step("deleted Nodes are registered and labelled again");
    cluster.run(&["delete", "node", control.name(), worker.name()]).await?;
    eventually("the Nodes are as they were", async || {
        for (old, new) in [control, worker].into_iter().zip(cluster.ready_nodes::<2>().await?) {
            ensure!(new.0["metadata"]["uid"] != old.0["metadata"]["uid"], "{} was not deleted", old.name());
            same("its labels", &new.0["metadata"]["labels"], &old.0["metadata"]["labels"])?;
            same("its taints", new.taints(), old.taints())?;
        }
        Ok(())
    })
    .await?;

    tokio::time::sleep_until(refused_at + std::time::Duration::from_secs(90)).await;
    let addresses = keelson.status().await?["clusters"]["local"]["loadBalancers"]["front"]["addresses"].take();
    same("the load balancer's healthy addresses", addresses.as_array().map(Vec::len), Some(1))?;
    on_node(&edge, "mv /root/.ssh-away /root/.ssh").await?;
    follow(keelson, |cluster| cluster["state"] == "DONE").await?;
    same("the machines", keelson.machine_ids().await?, machines)
}

async fn fill_etcd(keelson: &Installation, control: &Node) -> Result<()> {
    step("a cluster whose etcd has a NOSPACE alarm is not ready");
    let container = keelson.container_of(control.name()).await?;
    let raise =
        "cd /etc/kubernetes/pki/etcd; body='{\"action\": \"ACTIVATE\", \"memberID\": 1, \"alarm\": \"NOSPACE\"}'
        printf 'POST /v3/maintenance/alarm HTTP/1.0\\r\\nContent-Length: %s\\r\\n\\r\\n%s' ${#body} \"$body\" |
        timeout 10 openssl s_client -quiet -connect 127.0.0.1:2379 -cert server.crt -key server.key || true";
    on_node(&container, raise).await?;
    contains(&on_node(&container, &format!("{ETCDCTL} alarm list")).await?, &["NOSPACE"])?;
    wait_with(keelson, &["NOSPACE"]).await?;
    same("the state", &keelson.status().await?["state"], "ERROR")?;
    on_node(&container, &format!("{ETCDCTL} alarm disarm")).await?;
    follow(keelson, |cluster| cluster["state"] == "DONE").await
}

async fn resist_removal(keelson: &Installation, cluster: &Cluster, manifest: Manifest, worker: &Node) -> Result<()> {
    step("a drain waits for the claim of the user's own volume, and ends although pods keep coming back");
    cluster.apply(&own_volume()).await?;
    cluster.run(&["wait", "--for=condition=Ready", "pod/notes", "--timeout=3m"]).await?;
    let mut tolerant = pod_spec("exec sleep 9999");
    tolerant["tolerations"] = json!([{"operator": "Exists"}]);
    tolerant["nodeSelector"] = json!({"kubernetes.io/hostname": worker.name()});
    let mut pinned = pod_spec("exec sleep 9999");
    pinned["nodeName"] = json!(worker.name());
    cluster.apply(&[deployment("tolerant", tolerant), deployment("pinned", pinned)]).await?;
    cluster.run(&["wait", "--for=condition=Available", "deployment", "--all", "--timeout=3m"]).await?;
    cluster.run(&["patch", "node", worker.name(), "--type=merge", "-p", FINALIZER]).await?;
    keelson.apply(&manifest.clone().with_workers(0).0).await?;
    wait_with(keelson, &[worker.name(), "only copy of claim default/notes"]).await?;
    cluster.run(&["delete", "pod/notes"]).await?;
    let noted =
        cluster.run(&["get", "pv/notes", r"-o=jsonpath={.metadata.annotations.keelson\.io/mounted-on}"]).await?;
    same("the node that has the folder", noted, worker.name())?;
    cluster.run(&["delete", "pvc/notes"]).await?;
    wait_with(keelson, &[worker.name(), "finalizers", "example.com/keep"]).await?;
    cluster.run(&["delete", "deployment", "--all"]).await?;

    step("a new machine does not inherit the Node that a finalizer holds");
    keelson.apply(&manifest.0).await?;
    follow(keelson, |cluster| cluster["readyNodes"] == 3).await?;
    wait_with(keelson, &[worker.name(), "finalizers"]).await?;
    cluster
        .run(&["patch", "node", worker.name(), "--type=merge", "-p", r#"{"metadata": {"finalizers": null}}"#])
        .await?;
    apply_and_follow(keelson, &manifest).await?;
    let [_, successor] = cluster.ready_nodes().await?;
    ensure!(successor.name() != worker.name(), "the new machine took the name {}", worker.name());
    same("its taints", successor.taints(), worker.taints())
}

/// A folder that names no node, with its claim and a pod.
fn own_volume() -> [Value; 3] {
    let object = |kind, spec| json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": "notes"}, "spec": spec});
    let (modes, size) = (json!(["ReadWriteOnce"]), json!({"storage": "1Gi"}));
    let mut pod = pod_spec("exec sleep 9999");
    pod["volumes"] = json!([{"name": "notes", "persistentVolumeClaim": {"claimName": "notes"}}]);
    [
        object("PersistentVolume", json!({"accessModes": modes, "capacity": size, "hostPath": {"path": "/var/tmp"}})),
        object("PersistentVolumeClaim", json!({"accessModes": modes, "resources": {"requests": size}})),
        object("Pod", pod),
    ]
}

fn deployment(name: &str, pod: Value) -> Value {
    let labels = json!({"app": name});
    let spec = json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}});
    json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name}, "spec": spec})
}
