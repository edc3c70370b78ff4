//! Keelson lets go of a cluster, which serves on, and which plain kubeadm, ssh and tofu then look after.

use std::{fs, os::unix::fs::PermissionsExt, path::Path};

use anyhow::{Context, Result, ensure};
use keelson_local_stack::{Cache, Process, docker, images};
use keelson_manifest::Protocol::Tcp;
use serde_json::json;

use super::{
    services::tenant::{Port, Tenant, are_answered, service},
    upgrade::{NEWER, OLDER, version},
};
use crate::{
    checks::{TIMEOUT, contains, eventually, hold_on_failure, same, step},
    cluster::{Cluster, Node},
    installation::{Installation, answer, on_node},
    manifest::Manifest,
    progress::wait_with,
};

const WEB: [Port; 1] = [(Tcp, 80)];
const GUARD_FILES: &str =
    "grep -ls -e Keelson -e Unattended /usr/sbin/policy-rc.d /etc/apt/apt.conf.d/zz-keelson | wc -l || true";
const CONTAINERS: &str = "-o=jsonpath={.items[*].status.containerStatuses[*].containerID}";

pub async fn run(keelson: &Installation) -> Result<()> {
    let (manifest, secret) = Manifest::example()?;
    let mut manifest = manifest.with_workers(1).with_image(&images::upgradable_node(&Cache::of_user()?).await?);
    manifest.add_pool("edge");
    (manifest.cluster()["version"], manifest.cluster()["maintenance"]) = (json!(OLDER), json!({"patching": true}));
    let services = json!({"ports": [{"protocol": "tcp", "port": 80}]});
    let front = json!({"name": "front", "roles": [], "targetedK8s": "local", "pools": ["edge"], "services": services});
    manifest.0["spec"]["loadBalancers"] = json!({"roles": [], "clusters": [front]});
    keelson.up(Some(&format!("{secret}\n---\n{}", manifest.0))).await?;
    hold_on_failure(play(keelson, manifest).await).await
}

async fn play(keelson: &Installation, manifest: Manifest) -> Result<()> {
    let tenant = Tenant(keelson.cluster().await?);
    let addresses = start_workloads(keelson, &tenant).await?;
    let running =
        async || anyhow::Ok((keelson.machine_ids().await?, tenant.0.run(&["get", "pods", CONTAINERS]).await?));
    let before = running().await?;
    make_slips(keelson).await?;
    release(keelson, &tenant).await?;
    forget(keelson, manifest).await?;
    keelson.refuses(&["down"], "belong to no cluster that Keelson runs").await?;
    same("the machines and the workload's containers", running().await?, before)?;
    are_answered(&addresses, &WEB, "hello").await?;

    let folder = keelson.folder.path().join("moved");
    fs::rename(keelson.folder.path().join("saved"), &folder)?;
    let cluster = Cluster { kubectl: keelson.stack.kubectl(), kubeconfig: folder.join("kubeconfig") };
    cluster.run(&["get", "configmap/greeting"]).await.context("the Bundle's object is gone")?;
    upgrade_by_hand(&cluster, &folder).await?;
    are_answered(&addresses, &WEB, "hello").await?;
    cluster.run(&["delete", "service/web", "--wait=false"]).await?;
    cluster.run(&["get", "service/web"]).await.context("its NodePort is free while its port is open")?;
    cluster.run(&["patch", "service/web", "--type=merge", r#"--patch={"metadata":{"finalizers":null}}"#]).await?;
    same("the Service", cluster.run(&["get", "service/web", "--ignore-not-found"]).await?, "")?;
    destroy_by_hand(keelson, &folder).await
}

/// Returns the addresses of the Service.
async fn start_workloads(keelson: &Installation, tenant: &Tenant) -> Result<Vec<String>> {
    let objects = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "greeting"}}).to_string();
    let mut bundle = json!({"apiVersion": "keelson.io/v1alpha1", "kind": "Bundle", "metadata": {"name": "greeting"}});
    bundle["spec"] = json!({"source": {"inline": objects}, "clusterSelector": {}, "namespace": "default"});
    keelson.apply(&bundle).await?;
    let [_, worker] = tenant.0.ready_nodes().await?;
    tenant.start("echo", &[worker.name()]).await?;
    tenant.expose(service("web", "echo", &WEB, json!({}))).await?;
    keelson.kubectl(&["wait", "--for=condition=Ready", "bundle/greeting", "--timeout=3m"]).text().await?;
    keelson.wait_until_ready().await?;
    tenant.addresses("web").await
}

