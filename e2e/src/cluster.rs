//! A cluster that Keelson built, reached with the kubeconfig from its output Secret.

use std::{collections::BTreeSet, path::PathBuf};

use anyhow::{Context, Result};
use keelson_local_stack::{Process, images::BUSYBOX_IMAGE};
use serde_json::{Value, json};

use crate::checks::{TIMEOUT, eventually, same};

const NOT_READY: &str = "node.kubernetes.io/not-ready";

pub struct Cluster {
    pub kubectl: PathBuf,
    pub kubeconfig: PathBuf,
}

#[derive(Clone)]
pub struct Node(pub Value);

impl Node {
    pub fn name(&self) -> &str {
        self.0["metadata"]["name"].as_str().unwrap_or_default()
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        self.0["metadata"]["labels"][key].as_str()
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.0["metadata"]["annotations"][key].as_str()
    }

    /// As kubectl writes them, sorted. Without `NOT_READY`, which Kubernetes lifts some seconds after a node is ready.
    pub fn taints(&self) -> Vec<String> {
        let text = |taint: &Value, key: &str| taint[key].as_str().unwrap_or_default().to_owned();
        let taints = self.0["spec"]["taints"].as_array().into_iter().flatten();
        let mut taints: Vec<_> = taints
            .filter(|taint| taint["key"] != NOT_READY)
            .map(|taint| format!("{}={}:{}", text(taint, "key"), text(taint, "value"), text(taint, "effect")))
            .collect();
        taints.sort();
        taints
    }

    pub fn address(&self) -> &str {
        self.of_type("addresses", "InternalIP", "address")
    }

    pub fn is_ready(&self) -> bool {
        self.of_type("conditions", "Ready", "status") == "True"
    }

    fn of_type(&self, list: &str, kind: &str, field: &str) -> &str {
        let entry = self.0["status"][list].as_array().into_iter().flatten().find(|entry| entry["type"] == kind);
        entry.and_then(|entry| entry[field].as_str()).unwrap_or_default()
    }
}

impl Cluster {
    pub fn kubectl(&self, arguments: &[&str]) -> Process {
        let kubectl = Process::new(&self.kubectl)
            .env("KUBECACHEDIR", self.kubeconfig.with_extension("cache"))
            .env("KUBERC", "off");
        kubectl.arg("--kubeconfig").arg(&self.kubeconfig).args(arguments).deadline(TIMEOUT)
    }

    pub async fn run(&self, arguments: &[&str]) -> Result<String> {
        self.kubectl(arguments).text().await
    }

    pub async fn apply(&self, objects: &[Value]) -> Result<()> {
        let list = json!({"apiVersion": "v1", "kind": "List", "items": objects});
        // Validation has the API server build its whole schema, which takes an emulated one longer than kubectl waits.
        self.kubectl(&["apply", "--validate=false", "-f", "-"]).input(list.to_string()).text().await.map(drop)
    }

    /// In the order of their addresses. Fails unless all are ready.
    pub async fn ready_nodes<const COUNT: usize>(&self) -> Result<[Node; COUNT]> {
        let list: Value = serde_json::from_str(&self.run(&["get", "nodes", "-o", "json"]).await?)?;
        let mut nodes: Vec<Node> = list["items"].as_array().into_iter().flatten().cloned().map(Node).collect();
        nodes.sort_by_key(|node| node.address().to_owned());
        nodes.iter().try_for_each(|node| same(&format!("{} is ready", node.name()), node.is_ready(), true))?;
        let found = nodes.len();
        nodes.try_into().ok().with_context(|| format!("expected {COUNT} nodes, found {found}"))
    }

    /// CoreDNS must have a budget, and its pods must be ready on two nodes.
    pub async fn check_dns_is_spread(&self) -> Result<()> {
        eventually("CoreDNS is spread", async || {
            let get = async |what: &[&str]| self.run(&[&["get", "--namespace=kube-system"], what].concat()).await;
            let nodes = get(&["pods", "--selector=k8s-app=kube-dns", "-o=jsonpath={.items[*].spec.nodeName}"]).await?;
            same(&format!("the number of its nodes, {nodes}"), BTreeSet::from_iter(nodes.split(' ')).len(), 2)?;
            let allowed = get(&["poddisruptionbudget/keelson-coredns", "-o=jsonpath={.status.disruptionsAllowed}"]);
            same("the evictions that its budget allows", allowed.await?, "1")
        })
        .await
    }

    pub async fn check_traffic(&self, client: &Node, server: &Node) -> Result<()> {
        self.send_traffic(client, server).await?;
        self.run(&["delete", "pod/client", "pod/server", "service/server"]).await.map(drop)
    }

    /// A pod on `client` must reach one on `server` by its address, by a Service and by a DNS name. The pods stay.
    pub async fn send_traffic(&self, client: &Node, server: &Node) -> Result<()> {
        let pod = |name: &str, node: &Node| {
            let mut spec = pod_spec("echo hello > /tmp/index.html; exec httpd -f -p 8080 -h /tmp");
            spec["nodeName"] = json!(node.name());
            json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "labels": {"app": name}}, "spec": spec})
        };
        let ports = json!([{"port": 80, "targetPort": 8080}]);
        let service = json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "server"}, "spec": {"selector": {"app": "server"}, "ports": ports}});
        self.apply(&[pod("client", client), pod("server", server), service]).await?;
        self.run(&["wait", "--for=condition=Ready", "pod/client", "pod/server", "--timeout=3m"]).await?;
        let pod_address = self.run(&["get", "pod/server", "-o=jsonpath={.status.podIP}:8080"]).await?;
        let service_address = self.run(&["get", "service/server", "-o=jsonpath={.spec.clusterIP}"]).await?;
        for target in [&*pod_address, &*service_address, "server.default.svc.cluster.local"] {
            let fetch = ["exec", "client", "--", "timeout", "5", "wget", "-qO-", target];
            eventually(&format!("the client reaches {target}"), async || {
                same("the page", self.run(&fetch).await?, "hello")
            })
            .await?;
        }
        Ok(())
    }

    /// Starts a Deployment of one pod that runs on `node` if it can.
    pub async fn start_workload(&self, node: &Node) -> Result<()> {
        let mut spec = pod_spec("exec sleep 9999");
        let wanted = json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node.name()]}]});
        spec["affinity"] = json!({"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "preference": wanted}]}});
        let labels = json!({"app": "work"});
        let spec =
            json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": spec}});
        self.apply(&[
            json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "work"}, "spec": spec}),
        ])
        .await?;
        same("the workload's node", self.workload_node().await?, node.name())
    }

    pub async fn workload_node(&self) -> Result<String> {
        self.run(&["rollout", "status", "deployment/work", "--timeout=3m"]).await?;
        self.run(&["get", "pods", "-l", "app=work", "-o=jsonpath={.items[*].spec.nodeName}"]).await
    }
}

pub fn pod_spec(script: &str) -> Value {
    let container = json!({"name": "main", "image": BUSYBOX_IMAGE, "imagePullPolicy": "IfNotPresent", "command": ["sh", "-c", script]});
    json!({"terminationGracePeriodSeconds": 1, "containers": [container]})
}
