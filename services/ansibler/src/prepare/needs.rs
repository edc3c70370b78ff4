//! What a host must be like to become a node.

use std::collections::BTreeMap;

use keelson_manifest::{Cni, NodeProfile};
use keelson_model::{
    balancer::{HEALTH_PORT, HOST_METRICS_PORT, PROXY_METRICS_PORT},
    job::Target,
    names::{ClusterId, NodeName},
    node_config::NodeConfig,
    spec::Role,
    work::name_some,
};

use super::facts::{ETCD_DATA, HostFacts, PACKAGED_KUBELET, REMAINS, SYSTEMD, leading_numbers};

/// etcd, leases and fresh certificates all go wrong beyond about this.
const CLOCK_TOLERANCE_SECONDS: u64 = 60;
pub const OLDEST_CONTAINERD: (u32, u32) = (1, 7);
const NODE_PORTS: [u16; 3] = [7443, 10248, 10250];
const CONTROL_PORTS: [u16; 6] = [2379, 2380, 2381, 6443, 10257, 10259];

/// Each need that is not met, with its remedy.
pub fn unmet(
    host: &HostFacts,
    target: &Target,
    node_config: &NodeConfig,
    cluster: &ClusterId,
    static_nodes: &BTreeMap<String, NodeName>,
) -> Vec<String> {
    let mut needs = system(host);
    // An inherited control node joins again in a restore.
    if !target.is_inherited && PACKAGED_KUBELET.iter().any(|path| host.has(path)) {
        needs.push("it has the kubeadm package: purge it".to_owned());
    }
    needs.extend(resources(host, target));
    if host.seconds_ahead.unsigned_abs() > CLOCK_TOLERANCE_SECONDS {
        needs.push(format!("its clock is off by {} s: turn on NTP", host.seconds_ahead));
    }
    if host.cluster.is_empty() {
        needs.extend(obstacles(host, target.role, node_config).chain(overlaps(host, node_config)));
    } else if host.cluster != cluster.as_str() {
        needs.push(format!(
            "it belongs to cluster {}: remove it there, or if that cluster is gone, run kubeadm reset, stop wg-quick@wg0 and \
             keelson-api-proxy, and delete /var/lib/keelson, and wg0.conf, privatekey and publickey in /etc/wireguard",
            host.cluster
        ));
    } else if let Some(node) = static_nodes.get(&host.incarnation).filter(|node| **node != target.login.node) {
        needs.push(format!("it is node {node} already, under another endpoint: remove that first, then add this one"));
    }
    needs
}

/// By the `ID` and the `VERSION_ID` in /etc/os-release.
pub fn is_supported_system(system: &str, release: &str) -> bool {
    match system {
        "ubuntu" => leading_numbers(release) >= (22, 4),
        // Debian testing has no release number.
        "debian" => release.is_empty() || leading_numbers(release) >= (12, 0),
        _ => false,
    }
}

fn system(host: &HostFacts) -> Vec<String> {
    let is_supported = is_supported_system(&host.system, &host.release);
    let old_containerd =
        host.containerd.as_ref().map(|containerd| containerd.version).filter(|version| *version < OLDEST_CONTAINERD);
    let needs = [
        (!is_supported || host.lacks("apt-get"))
            .then(|| format!("it runs {} {}: use Ubuntu 22.04 or Debian 12, or later", host.system, host.release)),
        host.architecture().is_none().then(|| format!("its processor is {}: use amd64 or arm64", host.machine)),
        (!host.has(SYSTEMD)).then(|| "it was not booted with systemd: use an image that is".to_owned()),
        old_containerd.map(|(major, minor)| format!("it has containerd {major}.{minor}: upgrade to 1.7, or remove it")),
    ];
    needs.into_iter().flatten().collect()
}

fn resources(host: &HostFacts, target: &Target) -> impl Iterator<Item = String> {
    let (role, is_machine) = (target.role, target.profile == NodeProfile::Machine);
    // kubeadm's own bounds for a control node.
    let (cpus, memory_mib) = if role == Role::Control { (2, 1700) } else { (1, 512) };
    let needs = [
        (host.cpus < cpus).then(|| format!("it has {} CPU: a {role} node needs {cpus}", host.cpus)),
        (host.memory_mib < memory_mib)
            .then(|| format!("it has {} MiB of memory: a {role} node needs {memory_mib}", host.memory_mib)),
        (host.has_swap && is_machine).then(|| "swap is on: run swapoff -a and take it out of /etc/fstab".to_owned()),
    ];
    needs.into_iter().flatten()
}

