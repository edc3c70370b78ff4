//! All that reaches a host when it is prepared: from the manifest's fields to the job, its digest and its impact.

use std::collections::{BTreeMap, BTreeSet};

use ipnet::{IpNet, Ipv4Net};
use jiff::Timestamp;
use keelson_manifest::{
    Cluster, Cni, Hooks, KubernetesVersion, NodeProfile, Ranges, SecretRef, Spec, Storage, Values, address_range,
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{Digest, Secret, digest::digested, firewall::Ingress, impact::Impact, role::Role};

/// The manifest's fields for all nodes of a cluster. They can change on running nodes.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct NodeSettings {
    pub max_pods: u16,
    pub authorized_networks: Vec<IpNet>,
    /// Who may reach SSH on a cloud's machines. With none, everyone may.
    pub ssh_sources: Vec<Ipv4Net>,
    pub exposes_node_ports: bool,
    pub mtu: Option<u16>,
    pub storage: Storage,
    pub proxy: Option<Proxy>,
    pub registry_logins: Option<RegistryLogins>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct RegistryLogins {
    pub secret_ref: SecretRef,
    /// Changes with the Secret's contents. The manager fills it in, since it alone has them.
    pub revision: Option<Digest>,
}

/// What the user has set and run on a pool's nodes.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Bootstrap {
    pub pre_bootstrap_commands: Vec<String>,
    pub hooks: Option<Hooks>,
    pub kubelet: Option<Values>,
    pub sysctls: BTreeMap<String, String>,
    /// The pool's own say in whether Keelson installs security updates.
    pub patching: Option<bool>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Proxy {
    pub url: String,
    /// The user's own entries.
    pub exceptions: Vec<String>,
}

/// What the planner has decided for a pool's hosts. It does not come straight from the manifest.
pub struct Decided {
    pub role: Role,
    pub version: KubernetesVersion,
    pub cluster_version: KubernetesVersion,
    pub restored: Option<Timestamp>,
    pub cni: Cni,
    pub profile: NodeProfile,
    pub cluster_profile: NodeProfile,
    pub network: Ipv4Net,
    pub ranges: Ranges,
    /// A load balancer serves the API, so the control nodes take connections from the mesh alone.
    pub is_api_closed: bool,
    pub is_hardened: bool,
    pub is_patched: bool,
    pub ingress: Option<Vec<Ingress>>,
    pub lacks_wireguard: bool,
    pub is_on_trial: bool,
}

/// The same for all nodes of a pool. A node is prepared again when its digest changes.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct NodeConfig {
    pub version: KubernetesVersion,
    /// Newer while the node waits for its upgrade.
    pub cluster_version: KubernetesVersion,
    /// A kubelet starts over after etcd is restored.
    pub restored: Option<Timestamp>,
    pub cni: Cni,
    pub profile: NodeProfile,
    pub cluster_profile: NodeProfile,
    pub network: Ipv4Net,
    pub ranges: Ranges,
    pub max_pods: u16,
    /// `None` on all but compute nodes.
    pub storage: Option<Storage>,
    pub proxy: Option<Proxy>,
    /// On a control node, who else may reach the API. `None` means everyone.
    pub api_clients: Option<Vec<IpNet>>,
    /// Where the cloud has no firewall, what the host's own lets in.
    pub ingress: Option<Vec<Ingress>>,
    /// Whom that firewall lets reach SSH. With none, everyone.
    pub ssh_sources: Vec<Ipv4Net>,
    pub exposes_node_ports: bool,
    pub pre_bootstrap_commands: Vec<String>,
    pub runs_playbooks: bool,
    /// The node gets the CIS benchmark's settings.
    pub is_hardened: bool,
    /// Keelson installs its security updates, so nothing else on the host may.
    pub is_patched: bool,
    /// Fields of the KubeletConfiguration, which win over Keelson's own.
    pub kubelet: Option<Values>,
    pub sysctls: BTreeMap<String, String>,
    pub registry_logins: Option<RegistryLogins>,
    pub lacks_wireguard: bool,
    /// The cluster is being adopted. The host gets Keelson's kubelet, and none of the other settings yet.
    pub is_on_trial: bool,
}

digested!(Proxy { v1 { "url": url, "exceptions": exceptions } });
digested!(RegistryLogins { v1 { "secret_ref": secret_ref, "revision": revision } });
digested!(NodeConfig {
    v1 {
        "version": version, "cluster_version": cluster_version, "restored": restored, "cni": cni, "profile": profile,
        "cluster_profile": cluster_profile, "network": network, "ranges": ranges, "max_pods": max_pods,
        "storage": storage, "proxy": proxy, "api_clients": api_clients, "ingress": ingress,
        "pre_bootstrap_commands": pre_bootstrap_commands, "runs_playbooks": runs_playbooks,
    }
    added {
        "exposes_node_ports": exposes_node_ports, "ssh_sources": ssh_sources, "hardened": is_hardened,
        "kubelet": kubelet, "sysctls": sysctls, "registry_logins": registry_logins, "patched": is_patched,
        "lacks_wireguard": lacks_wireguard, "on_trial": is_on_trial,
    }
});

