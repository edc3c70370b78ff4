//! The iptables rules that a host gets.

use anyhow::Result;
use ipnet::{IpNet, Ipv4Net};
use keelson_manifest::{Cni, Storage};
use keelson_model::{firewall::Ingress, spec::Role};
use serde_json::json;

use super::Preparation;
use crate::{
    host_config::{BOOT_SCRIPTS, File, Group, Handler, HostConfig, Leftover, Unit},
    templates::render,
};

// Their functions are in `scripts/units`.
const HOST_FIREWALL: Unit = Unit { check: "host_firewall_is_up", ..Unit::restarted("keelson-firewall") };
pub const API_FIREWALL: Handler =
    Handler { name: "firewall", check: "api_firewall_is_up", refresh: "load_api_firewall" };
pub const NODE_FIREWALL: Handler =
    Handler { name: "node-firewall", check: "node_firewall_is_up", refresh: "load_node_firewall" };

pub const CHAINS: [&str; 4] =
    ["filter/KEELSON-API", "filter/KEELSON-PODS", "mangle/KEELSON-INTERNAL", "mangle/KEELSON-NODEPORTS"];

/// The kubelet, and kube-proxy's health.
const KUBERNETES_PORTS: [(&str, u16); 2] = [("tcp", 10250), ("tcp", 10256)];
/// VXLAN, which has no authentication; health; Hubble; the operator's and Envoy's metrics.
const CILIUM_PORTS: [(&str, u16); 5] = [("udp", 8472), ("tcp", 4240), ("tcp", 4244), ("tcp", 9963), ("tcp", 9964)];

/// For a machine on a cloud that has no firewall of its own.
pub fn host_firewall(ingress: &[Ingress], ssh_sources: &[Ipv4Net]) -> Result<HostConfig> {
    let script = render!("host-firewall", json!({"ingress": ingress, "ssh_sources": ssh_sources}))?;
    Ok(HostConfig {
        files: vec![
            File::new("/etc/keelson/host-firewall", script).executable().refreshes(HOST_FIREWALL),
            HOST_FIREWALL.file(include_str!("../../templates/keelson-firewall.service")),
        ],
        units: vec![HOST_FIREWALL],
        leftovers: vec![Leftover::Chain("mangle/KEELSON-OUTSIDE")],
        ..HostConfig::new(Group::HostFirewall)
    })
}

impl Preparation<'_> {
    /// For every host. It closes what Keelson itself has brought, since a host need have no other firewall.
    pub(super) fn node_firewall(&self) -> Result<File> {
        let (config, runs_pods) = (self.node_config, self.target.role != Role::Balancer);
        let has_cilium = runs_pods && config.cni == Cni::Cilium;
        let ports = KUBERNETES_PORTS.iter().filter(|_| runs_pods).chain(CILIUM_PORTS.iter().filter(|_| has_cilium));
        let values = json!({
            "address": self.target.mesh_address,
            "mesh": config.network.trunc(),
            "pods": config.ranges.pods,
            "services": config.ranges.services,
            "ports": Vec::from_iter(ports),
            "cilium": has_cilium,
            "has_rpcbind": self.has_storage(Storage::Longhorn),
            "exposes_node_ports": config.exposes_node_ports,
        });
        let script = render!("node-firewall", values)?;
        Ok(File::new(format!("{BOOT_SCRIPTS}/05-node-firewall"), script).executable().runs(NODE_FIREWALL))
    }

    /// For a control node whose API is not open to everyone.
    pub(super) fn api_firewall(&self) -> Result<Option<File>> {
        let Some(clients) = &self.node_config.api_clients else { return Ok(None) };
        let nodes = self.node_config.lacks_wireguard.then(|| self.node_config.network.trunc().into());
        let sources = clients.iter().copied().chain([self.node_config.ranges.pods.into()]).chain(nodes);
        let (v4, v6): (Vec<IpNet>, _) = sources.partition(|range| matches!(range, IpNet::V4(_)));
        let script = render!("firewall", json!({"families": [["iptables", v4], ["ip6tables", v6]]}))?;
        Ok(Some(File::new(format!("{BOOT_SCRIPTS}/10-firewall"), script).executable().runs(API_FIREWALL)))
    }
}
