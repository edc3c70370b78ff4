//! A node and its host, for tests.

use keelson_manifest::{Cni, NodeProfile};
use keelson_model::{job::Target, node_config::NodeConfig, spec::Role};

use super::facts::{CGROUP_V2, HostFacts, RESOLVED, SYSTEMD};

pub fn target(role: Role, profile: NodeProfile) -> Target {
    let mesh_address = [192, 168, 2, 1].into();
    Target {
        login: keelson_testbed::sample_login(),
        incarnation: "abcdefg".into(),
        pool: "pool".into(),
        joined: false,
        version: "1.34.3".parse().unwrap(),
        role,
        profile,
        mesh_address,
        provider_id: None,
        is_inherited: false,
        data_disk: Vec::new(),
    }
}

pub fn node_config(profile: NodeProfile) -> NodeConfig {
    NodeConfig {
        version: "1.34.3".parse().unwrap(),
        cluster_version: "1.34.3".parse().unwrap(),
        restored: None,
        cni: Cni::Mesh,
        profile,
        cluster_profile: profile,
        network: "192.168.2.0/24".parse().unwrap(),
        ranges: Default::default(),
        max_pods: 110,
        storage: None,
        proxy: None,
        api_clients: None,
        ingress: None,
        ssh_sources: Vec::new(),
        exposes_node_ports: false,
        pre_bootstrap_commands: Vec::new(),
        runs_playbooks: false,
        is_hardened: true,
        is_patched: false,
        kubelet: None,
        sysctls: Default::default(),
        registry_logins: None,
        lacks_wireguard: false,
        is_on_trial: false,
    }
}

/// Ubuntu as a cloud hands it over.
pub fn bare() -> HostFacts {
    HostFacts {
        system: "ubuntu".into(),
        release: "24.04".into(),
        machine: "aarch64".into(),
        cpus: 2,
        memory_mib: 3800,
        missing_programs: ["haproxy", "wg-quick", "wireguard-go", "runc", "etcdctl"].map(String::from).into(),
        paths: [SYSTEMD, CGROUP_V2, RESOLVED].map(String::from).into(),
        kernel_wireguard: true,
        ..Default::default()
    }
}