fn obstacles(host: &HostFacts, role: Role, node_config: &NodeConfig) -> impl Iterator<Item = String> {
    let is_control = role == Role::Control;
    let (has_wireguard, has_pod_network) = (!node_config.lacks_wireguard, node_config.cni != Cni::External);
    // containerd uses the first CNI configuration by name. The cluster's own starts with 10 at most, so later ones are harmless.
    let rival_networks =
        host.cni_configs.iter().map(String::as_str).filter(|path| has_pod_network && *path < "/etc/cni/net.d/11");
    let own = if role == Role::Balancer { [PROXY_METRICS_PORT, HEALTH_PORT, HOST_METRICS_PORT] } else { NODE_PORTS };
    let tcp = own.into_iter().chain(CONTROL_PORTS.into_iter().filter(|_| is_control));
    let mut ports: Vec<_> =
        tcp.filter(|port| host.tcp_ports.contains(port)).map(|port| format!("{port}/tcp")).collect();
    ports.extend((has_wireguard && host.udp_ports.contains(&51820)).then(|| "51820/udp".to_owned()));
    let remains: Vec<_> = REMAINS
        .into_iter()
        .filter(|path| has_wireguard || !(path.starts_with("/etc/wireguard/") || path.ends_with("/wg0")))
        .chain(is_control.then_some(ETCD_DATA))
        .filter(|path| host.has(path))
        .chain(rival_networks)
        .collect();
    let needs = [
        (!ports.is_empty())
            .then(|| format!("it has these ports in use: {}: stop what listens there", ports.join(", "))),
        (!remains.is_empty()).then(|| format!("it has {} from another installation: remove that", name_some(remains))),
    ];
    needs.into_iter().flatten()
}

/// A cluster range that overlaps a host's subnet would route that subnet into the mesh, and cut the host off.
fn overlaps(host: &HostFacts, node_config: &NodeConfig) -> impl Iterator<Item = String> {
    let ranges = [
        (!node_config.lacks_wireguard).then_some(("network", node_config.network)),
        // The user's own pod network may have its routes in place before the node joins.
        (node_config.cni != Cni::External).then_some(("podCidr", node_config.ranges.pods)),
        Some(("serviceCidr", node_config.ranges.services)),
    ];
    ranges.into_iter().flatten().filter_map(|(field, range)| {
        let own = host.subnets.iter().find(|own| own.contains(&range) || range.contains(*own))?;
        Some(format!(
            "it is attached to {own}, which overlaps the cluster's {field}: use another range for one of the two"
        ))
    })
}

#[cfg(test)]
mod tests {
    use super::{
        super::{
            facts::{Containerd, subnet},
            sample,
        },
        *,
    };

    fn needs(host: &HostFacts, role: Role) -> Vec<String> {
        let nodes = [("other".to_owned(), "pool-02".into())].into();
        unmet(
            host,
            &sample::target(role, NodeProfile::Machine),
            &sample::node_config(NodeProfile::Machine),
            &"prod-abc1234".into(),
            &nodes,
        )
    }

    #[test]
    fn the_four_systems_and_two_processors_are_taken() {
        for (system, release) in [("ubuntu", "22.04"), ("ubuntu", "24.04"), ("debian", "12"), ("debian", "13")] {
            for machine in ["x86_64", "aarch64"] {
                let host = HostFacts {
                    system: system.into(),
                    release: release.into(),
                    machine: machine.into(),
                    ..sample::bare()
                };
                assert_eq!(needs(&host, Role::Control), [""; 0]);
            }
        }
    }

    #[test]
    fn every_unmet_need_is_named_at_once() {
        let host = HostFacts {
            release: "20.04".into(),
            machine: "riscv64".into(),
            cpus: 1,
            memory_mib: 900,
            has_swap: true,
            seconds_ahead: -3600,
            tcp_ports: vec![22, 6443],
            udp_ports: vec![51820],
            cni_configs: ["/etc/cni/net.d/10-flannel.conflist", "/etc/cni/net.d/87-podman.conflist"]
                .map(String::from)
                .into(),
            subnets: ["0002A8C0/00FFFFFF", "000011AC/0000FFFF"].map(|route| subnet(route).unwrap()).into(),
            paths: vec![ETCD_DATA.into(), PACKAGED_KUBELET[0].into()],
            containerd: Some(Containerd { is_keelsons: false, version: (1, 6) }),
            ..sample::bare()
        };
        insta::assert_snapshot!([Role::Control, Role::Compute].map(|role| needs(&host, role).join("\n")).join("\n\n"));
    }

    #[test]
    fn a_host_is_one_node_of_one_cluster() {
        let claimed = |cluster: &str, incarnation: &str| {
            let host = HostFacts {
                cluster: cluster.into(),
                incarnation: incarnation.into(),
                tcp_ports: vec![10250],
                ..sample::bare()
            };
            needs(&host, Role::Compute).join("\n")
        };
        assert!(claimed("test-zzz9999", "x").starts_with("it belongs to cluster test-zzz9999"));
        assert!(claimed("prod-abc1234", "other").starts_with("it is node pool-02 already"));
        assert_eq!(claimed("prod-abc1234", "given-up"), "");
    }
}
