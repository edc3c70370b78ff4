//! A cluster of one control node and two workers, from `kubectl apply` until its pods reach each other.

use std::{fs, path::PathBuf, time::Instant};

use anyhow::{Context, Result};
use jiff::Timestamp;
use keelson_local_stack::{NETWORK_LABEL, Process, Tofu, docker};
use keelson_model::timeline::Timeline;
use keelson_versions::{LOCAL_COREDNS, LOCAL_ETCD, LOCAL_KUBERNETES};
use serde_json::json;

use super::{
    ROUNDS,
    figure::{Figure, Series},
};
use crate::{
    checks::{TIMEOUT, same},
    cluster::Cluster,
    installation::Installation,
    manifest::Manifest,
};

struct Creation {
    /// Until the traffic has passed.
    seconds: f64,
    /// Seconds until the manifest was ready.
    ready_after: f64,
    /// The part of `ready_after` in which no task ran.
    idle: f64,
}

pub async fn run(keelson: &Installation) -> Result<Vec<Figure>> {
    start(keelson).await?;
    let script = Script::prepare(keelson).await?;
    let [mut own, mut plain, mut tuned] =
        ["Keelson", "the script", "the tuned script"].map(|name| Series::new(name, "s"));
    // More than the others, since kubeadm's and the kubelet's own pauses differ by seconds from run to run.
    for _ in 0..ROUNDS + 2 {
        own.add_aloud(create(keelson).await?.seconds);
        plain.add_aloud(script.create(false).await?);
        tuned.add_aloud(script.create(true).await?);
    }
    Ok(vec![Figure::ratio(&own, &plain), Figure::at_most_times(&own, 1.0, &tuned)])
}

pub async fn handoff(keelson: &Installation) -> Result<Vec<Figure>> {
    start(keelson).await?;
    let [mut idle, mut until_ready] = ["no worker works", "until ready"].map(|name| Series::new(name, "s"));
    for _ in 0..ROUNDS {
        let creation = create(keelson).await?;
        idle.add_aloud(creation.idle);
        until_ready.add_aloud(creation.ready_after);
    }
    Ok(vec![Figure::at_most_times(&idle, 0.01, &until_ready)])
}

async fn start(keelson: &Installation) -> Result<()> {
    keelson_testbed::node_image().await?;
    keelson.up(None).await?;
    keelson.apply(&Manifest::example()?.1).await
}

async fn create(keelson: &Installation) -> Result<Creation> {
    let (manifest, started) = (Manifest::example()?.0, Timestamp::now());
    let elapsed = || Timestamp::now().duration_since(started).as_secs_f64();
    keelson.apply_and_wait(&manifest).await?;
    let ready_after = elapsed();
    send_traffic(&keelson.cluster().await?).await?;
    let seconds = elapsed();

    let status = ["status", "--timeline=local"];
    eprintln!("{}", keelson.keelson(&status).text().await?);
    let timeline: Timeline = serde_json::from_slice(&keelson.keelson(&status).arg("-o=json").bytes().await?)?;
    same("the tasks that the timeline leaves out", timeline.omitted_tasks, 0)?;
    keelson.kubectl(&["delete", "inputmanifest/local"]).text().await?;
    Ok(Creation { seconds, ready_after, idle: ready_after - timeline.worked().as_secs_f64() })
}

async fn send_traffic(cluster: &Cluster) -> Result<()> {
    let nodes = cluster.ready_nodes::<3>().await?;
    let mut workers = nodes.iter().filter(|node| node.label("node-role.kubernetes.io/control-plane").is_none());
    let (client, server) = workers.next().zip(workers.next()).context("the cluster has no two workers")?;
    cluster.send_traffic(client, server).await
}

/// The baseline. Its key and `tofu init` are made beforehand, and not timed.
struct Script<'a> {
    keelson: &'a Installation,
    tofu: Tofu,
    folder: PathBuf,
}

impl<'a> Script<'a> {
    async fn prepare(keelson: &'a Installation) -> Result<Self> {
        let (tofu, folder) = (keelson_testbed::tofu().await?, keelson.folder.path().join("baseline"));
        fs::create_dir(&folder)?;
        Process::new("ssh-keygen").args(["-q", "-t", "ed25519", "-N", "", "-f"]).arg(folder.join("key")).text().await?;
        let variables = json!({"network": keelson.stack.nodes_network(), "public_key": fs::read_to_string(folder.join("key.pub"))?});
        fs::write(folder.join("terraform.tfvars.json"), variables.to_string())?;
        fs::write(folder.join("main.tf"), include_str!("../../baselines/nodes.tf"))?;
        fs::write(folder.join("create.sh"), include_str!("../../baselines/create.sh"))?;
        let audit_policy = include_str!("../../../services/kube-eleven/templates/audit-policy.yaml");
        fs::write(folder.join("audit-policy.yaml"), audit_policy)?;
        tofu.command(&folder, &["init", "-plugin-dir"]).arg(&tofu.mirror).text().await?;
        Ok(Self { keelson, tofu, folder })
    }

    /// Tuned, it has Keelson's CPU shares, controller flags and hardening, so that only the orchestration differs.
    async fn create(&self, is_tuned: bool) -> Result<f64> {
        let cluster = Cluster { kubectl: self.keelson.stack.kubectl(), kubeconfig: self.folder.join("kubeconfig") };
        let script = Process::new("bash").arg("create.sh").args([LOCAL_KUBERNETES, LOCAL_ETCD, LOCAL_COREDNS]);
        let script = script
            .current_dir(&self.folder)
            .env("TOFU", &self.tofu.binary)
            .env("TF_VAR_tuned", is_tuned.to_string())
            .deadline(TIMEOUT);
        let started = Instant::now();
        eprintln!("{}", script.text().await?);
        send_traffic(&cluster).await?;
        let seconds = started.elapsed().as_secs_f64();
        let label = format!("{NETWORK_LABEL}={}", self.keelson.stack.nodes_network());
        docker::remove_labelled(docker::Kind::Container, &label).await?;
        fs::remove_file(self.folder.join("terraform.tfstate"))?;
        Ok(seconds)
    }
}
