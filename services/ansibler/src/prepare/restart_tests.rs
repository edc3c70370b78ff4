//! What a preparation writes and restarts on a running node, and what leaving takes back, on a real host.

use std::collections::BTreeSet;

use keelson_artifacts::Overrides;
use keelson_manifest::NodeProfile;
use keelson_model::{
    Digest,
    job::Target,
    mesh::{Mesh, Peer, WIREGUARD_PORT},
    names::ManifestKey,
    node_config::{NodeConfig, Proxy},
    spec::Role,
    work::{Step, Subject, Work},
};
use keelson_settings::Downloads;
use keelson_ssh::{Host, Procedure};
use keelson_testbed::Node;
use keelson_worker::Task;
use tokio_util::sync::CancellationToken;

use super::sample;

/// Marks the images as loaded, which saves time, and gives the kubelet a stand-in that needs no cluster.
const BEFORE: &str = r"
    touch /var/lib/containerd/keelson-images-v1.34.3-v1.34.3-{compute,control}
    mkdir -p /run/systemd/system/kubelet.service.d
    printf '[Service]\nExecStart=\nExecStart=sleep infinity\n' >/run/systemd/system/kubelet.service.d/stand-in.conf";
const JOIN: &str = "touch /var/lib/keelson/{joined,kubeadm.yaml}; systemctl start kubelet";
const RESET: &str = "rm /var/lib/keelson/{joined,kubeadm.yaml}";
const WRITES: &str = r"find /etc/ /var/lib/keelson/ -xdev ! -type d -printf '%p %T@\n' | sort";
/// containerd may be the host's own, so it stays enabled.
const CONTENTS: &str = r"find /etc/ /usr/local/bin /var/lib/keelson/ -xdev ! -type d ! -name containerd.service \
    \( -type f -exec md5sum {} + -o -print \) 2>/dev/null | sort || true; iptables-save | grep KEELSON || true; ls /sys/class/net";
/// Keelson 0.1 wrote the same files, and kept only the ledger of the preparation.
const AS_RELEASED: &str =
    "cd /var/lib/keelson; rm -r ledgers cleanup; rm -r pending; sed -i 's/with:containerd//' files/*";
const UNITS: [&str; 4] = ["containerd", "kubelet", "wg-quick@wg0", "keelson-api-proxy"];
const NONE: [&str; 0] = [];

struct Rig {
    node: Node,
    host: Host,
    target: Target,
    node_config: NodeConfig,
    downloads: Downloads,
    logins: tempfile::NamedTempFile,
    untouched: String,
}

