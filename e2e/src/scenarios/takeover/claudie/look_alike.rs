//! A cluster shaped like one of Claudie's, which a script and plain tofu build.
//!
//! It is also its own management cluster: it has the InputManifest, the output Secrets and Claudie's Deployments.

use anyhow::{Result, ensure};
use futures::future::try_join_all;
use keelson_bucket::Bucket;
use keelson_local_stack::{Cache, images};
use keelson_settings::Settings;
use keelson_testbed::{Node as Host, S3Server};
use serde_json::{Value, json};

use super::{
    super::{
        rack::{FILES, await_ready, by_hand, spread_dns},
        workload::NODE_PORT,
    },
    machines::Machines,
};
use crate::{
    checks::eventually,
    cluster::{Cluster, pod_spec},
    hosts::Key,
    installation::{Installation, on_node},
    scenarios::upgrade::OLDER,
};

pub const CONTROL: &str = "control-c0ntr0l-01";
pub const WORKER: &str = "compute-c0mpute-01";
pub const STATIC: &str = "rack-02";
pub const EDGE: &str = "edge-edge000-01";
pub const API_NAME: &str = "api.example.test";
const SCRIPT: &str = include_str!("look_alike.sh");

pub struct Node {
    pub name: &'static str,
    pub container: String,
    pub public_address: String,
    pub mesh_address: String,
}

pub struct LookAlike {
    pub id: String,
    /// The control node, the dynamic worker, the static worker, and the load balancer's node.
    pub nodes: [Node; 4],
    /// With the kubeconfig that `kubeadm init` wrote, which goes through the load balancer.
    pub cluster: Cluster,
    pub bucket: S3Server,
    _static_host: Host,
}

impl LookAlike {
    pub async fn build(keelson: &Installation) -> Result<Self> {
        let key = Key::create(keelson, "id-claudie", &["-t", "rsa", "-m", "PEM"]).await?;
        let (image, network) = (images::upgradable_node(&Cache::of_user()?).await?, keelson.stack.nodes_network());
        // The names of containers are shared with every other stack on the engine.
        let hash = keelson_model::Digest::of(&network).short().to_owned();
        let (id, balancer_id) = (format!("local-{hash}0"), format!("front-{hash}0"));
        let [control, worker, edge] =
            [format!("{id}-{CONTROL}"), format!("{id}-{WORKER}"), format!("{balancer_id}-{EDGE}")];
        let (members, balancers) = ([&*control, &*worker], [&*edge]);
        let (members, balancers, host, bucket) = tokio::try_join!(
            Machines::make(keelson, &id, &members, &image, &key.public),
            Machines::make(keelson, &balancer_id, &balancers, &image, &key.public),
            Host::start_from(&image, &key.public, &network),
            S3Server::start(),
        )?;
        let node = |name, number: u8, public_address, container| Node {
            name,
            container,
            public_address,
            mesh_address: format!("10.77.0.{number}"),
        };
        let nodes = [
            node(CONTROL, 1, members.address_of(&control)?, control),
            node(WORKER, 2, members.address_of(&worker)?, worker),
            node(STATIC, 5, host.address().to_string(), host.container().to_owned()),
            node(EDGE, 3, balancers.address_of(&edge)?, edge),
        ];
        let cluster =
            Cluster { kubectl: keelson.stack.kubectl(), kubeconfig: keelson.folder.path().join("admin.conf") };
        let built = Self { id, nodes, cluster, bucket, _static_host: host };
        built.set_hosts_up().await?;
        built.finish_cluster().await?;
        built.store_states([(&built.id, &members), (&balancer_id, &balancers)]).await?;
        built.install_claudie(&image, &std::fs::read_to_string(keelson.folder.path().join("id-claudie"))?).await?;
        Ok(built)
    }

