//! Keelson's own add-ons. A small chart stands in for metrics-server, and two bare definitions for Longhorn.

use anyhow::Result;
use serde_json::{Value, json};

use super::{charts, rig::Rig};
use crate::{
    checks::{contains, eventually, same, step},
    cluster::pod_spec,
    installation::on_node,
    progress::wait_with,
};

pub async fn override_and_turn_off(rig: &mut Rig<'_>) -> Result<()> {
    step("a built-in chart takes the user's values, and can be turned off");
    contains(&charts::listed(&rig.clusters[0], "kube-system", "metrics-server").await?, &["1 deployed"])?;
    let read = [
        "get",
        "secret/metrics-server",
        "-n=kube-system",
        "--ignore-not-found",
        "-o=go-template={{.data.greeting | base64decode}}",
    ];
    for (choice, expected) in
        [(json!({"enabled": true, "values": {"greeting": "mine"}}), "mine"), (json!({"enabled": false}), "")]
    {
        rig.manifest.cluster()["addons"]["metricsServer"] = choice;
        rig.keelson.apply_and_wait(&rig.manifest).await?;
        same("its value", rig.clusters[0].run(&read).await?, expected)?;
    }
    same("Helm's release", charts::listed(&rig.clusters[0], "kube-system", "metrics-server").await?, "")
}

pub async fn check_serving_certificates(rig: &Rig<'_>) -> Result<()> {
    step("a kubelet serves a certificate of the cluster's authority, and gets none for another's address");
    let (cluster, node) = (&rig.clusters[0], rig.keelson.node_containers().await?.swap_remove(0));
    let [control, worker] = cluster.ready_nodes().await?;
    let verify = format!(
        "openssl s_client -brief -connect {0}:10250 -verify_ip {0} -CAfile /etc/kubernetes/pki/ca.crt </dev/null 2>&1",
        worker.address()
    );
    contains(&on_node(&node, &verify).await?, &["Verification: OK"])?;
    for (name, address) in [("a-foreign", control.address()), ("b-own", worker.address())] {
        let spec =
            r#"signerName: kubernetes.io/kubelet-serving, usages: [digital signature, server auth], request: $request"#;
        let ask = format!(
            "request=$(openssl req -new -newkey ed25519 -noenc -keyout /dev/null -subj /O=system:nodes/CN=system:node:{} -addext subjectAltName=IP:{address} | base64 -w 0)
            /opt/keelson/kubernetes/current/bin/kubectl --kubeconfig /etc/kubernetes/kubelet.conf create -f - \
                <<<\"---\n{{apiVersion: certificates.k8s.io/v1, kind: CertificateSigningRequest, metadata: {{name: {name}}}, spec: {{{spec}}}}}\"",
            worker.name()
        );
        on_node(&node, &ask).await?;
    }
    let verdicts = [
        "get",
        "csr",
        "a-foreign",
        "b-own",
        "-o=jsonpath={range .items[*]}{.metadata.name}={.status.conditions[*].type};{end}",
    ];
    eventually("its own is approved", async || {
        same("the verdicts", cluster.run(&verdicts).await?, "a-foreign=;b-own=Approved;")
    })
    .await
}

pub async fn bind_a_claim(rig: &Rig<'_>) -> Result<()> {
    step("with local storage a claim binds, and a pod that is not root finds what another wrote");
    let cluster = &rig.clusters[0];
    let spec = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    cluster
        .apply(&[
            json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "data"}, "spec": spec}),
        ])
        .await?;
    for (name, script) in [("writer", "echo kept >/data/file"), ("reader", "cat /data/file")] {
        let mut spec = pod_spec(script);
        (spec["restartPolicy"], spec["securityContext"]) = (json!("Never"), json!({"runAsUser": 1234}));
        spec["volumes"] = json!([{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]);
        spec["containers"][0]["volumeMounts"] = json!([{"name": "data", "mountPath": "/data"}]);
        cluster.apply(&[json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec})]).await?;
        cluster.run(&["wait", "--for=jsonpath={.status.phase}=Succeeded", "pod", name, "--timeout=3m"]).await?;
    }
    same("what the second pod read", cluster.run(&["logs", "reader"]).await?, "kept")
}

pub async fn wait_for_longhorn(rig: &Rig<'_>) -> Result<()> {
    step("a node with a volume's last copy stays until there is another");
    let (cluster, keelson) = (&rig.clusters[0], rig.keelson);
    let [_, worker] = cluster.ready_nodes().await?;
    cluster.apply(&[definition("Node", "nodes"), definition("Replica", "replicas")]).await?;
    cluster.run(&["wait", "--for=condition=Established", "crd", "--all"]).await?;
    cluster.run(&["create", "namespace", "longhorn-system"]).await?;
    let object = |kind: &str, name: &str, spec: Value| {
        let (metadata, status) = (
            json!({"name": name, "namespace": "longhorn-system"}),
            json!({"conditions": [{"type": "Ready", "status": "True"}]}),
        );
        json!({"apiVersion": "longhorn.io/v1beta2", "kind": kind, "metadata": metadata, "spec": spec, "status": status})
    };
    let node = |name| object("Node", name, json!({"allowScheduling": true}));
    let replica = |name| {
        object("Replica", name, json!({"volumeName": "orders", "nodeID": name, "healthyAt": "2026-01-01T00:00:00Z"}))
    };
    cluster.apply(&[node(worker.name()), node("other"), replica(worker.name())]).await?;
    let asked = [
        "get",
        "nodes.longhorn.io",
        worker.name(),
        "-n=longhorn-system",
        "-o=jsonpath={.spec.allowScheduling} {.spec.evictionRequested}",
    ];

    // The claim of a local volume would hold the node up as well.
    cluster.run(&["annotate", "pvc", "--all", "--all-namespaces", "keelson.io/discard-data=true"]).await?;
    let fewer = rig.manifest.clone().with_workers(0);
    keelson.apply(&fewer.0).await?;
    wait_with(keelson, &[worker.name(), "volume orders"]).await?;
    same("what Longhorn is asked", cluster.run(&asked).await?, "false true")?;
    keelson.apply_and_wait(&rig.manifest).await?;
    same("what Longhorn is asked after a revert", cluster.run(&asked).await?, "true false")?;

    cluster.apply(&[replica("other")]).await?;
    keelson.apply_and_wait(&fewer).await?;
    let left = cluster
        .run(&[
            "get",
            "nodes.longhorn.io,replicas.longhorn.io,persistentvolumes",
            "-A",
            "-o=jsonpath={.items[*].metadata.name}",
        ])
        .await?;
    // Of the node's ten volumes, the one that holds a claim's data stays.
    same(
        "what is left",
        left.split(' ').map(|name| name.starts_with(worker.name())).collect::<Vec<_>>(),
        [false, false, true],
    )
}

fn definition(kind: &str, plural: &str) -> Value {
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let versions = json!([{"name": "v1beta2", "served": true, "storage": true, "schema": schema}]);
    let spec = json!({"group": "longhorn.io", "scope": "Namespaced", "names": {"kind": kind, "plural": plural}, "versions": versions});
    json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": format!("{plural}.longhorn.io")}, "spec": spec})
}
