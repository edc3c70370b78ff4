//! kubeadm's configuration. It is written as JSON, which is YAML too, so every value stays a value.

use base64::{Engine, prelude::BASE64_STANDARD};
use keelson_artifacts::{Image, Images};
use keelson_manifest::{Cni, NodeProfile};
use keelson_model::{
    Secret,
    job::{API_PORT, API_PROXY_PORT, ClusterSetup, Target},
    metadata::STARTUP_TAINT,
    spec::Role,
};
use serde_json::{Value, json};

const API_VERSION: &str = "kubeadm.k8s.io/v1beta4";
const PKI: &str = "/etc/kubernetes/pki";
const PATCHES: &str = "/var/lib/keelson/patches";
/// The stock controller manager waits up to 4.4 s for its first lease, and then starts at 20 calls a second.
const CONTROLLER_MANAGER_FLAGS: [(&str, &str); 3] =
    [("leader-elect-retry-period", "1s"), ("kube-api-qps", "100"), ("kube-api-burst", "200")];

pub fn init(target: &Target, setup: &ClusterSetup) -> String {
    init_with(target, setup, &[], PKI)
}

/// For issuing one node's API certificate. Names in the cluster's own configuration would be demanded of every node's.
pub fn api_certificate(target: &Target, setup: &ClusterSetup) -> String {
    init_with(target, setup, &api_names(target, setup), "/var/lib/keelson/new-pki")
}

pub fn api_names<'a>(target: &'a Target, setup: &'a ClusterSetup) -> Vec<&'a str> {
    [&target.login.address].into_iter().chain(&setup.certification.names).map(String::as_str).collect()
}

fn certificate_lifetime(setup: &ClusterSetup) -> String {
    format!("{}s", setup.certification.lifetime.as_secs())
}

fn init_with(target: &Target, setup: &ClusterSetup, names: &[&str], certificates: &str) -> String {
    let init = json!({
        "apiVersion": API_VERSION,
        "kind": "InitConfiguration",
        "localAPIEndpoint": local_endpoint(target),
        "nodeRegistration": registration(target),
        "patches": {"directory": PATCHES},
        // kubeadm insists on making a bootstrap token. Nothing uses this one, so it expires at once.
        "bootstrapTokens": [{"ttl": "1m0s"}],
    });
    let mut proxy = json!({"apiVersion": "kubeproxy.config.k8s.io/v1alpha1", "kind": "KubeProxyConfiguration", "clusterCIDR": setup.ranges.pods});
    if setup.profile == NodeProfile::Container {
        // The size of the conntrack table belongs to the container's host.
        proxy["conntrack"] = json!({"maxPerCore": 0});
    }
    format!("{init:#}\n---\n{:#}\n---\n{proxy:#}", cluster_with(setup, names, certificates))
}

/// The ClusterConfiguration that a cluster of Keelson's is founded with.
pub fn cluster(setup: &ClusterSetup) -> Value {
    cluster_with(setup, &[], PKI)
}

fn cluster_with(setup: &ClusterSetup, names: &[&str], certificates: &str) -> Value {
    let (images, ranges) = (Images { version: &setup.version, profile: setup.profile }, setup.ranges);
    let mut cluster = json!({
        "apiVersion": API_VERSION,
        "kind": "ClusterConfiguration",
        "clusterName": setup.id,
        "kubernetesVersion": setup.version,
        "controlPlaneEndpoint": format!("127.0.0.1:{API_PROXY_PORT}"),
        "encryptionAlgorithm": "ECDSA-P256",
        "certificatesDir": certificates,
        "certificateValidityPeriod": certificate_lifetime(setup),
        "apiServer": {"certSANs": names},
        "networking": {"serviceSubnet": ranges.services, "dnsDomain": "cluster.local"},
        // Named, so that `keelson artifacts` need not guess what this patch of kubeadm would take.
        "etcd": {"local": {"imageTag": images.tag(Image::Etcd)}},
        "dns": {"imageTag": images.tag(Image::Coredns)},
    });
    // A member that has lost its data must not start an empty etcd of its own.
    cluster["etcd"]["local"]["extraArgs"] = json!([{"name": "initial-cluster-state", "value": "existing"}]);
    let mut controller_flags = Vec::from(CONTROLLER_MANAGER_FLAGS.map(|(name, value)| (name, value.to_owned())));
    // With `mesh` the planner assigns the pod ranges, so Kubernetes must not.
    if setup.cni != Cni::Mesh {
        cluster["networking"]["podSubnet"] = json!(ranges.pods);
        controller_flags.push(("node-cidr-mask-size", ranges.node_prefix.to_string()));
    }
    cluster["controllerManager"]["extraArgs"] =
        controller_flags.iter().map(|(name, value)| json!({"name": name, "value": value})).collect();
    cluster
}

