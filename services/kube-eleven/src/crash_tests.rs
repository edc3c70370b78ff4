//! What a failed kubeadm is explained with, on a real host.

use keelson_ssh::{Procedure, step};

use crate::reset_tests::{run, worker};

/// A kubeadm that gives up, and the logs that the kubelet keeps of an etcd and an API server that both crash.
const CRASH: &str = r#"
    printf '#!/bin/sh\necho "use crictl ps"; echo "error: timed out"; exit 1' >/opt/keelson/kubernetes/current/bin/kubeadm
    touch -d '1 minute ago' /var/lib/keelson/kubeadm.yaml
    log() { printf '2026-01-01T00:00:00Z stderr F %s\n' "${@:2}" | install -D /dev/stdin "/var/log/pods/kube-system_$1-pool-01_1/$1/3.log"; }
    log etcd 'flag provided but not defined: -feature-gates' Usage: '  etcd [flags]' '  etcd --version' '  etcd -h'
    log kube-apiserver 'F0101 00:00:00.0 1 instance.go:1] Error creating leases'"#;

#[tokio::test]
async fn a_failed_kubeadm_names_the_pod_that_crashes_and_its_fatal_line() {
    let (node, target) = worker().await;
    node.exec(CRASH).await.unwrap();
    let failure = async || {
        let init = step!("run kubeadm", "configured_kubeadm.sh", "explain_kubeadm.sh", "run_kubeadm.sh");
        format!("{:#}", run(&target, Procedure::on(&target, [init]).with_list("COMMAND", ["init"])).await.unwrap_err())
    };
    let expected = "cannot run kubeadm: the pod etcd keeps crashing: flag provided but not defined: -feature-gates; \
        its logs are in /var/log/pods/kube-system_etcd-pool-01_1/etcd";
    assert_eq!(failure().await, expected);

    // Those logs are now of an earlier attempt.
    node.exec("touch /var/lib/keelson/kubeadm.yaml").await.unwrap();
    assert_eq!(failure().await, "cannot run kubeadm: error: timed out");
}
