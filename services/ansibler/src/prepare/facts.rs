//! What a host is like before Keelson changes it.

use anyhow::{Context, Result, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use ipnet::Ipv4Net;
use jiff::Timestamp;
use keelson_artifacts::{Architecture, packages};
use keelson_manifest::KubernetesVersion;
use keelson_ssh::{Facts, Procedure, action, query};
use semver::Version;

/// The limit on containerd's config.toml, which in base64 must fit one line of a host's output.
const LONGEST_CONFIG: usize = 40_000;

pub const SYSTEMD: &str = "/run/systemd/system";
pub const CGROUP_V2: &str = "/sys/fs/cgroup/cgroup.controllers";
pub const RESOLVED: &str = "/run/systemd/resolve/resolv.conf";
pub const CNI_PLUGINS: [&str; 2] = ["/opt/cni/bin/bridge", "/usr/lib/cni/bridge"];
pub const OWN_CONTAINERD: &str = "/opt/keelson/containerd/bin/containerd";
pub const ETCD_DATA: &str = "/var/lib/etcd/member";
/// Leaving a cluster deletes each of these, so none may be somebody else's.
pub const REMAINS: [&str; 9] = [
    "/etc/kubernetes/kubelet.conf",
    "/etc/wireguard/wg0.conf",
    "/etc/wireguard/privatekey",
    "/etc/wireguard/publickey",
    "/sys/class/net/wg0",
    "/sys/class/net/cni0",
    "/sys/class/net/cilium_host",
    "/var/lib/rancher/k3s/agent",
    "/var/lib/rancher/rke2/agent",
];
/// The kubeadm package's drop-in, which would replace the command of Keelson's kubelet unit.
pub const PACKAGED_KUBELET: [&str; 2] = [
    "/usr/lib/systemd/system/kubelet.service.d/10-kubeadm.conf",
    "/etc/systemd/system/kubelet.service.d/10-kubeadm.conf",
];

#[derive(Debug, Clone, Default)]
pub struct HostFacts {
    pub seconds_ahead: i64,
    pub system: String,
    pub release: String,
    pub machine: String,
    pub cpus: u32,
    pub memory_mib: u64,
    pub has_swap: bool,
    pub tcp_ports: Vec<u16>,
    pub udp_ports: Vec<u16>,
    /// Empty on a host that no cluster has claimed.
    pub cluster: String,
    /// Of the node that has claimed the host, or empty.
    pub incarnation: String,
    pub missing_programs: Vec<String>,
    pub paths: Vec<String>,
    pub cni_configs: Vec<String>,
    /// The subnets that the host is attached to.
    pub subnets: Vec<Ipv4Net>,
    pub kernel_wireguard: bool,
    pub containerd: Option<Containerd>,
    /// The version of the containerd that Keelson has installed, whether or not it is in use.
    pub own_containerd: Option<Version>,
    pub own_runc: Option<Version>,
    pub containerd_config: String,
    /// The registries for which Keelson has put a login into containerd's configuration.
    pub registries: Vec<String>,
}

#[derive(Debug, Clone)]
pub struct Containerd {
    pub is_keelsons: bool,
    pub version: (u32, u32),
}

pub fn in_release(version: &KubernetesVersion, path: &str) -> String {
    format!("/opt/keelson/kubernetes/{version}/{path}")
}

pub fn procedure(version: &KubernetesVersion) -> Procedure {
    let steps = [action!("wait for cloud-init", "wait_for_cloud_init.sh"), query!("gather facts", "gather_facts.sh")];
    let fixed =
        [SYSTEMD, CGROUP_V2, RESOLVED, ETCD_DATA].into_iter().chain(CNI_PLUGINS).chain(REMAINS).chain(PACKAGED_KUBELET);
    let of_release = ["bin/kubeadm", "bin/kubelet", "bin/kubectl", "images"].map(|path| in_release(version, path));
    Procedure::unfenced(steps)
        .with("LONGEST_CONFIG", LONGEST_CONFIG)
        .with_list("PROGRAMS", packages::all().map(|(program, _)| program).chain(["apt-get", "runc", "etcdctl"]))
        .with_list("PATHS", fixed.map(str::to_owned).chain(of_release))
}

impl HostFacts {
    pub fn read(facts: &Facts, now: Timestamp) -> Result<Self> {
        let ports =
            |name| anyhow::Ok(facts.words(name)?.iter().flat_map(|port| u16::from_str_radix(port, 16)).collect());
        let config = BASE64_STANDARD.decode(facts.get("containerd_config")?)?;
        ensure!(
            config.len() <= LONGEST_CONFIG,
            "/etc/containerd/config.toml has over {LONGEST_CONFIG} bytes; shorten it"
        );
        let (path, version) = (facts.get("containerd_path")?, facts.get("containerd_version")?);
        Ok(Self {
            seconds_ahead: facts.parse::<i64>("time")?.saturating_sub(now.as_second()),
            system: facts.parse("system")?,
            release: facts.parse("release")?,
            machine: facts.parse("machine")?,
            cpus: facts.parse("cpus")?,
            memory_mib: facts.parse::<u64>("memory_kib")? / 1024,
            has_swap: facts.parse::<u64>("swap_kib")? > 0,
            tcp_ports: ports("tcp_ports")?,
            udp_ports: ports("udp_ports")?,
            cluster: facts.parse("cluster")?,
            incarnation: facts.parse("incarnation")?,
            missing_programs: facts.words("missing_programs")?,
            paths: facts.words("paths")?,
            cni_configs: facts.words("cni_configs")?,
            subnets: facts.words("subnets")?.iter().filter_map(|route| subnet(route)).collect(),
            kernel_wireguard: facts.parse("kernel_wireguard")?,
            containerd: (!path.is_empty())
                .then(|| Containerd { is_keelsons: path == OWN_CONTAINERD, version: leading_numbers(version) }),
            own_containerd: facts.get("own_containerd")?.parse().ok(),
            own_runc: facts.get("own_runc")?.parse().ok(),
            containerd_config: String::from_utf8(config)
                .context("/etc/containerd/config.toml is not UTF-8; mend it")?,
            registries: facts.words("registries")?,
        })
    }

    pub fn has(&self, path: &str) -> bool {
        self.paths.iter().any(|present| present == path)
    }

    pub fn lacks(&self, program: &str) -> bool {
        self.missing_programs.iter().any(|missing| missing == program)
    }

    pub fn architecture(&self) -> Option<Architecture> {
        match &*self.machine {
            "x86_64" => Some(Architecture::Amd64),
            "aarch64" => Some(Architecture::Arm64),
            _ => None,
        }
    }
}

/// From an address and a mask as /proc/net/route has them on both processors: in hex, last byte first.
pub fn subnet(route: &str) -> Option<Ipv4Net> {
    let address = |hex| u32::from_str_radix(hex, 16).ok().map(|number| number.to_le_bytes().into());
    let (network, mask) = route.split_once('/')?;
    Ipv4Net::with_netmask(address(network)?, address(mask)?).ok()
}

/// Of a version such as `v1.7.24~ds1` or `24.04`. What is not there counts as 0.
pub fn leading_numbers(version: &str) -> (u32, u32) {
    let mut numbers = version.trim_start_matches('v').split('.').map(|number| number.parse().unwrap_or(0));
    (numbers.next().unwrap_or(0), numbers.next().unwrap_or(0))
}
