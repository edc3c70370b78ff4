//! A real host that counts as a joined worker, for tests.

use std::collections::BTreeSet;

use keelson_artifacts::Overrides;
use keelson_manifest::NodeProfile;
use keelson_model::{
    Digest, Secret,
    job::Target,
    mesh::{Mesh, Peer, WIREGUARD_PORT},
    names::ManifestKey,
    node_config::{NodeConfig, Proxy},
    spec::Role,
    work::{Step, Subject, Work},
};
use keelson_settings::Downloads;
use keelson_ssh::{Host, Procedure};
use keelson_testbed::{Network, Node};
use keelson_worker::{Reports, Task};
use tokio_util::sync::CancellationToken;

use super::sample;

/// Marks the images as loaded, which saves time, and gives the kubelet a stand-in that needs no cluster.
const BEFORE: &str = r"
    touch /var/lib/containerd/keelson-images-v1.34.3-v1.34.3-{compute,control}
    mkdir -p /run/systemd/system/kubelet.service.d
    printf '[Service]\nExecStart=\nExecStart=sleep infinity\n' >/run/systemd/system/kubelet.service.d/stand-in.conf";
const JOIN: &str = "touch /var/lib/keelson/{joined,kubeadm.yaml}; systemctl start kubelet";
const RESET: &str = "rm /var/lib/keelson/{joined,kubeadm.yaml}";
pub const WRITES: &str = r"find /etc/ /var/lib/keelson/ -xdev ! -type d -printf '%p %T@\n' | sort";
/// containerd may be the host's own, so it stays enabled.
const CONTENTS: &str = r"find /etc/ /usr/local/bin /var/lib/keelson/ -xdev ! -type d ! -name containerd.service \
    \( -type f -exec md5sum {} + -o -print \) 2>/dev/null | sort || true; iptables-save | grep KEELSON || true; ls /sys/class/net";
const UNITS: [&str; 4] = ["containerd", "kubelet", "wg-quick@wg0", "keelson-api-proxy"];
pub const NONE: [&str; 0] = [];

pub struct Rig {
    pub node: Node,
    pub host: Host,
    pub target: Target,
    pub node_config: NodeConfig,
    pub downloads: Downloads,
    pub registry_logins: Option<Secret>,
    logins: tempfile::NamedTempFile,
    untouched: String,
    pub network: Network,
}

impl Rig {
    /// A worker that has joined, with a login for `old.test`.
    pub async fn start() -> Self {
        let key = keelson_pki::ssh_key().unwrap();
        let own_network = Network::create().await.unwrap();
        let node = Node::start(&key.public, Some(own_network.name())).await.unwrap();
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
            registry_logins: None,
            node,
            target,
            logins,
            network: own_network,
        };
        rig.set_logins(r#""old.test": {"auth": "am86cHc="}"#);
        assert_eq!(rig.prepare(false).await, NONE, "a host that has not joined has nothing to protect");
        rig.connect().await;
        rig.exec(JOIN).await;
        rig.target.joined = true;
        rig
    }

    pub fn set_logins(&self, entries: &str) {
        std::fs::write(self.logins.path(), format!(r#"{{"auths": {{{entries}}}}}"#)).unwrap();
    }

    pub fn set_proxy(&mut self) {
        self.node_config.proxy = Some(Proxy { url: "http://127.0.0.1:3128".into(), exceptions: Vec::new() });
    }

    pub fn task(&self) -> Task {
        self.task_with_reports().0
    }

    pub fn task_with_reports(&self) -> (Task, Reports) {
        let cluster = ManifestKey { namespace: "team".into(), name: "shop".into() }.cluster("prod");
        let subjects = [Subject::from(&self.target.login.node)].into();
        Task::new(cluster, "prod".into(), 1, Work { step: Step::Prepare, subjects }, CancellationToken::new())
    }

    pub async fn exec(&self, script: &str) -> String {
        self.node.exec(script).await.unwrap()
    }

    pub async fn run(&self, procedure: Procedure) {
        self.host.run(&self.task(), &(&self.target.login.node).into(), &procedure).await.unwrap();
    }

    pub async fn prepare(&self, may_restart: bool) -> Vec<String> {
        self.try_prepare(may_restart).await.unwrap().into_iter().collect()
    }

    pub async fn try_prepare(&self, may_restart: bool) -> anyhow::Result<BTreeSet<String>> {
        let (Self { host, target, node_config, downloads, .. }, task) = (self, self.task());
        let sources = super::Sources { downloads, registry_logins: self.registry_logins.as_ref() };
        super::prepare_host(&task, host, target, node_config, &Default::default(), sources, may_restart).await
    }

    /// To a mesh of this node alone.
    pub async fn connect(&self) {
        self.connect_as("").await;
    }

    pub async fn connect_as(&self, public_key: &str) {
        let own = Peer {
            node: self.target.login.node.clone(),
            serves_api: true,
            public_key: public_key.to_owned(),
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
        let mesh =
            Mesh { skips_wireguard: false, revision: 1, network, ranges, mtu: 1420, relay: None, peers: vec![own] };
        self.run(crate::connect::procedure(&self.target, &mesh).unwrap()).await;
    }

    /// The units that `work` started, restarted or reloaded.
    pub async fn disturbed_by<T>(&self, work: impl Future<Output = T>) -> (T, Vec<&'static str>) {
        let lifetimes = async || {
            let show =
                UNITS.map(|unit| format!("systemctl show --property InvocationID,ExecReload {unit} | tr -d '\\n'"));
            self.exec(&show.join("; echo; ")).await
        };
        let (before, outcome, after) = (lifetimes().await, work.await, lifetimes().await);
        let units = UNITS.into_iter().zip(before.lines().zip(after.lines()));
        (outcome, units.filter(|(_, (before, after))| before != after).map(|(unit, _)| unit).collect())
    }

    pub async fn assert_prepares(&self, may_restart: bool, deferred: &[&str], restarted: &[&str]) {
        let (found, disturbed) = self.disturbed_by(self.prepare(may_restart)).await;
        assert_eq!(found, deferred, "deferred");
        assert_eq!(disturbed, restarted, "restarted");
    }

    pub async fn assert_leaves_clean(&self) {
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
