//! Reads a cluster through its API and its hosts. It judges nothing.

use std::{collections::BTreeMap, net::Ipv4Addr};

use anyhow::{Context, Result};
use futures::StreamExt;
use ipnet::Ipv4Net;
use k8s_openapi::api::{
    apps::v1::DaemonSet,
    core::v1::{ConfigMap, Node, Pod},
    rbac::v1::ClusterRoleBinding,
};
use keelson_ansibler::PACKAGED_KUBELET_ARGUMENTS;
use keelson_manifest::{API_PROXY_PORT, Adopt, Component};
use keelson_model::{Secret, access::KUBEADM_ADMINISTRATORS, job::Login};
use keelson_ssh::{Host, query};
use kube::{Api, Client, ResourceExt, api::ListParams};
use serde_json::Value;

use super::{components::paths_named_by, source::ask};

pub const HOSTS_AT_ONCE: usize = 16;
/// Several such files must fit one Secret.
const LONGEST_FILE: usize = 128 << 10;
const SYSTEM: &str = "kube-system";
const CONTROL_ROLE: &str = "node-role.kubernetes.io/control-plane";
const KUBELET_CONFIG: &str = "/var/lib/kubelet/config.yaml";

/// How SSH reaches a node's host.
#[derive(Clone)]
pub struct Door {
    pub endpoint: String,
    pub port: u16,
    /// It is tried if the first port fails, and then takes its place.
    pub other_port: Option<u16>,
    pub username: String,
    pub key: Secret,
    pub host_key: Option<String>,
}

pub struct Survey {
    /// kubeadm's ClusterConfiguration.
    pub kubeadm: Value,
    /// The KubeletConfiguration that a node gets when it joins or is upgraded.
    pub kubelet: Value,
    pub has_administrators: bool,
    /// As `namespace/name`.
    pub daemon_sets: Vec<String>,
    pub nodes: Vec<Member>,
    /// The names of the Nodes that are not among `nodes`, since their hosts are not known.
    pub strangers: Vec<String>,
}

pub struct Member {
    pub name: String,
    pub object: Node,
    pub is_control: bool,
    /// Its InternalIP.
    pub address: Option<Ipv4Addr>,
    /// The mirror pods of its control plane, by program.
    pub pods: BTreeMap<&'static str, Pod>,
    pub door: Door,
    /// The error says why it could not be read.
    pub host: Result<HostSurvey, String>,
}

#[derive(Default)]
pub struct HostSurvey {
    pub system: String,
    pub release: String,
    pub is_container: bool,
    /// Too small for kubeadm to start a control plane on it.
    pub is_small: bool,
    pub has_swap: bool,
    /// The cluster's authority expires within two years.
    pub has_old_authority: bool,
    /// The cluster of Keelson's that has claimed it, or nothing.
    pub owner: String,
    pub has_openssl: bool,
    pub is_proxy_port_taken: bool,
    pub is_kubelet_packaged: bool,
    pub kubelet_arguments: Vec<String>,
    pub kubelet: Value,
    pub subnets: Vec<Ipv4Net>,
    pub static_pods: Vec<String>,
    pub api_names: Vec<String>,
    /// The address and the MTU of `wg0`.
    pub mesh: Option<(Ipv4Addr, u16)>,
    /// The files in /etc/wireguard have the key that `wg0` uses.
    pub has_mesh_keys: bool,
    /// By path: the authorities, and what the control plane's flags name. A file that cannot be read as text is missing.
    pub files: BTreeMap<String, Secret>,
}

/// `door` gets a Node's name and its address, and answers `None` for a Node whose host is not known.
pub async fn survey(client: &Client, door: impl Fn(&str, &str) -> Option<Door>) -> Result<Survey> {
    let nodes = ask("list the Nodes", Api::<Node>::all(client.clone()).list(&Default::default())).await?;
    let (pods, of_control_plane) =
        (Api::<Pod>::namespaced(client.clone(), SYSTEM), ListParams::default().labels("tier=control-plane"));
    let pods = ask("list the control plane's pods", pods.list(&of_control_plane)).await?;
    let daemon_sets = Api::<DaemonSet>::all(client.clone());
    let daemon_sets = ask("list the DaemonSets", daemon_sets.list_metadata(&Default::default())).await?;
    let bindings = Api::<ClusterRoleBinding>::all(client.clone());
    let administrators = ask("read the ClusterRoleBindings", bindings.get_opt(KUBEADM_ADMINISTRATORS)).await?;
    let kubeadm = document(client, "kubeadm-config", "ClusterConfiguration").await?;
    let kubelet = document(client, "kubelet-config", "kubelet").await?;

    let (mut members, mut strangers) = (Vec::new(), Vec::new());
    for node in nodes {
        let (name, address) = (node.name_any(), internal_address(&node));
        match door(&name, &address.map_or_else(|| name.clone(), |address| address.to_string())) {
            Some(door) => members.push(member(node, &pods.items, door)),
            None => strangers.push(name),
        }
    }
    let nodes = futures::stream::iter(members).buffered(HOSTS_AT_ONCE).collect().await;
    let daemon_sets =
        daemon_sets.iter().map(|set| format!("{}/{}", set.namespace().unwrap_or_default(), set.name_any()));
    let daemon_sets = daemon_sets.collect();
    Ok(Survey { kubeadm, kubelet, has_administrators: administrators.is_some(), daemon_sets, nodes, strangers })
}

