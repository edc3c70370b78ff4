//! A look-alike of Claudie's is adopted, given back, adopted for good, loses its machines, and is released.

mod look_alike;
mod machines;

use std::fs;

use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;
use keelson_local_stack::docker;
use serde_json::json;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

use self::{
    look_alike::{API_NAME, CONTROL, EDGE, LookAlike, STATIC, WORKER},
    machines::volume_of,
};
use super::{
    rack::await_ready,
    trial::{CONTAINERS, FILE, STEPS_OF_START, identity_of, run_with_kills, same_lines},
    workload,
};
use crate::{
    checks::{TIMEOUT, contains, eventually, hold_on_failure, same, step},
    installation::{Installation, on_node},
    manifest::Manifest,
    progress::{apply_and_follow, follow},
    scenarios::{
        chaos::LEASE,
        recovery::restore,
        upgrade::{NEWER, OLDER, version},
    },
};

const INSPECT: [&str; 7] = ["adopt", "inspect", "--claudie", "--from=admin.conf", "--name=local", "--out", FILE];
const START: [&str; 6] = ["adopt", "start", "--claudie", "--from=admin.conf", "-f", FILE];

pub async fn run(keelson: &Installation) -> Result<()> {
    fs::write(keelson.folder.path().join(".env"), format!("KEELSON_LEASE={}s\n", LEASE.as_secs()))?;
    keelson.up(None).await?;
    step("a script and plain tofu build the look-alike");
    let built = hold_on_failure(LookAlike::build(keelson).await).await?;
    hold_on_failure(
        Takeover { keelson, bucket: format!("--bucket-url={}", built.bucket.url()), built: &built }.play().await,
    )
    .await
}

struct Takeover<'a> {
    keelson: &'a Installation,
    built: &'a LookAlike,
    /// The flag that names Claudie's bucket.
    bucket: String,
}

