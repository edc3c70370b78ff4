//! How Keelson's own containerd and runc are updated, on a real host.

use keelson_artifacts::{Architecture, Binary, Overrides};
use keelson_testbed::{Debian, Depot};
use keelson_versions::{CONTAINERD, RUNC};

use super::rig::{Rig, WRITES};

/// Debian's programs, where Keelson 0.1 put its own. They are older than any pin.
const AS_RELEASED: &str = "mkdir -p /opt/keelson/containerd/bin
    mv /usr/bin/{containerd,ctr,containerd-shim-runc-v2} /usr/sbin/runc /opt/keelson/containerd/bin/; rm -f /usr/bin/runc";
const AS_OF_AN_EARLIER_PIN: &str = "cd /opt/keelson/containerd; mv containerd-* containerd-2.0.0
    ln -sf $PWD/containerd-2.0.0/* bin/; systemctl restart containerd";
const IN_USE: &str = "cd /opt/keelson/containerd; readlink /proc/$(pgrep -x containerd)/exe bin/runc; ls | xargs";

/// The mirror has Debian's programs under the pinned names, so they report other versions than those.
async fn with_mirror() -> (Rig, Depot) {
    let mut rig = Rig::start().await;
    let depot = Depot::start(rig.network.name()).await.unwrap();
    depot.supply(&rig.node, Debian::Trixie).await.unwrap();
    let mirror = format!("{{github.com: 'http://{}'}}", depot.mirror());
    rig.downloads.overrides.registries = Overrides::parse_registries(&mirror).unwrap();
    let auth = serde_json::json!({"username": Depot::USER, "password": Depot::PASSWORD});
    rig.set_logins(&format!(r#""{}": {auth}"#, depot.mirror()));
    for binary in [Binary::Containerd, Binary::Runc] {
        let pinned = binary.pinned(&rig.node_config.version, Architecture::Amd64);
        let hash = depot.offer_binary(&binary.to_string(), path(&pinned.url)).await.unwrap();
        depot.offer_text(&hash, path(&pinned.checksums)).await.unwrap();
    }
    rig.exec(AS_RELEASED).await;
    (rig, depot)
}

fn path(url: &str) -> &str {
    url.trim_start_matches("https://github.com/")
}

fn pinned_in_use() -> String {
    let folder = "/opt/keelson/containerd";
    let (containerd, runc) = (format!("containerd-{CONTAINERD}"), format!("runc-{RUNC}"));
    format!("{folder}/{containerd}/containerd\n{folder}/{runc}/runc\nbin {containerd} {runc}")
}

#[tokio::test]
async fn a_newer_runtime_is_downloaded_at_once_and_used_only_when_the_node_has_its_turn() {
    let (rig, _depot) = with_mirror().await;
    rig.assert_prepares(true, &[], &["containerd"]).await;
    assert_eq!(rig.exec(IN_USE).await, pinned_in_use());

    rig.exec(AS_OF_AN_EARLIER_PIN).await;
    rig.assert_prepares(false, &["containerd"], &[]).await;
    let writes = rig.exec(WRITES).await;
    rig.assert_prepares(false, &["containerd"], &[]).await;
    assert_eq!(rig.exec(WRITES).await, writes);
    // A running containerd cannot start the shim of a later release.
    assert!(rig.exec("readlink /opt/keelson/containerd/bin/containerd-shim-runc-v2").await.contains("2.0.0"));

    rig.assert_prepares(true, &[], &["containerd"]).await;
    assert_eq!(rig.exec(IN_USE).await, pinned_in_use());
    rig.assert_prepares(true, &[], &[]).await;
}

#[tokio::test]
async fn a_runtime_that_does_not_run_replaces_nothing() {
    let (rig, depot) = with_mirror().await;
    let pinned = Binary::Runc.pinned(&rig.node_config.version, Architecture::Amd64);
    let (file, checksums) = (path(&pinned.url), path(&pinned.checksums));
    depot.offer_text("#!/bin/sh\necho GLIBC_9 not found; exit 1", file).await.unwrap();
    depot.exec(&format!("cd /data/mirror; sha256sum <{file} | cut -c -64 >{checksums}")).await.unwrap();
    let (outcome, disturbed) = rig.disturbed_by(rig.try_prepare(true)).await;
    let failure = format!("{:#}", outcome.unwrap_err());
    assert!(failure.contains("runc does not run on this host: GLIBC_9 not found"), "{failure}");
    assert!(disturbed.is_empty(), "{disturbed:?}");
    assert_eq!(rig.exec("find /opt/keelson/containerd/bin -type l").await, "");
}

#[tokio::test]
async fn a_containerd_of_the_hosts_own_is_never_replaced() {
    let rig = Rig::start().await;
    rig.exec("mkdir -p /opt/keelson/containerd/bin; cp /usr/bin/containerd /usr/sbin/runc /opt/keelson/containerd/bin")
        .await;
    rig.assert_prepares(true, &[], &[]).await;
}

#[tokio::test]
async fn a_build_that_the_user_named_for_an_earlier_pin_stays() {
    let (mut rig, _depot) = with_mirror().await;
    let earlier =
        "https://github.com/containerd/containerd/releases/download/v2.2.7/containerd-2.2.7-linux-amd64.tar.gz";
    rig.downloads.overrides.replacements = [(earlier.to_owned(), "https://own.test/patched.tar.gz".to_owned())].into();
    rig.prepare(true).await;
    assert_eq!(rig.exec("cd /opt/keelson/containerd/bin; find . -type l").await, "./runc");
}
