//! What stands in the way of a new host, on a real one.

use keelson_manifest::NodeProfile;
use keelson_model::{
    names::ManifestKey,
    spec::Role,
    work::{self, Subject, Work},
};
use keelson_ssh::{Host, Procedure, Step, action, step};
use keelson_testbed::{Debian, Depot, Network, Node};
use keelson_worker::Task;
use tokio_util::sync::CancellationToken;

use super::sample;

const CLOUD_INIT: Step = action!("wait for cloud-init", "wait_for_cloud_init.sh");
const INSTALL: Step = step!("install packages", "install_packages.sh");
const REGISTRY: Step = action!("reach the registry", "reach_registry.sh");

/// With these in front, a step reaches its real deadline in seconds.
const FAST_CLOCK: &str = r#"
    sleep() { SECONDS=$((SECONDS + $1 * 100)); }
    timeout() { command timeout $(($1 / 300)) "${@:2}"; }
"#;

/// Whatever it is asked, it ends when the first boot does, and with the status for errors.
const BEGIN_FIRST_BOOT: &str = r"
    printf '#!/bin/sh\nuntil [ -e /run/cloud-init/result.json ]; do sleep 0.1; done; exit 2\n' >/usr/bin/cloud-init
    chmod +x /usr/bin/cloud-init; mkdir /run/cloud-init; systemd-run --unit first-boot cloud-init modules";

/// Someone has left apt at its question.
const HOLD_THE_LOCK: &str = "
    systemd-run --unit forgotten sh -c 'sleep infinity | apt-get remove sudo'
    timeout 60 sh -c 'until lslocks --noheadings --output PATH | grep lock-frontend; do sleep 0.1; done'";

async fn bare_host(network: &Network) -> (Node, Host) {
    let key = keelson_pki::ssh_key().unwrap();
    let node = Node::start_bare(Debian::Trixie, &key.public, network.name()).await.unwrap();
    let mut login = sample::target(Role::Compute, NodeProfile::Container).login;
    (login.address, login.private_key) = (node.address().to_string(), key.private);
    (node, Host::connect(&login).await.unwrap())
}

async fn supplied_host(network: &Network) -> (Node, Host, Depot) {
    let ((node, host), depot) = tokio::join!(bare_host(network), Depot::start(network.name()));
    let depot = depot.unwrap();
    depot.supply(&node, Debian::Trixie).await.unwrap();
    (node, host, depot)
}

fn only(step: Step) -> Procedure {
    Procedure::fenced([step]).with_list("PACKAGES", ["curl"]).with_list("PROXY", [""; 0])
}

fn hurried(mut step: Step) -> Procedure {
    step.script = [FAST_CLOCK, step.script].concat().leak();
    only(step)
}

async fn run(host: &Host, procedure: Procedure) -> Result<(), String> {
    let cluster = ManifestKey { namespace: "team".into(), name: "shop".into() }.cluster("prod");
    let (task, _reports) = Task::new(
        cluster,
        "prod".into(),
        1,
        Work { step: work::Step::Prepare, subjects: [Subject::Cluster].into() },
        CancellationToken::new(),
    );
    host.run(&task, &Subject::Cluster, &procedure).await.map(drop).map_err(|error| format!("{error:#}"))
}

#[tokio::test]
async fn an_unfinished_cloud_init_is_waited_for_until_a_deadline_and_never_killed() {
    let network = Network::create().await.unwrap();
    let (node, host) = bare_host(&network).await;
    node.exec(BEGIN_FIRST_BOOT).await.unwrap();
    let failure = run(&host, hurried(CLOUD_INIT)).await.unwrap_err();
    assert!(failure.contains("cloud-init is still running after ten minutes"), "{failure}");
    node.exec("systemctl is-active first-boot").await.unwrap();

    node.exec("systemd-run sh -c 'sleep 3; touch /run/cloud-init/result.json'").await.unwrap();
    run(&host, only(CLOUD_INIT)).await.unwrap();
    node.exec("test -e /run/cloud-init/result.json").await.unwrap();
}

#[tokio::test]
async fn a_held_dpkg_lock_is_waited_for_until_a_deadline_and_its_holder_never_killed() {
    let network = Network::create().await.unwrap();
    let (node, host, _depot) = supplied_host(&network).await;
    node.exec(HOLD_THE_LOCK).await.unwrap();
    let holder = "lslocks --noheadings --output PID,PATH | grep lock-frontend";
    let before = node.exec(holder).await.unwrap();
    let failure = run(&host, hurried(INSTALL)).await.unwrap_err();
    assert!(failure.contains("(apt-get)") && failure.contains("waited five minutes"), "{failure}");
    assert_eq!(node.exec(holder).await.unwrap(), before);

    node.exec("systemd-run sh -c 'sleep 3; systemctl stop forgotten'").await.unwrap();
    run(&host, only(INSTALL)).await.unwrap();
    node.exec("curl --version").await.unwrap();
}

#[tokio::test]
async fn a_registry_that_refuses_the_host_is_named_and_one_that_asks_for_a_login_passes() {
    let network = Network::create().await.unwrap();
    let (_node, host, depot) = supplied_host(&network).await;
    run(&host, only(INSTALL)).await.unwrap();
    run(&host, only(REGISTRY).with("REGISTRY", format!("http://{}", depot.registry()))).await.unwrap();

    let refuse =
        "echo 'pid /data/refuser.pid; events {} http { server { listen 5403; return 403; } }' >/data/refuser.conf
        nginx -c /data/refuser.conf";
    depot.exec(refuse).await.unwrap();
    let registry = format!("http://{}:5403", depot.address());
    let failure = run(&host, only(REGISTRY).with("REGISTRY", &registry)).await.unwrap_err();
    assert!(failure.contains(&format!("{registry} does not serve this host")), "{failure}");
    assert!(failure.contains("HTTP 403") && failure.contains("KEELSON_REGISTRY_OVERRIDE"), "{failure}");
}
