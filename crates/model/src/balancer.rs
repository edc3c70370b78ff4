//! Load balancers, and where users reach a cluster's API.

use std::{collections::BTreeMap, net::Ipv4Addr};

use ipnet::IpNet;
use keelson_manifest::{LoadBalancer, Protocol, Role, ServicePolicy, Spec, dns_spelling};
use serde::{Deserialize, Serialize};

use crate::{
    digest::digested,
    dns::DnsSpec,
    names::{ClusterId, NodeName, ServiceName},
    service::{Grant, Port, Service},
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
    pub services: Option<ServicePolicy>,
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
    pub grants: BTreeMap<ServiceName, Grant>,
}

/// What the kubeconfig names.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Endpoint {
    pub host: String,
    /// Only where the user's own endpoint names one.
    pub port: Option<u16>,
    pub balancer: Option<String>,
    /// Where `host` is the address of one.
    pub node: Option<NodeName>,
}

impl Endpoint {
    /// Whether it is the manifest's `apiEndpoint`, or was.
    pub fn is_users(&self) -> bool {
        self.balancer.is_none() && self.node.is_none()
    }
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
    /// A host leaves it out if another program has its port.
    pub is_for_service: bool,
    /// Where a backend says over HTTP whether it takes traffic.
    pub health_port: Option<u16>,
}

digested!(Listener {
    v1 {
        "protocol": protocol, "port": port, "target_port": target_port, "proxy_protocol": proxy_protocol,
        "sticky": sticky, "clients": clients, "backends": backends,
    }
    added { "is_for_service": is_for_service, "health_port": health_port }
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
        Self { roles: roles.cloned().collect(), naming, services: balancer.services.clone() }
    }

    pub fn api_role(&self) -> Option<&Role> {
        self.roles.iter().find(|role| role.is_api())
    }
}

impl Balancer {
    /// Whether the Service is this load balancer's to serve. `name` is the load balancer's.
    pub fn takes(&self, name: &str, service: &Service) -> bool {
        let takes = |policy: &ServicePolicy| service.balancer.as_ref().map_or(!policy.require_class, |own| own == name);
        self.spec.services.as_ref().is_some_and(takes)
    }

    /// The ports on which Services are served, each with its NodePort, in the order of the ports.
    pub fn service_ports(&self) -> Vec<(Port, u16, &Service)> {
        let services = self.grants.values().map(|grant| &grant.service).filter(|service| !service.is_closed());
        let mut ports = Vec::from_iter(
            services.flat_map(|service| service.ports.iter().map(move |(port, target)| (*port, *target, service))),
        );
        ports.sort_by_key(|(port, ..)| *port);
        ports
    }
}

impl Listener {
    pub fn new(role: &Role, api_clients: &[IpNet], backends: Vec<(NodeName, Ipv4Addr)>) -> Self {
        Self {
            protocol: role.protocol,
            port: role.port,
            target_port: role.target_port,
            proxy_protocol: role.stated_proxy_protocol().unwrap_or(true)
                && role.protocol == Protocol::Tcp
                && !role.is_api(),
            sticky: role.is_sticky() && !role.is_api(),
            clients: if role.is_api() { api_clients.to_vec() } else { Vec::new() },
            backends,
            is_for_service: false,
            health_port: None,
        }
    }

    pub fn for_service(service: &Service, port: Port, node_port: u16, backends: Vec<(NodeName, Ipv4Addr)>) -> Self {
        let is_tcp = port.protocol == Protocol::Tcp;
        Self {
            protocol: port.protocol,
            port: port.number,
            target_port: node_port,
            proxy_protocol: service.proxy_protocol && is_tcp,
            sticky: service.is_sticky,
            clients: service.sources.iter().copied().map(IpNet::V4).collect(),
            backends,
            is_for_service: true,
            health_port: service.health_port.filter(|_| is_tcp),
        }
    }
}