async fn make_slips(keelson: &Installation) -> Result<()> {
    step("with no word, a folder that exists or one that cannot be made, nothing changes");
    keelson.refuses(&["release", "local", "--out", "saved"], "nothing was changed; add --yes").await?;
    keelson.refuses(&["release", "local", "--out", ".keelson", "--yes"], "exists; name a new folder").await?;
    keelson.refuses(&["release", "local", "--out", "no/such", "--yes"], "cannot create").await?;
    let annotations = keelson.get(&["inputmanifest/local"]).await?["metadata"]["annotations"].to_string();
    ensure!(!annotations.contains("release.keelson.io"), "the release was asked for");
    let names = fs::read_dir(keelson.folder.path())?.flatten().map(|entry| entry.file_name());
    same("the drafts left", names.filter(|name| name.to_string_lossy().starts_with(".tmp")).count(), 0)
}

async fn release(keelson: &Installation, tenant: &Tenant) -> Result<()> {
    step("a release that is cut off while the ansibler is away is finished by running it again");
    let holds = async || {
        let mut holds = vec![tenant.0.run(&["get", "service/web", "-o=jsonpath={.metadata.finalizers[*]}"]).await?];
        for container in keelson.node_containers().await? {
            holds.push(on_node(&container, GUARD_FILES).await?);
        }
        anyhow::Ok(holds)
    };
    same(
        "the finalizer, and the files that hold updates",
        holds().await?,
        ["keelson.io/load-balancer", "2", "2", "2"],
    )?;
    let (ansibler, command) =
        (keelson.stack.container("ansibler").await?, ["release", "local", "--out=saved", "--yes"]);
    docker::command(["stop", &ansibler]).text().await?;
    tokio::select! {
        outcome = keelson.keelson(&command).text() => anyhow::bail!("it has ended with no ansibler: {outcome:?}"),
        outcome = wait_with(keelson, &["is being released"]) => outcome?,
    };
    docker::command(["start", &ansibler]).text().await?;
    contains(&keelson.keelson(&command).text().await?, &["Released local-", "destroys nothing"])?;
    same(
        "the finalizer, and the files that hold updates",
        holds().await?,
        ["keelson.io/load-balancer", "0", "0", "0"],
    )?;

    let saved = keelson.folder.path().join("saved");
    same("the folder's mode", fs::metadata(&saved)?.permissions().mode() & 0o777, 0o700)?;
    let on_control = on_node(&keelson.container_of("control").await?, "cat /etc/kubernetes/pki/ca.key").await?;
    ensure!(fs::read_to_string(saved.join("pki/ca.key"))?.trim() == on_control, "the authority's key is another");
    contains(&fs::read_to_string(saved.join("encryption.json"))?, &["secretbox"])
}

async fn forget(keelson: &Installation, manifest: Manifest) -> Result<()> {
    step("edits and requests do nothing, also once the annotations are gone");
    wait_with(keelson, &["Keelson does nothing for it"]).await?;
    let remove = r#"--patch={"metadata": {"annotations": null}}"#;
    keelson.kubectl(&["patch", "inputmanifest/local", "--type=merge", remove]).text().await?;
    let bigger = manifest.with_workers(3);
    let plan = answer(keelson.keelson(&["plan", "-f", "-"]).input(bigger.0.to_string())).await?.text;
    contains(&plan, &["held", "the cluster is released"])?;
    keelson.apply_and_wait(&bigger).await?;
    keelson.refuses(&["etcd", "snapshot", "local"], "is released").await?;
    contains(&keelson.events().await?, &["Normal ReleasingCluster", "Normal ClusterReleased"])?;

    step("deleting the Bundle, dropping the cluster and deleting the manifest destroy nothing");
    let dry_run = answer(keelson.kubectl(&["delete", "inputmanifest/local", "--dry-run=server"])).await?.text;
    ensure!(!dry_run.contains("destroys"), "{dry_run}");
    keelson.kubectl(&["delete", "bundle/greeting", "--timeout=1m"]).text().await?;
    let mut empty = bigger;
    empty.0["spec"] = json!({"kubernetes": {"clusters": []}});
    keelson.apply_and_wait(&empty).await?;
    keelson.kubectl(&["delete", "inputmanifest/local", "--timeout=1m"]).text().await?;
    same("the records", keelson.records().await?.len(), 0)?;
    same("the state objects", keelson.state_objects().await?.len(), 0)
}

