//! Load balancers, and where users reach a cluster's API.

use std::net::Ipv4Addr;

use ipnet::IpNet;
use keelson_manifest::{LoadBalancer, Protocol, Role, RoleSettings, Spec, dns_spelling};
use serde::{Deserialize, Serialize};

use crate::{
    digest::digested,
    dns::DnsSpec,
    names::{ClusterId, NodeName},
};

/// Public, for the health checks of DNS.
pub const HEALTH_PORT: u16 = 65534;
/// On the mesh address.
pub const PROXY_METRICS_PORT: u16 = 65529;
/// On the mesh address.
pub const HOST_METRICS_PORT: u16 = 65535;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct BalancerSpec {
    pub roles: Vec<Role>,
    pub naming: Naming,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Naming {
    None,
    /// The user sees to its records.
    Given(String),
    Published(DnsSpec),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Balancer {
    pub id: ClusterId,
    pub spec: BalancerSpec,
    pub hostname: Option<String>,
}

/// What the kubeconfig names.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Endpoint {
    pub host: String,
    pub balancer: Option<String>,
    /// Where `host` is the address of one.
    pub node: Option<NodeName>,
}

/// One port that a load balancer forwards.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Listener {
    pub protocol: Protocol,
    pub port: u16,
    pub target_port: u16,
    pub proxy_protocol: bool,
    pub sticky: bool,
    /// Empty means everyone.
    pub clients: Vec<IpNet>,
    pub backends: Vec<(NodeName, Ipv4Addr)>,
}

digested!(Listener {
    v1 {
        "protocol": protocol, "port": port, "target_port": target_port, "proxy_protocol": proxy_protocol,
        "sticky": sticky, "clients": clients, "backends": backends,
    }
});

impl BalancerSpec {
    pub(crate) fn resolve(spec: &Spec, balancer: &LoadBalancer) -> Self {
        let roles = spec.load_balancers.roles.iter().filter(|role| balancer.roles.contains(&role.name));
        let naming = match (&balancer.dns, &balancer.hostname) {
            (Some(dns), _) => Naming::Published(DnsSpec {
                provider: dns.provider.clone(),
                zone: dns_spelling(&dns.dns_zone),
                label: dns.hostname.as_deref().map(dns_spelling),
                alternative_names: dns.alternative_names.iter().map(|name| dns_spelling(name)).collect(),
            }),
            (None, Some(name)) => Naming::Given(dns_spelling(name)),
            (None, None) => Naming::None,
        };
        Self { roles: roles.cloned().collect(), naming }
    }

    pub fn api_role(&self) -> Option<&Role> {
        self.roles.iter().find(|role| role.is_api())
    }
}

impl Listener {
    pub fn new(role: &Role, api_clients: &[IpNet], backends: Vec<(NodeName, Ipv4Addr)>) -> Self {
        let settings = role.settings.clone().unwrap_or(RoleSettings { proxy_protocol: true, sticky_sessions: false });
        Self {
            protocol: role.protocol,
            port: role.port,
            target_port: role.target_port,
            proxy_protocol: settings.proxy_protocol && role.protocol == Protocol::Tcp && !role.is_api(),
            sticky: settings.sticky_sessions && !role.is_api(),
            clients: if role.is_api() { api_clients.to_vec() } else { Vec::new() },
            backends,
        }
    }
}