    async fn run(&self, node: &Node, step: &str, more: &[String]) -> Result<String> {
        let usual = [
            format!("NAME={}", node.name),
            format!("ADDRESS={}", node.mesh_address),
            format!("ENDPOINT={API_NAME}:6443"),
        ];
        by_hand(&node.container, SCRIPT, step, &[&usual, more].concat()).await
    }

    async fn set_hosts_up(&self) -> Result<()> {
        let ([control, worker, host, edge], mut peers) = (&self.nodes, Vec::new());
        for node in &self.nodes {
            eventually("the host has booted", async || on_node(&node.container, "systemctl is-active ssh").await)
                .await?;
            peers.push(format!(
                "{} {} {}",
                node.mesh_address,
                node.public_address,
                self.run(node, "make_key", &[]).await?
            ));
        }
        let mesh = [format!("PEERS={}", peers.join("\n")), format!("BALANCER={}", edge.public_address)];
        try_join_all(self.nodes.iter().map(|node| self.run(node, "start_mesh", &mesh))).await?;
        self.run(worker, "move_ssh", &[]).await?;
        let backends = [
            format!("CONTROL={}", control.mesh_address),
            format!("WORKER={}", worker.mesh_address),
            format!("NODE_PORT={NODE_PORT}"),
        ];
        self.run(edge, "start_envoy", &backends).await?;
        try_join_all([control, worker, host].map(|node| self.run(node, "install_packages", &[]))).await?;
        self.run(control, "init", &[]).await?;
        try_join_all([worker, host].map(|node| self.run(node, "join", &[]))).await?;
        let kubeconfig = on_node(&control.container, "cat /etc/kubernetes/admin.conf").await?;
        let server = format!("server: https://{}:6443\n    tls-server-name: {API_NAME}", edge.public_address);
        Ok(std::fs::write(
            &self.cluster.kubeconfig,
            kubeconfig.replace(&format!("server: https://{API_NAME}:6443"), &server),
        )?)
    }