async fn document(client: &Client, name: &str, key: &str) -> Result<Value> {
    let api = Api::<ConfigMap>::namespaced(client.clone(), SYSTEM);
    let text = ask("read the ConfigMaps", api.get_opt(name)).await?.and_then(|found| found.data?.remove(key));
    let text = text.with_context(|| {
        format!("the cluster has no {key} in the ConfigMap {SYSTEM}/{name}, so kubeadm did not build it; check --from")
    })?;
    serde_saphyr::from_str(&text).with_context(|| format!("the {key} in {SYSTEM}/{name} is not YAML; mend it"))
}

fn internal_address(node: &Node) -> Option<Ipv4Addr> {
    let addresses = node.status.iter().flat_map(|status| status.addresses.iter().flatten());
    addresses.filter(|address| address.type_ == "InternalIP").find_map(|address| address.address.parse().ok())
}

async fn member(object: Node, all_pods: &[Pod], mut door: Door) -> Member {
    let (name, address) = (object.name_any(), internal_address(&object));
    let pod = |component: Component| {
        let wanted = format!("{}-{name}", component.program());
        Some((component.program(), all_pods.iter().find(|pod| pod.name_any() == wanted)?.clone()))
    };
    let pods = BTreeMap::from_iter(Component::ALL.into_iter().filter_map(pod));
    let is_control = object.labels().contains_key(CONTROL_ROLE) || !pods.is_empty();
    let pki = Adopt::PKI_KEYS.into_iter().filter(|_| is_control).map(|(_, path)| pki_path(path));
    let paths = Vec::from_iter(pki.chain(pods.values().flat_map(paths_named_by)));
    let host = read_host(&name, &mut door, Some(&paths)).await.map_err(|error| format!("{error:#}"));
    Member { name, object, is_control, address, pods, door, host }
}

pub fn pki_path(path: &str) -> String {
    format!("/etc/kubernetes/pki/{path}")
}

/// Notes the host's port and key in `door`. `paths` are the files to read, and `None` for a host that has no kubelet.
pub async fn read_host(node: &str, door: &mut Door, paths: Option<&[String]>) -> Result<HostSurvey> {
    let mut login = Login {
        node: node.into(),
        address: door.endpoint.clone(),
        port: door.port,
        username: door.username.clone(),
        private_key: door.key.clone(),
        fallback_key: None,
        host_key: door.host_key.clone(),
        jump: None,
    };
    let host = match (Host::connect(&login).await, door.other_port) {
        (Err(first), Some(other)) => {
            (login.port, door.port) = (other, other);
            Host::connect(&login).await.with_context(|| format!("{first:#}"))?
        }
        (host, _) => host?,
    };
    door.host_key = Some(host.key.clone());
    let query = query!("look at the host", "survey_host.sh");
    let facts = host
        .ask(&query.with("PACKAGED_ARGUMENTS", PACKAGED_KUBELET_ARGUMENTS).with("PROXY_PORT", API_PROXY_PORT))
        .await?;
    let mut files = BTreeMap::new();
    for path in paths.into_iter().flatten() {
        files.extend(read_text(&host, path).await.ok().map(|text| (path.clone(), Secret::new(text))));
    }
    let kubelet = match paths {
        Some(_) => serde_saphyr::from_str(&read_text(&host, KUBELET_CONFIG).await?),
        None => Ok(Value::Null),
    };
    Ok(HostSurvey {
        system: facts.parse("system")?,
        release: facts.parse("release")?,
        is_container: facts.parse("is_container")?,
        is_small: facts.parse("is_small")?,
        has_swap: facts.parse("has_swap")?,
        has_old_authority: facts.parse("has_old_authority")?,
        owner: facts.parse("owner")?,
        has_openssl: facts.parse("has_openssl")?,
        is_proxy_port_taken: facts.parse("is_proxy_port_taken")?,
        is_kubelet_packaged: facts.parse("is_kubelet_packaged")?,
        kubelet_arguments: facts.words("kubelet_arguments")?,
        kubelet: kubelet.with_context(|| format!("{KUBELET_CONFIG} is not YAML"))?,
        subnets: facts.words("subnets")?.iter().filter_map(|subnet| subnet.parse().ok()).collect(),
        static_pods: facts.words("static_pods")?,
        api_names: facts.words("api_names")?,
        mesh: facts.parse("mesh_address").ok().zip(facts.parse("mesh_mtu").ok()),
        has_mesh_keys: facts.parse("has_mesh_keys")?,
        files,
    })
}

async fn read_text(host: &Host, path: &str) -> Result<String> {
    let bytes = host.read_part(path, LONGEST_FILE + 1, 0).await?;
    anyhow::ensure!(bytes.len() <= LONGEST_FILE, "{path} has over {LONGEST_FILE} bytes");
    Ok(String::from_utf8(bytes)?)
}
