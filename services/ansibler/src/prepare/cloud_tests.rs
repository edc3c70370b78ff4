//! What only a cloud's machine gets, on a real host.

use anyhow::Result;
use keelson_manifest::{NodeProfile, Protocol};
use keelson_model::{
    firewall::Ingress,
    job::Target,
    names::ManifestKey,
    node_config::NodeConfig,
    spec::Role,
    work::{Step, Subject, Work},
};
use keelson_settings::Settings;
use keelson_ssh::Host;
use keelson_testbed::{Network, Node};
use keelson_worker::Task;
use tokio_util::sync::CancellationToken;

use super::sample;

const DISK: &str = "/dev/disk/by-id/cloud-data";

async fn machine(network: &Network) -> (Node, Target, NodeConfig) {
    let key = keelson_pki::ssh_key().unwrap();
    let node = Node::start_with_disks(&key.public, network.name()).await.unwrap();
    let mut target = sample::target(Role::Balancer, NodeProfile::Container);
    (target.login.address, target.login.private_key) = (node.address().to_string(), key.private);
    (node, target, sample::node_config(NodeProfile::Container))
}

async fn prepare(target: &Target, node_config: &NodeConfig) -> Result<()> {
    let cluster = ManifestKey { namespace: "team".into(), name: "shop".into() }.cluster("prod");
    let subjects = [Subject::from(&target.login.node)].into();
    let (task, _reports) =
        Task::new(cluster, "prod".into(), 1, Work { step: Step::Prepare, subjects }, CancellationToken::new());
    let downloads = keelson_settings::Ansibler::from_pairs(&[])?.downloads;
    super::prepare(
        &task,
        &Host::connect(&target.login).await?,
        target,
        &node_config.clone().into(),
        &Default::default(),
        super::Sources { downloads: &downloads, registry_logins: None },
        true,
    )
    .await
}

#[tokio::test]
async fn the_hosts_firewall_admits_only_its_ports_follows_changes_and_outlasts_a_reboot() {
    let network = Network::create().await.unwrap();
    let ((node, target, mut node_config), (client, ..)) = tokio::join!(machine(&network), machine(&network));
    let listen = "for port in 80 81 6443; do systemd-run systemd-socket-activate --accept --listen $port true
        until ss -Hltn sport = :$port | grep -q .; do sleep 0.1; done; done";
    let add_route = format!("ip route replace default via {}", client.address());
    node.exec(&format!("{add_route}; {listen}")).await.unwrap();
    let probe = format!(
        "for port in 22 80 81 6443; do ! timeout 2 bash -c \"</dev/tcp/{}/$port\" || echo $port; done | xargs",
        node.address()
    );
    assert_eq!(client.exec(&probe).await.unwrap(), "22 80 81 6443");
    let open = |port, source: &str| Ingress { protocol: Protocol::Tcp, port, sources: vec![source.parse().unwrap()] };

    node_config.ingress = Some(vec![open(80, "0.0.0.0/0"), open(6443, "192.0.2.0/24")]);
    prepare(&target, &node_config).await.unwrap();
    assert_eq!(client.exec(&probe).await.unwrap(), "22 80");

    node_config.ingress = Some(vec![open(6443, &format!("{}/32", client.address()))]);
    prepare(&target, &node_config).await.unwrap();
    assert_eq!(client.exec(&probe).await.unwrap(), "22 6443");

    node.reboot().await.unwrap();
    node.exec(&format!(
        "{add_route}; {listen}; timeout 60 sh -c 'until systemctl is-active keelson-firewall; do sleep 1; done'"
    ))
    .await
    .unwrap();
    assert_eq!(client.exec(&probe).await.unwrap(), "22 6443");

    node_config.ssh_sources = vec![format!("{}/32", client.address()).parse().unwrap()];
    let refusal = format!("{:#}", prepare(&target, &node_config).await.unwrap_err());
    let own = refusal.split("Keelson connects from ").nth(1).and_then(|rest| rest.split(',').next()).expect(&refusal);
    node_config.ssh_sources = ["192.0.2.0/24", &format!("{own}/32")].map(|range| range.parse().unwrap()).into();
    // The second time is a new connection, through the new rules.
    for _ in 0..2 {
        prepare(&target, &node_config).await.unwrap();
    }
    assert_eq!(client.exec(&probe).await.unwrap(), "6443");
}

#[tokio::test]
async fn a_blank_data_disk_is_formatted_once_and_any_other_is_left_alone() {
    let network = Network::create().await.unwrap();
    let (node, mut target, node_config) = machine(&network).await;
    target.data_disk = vec!["/dev/xvdf".into(), "/dev/disk/by-id/cloud-*".into()];
    // The holder keeps the device until the container goes, and then the kernel frees it.
    let attach = format!(
        "truncate -s 400M /var/lib/kubelet/disk; device=$(losetup --find | cut -d ' ' -f 1)
        [[ -b $device ]] || mknod $device b 7 ${{device#/dev/loop}}
        losetup $device /var/lib/kubelet/disk; exec 3<$device; losetup --detach $device
        setsid --fork sleep infinity &>/dev/null
        mkdir -p /dev/disk/by-id; ln -s $device {DISK}; mkswap {DISK}"
    );
    node.exec(&attach).await.unwrap();

    let refusal = format!("{:#}", prepare(&target, &node_config).await.unwrap_err());
    assert!(refusal.contains("is neither blank nor XFS (swap)"), "{refusal}");

    node.exec(&format!("wipefs --all {DISK}")).await.unwrap();
    prepare(&target, &node_config).await.unwrap();
    node.exec("echo kept >/opt/claudie/data/file; umount /opt/claudie/data").await.unwrap();
    prepare(&target, &node_config).await.unwrap();
    let found = node
        .exec("findmnt -no FSTYPE /opt/claudie/data; cat /opt/claudie/data/file; grep -c '^UUID=.* xfs' /etc/fstab");
    assert_eq!(found.await.unwrap(), "xfs\nkept\n1");
}
