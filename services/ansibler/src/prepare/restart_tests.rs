//! What a preparation writes and restarts on a running node, and what leaving takes back, on a real host.

use keelson_artifacts::Overrides;
use keelson_model::spec::Role;

use super::rig::{NONE, Rig, WRITES};

/// Keelson 0.1 wrote the same files, kept only the ledger of the preparation, and had no rules for every node.
const AS_RELEASED: &str =
    "cd /var/lib/keelson; rm -r ledgers cleanup; rm -r pending; sed -i 's/with:containerd//' files/*
    for tool in iptables ip6tables; do $tool -t mangle -F; $tool -t mangle -X; done";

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
    rig.try_prepare(true).await.unwrap_err();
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

#[tokio::test]
async fn a_unit_that_does_not_come_up_is_quoted_in_its_own_words() {
    let rig = Rig::start().await;
    rig.exec(
        "echo '#!/bin/sh\necho the disk is on fire; exit 1' >/usr/bin/containerd.new; chmod +x /usr/bin/containerd.new",
    )
    .await;
    rig.exec("systemctl stop containerd; mv /usr/bin/containerd{,.old}; mv /usr/bin/containerd{.new,}").await;
    rig.exec("sed -i '2i [ \"$1\" != --version ] || exec /usr/bin/containerd.old $1' /usr/bin/containerd").await;
    let failure = format!("{:#}", rig.try_prepare(true).await.unwrap_err());
    assert!(failure.contains("containerd does not come up") && failure.ends_with("the disk is on fire"), "{failure}");
}

#[tokio::test]
async fn a_routing_rule_that_was_deleted_comes_back_with_no_restart() {
    let rig = Rig::start().await;
    let before = rig.exec("ip rule").await;
    rig.exec("ip rule delete iif cni0").await;
    assert_eq!(rig.disturbed_by(rig.connect()).await.1, NONE);
    assert_eq!(rig.exec("ip rule").await, before);
}
