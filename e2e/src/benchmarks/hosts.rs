//! A WireGuard mesh on 20 hosts: a key on each, and then its peers.

use std::{
    net::{Ipv4Addr, SocketAddr},
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use futures::future::try_join_all;
use keelson_ansibler::{CLAIM_HOST, MAKE_WIREGUARD_KEY, READ_WIREGUARD_KEY, connection};
use keelson_local_stack::docker;
use keelson_manifest::NodeProfile;
use keelson_model::{
    Digest,
    job::{KeyPair, Login, Target},
    mesh::{Mesh, Peer, WIREGUARD_PORT},
    names::ManifestKey,
    spec::Role,
    work::{Step, Subject, Work},
};
use keelson_ssh::{Connections, Procedure};
use keelson_testbed::{Network, Node};
use keelson_worker::Task;
use strum::VariantArray;
use tokio_util::sync::CancellationToken;

use super::{
    ROUNDS,
    delay::Relay,
    figure::{Figure, Series},
};

const HOSTS: u8 = 20;
const RUNS: [&str; 2] = ["first run", "rerun"];
const RESET: &str =
    "systemctl disable --now --quiet wg-quick@wg0; rm -rf /etc/wireguard/* /var/lib/keelson /run/keelson";
const CLOSE_CONNECTIONS: &str =
    "pkill -x ssh || true; rm -rf /root/.ansible/cp /run/sockets; mkdir /run/sockets; sleep 1";
/// Either changes if the configuration is written or the tunnel restarted.
const TRACES: &str = "stat --format %y /etc/wireguard/wg0.conf; cat /sys/class/net/wg0/ifindex";
const SSH_OPTIONS: &str = "StrictHostKeyChecking accept-new\nLogLevel ERROR\n";
/// For the tools that take seconds, and differ by little.
const QUICK_ROUNDS: usize = 7;
const PLAYBOOK: &str = "ansible-playbook --forks 32 --inventory inventory mesh.yaml";

#[derive(Clone, Copy, strum::Display, VariantArray)]
enum Tool {
    Keelson,
    #[strum(to_string = "plain ssh")]
    Ssh,
    #[strum(to_string = "Keelson at 50 ms")]
    DistantKeelson,
    #[strum(to_string = "plain ssh at 50 ms")]
    DistantSsh,
    #[strum(to_string = "stock Ansible")]
    Ansible,
    #[strum(to_string = "Ansible with pipelining")]
    PipelinedAnsible,
}

struct Rig {
    key: KeyPair,
    hosts: Vec<Node>,
    /// One before each host's sshd.
    relays: Vec<Relay>,
    /// The baselines run from it.
    controller: Node,
}

pub async fn run() -> Result<Vec<Figure>> {
    let network = Network::create().await?;
    let rig = Rig::start(&network).await?;
    let mut series =
        RUNS.map(|run| Vec::from_iter(Tool::VARIANTS.iter().map(|tool| Series::new(format!("{tool}, {run}"), "s"))));
    for round in 0..QUICK_ROUNDS {
        for tool in Tool::VARIANTS {
            if round >= ROUNDS && matches!(tool, Tool::Ansible | Tool::PipelinedAnsible) {
                continue;
            }
            try_join_all(rig.hosts.iter().map(|host| host.exec(RESET))).await?;
            let mut traces = Vec::new();
            for of_run in &mut series {
                rig.controller.exec(CLOSE_CONNECTIONS).await?;
                of_run[*tool as usize].add_aloud(rig.time(*tool).await?);
                let pings = format!("for host in $(seq 2 {HOSTS}); do ping -c 1 -w 20 10.77.0.$host; done");
                rig.hosts[0].exec(&pings).await?;
                traces.push(try_join_all(rig.hosts.iter().map(|host| host.exec(TRACES))).await?);
            }
            ensure!(traces.first() == traces.last(), "the rerun of {tool} changed a host");
        }
    }
    let judge = |of_run: &Vec<Series>| {
        let of = |tool: Tool| &of_run[tool as usize];
        [
            Figure::ratio(of(Tool::PipelinedAnsible), of(Tool::Keelson)),
            Figure::at_least_times(of(Tool::Ansible), 15.0, of(Tool::Keelson)),
            Figure::at_most_times(of(Tool::Keelson), 1.0, of(Tool::Ssh)),
            Figure::ratio(of(Tool::DistantKeelson), of(Tool::DistantSsh)),
        ]
    };
    Ok(series.iter().flat_map(judge).collect())
}

impl Rig {
    async fn start(network: &Network) -> Result<Self> {
        let key = keelson_pki::ssh_key()?;
        let controller = Node::start_with_ansible(&key.public, network.name()).await?;
        let mut hosts = Vec::new();
        for _ in 0..HOSTS {
            hosts.push(Node::start_with_ansible(&key.public, network.name()).await?);
        }
        let inventory = Vec::from_iter(hosts.iter().map(|host| host.address().to_string())).join("\n") + "\n";
        let gateway = ["network", "inspect", "--format={{(index .IPAM.Config 0).Gateway}}", network.name()];
        let gateway = docker::command(gateway).text().await?.parse()?;
        let sshd = |host: &Node| SocketAddr::from((host.address(), 22));
        let relays = try_join_all(hosts.iter().map(|host| Relay::start(gateway, sshd(host)))).await?;
        let detours = hosts.iter().zip(&relays).map(|(host, relay)| {
            format!("Host {}\nHostName {gateway}\nPort {}\n", host.address(), relay.address.port())
        });
        let distant = SSH_OPTIONS.to_owned() + &String::from_iter(detours);
        let files = [
            (".ssh/id_rsa", key.private.expose()),
            (".ssh/config", SSH_OPTIONS),
            (".ssh/distant", &distant),
            ("inventory", &inventory),
            ("mesh.sh", include_str!("../../baselines/mesh.sh")),
            ("mesh.yaml", include_str!("../../baselines/mesh.yaml")),
        ];
        for (name, text) in files {
            let write =
                ["exec", "--interactive", controller.container(), "sh", "-c", r#"umask 077; cat >"/root/$0""#, name];
            docker::command(write).input(text).text().await?;
        }
        Ok(Self { key, hosts, relays, controller })
    }

    async fn time(&self, tool: Tool) -> Result<f64> {
        let command = match tool {
            Tool::Keelson | Tool::DistantKeelson => {
                let started = Instant::now();
                return self
                    .run_keelson(matches!(tool, Tool::DistantKeelson))
                    .await
                    .map(|()| started.elapsed().as_secs_f64());
            }
            Tool::Ssh => "bash mesh.sh .ssh/config".to_owned(),
            Tool::DistantSsh => "bash mesh.sh .ssh/distant".to_owned(),
            Tool::Ansible => PLAYBOOK.to_owned(),
            Tool::PipelinedAnsible => format!("ANSIBLE_PIPELINING=true {PLAYBOOK}"),
        };
        // Timed inside, which leaves out Docker's own time.
        let timed = format!("cd; TIMEFORMAT=%R; {{ time {command} >log 2>&1; }} 2>&1 || {{ cat log >&2; false; }}");
        let run = docker::command(["exec", self.controller.container(), "bash", "-c", &timed]);
        Ok(run.deadline(Duration::from_mins(15)).text().await?.parse()?)
    }

    /// The ansibler's own steps, in two rounds as two tasks have them. Like the baselines, it starts with no connection.
    async fn run_keelson(&self, is_distant: bool) -> Result<()> {
        let cluster = ManifestKey { namespace: "bench".into(), name: "hosts".into() }.cluster("mesh");
        let (task, _) = Task::new(
            cluster,
            "mesh-abcdefg".into(),
            1,
            Work { step: Step::Connect, subjects: Default::default() },
            CancellationToken::new(),
        );
        let connections = Connections::default();
        let run = async |target: &mut Target, procedure: Procedure| {
            let host = connections.take(&target.login, Duration::ZERO).await?;
            let facts = host.run(&task, &Subject::Cluster, &procedure).await?;
            target.login.host_key = Some(host.key.clone());
            connections.keep(&target.login, host);
            anyhow::Ok(facts)
        };
        let mut targets =
            self.hosts.iter().zip(1..).map(|(host, number)| self.target(host, number)).collect::<Result<Vec<_>>>()?;
        for (target, relay) in targets.iter_mut().zip(&self.relays).filter(|_| is_distant) {
            (target.login.address, target.login.port) = (relay.address.ip().to_string(), relay.address.port());
        }
        let peers = try_join_all(targets.iter_mut().zip(&self.hosts).map(async |(target, host)| {
            let keying = Procedure::on(target, [CLAIM_HOST, MAKE_WIREGUARD_KEY, READ_WIREGUARD_KEY])
                .with("EARLIER_INCARNATION", "");
            let facts = run(target, keying).await?;
            anyhow::Ok(peer(target, host, facts.get("wireguard_key")?))
        }))
        .await?;
        let mesh = Mesh {
            revision: 1,
            skips_wireguard: false,
            network: "10.77.0.0/24".parse()?,
            ranges: Default::default(),
            mtu: 1420,
            relay: None,
            peers,
        };
        let connect = async |target: &mut Target| {
            let procedure = connection(target, &mesh)?;
            run(target, procedure).await
        };
        try_join_all(targets.iter_mut().map(connect)).await.map(drop)
    }

    /// A load balancer's node, which gets the mesh and nothing of Kubernetes.
    fn target(&self, host: &Node, number: u8) -> Result<Target> {
        let login = Login {
            node: format!("host-{number:02}").as_str().into(),
            address: host.address().to_string(),
            port: 22,
            username: "root".into(),
            private_key: self.key.private.clone(),
            fallback_key: None,
            host_key: None,
            jump: None,
        };
        Ok(Target {
            login,
            incarnation: number.to_string(),
            pool: "hosts".into(),
            joined: false,
            version: keelson_versions::LOCAL_KUBERNETES.to_owned().try_into()?,
            role: Role::Balancer,
            profile: NodeProfile::Container,
            mesh_address: Ipv4Addr::new(10, 77, 0, number),
            provider_id: None,
            is_inherited: false,
            data_disk: Vec::new(),
        })
    }
}

fn peer(target: &Target, host: &Node, public_key: &str) -> Peer {
    Peer {
        node: target.login.node.clone(),
        serves_api: false,
        public_key: public_key.to_owned(),
        endpoint: host.address().to_string(),
        port: WIREGUARD_PORT,
        private_address: None,
        site: Digest::default(),
        is_static: false,
        behind_nat: false,
        address: target.mesh_address,
        pod_range: None,
    }
}