/// With the commands of the manual.
async fn upgrade_by_hand(cluster: &Cluster, folder: &Path) -> Result<()> {
    step("over the saved SSH configuration, plain kubeadm upgrades the cluster");
    let page = include_str!("../../../docs/leaving.md");
    let mut blocks = page.split("```sh\n").filter_map(|block| block.split_once("```")).map(|(block, _)| block);
    let script = blocks.find(|block| block.contains("upgrade $upgrade")).context("the page has no upgrade")?;
    let [control, worker] = cluster.ready_nodes().await?;
    let ssh = |node: &Node, script: String| {
        let ssh = Process::new("ssh").current_dir(folder).args(["-F", "ssh/ssh_config", node.name(), "bash -e"]);
        ssh.input(script).deadline(TIMEOUT * 2).text()
    };
    // The nodes have no registry.
    let load =
        format!("find /opt/keelson/kubernetes/{NEWER}/images -name '*.tar' | xargs -n 1 ctr -n k8s.io images import");
    tokio::try_join!(ssh(&control, load.clone()), ssh(&worker, load))?;
    let is_on_node = |line: &&str| !line.starts_with("version=") && !line.starts_with("upgrade=");
    let script = Vec::from_iter(script.lines().filter(is_on_node)).join("\n");
    // The container's kernel configuration cannot be read.
    let flags = "--ignore-preflight-errors=SystemVerification";
    for (node, upgrade) in [(&control, format!("apply {NEWER} --yes {flags}")), (&worker, format!("node {flags}"))] {
        ssh(node, format!("version={NEWER} upgrade='{upgrade}'\n{script}")).await?;
        // An API server that has just started refuses what its roles allow.
        eventually("the node and the API are ready", async || {
            let nodes = cluster.ready_nodes::<2>().await?;
            let is_upgraded = nodes.iter().any(|now| now.name() == node.name() && version(now) == NEWER);
            same("the node has the new version", is_upgraded, true)?;
            cluster.run(&["get", "--raw=/readyz"]).await
        })
        .await?;
    }
    contains(&cluster.run(&["version"]).await?, &[&format!("Server Version: {NEWER}")])?;
    cluster.check_traffic(&control, &worker).await
}

async fn destroy_by_hand(keelson: &Installation, folder: &Path) -> Result<()> {
    step("plain tofu finds nothing to change, and destroys the machines only without the guard");
    let (tofu, network) = (keelson_testbed::tofu().await?, keelson.stack.nodes_network());
    for root in fs::read_dir(folder.join("tofu"))? {
        let root = root?.path();
        let run = |arguments: &[&str]| tofu.command(&root, arguments).env("TF_VAR_network", &network).deadline(TIMEOUT);
        run(&["init", &format!("-plugin-dir={}", tofu.mirror.display())]).text().await?;
        let plan = answer(run(&["plan", "-no-color", "-detailed-exitcode"])).await?;
        same(&format!("the exit code of\n{}", plan.text), plan.code, Some(0))?;
        let destroy = ["destroy", "-no-color", "-auto-approve"];
        contains(&answer(run(&destroy)).await?.text, &["prevent_destroy"])?;
        fs::remove_file(root.join("keep_override.tf.json"))?;
        run(&destroy).text().await?;
    }
    same("the containers", keelson.node_containers().await?.len(), 0)
}