impl Takeover<'_> {
    async fn play(self) -> Result<()> {
        let cluster = &self.built.cluster;
        cluster.run(&["create", "secret", "generic", "old", "--from-literal=word=precious"]).await?;
        workload::start(cluster, STATIC, WORKER).await?;
        self.abort_one().await?;
        let mut manifest = self.commit_one().await?;
        workload::stop(cluster).await?;
        self.lose_machines(&mut manifest).await?;
        self.upgrade_restore_and_release(manifest).await
    }

    fn with_bucket<'a>(&'a self, command: &[&'a str]) -> Vec<&'a str> {
        [command, &[&self.bucket]].concat()
    }

    async fn inspect(&self) -> Result<Manifest> {
        let findings = self.keelson.keelson(&self.with_bucket(&INSPECT)).text().await?;
        contains(&findings, &["the DNS records of load balancer front, api.example.test", "HAProxy replaces Envoy"])?;
        let text = fs::read_to_string(self.keelson.folder.path().join(FILE))?;
        ensure!(!text.contains("PRIVATE KEY") && !text.contains("templates"), "the manifest is\n{text}");
        Ok(Manifest(serde_saphyr::from_str(&text)?))
    }

    async fn stop_claudie(&self) -> Result<()> {
        let cluster = &self.built.cluster;
        cluster.run(&["scale", "-n=claudie", "--replicas=0", "deployment/manager"]).await?;
        eventually("its pod is gone", async || {
            same("its pods", cluster.run(&["get", "-n=claudie", "pods", "-o=name"]).await?, "")
        })
        .await
    }

    async fn identity(&self) -> Result<[String; 3]> {
        identity_of(&self.built.cluster, &self.built.nodes[0].container).await
    }

    /// Through the load balancer's role `web`.
    async fn fetch_page(&self) -> Result<()> {
        let fetch = async {
            let (mut stream, mut page) =
                (TcpStream::connect((&*self.built.nodes[3].public_address, 80)).await?, String::new());
            stream.write_all(b"GET / HTTP/1.0\r\n\r\n").await?;
            stream.read_to_string(&mut page).await?;
            contains(&page, &["hello"])
        };
        tokio::time::timeout(TIMEOUT, fetch).await.context("the load balancer does not answer")?
    }

    async fn abort_one(&self) -> Result<()> {
        let (keelson, built) = (self.keelson, self.built);
        step("an inspection changes nothing, and nothing starts while Claudie runs");
        let (files, before) = (built.files().await?, self.identity().await?);
        keelson.refuses(&INSPECT, "give --bucket-url").await?;
        keelson.refuses(&[&INSPECT[..4], &["--name=lokal", "--out", FILE]].concat(), "it has claudie/local").await?;
        self.inspect().await?;
        keelson
            .refuses(
                &self.with_bucket(&START),
                "kubectl --kubeconfig admin.conf -n claudie scale --replicas=0 deployment",
            )
            .await?;
        same_lines("the files that differ", &built.files().await?, &files)?;
        self.stop_claudie().await?;

        step("the adoption starts, and restarts no container");
        let containers =
            async || try_join_all(built.nodes[..3].iter().map(|node| on_node(&node.container, CONTAINERS))).await;
        let running = containers().await?;
        let kills = [&[("provision", "terraformer")], &STEPS_OF_START[..]].concat();
        contains(&run_with_kills(keelson, &self.with_bucket(&START), &kills).await?, &["is adopted on trial"])?;
        keelson.keelson(&["plan", "-f", FILE, "--detailed-exitcode"]).text().await?;
        contains(&keelson.keelson(&["ssh", WORKER, "pgrep", "-ax", "kubelet"]).text().await?, &["/opt/keelson/"])?;
        contains(&keelson.output("kubeconfig").await?, &[&format!("https://{API_NAME}:6443")])?;
        same("the hosts' containers", containers().await?, running.clone())?;
        self.fetch_page().await?;

        step("the abort puts every file back, and destroys nothing");
        let abort = ["adopt", "abort", "local", "--yes"];
        contains(
            &run_with_kills(keelson, &abort, &[("give_back", "ansibler")]).await?,
            &["pin its templates", "are as before"],
        )?;
        same_lines("the files that differ", &built.files().await?, &files)?;
        same("the hosts' containers", containers().await?, running)?;
        same("what must not change", self.identity().await?, before)?;
        same("the records", keelson.records().await?.len(), 0)?;
        workload::check(&built.cluster).await?;

        step("plain kubeadm upgrades it");
        let upgrade =
            format!("kubeadm upgrade apply {OLDER} --yes --ignore-preflight-errors=CreateJob,SystemVerification");
        docker::command(["exec", &built.nodes[0].container, "sh", "-c", &upgrade]).deadline(TIMEOUT).text().await?;
        await_ready::<3>(&built.cluster).await?;
        Ok(fs::remove_file(keelson.folder.path().join(FILE))?)
    }

    async fn commit_one(&self) -> Result<Manifest> {
        let (keelson, built) = (self.keelson, self.built);
        step("it is adopted again and committed, and its workloads run on");
        let (before, manifest) = (self.identity().await?, self.inspect().await?);
        run_with_kills(keelson, &self.with_bucket(&START), &[]).await?;
        let kills = [("configure", "kube-eleven"), ("commit_adoption", "kube-eleven"), ("balance", "ansibler")];
        let commit = ["adopt", "commit", "local", "--yes", "--from=admin.conf"];
        keelson.refuses(&commit[..4], "give --from").await?;
        built.cluster.run(&["scale", "-n=claudie", "--replicas=1", "deployment/manager"]).await?;
        keelson.refuses(&commit, "Claudie still runs manager").await?;
        self.stop_claudie().await?;
        let said = run_with_kills(keelson, &commit, &kills).await?;
        contains(&said, &["end Claudie in this order", "Keelson now runs"])?;
        follow(keelson, |cluster| cluster["state"] == "DONE").await?;
        same("what must not change", self.identity().await?, before)?;
        workload::check(&built.cluster).await?;

        step("Keelson has the mesh and the load balancer");
        let units = "systemctl is-active envoy node_exporter keelson-balancer | paste -sd ' ' || true";
        same(
            "the load balancer's units",
            on_node(&built.nodes[3].container, units).await?,
            "inactive inactive active",
        )?;
        self.fetch_page().await?;
        for node in &built.nodes {
            let link = "ip -o -4 address show dev wg0 | awk '{ print $4 }'; cat /sys/class/net/wg0/mtu; iptables -S INPUT | grep -c 'i wg0'";
            same("its wg0", on_node(&node.container, link).await?, format!("{}/23\n1380\n1", node.mesh_address))?;
        }
        keelson.keelson(&["ssh", EDGE, "true"]).text().await?;
        let get =
            async |arguments: &[&str]| built.cluster.kubectl(&["get", "-n=kube-system"]).args(arguments).text().await;
        let cilium =
            r#"{"KUBERNETES_SERVICE_HOST":"127.0.0.1","KUBERNETES_SERVICE_PORT":"7443","ipam":"cluster-pool"}"#;
        same("Cilium's settings", get(&["configmap/cilium-config", "-o=jsonpath={.data}"]).await?, cilium)?;
        same("the approver", get(&["deployment/kubelet-csr-approver", "--ignore-not-found"]).await?, "")?;
        Ok(manifest)
    }

    /// Which of Claudie's containers, volumes and networks the engine still has.
    async fn claudies(&self) -> Result<Vec<&'static str>> {
        let [control, worker, _, edge] = self.built.nodes.each_ref().map(|node| node.container.clone());
        let volumes = docker::command(["volume", "ls", "--quiet"]).text().await?;
        let mut present = self.keelson.node_containers().await?;
        let networks = docker::command(["network", "ls", "--format={{.Name}}"]).text().await?;
        present.extend(volumes.lines().chain(networks.lines()).map(str::to_owned));
        let all = [
            ("photos", volume_of(&self.built.id)),
            ("network", self.built.id.clone()),
            ("control's disk", volume_of(&control)),
            ("worker's disk", volume_of(&worker)),
            ("control", control),
            ("worker", worker),
            ("edge", edge),
        ];
        Ok(all.into_iter().filter(|(_, name)| present.contains(name)).map(|(what, _)| what).collect())
    }

    async fn lose_machines(&self, manifest: &mut Manifest) -> Result<()> {
        let (keelson, cluster) = (self.keelson, &self.built.cluster);
        step("it grows, and needs the imported Secret no more");
        manifest.cluster()["adopt"].take();
        manifest.compute()["count"] = json!(2);
        apply_and_follow(keelson, manifest).await?;
        keelson.kubectl(&["delete", "secret/local-local-keys"]).text().await?;
        let nodes = cluster.ready_nodes::<4>().await?;
        let named =
            |name: &str| nodes.iter().find(|node| node.name() == name).with_context(|| format!("there is no {name}"));
        cluster.check_traffic(named("compute-c0mpute-02")?, named(STATIC)?).await?;

        step("an inherited machine goes with its disk, and with nothing else");
        keelson.keelson(&["node", "remove", WORKER, "--yes"]).deadline(TIMEOUT * 2).text().await?;
        manifest.compute()["count"] = json!(1);
        apply_and_follow(keelson, manifest).await?;
        same(
            "what is left of Claudie's",
            self.claudies().await?,
            ["photos", "network", "control's disk", "control", "edge"],
        )?;

        step("the first control node is replaced, and takes what the machines shared with it");
        keelson.keelson(&["node", "replace", CONTROL, "--yes"]).deadline(TIMEOUT * 2).text().await?;
        eventually("its machine is gone", async || {
            same("what is left of Claudie's", self.claudies().await?, ["photos", "edge"])
        })
        .await?;
        follow(keelson, |cluster| cluster["state"] == "DONE").await
    }

    async fn upgrade_restore_and_release(&self, mut manifest: Manifest) -> Result<()> {
        let (keelson, cluster) = (self.keelson, &self.built.cluster);
        step("it is upgraded");
        manifest.cluster()["version"] = json!(NEWER);
        apply_and_follow(keelson, &manifest).await?;
        same("the versions", cluster.ready_nodes::<3>().await?.each_ref().map(version), [NEWER; 3])?;

        step("a snapshot is restored, and the old kubeconfig reads the old Secret");
        let snapshot = keelson.keelson(&["etcd", "snapshot", "local"]).text().await?;
        cluster.run(&["create", "configmap", "later"]).await?;
        restore(keelson, &snapshot).await?;
        same("the later write", cluster.run(&["get", "configmap/later", "--ignore-not-found"]).await?, "")?;
        same(
            "the old Secret",
            cluster.run(&["get", "secret/old", "-o=go-template={{.data.word | base64decode}}"]).await?,
            "precious",
        )?;

        step("it is released with the state of Claudie's last machine, and serves on");
        keelson.keelson(&["release", "local", "--out=saved", "--yes"]).deadline(TIMEOUT).text().await?;
        let saved = keelson_local_stack::Process::new("find").arg(keelson.folder.path().join("saved")).text().await?;
        ensure!(
            saved.lines().any(|path| path.contains("/claudie.front-") && path.ends_with("/saved.tfstate")),
            "it has saved\n{saved}"
        );
        manifest.cluster()["deletionProtection"] = json!(false);
        keelson.apply(&manifest.0).await?;
        keelson.kubectl(&["delete", "inputmanifest/local", "--timeout=1m"]).text().await?;
        let [_, control, host] = cluster.ready_nodes::<3>().await?;
        cluster.check_traffic(&host, &control).await
    }
}