pub fn join(target: &Target, token: &Secret) -> Secret {
    let mut join = json!({
        "apiVersion": API_VERSION,
        "kind": "JoinConfiguration",
        // Discovery by token would wait for the cluster to sign its cluster-info.
        "discovery": {"file": {"kubeConfigPath": "/var/lib/keelson/discovery.conf"}, "tlsBootstrapToken": token},
        "nodeRegistration": registration(target),
        "patches": {"directory": PATCHES},
        "timeouts": {"discovery": "2m0s", "tlsBootstrap": "2m0s"},
    });
    if target.role == Role::Control {
        join["controlPlane"] = json!({"localAPIEndpoint": local_endpoint(target)});
    }
    Secret::new(format!("{join:#}"))
}

fn local_endpoint(target: &Target) -> Value {
    json!({"advertiseAddress": target.mesh_address, "bindPort": API_PORT})
}

fn registration(target: &Target) -> Value {
    let node = &target.login.node;
    let mut flags = vec![("node-ip", target.mesh_address.to_string())];
    flags.extend(target.provider_id.clone().map(|id| ("provider-id", id)));
    // kubeadm taints a control node only at the end of its join, and a pod that came before that would stay.
    if target.role == Role::Control {
        flags.push(("register-with-taints", format!("{STARTUP_TAINT}:NoSchedule")));
    }
    let mut registration = json!({
        "name": node,
        "criSocket": "unix:///run/containerd/containerd.sock",
        "taints": [{"key": STARTUP_TAINT, "effect": "NoSchedule"}],
        "kubeletExtraArgs": Vec::from_iter(flags.iter().map(|(name, value)| json!({"name": name, "value": value}))),
    });
    if target.profile == NodeProfile::Container {
        // These describe the container's host, whose kernel configuration it may not be able to read.
        registration["ignorePreflightErrors"] = json!(["SystemVerification", "Swap"]);
    }
    registration
}

pub fn proxy_url() -> String {
    format!("https://127.0.0.1:{API_PROXY_PORT}")
}

pub fn discovery(setup: &ClusterSetup) -> String {
    let cluster = json!({
        "server": proxy_url(),
        "certificate-authority-data": BASE64_STANDARD.encode(&setup.trust.kubernetes),
    });
    json!({"apiVersion": "v1", "kind": "Config", "clusters": [{"name": "", "cluster": cluster}]}).to_string()
}

/// With the stock probe, DNS counts as ready up to ten seconds late.
pub fn coredns_patch() -> String {
    let container = json!({"name": "coredns", "readinessProbe": {"periodSeconds": 1, "failureThreshold": 10}});
    json!({"spec": {"template": {"spec": {"containers": [container]}}}}).to_string()
}

pub fn corefile_without_upstream() -> String {
    let corefile = ".:53 {
    errors
    health
    ready
    kubernetes cluster.local in-addr.arpa ip6.arpa {
        pods insecure
        ttl 30
    }
    reload
}
";
    json!({"data": {"Corefile": corefile}}).to_string()
}
