//! The node image, booted for real.
#![cfg(test)]

use std::path::Path;

use keelson_local_stack::{Process, images::BUSYBOX_IMAGE};
use keelson_testbed::{Network, Node};
use keelson_versions::{LOCAL_COREDNS, LOCAL_ETCD, LOCAL_KUBERNETES};

const KEY: &str = "ssh-ed25519 AAAA it's $(a) `comment`";

#[tokio::test]
async fn a_node_boots_cleanly_with_its_own_identity() {
    let network = Network::create().await.unwrap();
    let start = || Node::start(KEY, Some(network.name()));
    let (node, peer) = tokio::try_join!(start(), start()).unwrap();

    let state = node.exec("systemctl is-system-running --wait || systemctl --failed").await.unwrap();
    assert_eq!(state, "running");
    assert_eq!(node.exec("cat /root/.ssh/authorized_keys").await.unwrap(), KEY);
    assert_eq!(node.exec("systemctl is-enabled containerd haproxy || true").await.unwrap(), "disabled\ndisabled");
    for file in ["/etc/ssh/ssh_host_ed25519_key.pub", "/etc/machine-id"] {
        let read = format!("cut -d ' ' -f -2 {file}");
        assert_ne!(node.exec(&read).await.unwrap(), peer.exec(&read).await.unwrap());
    }
    node.exec(&format!("ping -c 1 {}", peer.address())).await.unwrap();

    let host_value = || std::fs::read_to_string("/proc/sys/kernel/panic").unwrap();
    let before = host_value();
    assert_eq!(node.exec("cat /proc/sys/kernel/panic; sysctl -qw net.ipv4.ip_forward=1").await.unwrap(), "10");
    assert_eq!(host_value(), before);
}

#[tokio::test]
async fn containerd_imports_and_runs_the_archives() {
    let node = Node::start(KEY, None).await.unwrap();
    let release = format!("/opt/keelson/kubernetes/v{LOCAL_KUBERNETES}");
    let import = format!(
        "systemctl start containerd
         printf '%s\\n' {release}/images/{{node,control}}/*.tar | xargs -P 4 -n 1 ctr images import >/dev/null
         ctr images ls --quiet"
    );
    let imported = node.exec(&import).await.unwrap();

    let list = format!(
        "cat >/tmp/kubeadm.yaml <<END
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: v{LOCAL_KUBERNETES}
etcd: {{local: {{imageTag: {LOCAL_ETCD}-0}}}}
dns: {{imageTag: v{LOCAL_COREDNS}}}
END
         {release}/bin/kubeadm config images list --config /tmp/kubeadm.yaml"
    );
    let wanted = node.exec(&list).await.unwrap();
    let mut wanted: Vec<_> = wanted.lines().chain([BUSYBOX_IMAGE]).collect();
    wanted.sort_unstable();
    assert_eq!(imported.lines().collect::<Vec<_>>(), wanted);

    let image = |name: &str| wanted.iter().find(|reference| reference.contains(name)).unwrap();
    for (name, command, expected) in [
        ("kube-apiserver", "kube-apiserver --version", LOCAL_KUBERNETES),
        ("kube-proxy", "iptables --version", "nf_tables"),
        ("etcd", "etcd --version", LOCAL_ETCD),
        ("coredns", "/coredns -version", LOCAL_COREDNS),
        ("busybox", "sh -c 'echo kept >/tmp/file; cat /tmp/file'", "kept"),
        ("pause", "sh -c '/pause -v; echo $?; /pause & sleep 1; kill $!; wait $!; echo $?'", "0\n0"),
    ] {
        let printed = node.exec(&format!("ctr run --rm {} {name} {command}", image(name))).await.unwrap();
        assert!(printed.contains(expected), "{name} printed {printed:?}");
    }
}

#[tokio::test]
async fn tofu_finds_the_docker_provider_in_the_mirror() {
    let tofu = keelson_testbed::tofu().await.unwrap();
    let module = tempfile::tempdir().unwrap();
    let source = "terraform {\n required_providers {\n docker = { source = \"kreuzwerker/docker\" }\n }\n}\n";
    std::fs::write(module.path().join("main.tf"), source).unwrap();
    let init = Process::new(&tofu.binary).args(["init", "-no-color", "-plugin-dir"]).arg(&tofu.mirror);
    let init = init.env("TF_CLI_CONFIG_FILE", Path::new("/dev/null")).env("CHECKPOINT_DISABLE", "1");
    let printed = init.current_dir(module.path()).text().await.unwrap();
    let expected = format!("Installed kreuzwerker/docker v{}", keelson_versions::TOFU_PROVIDER_DOCKER);
    assert!(printed.contains(&expected), "{printed}");
}