    /// Cilium's objects and the approver run no pod. They are there for the commit to change.
    async fn finish_cluster(&self) -> Result<()> {
        let mut network = pod_spec(r#"exec chroot /host bash -c "$SCRIPT""#);
        let container = &mut network["containers"][0];
        container["env"] = json!([{"name": "SCRIPT", "value": include_str!("pod_network.sh").replace('$', "$$")}]);
        (container["securityContext"], container["volumeMounts"]) =
            (json!({"privileged": true}), json!([{"name": "host", "mountPath": "/host"}]));
        (network["hostNetwork"], network["tolerations"]) = (json!(true), json!([{"operator": "Exists"}]));
        network["volumes"] = json!([{"name": "host", "hostPath": {"path": "/"}}]);
        let mut nowhere = pod_spec("exec sleep 9999");
        nowhere["nodeSelector"] = json!({"never": "true"});
        let endpoint =
            json!({"KUBERNETES_SERVICE_HOST": API_NAME, "KUBERNETES_SERVICE_PORT": "6443", "ipam": "cluster-pool"});
        self.cluster
            .apply(&[
                workload("DaemonSet", "kube-system/pod-network", None, network),
                workload("DaemonSet", "kube-system/cilium", None, nowhere.clone()),
                workload("Deployment", "kube-system/kubelet-csr-approver", Some(0), nowhere),
                object("v1", "ConfigMap", "kube-system/cilium-config", json!({"data": endpoint})),
            ])
            .await?;
        for Node { name, .. } in &self.nodes[..3] {
            let pool = name.rsplit_once('-').unwrap_or_default().0;
            let patch = json!({"metadata": {"labels": {"claudie.io/nodepool": pool}}, "spec": {"providerID": format!("claudie://{name}")}});
            self.cluster.run(&["patch", "node", name, "--patch", &patch.to_string()]).await?;
        }
        await_ready::<3>(&self.cluster).await?;
        spread_dns(&self.cluster).await?;
        await_ready::<3>(&self.cluster).await?;
        eventually("the kubelets have their serving certificates", async || {
            let requests = self
                .cluster
                .run(&["get", "csr", "--field-selector=spec.signerName=kubernetes.io/kubelet-serving", "-o=name"])
                .await?;
            ensure!(requests.lines().count() >= 3, "they have asked for {requests}");
            self.cluster.kubectl(&["certificate", "approve"]).args(requests.lines()).text().await.map(drop)
        })
        .await
    }

    async fn store_states(&self, states: [(&String, &Machines); 2]) -> Result<()> {
        let (url, server) = (self.bucket.url(), &self.bucket);
        let settings = [
            ("BUCKET_URL", &*url),
            ("AWS_ACCESS_KEY_ID", server.access_key()),
            ("AWS_SECRET_ACCESS_KEY", server.secret_key()),
        ];
        let bucket = Bucket::new(&keelson_settings::Bucket::from_pairs(&settings)?);
        bucket.create_if_missing().await?;
        for (owner, machines) in states {
            bucket.put_if(&format!("claudie-local/{owner}"), machines.state.to_string().into_bytes(), None).await?;
        }
        Ok(())
    }

    async fn install_claudie(&self, image: &str, private_key: &str) -> Result<()> {
        let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
        let definition = json!({"spec": {
            "group": "claudie.io", "scope": "Namespaced", "names": {"kind": "InputManifest", "plural": "inputmanifests"},
            "versions": [{"name": "v1beta1", "served": true, "storage": true, "schema": schema}],
        }});
        let definition =
            object("apiextensions.k8s.io/v1", "CustomResourceDefinition", "/inputmanifests.claudie.io", definition);
        self.cluster.apply(&[definition, object("v1", "Namespace", "/claudie", json!({}))]).await?;
        self.cluster.run(&["wait", "--for=condition=Established", "crd/inputmanifests.claudie.io"]).await?;

        let secret =
            |name: &str, data: Value| object("v1", "Secret", &format!("claudie/{name}"), json!({"stringData": data}));
        let output = |kind: &str, text: String| {
            let mut secret = secret(&format!("{}-{kind}", self.id), json!({kind: text}));
            secret["metadata"]["labels"] = json!({
                "claudie.io/project": "claudie-local", "claudie.io/cluster": "local", "claudie.io/cluster-id": self.id, "claudie.io/output": kind,
            });
            secret
        };
        let mut terraformer = pod_spec("exec sleep 9999");
        let from =
            |kind: &str, name: &str, key: &str| json!({"name": key, "valueFrom": {kind: {"name": name, "key": key}}});
        terraformer["containers"][0]["env"] = json!([
            from("configMapKeyRef", "env", "BUCKET_URL"),
            from("secretKeyRef", "minio-secret", "AWS_ACCESS_KEY_ID"),
            from("secretKeyRef", "minio-secret", "AWS_SECRET_ACCESS_KEY"),
        ]);
        let status = json!({"state": "WATCHING_FOR_CHANGES", "clusters": {"local": {"state": "DONE"}}});
        self.cluster
            .apply(&[
                secret("docker", json!({"host": "unix:///var/run/docker.sock"})),
                secret("dns", json!({"apitoken": "unused", "accountid": "unused"})),
                secret("rack", json!({"privatekey": private_key})),
                secret("minio-secret", json!({"AWS_ACCESS_KEY_ID": self.bucket.access_key(), "AWS_SECRET_ACCESS_KEY": self.bucket.secret_key()})),
                // Nothing listens there.
                object("v1", "ConfigMap", "claudie/env", json!({"data": {"BUCKET_URL": "http://127.0.0.1:9"}})),
                output("kubeconfig", std::fs::read_to_string(&self.cluster.kubeconfig)?),
                output("metadata", self.metadata(private_key).to_string()),
                workload("Deployment", "claudie/manager", Some(1), pod_spec("exec sleep 9999")),
                workload("Deployment", "claudie/terraformer", Some(0), terraformer),
                object("claudie.io/v1beta1", "InputManifest", "claudie/local", json!({"spec": self.spec(image), "status": status})),
            ])
            .await
    }

    fn spec(&self, image: &str) -> Value {
        let secret = |name: &str| json!({"name": name, "namespace": "claudie"});
        let pool = |name: &str| json!({"name": name, "providerSpec": {"name": "docker", "region": "local"}, "serverType": "container", "image": image, "count": 1});
        let templates =
            json!({"repository": "https://git.example.test/templates", "path": "templates/terraformer/docker"});
        json!({
            "providers": [
                {"name": "docker", "providerType": "docker", "secretRef": secret("docker"), "templates": templates},
                {"name": "dns", "providerType": "cloudflare", "secretRef": secret("dns")},
            ],
            "nodePools": {
                "dynamic": [pool("control"), pool("compute"), pool("edge")],
                "static": [{"name": "rack", "nodes": [{"endpoint": self.nodes[2].public_address, "secretRef": secret("rack")}]}],
            },
            "kubernetes": {"clusters": [{
                "name": "local", "version": OLDER, "network": "10.77.0.0/23", "pools": {"control": ["control"], "compute": ["compute", "rack"]},
            }]},
            "loadBalancers": {
                "roles": [
                    {"name": "api", "protocol": "tcp", "port": 6443, "targetPort": 6443, "targetPools": ["control"]},
                    {"name": "web", "protocol": "tcp", "port": 80, "targetPort": NODE_PORT, "targetPools": ["compute"], "settings": {"proxyProtocol": false, "stickySessions": false}},
                ],
                "clusters": [{
                    "name": "front", "roles": ["api", "web"], "targetedK8s": "local", "pools": ["edge"],
                    "dns": {"dnsZone": "example.test", "provider": "dns", "hostname": "api"},
                }],
            },
        })
    }

    fn metadata(&self, private_key: &str) -> Value {
        let [control, worker, host, edge] = &self.nodes;
        let pool = |node: &Node| {
            let addresses = json!({"public_ip": node.public_address, "private_ip": node.mesh_address});
            json!({"nodepool_private_key": private_key, "node_ips": {&node.container: addresses}})
        };
        json!({
            "dynamic_nodepools": {"control-c0ntr0l": pool(control), "compute-c0mpute": pool(worker)},
            "static_nodepools": {"rack": {"node_info": {STATIC: {"endpoint": host.public_address, "node_private_key": private_key}}}},
            "dynamic_load_balancer_nodepools": {"front": {"edge-edge000": pool(edge)}},
            "static_load_balancer_nodepools": {},
        })
    }

    /// As `Rack::files`.
    pub async fn files(&self) -> Result<Vec<String>> {
        let mut lines = Vec::new();
        for Node { name, container, .. } in &self.nodes {
            let script = format!("set +eo pipefail; {FILES} 2>/dev/null; true");
            lines.extend(on_node(container, &script).await?.lines().map(|line| format!("{name}: {line}")));
        }
        Ok(lines)
    }
}

/// `path` is `NAMESPACE/NAME`.
fn object(version: &str, kind: &str, path: &str, mut rest: Value) -> Value {
    let (namespace, name) = path.split_once('/').unwrap_or_default();
    (rest["apiVersion"], rest["kind"]) = (json!(version), json!(kind));
    rest["metadata"] = json!({"name": name, "namespace": namespace});
    rest
}

fn workload(kind: &str, path: &str, replicas: Option<u8>, pod: Value) -> Value {
    let labels = json!({"app": path.replace('/', ".")});
    let mut spec = json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}}});
    spec["template"]["spec"] = pod;
    if let Some(replicas) = replicas {
        spec["replicas"] = json!(replicas);
    }
    object("apps/v1", kind, path, json!({"spec": spec}))
}