impl Rig {
    /// A worker that has joined, with a login for `old.test`.
    async fn start() -> Self {
        let key = keelson_pki::ssh_key().unwrap();
        let node = Node::start(&key.public, None).await.unwrap();
        node.exec(BEFORE).await.unwrap();
        let mut target = sample::target(Role::Compute, NodeProfile::Container);
        (target.login.address, target.login.private_key) = (node.address().to_string(), key.private);
        // The container's own network may be any private range.
        let network = "198.18.0.0/24".parse().unwrap();
        target.mesh_address = [198, 18, 0, 1].into();
        let logins = tempfile::NamedTempFile::new().unwrap();
        let mut rig = Self {
            host: Host::connect(&target.login).await.unwrap(),
            untouched: node.exec(CONTENTS).await.unwrap(),
            node_config: NodeConfig { network, ..sample::node_config(NodeProfile::Container) },
            downloads: Downloads { overrides: Overrides::default(), docker_config: Some(logins.path().into()) },
            node,
            target,
            logins,
        };
        rig.set_logins(r#""old.test": {"auth": "am86cHc="}"#);
        assert_eq!(rig.prepare(false).await, NONE, "a host that has not joined has nothing to protect");
        rig.connect().await;
        rig.exec(JOIN).await;
        rig.target.joined = true;
        rig
    }

    fn set_logins(&self, entries: &str) {
        std::fs::write(self.logins.path(), format!(r#"{{"auths": {{{entries}}}}}"#)).unwrap();
    }

    fn set_proxy(&mut self) {
        self.node_config.proxy = Some(Proxy { url: "http://127.0.0.1:3128".into(), exceptions: Vec::new() });
    }

    fn task(&self) -> Task {
        let cluster = ManifestKey { namespace: "team".into(), name: "shop".into() }.cluster("prod");
        let subjects = [Subject::from(&self.target.login.node)].into();
        Task::new(cluster, "prod".into(), 1, Work { step: Step::Prepare, subjects }, CancellationToken::new()).0
    }

    async fn exec(&self, script: &str) -> String {
        self.node.exec(script).await.unwrap()
    }

    async fn run(&self, procedure: Procedure) {
        self.host.run(&self.task(), &(&self.target.login.node).into(), &procedure).await.unwrap();
    }

    async fn prepare(&self, may_restart: bool) -> Vec<String> {
        let (Self { host, target, node_config, downloads, .. }, task) = (self, self.task());
        let deferred =
            super::prepare_host(&task, host, target, node_config, &Default::default(), downloads, may_restart).await;
        deferred.unwrap().into_iter().collect()
    }

    /// To a mesh of this node alone.
    async fn connect(&self) {
        let own = Peer {
            node: self.target.login.node.clone(),
            serves_api: true,
            public_key: String::new(),
            endpoint: self.target.login.address.clone(),
            port: WIREGUARD_PORT,
            private_address: None,
            site: Digest::default(),
            is_static: true,
            behind_nat: false,
            address: self.target.mesh_address,
            pod_range: "10.244.1.0/24".parse().ok(),
        };
        let (network, ranges) = (self.node_config.network, self.node_config.ranges);
        let mesh = Mesh { revision: 1, network, ranges, mtu: 1420, relay: None, peers: vec![own] };
        self.run(crate::connect::procedure(&self.target, &mesh).unwrap()).await;
    }

    /// The units that `work` started, restarted or reloaded.
    async fn disturbed_by<T>(&self, work: impl Future<Output = T>) -> (T, Vec<&'static str>) {
        let lifetimes = async || {
            let show =
                UNITS.map(|unit| format!("systemctl show --property InvocationID,ExecReload {unit} | tr -d '\\n'"));
            self.exec(&show.join("; echo; ")).await
        };
        let (before, outcome, after) = (lifetimes().await, work.await, lifetimes().await);
        let units = UNITS.into_iter().zip(before.lines().zip(after.lines()));
        (outcome, units.filter(|(_, (before, after))| before != after).map(|(unit, _)| unit).collect())
    }

    async fn assert_prepares(&self, may_restart: bool, deferred: &[&str], restarted: &[&str]) {
        let (found, disturbed) = self.disturbed_by(self.prepare(may_restart)).await;
        assert_eq!(found, deferred, "deferred");
        assert_eq!(disturbed, restarted, "restarted");
    }

    async fn assert_leaves_clean(&self) {
        self.exec(RESET).await;
        for _ in 0..2 {
            self.run(Procedure::on(&self.target, [crate::RELEASE])).await;
        }
        let now = self.exec(CONTENTS).await;
        let [now, untouched] = [&now, &self.untouched].map(|text| BTreeSet::from_iter(text.lines()));
        assert_eq!(Vec::from_iter(now.symmetric_difference(&untouched).copied()), NONE);
        assert_eq!(self.exec("ls -A /var/lib/keelson; pgrep -l 'sleep|haproxy|wireguard' || true").await, "");
    }
}

#[tokio::test]
async fn a_change_that_needs_a_restart_waits_whole_until_it_is_allowed() {
    let mut rig = Rig::start().await;
    let read = "grep -r . /etc/containerd /etc/keelson --exclude 10-firewall; ls /etc/containerd /etc/systemd/system";
    let before = rig.exec(read).await;
    rig.set_logins("");
    rig.downloads.overrides.registries = Overrides::parse_registries("{docker.io: mirror.test}").unwrap();
    rig.node_config.api_clients = Some(Vec::new());
    rig.assert_prepares(false, &["containerd"], &[]).await;
    rig.exec("iptables -S KEELSON-API").await;

    rig.node_config.max_pods = 30;
    rig.set_proxy();
    rig.assert_prepares(false, &["containerd", "kubelet"], &[]).await;
    assert_eq!(rig.exec(read).await, before);
    rig.exec("grep 3128 /etc/apt/apt.conf.d/proxy.conf; grep 3128 /etc/environment").await;
    let writes = rig.exec(WRITES).await;
    rig.assert_prepares(false, &["containerd", "kubelet"], &[]).await;
    assert_eq!(rig.exec(WRITES).await, writes);

    rig.assert_prepares(true, &[], &["containerd", "kubelet"]).await;
    let after = rig.exec(read).await;
    assert!(after.contains("\"maxPods\": 30") && after.contains("certs.d") && !after.contains("old.test"), "{after}");
    rig.exec("grep -z 3128 /proc/$(pgrep -x containerd)/environ").await;
    rig.assert_prepares(false, &[], &[]).await;
    rig.assert_leaves_clean().await;
}

#[tokio::test]
async fn a_stopped_unit_is_started_with_its_changes_unless_a_running_one_shares_them() {
    let mut rig = Rig::start().await;
    rig.exec("systemctl stop kubelet").await;
    rig.node_config.max_pods = 30;
    rig.assert_prepares(false, &[], &["kubelet"]).await;
    rig.exec("grep '\"maxPods\": 30' /etc/keelson/kubelet.d/*").await;

    rig.exec("systemctl stop kubelet").await;
    rig.set_proxy();
    rig.assert_prepares(false, &["containerd", "kubelet"], &["kubelet"]).await;
    rig.exec("systemctl is-active kubelet").await;
}

#[tokio::test]
async fn a_run_that_broke_off_after_its_writes_still_owes_the_restart() {
    let mut rig = Rig::start().await;
    rig.node_config.max_pods = 30;
    rig.node_config.pre_bootstrap_commands = vec!["test -e /run/mended".into()];
    let (Rig { host, target, node_config, downloads, .. }, task) = (&rig, rig.task());
    super::prepare_host(&task, host, target, node_config, &Default::default(), downloads, true).await.unwrap_err();
    rig.exec("touch /run/mended").await;
    rig.assert_prepares(false, &["kubelet"], &[]).await;
    rig.assert_prepares(true, &[], &["kubelet"]).await;
    rig.assert_prepares(true, &[], &[]).await;
}

#[tokio::test]
async fn a_new_proxy_for_the_control_planes_pods_waits_too() {
    let mut rig = Rig::start().await;
    rig.target.role = Role::Control;
    rig.exec("echo | sha256sum >/var/lib/keelson/control-plane-proxy").await;
    rig.assert_prepares(false, &[], &[]).await;
    rig.set_proxy();
    rig.assert_prepares(false, &["containerd", "control-plane", "kubelet"], &[]).await;

    // While the node still runs another version, its pods are left to the upgrade.
    rig.exec("cd /opt/keelson/kubernetes && cp -al current/ v0.0.1 && ln -sfn v0.0.1 current").await;
    rig.assert_prepares(false, &["containerd", "kubelet"], &[]).await;
}

#[tokio::test]
async fn a_host_of_the_last_release_is_taken_over_undisturbed_and_a_rerun_writes_nothing() {
    let rig = Rig::start().await;
    rig.exec(AS_RELEASED).await;
    let run = async || {
        rig.prepare(true).await;
        rig.connect().await;
    };
    let in_etc = format!("{WRITES} | grep ^/etc");
    let before = rig.exec(&in_etc).await;
    assert_eq!(rig.disturbed_by(run()).await.1, NONE);
    assert_eq!(rig.exec(&in_etc).await, before);
    let before = rig.exec(WRITES).await;
    assert_eq!(rig.disturbed_by(run()).await.1, NONE);
    assert_eq!(rig.exec(WRITES).await, before);
    rig.assert_leaves_clean().await;
}

#[tokio::test]
async fn a_host_of_the_last_release_leaves_clean_with_no_preparation_between() {
    let mut rig = Rig::start().await;
    rig.set_proxy();
    rig.node_config.api_clients = Some(Vec::new());
    rig.prepare(true).await;
    rig.exec(AS_RELEASED).await;
    rig.assert_leaves_clean().await;
}