impl NodeSettings {
    pub(crate) fn of(spec: &Spec, cluster: &Cluster) -> Self {
        let proxy = spec.proxy_endpoint(cluster).zip(cluster.installation_proxy.as_ref());
        let ranges = cluster.ssh_sources.iter().filter_map(|range| address_range(range));
        let ssh_sources = ranges.filter_map(|range| if let IpNet::V4(range) = range { Some(range) } else { None });
        Self {
            max_pods: cluster.max_pods(),
            authorized_networks: cluster.authorized_networks.iter().filter_map(|range| address_range(range)).collect(),
            ssh_sources: Vec::from_iter(ssh_sources.collect::<BTreeSet<_>>()),
            exposes_node_ports: cluster.expose_node_ports,
            mtu: cluster.mtu,
            storage: spec.storage(cluster),
            proxy: proxy.map(|(url, proxy)| Proxy {
                url: if url.contains("://") { url.to_owned() } else { format!("http://{url}") },
                exceptions: proxy.exceptions().map(str::to_owned).collect(),
            }),
            registry_logins: cluster
                .registry_logins
                .clone()
                .map(|secret_ref| RegistryLogins { secret_ref, revision: None }),
        }
    }

    /// An object with the values as `keelson plan` names them. `login` withholds the login of a URL.
    pub fn for_plan(&self, login: fn(&str) -> Value) -> Value {
        let Self {
            max_pods,
            authorized_networks,
            ssh_sources,
            exposes_node_ports,
            mtu,
            storage,
            proxy,
            registry_logins,
        } = self;
        json!({
            "maxPodsPerNode": max_pods,
            "authorizedNetworks": Some(authorized_networks).filter(|ranges| !ranges.is_empty()),
            "sshSources": Some(ssh_sources).filter(|ranges| !ranges.is_empty()),
            "exposeNodePorts": exposes_node_ports,
            "mtu": mtu,
            "storage": storage,
            "registryLogins": registry_logins.as_ref().map(|logins| logins.secret_ref.to_string()),
            "the proxy": proxy.as_ref().map(Proxy::without_password),
            "the proxy's login": proxy.as_ref().map(|proxy| login(&proxy.url)),
            "noProxy": proxy.as_ref().map(|proxy| proxy.exceptions.join(",")).filter(|list| !list.is_empty()),
        })
    }
}

impl NodeConfig {
    pub fn new(settings: &NodeSettings, bootstrap: &Bootstrap, decided: Decided) -> Self {
        let role = decided.role;
        let api_clients = match decided.is_api_closed {
            true => Some(Vec::new()),
            false => Some(settings.authorized_networks.clone()).filter(|ranges| !ranges.is_empty()),
        };
        Self {
            cluster_version: if role == Role::Balancer { decided.version.clone() } else { decided.cluster_version },
            version: decided.version,
            restored: decided.restored.filter(|_| role == Role::Compute),
            cni: decided.cni,
            profile: decided.profile,
            cluster_profile: decided.cluster_profile,
            network: decided.network,
            ranges: decided.ranges,
            max_pods: settings.max_pods,
            storage: Some(settings.storage).filter(|_| role == Role::Compute),
            proxy: settings.proxy.clone().filter(|_| role != Role::Balancer),
            api_clients: api_clients.filter(|_| role == Role::Control),
            ssh_sources: if decided.ingress.is_some() { settings.ssh_sources.clone() } else { Vec::new() },
            ingress: decided.ingress,
            exposes_node_ports: settings.exposes_node_ports && role != Role::Balancer,
            pre_bootstrap_commands: bootstrap.pre_bootstrap_commands.clone(),
            runs_playbooks: bootstrap.hooks.is_some(),
            is_hardened: decided.is_hardened && role != Role::Balancer,
            is_patched: decided.is_patched,
            kubelet: bootstrap.kubelet.clone().filter(|_| role != Role::Balancer),
            sysctls: bootstrap.sysctls.clone(),
            registry_logins: settings.registry_logins.clone().filter(|_| role != Role::Balancer),
            lacks_wireguard: decided.lacks_wireguard,
            is_on_trial: decided.is_on_trial,
        }
    }

    /// What going from this to `new` does to a node of Kubernetes, as a plan foretells it.
    ///
    /// Each host decides for itself whether it needs a restart, since the ansibler's own settings reach it too.
    pub fn impact_of(&self, new: &Self) -> Impact {
        let without_restart = Self {
            cluster_version: new.cluster_version.clone(),
            storage: new.storage,
            api_clients: new.api_clients.clone(),
            ingress: new.ingress.clone(),
            ssh_sources: new.ssh_sources.clone(),
            exposes_node_ports: new.exposes_node_ports,
            pre_bootstrap_commands: new.pre_bootstrap_commands.clone(),
            runs_playbooks: new.runs_playbooks,
            is_hardened: new.is_hardened,
            is_patched: new.is_patched,
            is_on_trial: new.is_on_trial,
            ..self.clone()
        };
        if self.version != new.version {
            Impact::Drain
        } else if without_restart != *new {
            Impact::Restart
        } else if self != new {
            Impact::Reload
        } else {
            Impact::None
        }
    }
}

impl Proxy {
    pub fn password(&self) -> Option<Secret> {
        Some(Secret::new(self.url.rsplit_once('@')?.0.rsplit_once(':')?.1))
    }

    pub fn without_password(&self) -> &str {
        self.url.rsplit('@').next().unwrap_or_default()
    }
}
