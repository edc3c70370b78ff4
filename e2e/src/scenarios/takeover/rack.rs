//! Hosts of which a script makes a kubeadm cluster with one worker, and spare ones.

use anyhow::{Context, Result};
use futures::future::try_join_all;
use keelson_local_stack::{Cache, docker, images};
use keelson_testbed::Node as Host;
use keelson_versions::{LOCAL_COREDNS, LOCAL_ETCD};
use serde_json::json;

use crate::{
    checks::{TIMEOUT, eventually},
    cluster::Cluster,
    hosts::Key,
    installation::Installation,
    scenarios::upgrade::OLDER,
};

pub const NAMES: [&str; 4] = ["alpha.example.test", "beta", "gamma", "delta"];
/// The file of the private key, in the installation's folder.
pub const SSH_KEY: &str = "id-rack";
pub const FILES: &str = "find /etc /opt /usr/local /usr/lib/systemd /root/.ssh -printf '%p %y %m %u %l\\n' | sort
    ls -d /var/lib/keelson* 2>/dev/null || true
    find /etc /root/.ssh /var/lib/kubelet/{config.yaml,kubeadm-flags.env} -type f -print0 | sort -z | xargs -0 sha256sum";

pub struct Rack {
    /// The control nodes and the worker, named as in `NAMES`, and then the spares.
    pub hosts: Vec<Host>,
    /// With the kubeconfig that `kubeadm init` wrote.
    pub cluster: Cluster,
    /// Where the nodes reach the API.
    pub endpoint: String,
}

impl Rack {
    /// The first spare also runs the load balancer, and the second is among its backends.
    pub async fn with_three_control_nodes(keelson: &Installation) -> Result<Self> {
        let mut rack = Self::install(keelson, 3, 2).await?;
        rack.endpoint = format!("{}:8443", rack.hosts[4].address());
        let backends = [0, 1, 2, 5].map(|index| rack.hosts[index].address().to_string()).join(" ");
        rack.run(4, "start_load_balancer", &format!("BACKENDS={backends}")).await?;
        rack.init("").await?;
        tokio::try_join!(rack.run(3, "join", ""), async {
            rack.run(1, "join_control_plane", "").await?;
            rack.run(2, "join_control_plane", "").await
        })?;
        rack.await_ready::<4>().await?;
        spread_dns(&rack.cluster).await?;
        rack.await_ready::<4>().await?;
        Ok(rack)
    }

    /// It has no `controlPlaneEndpoint`, and one spare. `flags` are the API server's.
    pub async fn with_one_control_node(keelson: &Installation, flags: &[(&str, &str)]) -> Result<Self> {
        let rack = Self::install(keelson, 1, 1).await?;
        let items = flags.iter().map(|(name, value)| format!("    - {}\n", json!({"name": name, "value": value})));
        rack.init(&format!("MORE_FLAGS={}", String::from_iter(items))).await?;
        rack.run(1, "join", "").await?;
        rack.await_ready::<2>().await?;
        Ok(rack)
    }

    async fn install(keelson: &Installation, controls: usize, spares: usize) -> Result<Self> {
        let (key, network) = (Key::create(keelson, SSH_KEY, &[]).await?, keelson.stack.nodes_network());
        let (image, all) = (images::upgradable_node(&Cache::of_user()?).await?, 0..controls + 1 + spares);
        let hosts = try_join_all(all.clone().map(|_| Host::start_from(&image, &key.public, &network))).await?;
        let cluster =
            Cluster { kubectl: keelson.stack.kubectl(), kubeconfig: keelson.folder.path().join("admin.conf") };
        let rack = Self { endpoint: format!("{}:6443", hosts[0].address()), hosts, cluster };
        let mut peers = Vec::new();
        for (index, host) in rack.hosts.iter().enumerate() {
            peers.push(format!("{} {} {}", index + 1, host.address(), rack.run(index, "make_key", "").await?));
        }
        let peers = format!("PEERS={}", peers.join("\n"));
        try_join_all(all.map(|index| rack.run(index, "start_pod_network", &peers))).await?;
        try_join_all((0..=controls).map(|index| rack.run(index, "install_packages", ""))).await?;
        try_join_all((0..controls).map(|index| rack.run(index, "prepare_control_plane", ""))).await?;
        Ok(rack)
    }

    async fn init(&self, variable: &str) -> Result<()> {
        self.run(0, "init", variable).await?;
        Ok(std::fs::write(&self.cluster.kubeconfig, self.hosts[0].exec("cat /etc/kubernetes/admin.conf").await?)?)
    }

    /// `variable` is the one that the step needs beyond the usual ones, or empty.
    async fn run(&self, index: usize, step: &str, variable: &str) -> Result<String> {
        let host = &self.hosts[index];
        let usual = [
            format!("NAME={}", NAMES.get(index).unwrap_or(&"")),
            format!("NUMBER={}", index + 1),
            format!("ADDRESS={}", host.address()),
            format!("ENDPOINT={}", self.endpoint),
            variable.to_owned(),
        ];
        by_hand(host.container(), "", step, &usual).await
    }

    pub async fn await_ready<const NODES: usize>(&self) -> Result<()> {
        await_ready::<NODES>(&self.cluster).await
    }

    /// A line for each file of the cluster's hosts, with its kind and mode, and one with its checksum.
    pub async fn files(&self) -> Result<Vec<String>> {
        let mut lines = Vec::new();
        for (host, name) in self.hosts.iter().zip(NAMES) {
            lines.extend(host.exec(FILES).await?.lines().map(|line| format!("{name}: {line}")));
        }
        Ok(lines)
    }
}

/// Runs a step of `by_hand.sh`, or of the script `more`, whose functions take the place of those of the same name.
pub async fn by_hand(container: &str, more: &str, step: &str, variables: &[String]) -> Result<String> {
    let versions = [format!("VERSION={OLDER}"), format!("ETCD={LOCAL_ETCD}"), format!("COREDNS={LOCAL_COREDNS}")];
    let variables = versions.iter().chain(variables).filter(|text| !text.is_empty());
    let script = format!("{}\n{more}\n{step}", include_str!("by_hand.sh"));
    let command = docker::command(["exec"]).args(variables.map(|variable| format!("--env={variable}")));
    command
        .args([container, "bash", "-c", &script])
        .deadline(TIMEOUT)
        .text()
        .await
        .with_context(|| format!("{step} on {container}"))
}

/// The nodes, and all of Kubernetes' own pods.
pub async fn await_ready<const NODES: usize>(cluster: &Cluster) -> Result<()> {
    let ready = eventually("the cluster is ready", async || {
        cluster.ready_nodes::<NODES>().await?;
        cluster.run(&["wait", "--for=condition=Ready", "pods", "--all", "-n=kube-system", "--timeout=10s"]).await
    });
    ready.await.map(drop)
}

/// Both pods start on the first node, and each leaves its Service for a moment when its kubelet restarts.
pub async fn spread_dns(cluster: &Cluster) -> Result<()> {
    let dns = cluster.run(&["get", "pods", "-n=kube-system", "--selector=k8s-app=kube-dns", "-o=name"]).await?;
    cluster.run(&["delete", "-n=kube-system", dns.lines().next().context("there is no CoreDNS")?]).await.map(drop)
}
