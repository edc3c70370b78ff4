//! What a reset spares, on a real host.

use anyhow::Result;
use keelson_manifest::NodeProfile;
use keelson_model::{
    job::{Login, Target},
    names::ManifestKey,
    spec::Role,
    work::{Step, Subject, Work},
};
use keelson_ssh::{Host, Procedure, action};
use keelson_testbed::Node;
use keelson_worker::Task;
use tokio_util::sync::CancellationToken;

use crate::membership;

/// As much of a worker as a reset looks at.
const JOIN: &str = r"
    mkdir -p /var/lib/keelson; echo prod >/var/lib/keelson/cluster; echo abcdefg >/var/lib/keelson/incarnation
    ln -s /opt/keelson/kubernetes/v* /opt/keelson/kubernetes/current
    printf '[Service]\nExecStart=sleep infinity\n' >/etc/systemd/system/kubelet.service
    systemctl daemon-reload; systemctl start kubelet containerd";

const USE_A_VOLUME: &str = "
    volume=/var/lib/kubelet/plugins/volume
    mkdir -p /srv/disk $volume; echo precious >/srv/disk/data; mount --bind /srv/disk $volume
    systemd-run --unit user --service-type exec --working-directory $volume sleep infinity";

pub async fn worker() -> (Node, Target) {
    let key = keelson_pki::ssh_key().unwrap();
    let node = Node::start(&key.public, None).await.unwrap();
    node.exec(JOIN).await.unwrap();
    let login =
        Login { address: node.address().to_string(), private_key: key.private, ..keelson_testbed::sample_login() };
    let target = Target {
        login,
        incarnation: "abcdefg".into(),
        pool: "pool".into(),
        joined: true,
        version: "1.34.3".parse().unwrap(),
        role: Role::Compute,
        profile: NodeProfile::Container,
        mesh_address: [192, 168, 2, 1].into(),
        provider_id: None,
        is_inherited: false,
        data_disk: Vec::new(),
    };
    (node, target)
}

async fn reset(target: &Target) -> Result<()> {
    run(target, membership::reset(target)).await
}

pub async fn run(target: &Target, procedure: Procedure) -> Result<()> {
    let cluster = ManifestKey { namespace: "team".into(), name: "shop".into() }.cluster("prod");
    let (task, _reports) = Task::new(
        cluster,
        "prod".into(),
        1,
        Work { step: Step::Reset, subjects: [Subject::Cluster].into() },
        CancellationToken::new(),
    );
    Host::connect(&target.login).await?.run(&task, &Subject::Cluster, &procedure).await.map(drop)
}

async fn assert_a_busy_volume_is_spared(node: &Node, target: &Target, real_folder: &str) {
    node.exec(USE_A_VOLUME).await.unwrap();
    let outcome = reset(target).await;
    assert_eq!(node.exec("cat /srv/disk/data").await.unwrap(), "precious");
    let refusal = format!("{:#}", outcome.unwrap_err());
    assert!(refusal.contains(&format!("still mounted: {real_folder}/plugins/volume;")), "{refusal}");

    node.exec("systemctl stop user").await.unwrap();
    reset(target).await.unwrap();
    assert_eq!(node.exec("cat /srv/disk/data; ls -A /var/lib/kubelet/").await.unwrap(), "precious");
}

#[tokio::test]
async fn a_busy_mount_refuses_the_reset_and_keeps_its_data() {
    let (node, target) = worker().await;
    assert_a_busy_volume_is_spared(&node, &target, "/var/lib/kubelet").await;
}

#[tokio::test]
async fn a_busy_mount_is_found_behind_a_linked_kubelet_folder() {
    let (node, target) = worker().await;
    let link = "umount /var/lib/kubelet; mv /var/lib/kubelet /srv/kubelet; ln -s /srv/kubelet /var/lib/kubelet";
    node.exec(link).await.unwrap();
    assert_a_busy_volume_is_spared(&node, &target, "/srv/kubelet").await;
}

#[tokio::test]
async fn the_data_from_before_a_restore_outlasts_an_attempt_that_failed() {
    let (node, target) = worker().await;
    let configure = "touch /var/lib/keelson/kubeadm.yaml";
    let fill = "mkdir -p /var/lib/etcd/member /srv/data/member; echo live >/var/lib/etcd/member/db";
    node.exec(&format!("{configure}; {fill}; echo snapshot >/srv/data/member/db")).await.unwrap();
    run(&target, membership::stop_control_plane(&target)).await.unwrap();

    node.exec(configure).await.unwrap();
    let place = Procedure::on(&target, [action!("put the snapshot in place", "place_snapshot.sh")]);
    run(&target, place.with("FOLDER", "/srv")).await.unwrap();
    run(&target, membership::stop_control_plane(&target)).await.unwrap();
    assert_eq!(node.exec("cat /var/lib/keelson/etcd-before-restore/db; ls -A /var/lib/etcd").await.unwrap(), "live");
}
