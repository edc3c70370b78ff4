//! The files and units of a prepared host.

use std::collections::BTreeMap;

use anyhow::Result;
use keelson_artifacts::{Binary, Image, Location};
use keelson_manifest::{Cni, Storage};
use keelson_model::{
    job::{API_PORT, API_PROXY_PORT},
    node_config::NodeConfig,
};
use serde_json::{Value, json};

use super::{
    Preparation, containerd,
    facts::{CGROUP_V2, RESOLVED, leading_numbers},
    firewalls::{API_FIREWALL, CHAINS, NODE_FIREWALL},
    hardening::HARDENING,
    needs::OLDEST_CONTAINERD,
};
use crate::{
    adopt::PACKAGED_KUBELET_ARGUMENTS,
    host_config::{BOOT_SCRIPTS, File, Group, Handler, HostConfig, Leftover, Unit},
    templates::render,
    updates,
};

// Their functions are in `scripts/units`.
const CONTAINERD: Unit = Unit { refresh: "restart_containerd", is_shared: true, ..Unit::restarted("containerd") };
const KUBELET: Unit = Unit { check: "kubelet_is_up", refresh: "restart_kubelet", ..Unit::restarted("kubelet") };
const MODULES: Handler = Handler::new("modules", "load_modules");
const SYSCTL: Handler = Handler::new("sysctl", "load_sysctl");
const MULTIPATH: Handler = Handler::new("multipath", "reload_multipath");

const SYSCTL_FILE: &str = "/etc/sysctl.d/90-keelson.conf";
/// It sorts after the drop-ins that the host has.
const INHERITED_KUBELET: &str = "/etc/systemd/system/kubelet.service.d/zz-keelson.conf";
/// The kubelet writes it, so that a shutdown waits for its pods.
const KUBELETS_LOGIND_DROP_IN: &str = "/etc/systemd/logind.conf.d/99-kubelet.conf";

/// What a pod network such as Cilium writes. A host that has one of these is refused, so they are never the user's.
const CNI_CONFIGS: [&str; 6] = [
    "/etc/cni/net.d/0*.conf",
    "/etc/cni/net.d/0*.conflist",
    "/etc/cni/net.d/0*.json",
    "/etc/cni/net.d/10-*.conf",
    "/etc/cni/net.d/10-*.conflist",
    "/etc/cni/net.d/10-*.json",
];

/// needrestart would restart these after an update of a library, outside the rollout and on all nodes at once.
const NO_AUTOMATIC_RESTARTS: &str =
    r"$nrconf{override_rc}{qr(^(keelson-|kubelet\.|containerd\.|wg-quick\@wg0\.))} = 0;";

impl Preparation<'_> {
    pub(super) fn kubernetes_config(&self) -> Result<HostConfig> {
        let mut config = self.common_config()?;
        // A worker's kubelet logs an error every second while the folder of static pods is missing.
        config.folders.push("/etc/kubernetes/manifests");
        config.files.extend(self.files()?);
        config.downloads = self.downloads()?;
        config.handlers.splice(..0, [MODULES]);
        config.handlers.extend([MULTIPATH, API_FIREWALL, HARDENING]);
        config.units = vec![CONTAINERD, KUBELET];
        let of_pod_network = CNI_CONFIGS.into_iter().filter(|_| self.node_config.cni != Cni::External);
        config.leftovers.extend(of_pod_network.chain([KUBELETS_LOGIND_DROP_IN]).map(Leftover::Path));
        config.leftovers.extend((self.node_config.cni == Cni::Cilium).then_some(Leftover::Cilium));
        config.gated = if self.may_restart { Vec::new() } else { config.units.clone() };
        Ok(config)
    }

    /// The kubelet's files are those that it keeps after the commit, so it restarts only once.
    pub(super) fn trial_config(&self) -> Result<HostConfig> {
        Ok(HostConfig {
            folders: vec![BOOT_SCRIPTS],
            files: self.kubelet_files()?.into(),
            downloads: self.downloads()?,
            units: vec![KUBELET],
            gated: if self.may_restart { Vec::new() } else { vec![KUBELET] },
            ..HostConfig::new(Group::Node)
        })
    }

    pub(super) fn balancer_config(&self) -> Result<HostConfig> {
        let mut config = self.common_config()?;
        // Any node may be the mesh's relay.
        config.files.push(File::new(SYSCTL_FILE, "net.ipv4.ip_forward = 1").runs(SYSCTL));
        Ok(config)
    }

    fn common_config(&self) -> Result<HostConfig> {
        // Without the mesh, nothing tells the cluster's own packets from others.
        let has_firewall = !self.node_config.lacks_wireguard;
        let mut files = Vec::from_iter(has_firewall.then(|| self.node_firewall()).transpose()?);
        if self.node_config.is_patched {
            files.extend(updates::guard_files());
        }
        if self.node_config.is_patched || !self.is_container() {
            files.push(File::new("/etc/needrestart/conf.d/keelson.conf", NO_AUTOMATIC_RESTARTS));
        }
        if !self.is_container() {
            // When it restarts, networkd would delete the routing rules of the mesh and of Cilium.
            let drop_in = "[Network]\nManageForeignRoutingPolicyRules=no";
            files.push(File::new("/etc/systemd/networkd.conf.d/keelson.conf", drop_in));
        }
        Ok(HostConfig {
            folders: vec![BOOT_SCRIPTS],
            files,
            handlers: [SYSCTL].into_iter().chain(has_firewall.then_some(NODE_FIREWALL)).collect(),
            leftovers: CHAINS.map(Leftover::Chain).into(),
            ..HostConfig::new(Group::Node)
        })
    }

    fn template_values(&self) -> Value {
        json!({
            "container": self.is_container(),
            "cilium": self.node_config.cni == Cni::Cilium,
            "api_port": API_PORT,
            "proxy_port": API_PROXY_PORT,
            "arguments": PACKAGED_KUBELET_ARGUMENTS,
        })
    }

    fn kubelet_files(&self) -> Result<[File; 2]> {
        let values = self.template_values();
        let unit = match self.target.is_inherited {
            true => File::new(INHERITED_KUBELET, render!("inherited-kubelet.conf", values)?).refreshes(KUBELET),
            false => KUBELET.file(render!("kubelet.service", values)?),
        };
        let settings = File::new("/etc/keelson/kubelet.d/50-keelson.conf", format!("{:#}", self.kubelet_settings()));
        Ok([unit, settings.refreshes(KUBELET)].map(|file| file.private_if(self.node_config.is_hardened)))
    }

    fn files(&self) -> Result<Vec<File>> {
        let values = self.template_values();
        let mut files = vec![File::new(SYSCTL_FILE, render!("sysctl.conf", values)?).runs(SYSCTL)];
        files.extend(self.kubelet_files()?);
        files.extend(self.hardening_files());
        if !self.is_container() {
            files.push(File::new("/etc/modules-load.d/keelson.conf", "overlay\nbr_netfilter").runs(MODULES));
        }
        if self.has_storage(Storage::Longhorn) && !self.is_container() {
            files.push(File::new("/etc/modules-load.d/keelson-longhorn.conf", "iscsi_tcp"));
            // multipathd would claim Longhorn's devices, which then cannot be mounted. Its other disks are left to it.
            let blacklist =
                "blacklist {\n    device {\n        vendor \"IET\"\n        product \"VIRTUAL-DISK\"\n    }\n}";
            files.push(File::new("/etc/multipath/conf.d/keelson-longhorn.conf", blacklist).runs(MULTIPATH));
        }
        if self.host.containerd.as_ref().is_none_or(|containerd| containerd.is_keelsons) {
            files.push(CONTAINERD.file(render!("containerd.service", values)?));
        }
        if !self.node_config.pre_bootstrap_commands.is_empty() {
            // A command may mount containerd's folder. If it fails, the kubelet's unit tries again.
            let drop_in = "[Service]\nExecStartPre=-/bin/run-parts --exit-on-error /etc/keelson/before-kubelet.d\nTimeoutStartSec=15min";
            files.push(File::new("/etc/systemd/system/containerd.service.d/keelson-commands.conf", drop_in));
        }
        files.extend(self.api_firewall()?);
        if let Some(request) = self.node_config.restored {
            // Nothing reads this file. Its change restarts the kubelet, whose caches are newer than the restored etcd.
            files.push(File::new("/etc/keelson/restored", request.to_string()).refreshes(KUBELET));
        }
        files.extend(self.containerd_files()?);
        files.extend(proxy_files(self.node_config));
        Ok(files)
    }

    /// In a drop-in and not in the cluster's KubeletConfiguration, so that they reach this node alone.
    fn kubelet_settings(&self) -> Value {
        let mut settings = json!({
            "apiVersion": "kubelet.config.k8s.io/v1beta1",
            "kind": "KubeletConfiguration",
        });
        // An inherited kubelet keeps the certificate, the resolver and the shutdown that its owner has chosen.
        let is_own = !self.target.is_inherited;
        if is_own || self.node_config.is_hardened {
            // kuber approves the request for a serving certificate, and the kubelet renews it.
            settings["serverTLSBootstrap"] = json!(true);
        }
        settings["maxPods"] = json!(self.node_config.max_pods);
        if is_own {
            // With systemd-resolved, the usual file names an address that pods cannot reach.
            settings["resolvConf"] = json!(if self.host.has(RESOLVED) { RESOLVED } else { "/etc/resolv.conf" });
        }
        if !self.host.has(CGROUP_V2) {
            settings["failCgroupV1"] = json!(false);
        }
        if self.is_container() {
            settings["resolvConf"] = json!("/dev/null");
            settings["failSwapOn"] = json!(false);
            // The disk is the host's, and an image that is collected may not be there to pull.
            settings["imageGCHighThresholdPercent"] = json!(100);
            settings["evictionHard"] =
                json!({"nodefs.available": "0%", "nodefs.inodesFree": "0%", "imagefs.available": "0%"});
        } else if is_own {
            // Ubuntu's unattended-upgrades limits logind's delay to 30 s, and the kubelet gives up if it gets less.
            settings["shutdownGracePeriod"] = json!("30s");
            settings["shutdownGracePeriodCriticalPods"] = json!("10s");
        }
        settings
    }

    /// The version to write the configuration for, before containerd is downloaded. A download that the user has
    /// replaced has an unknown version, and gets the oldest format, which all versions read.
    fn containerd_version(&self) -> (u32, u32) {
        let pinned = self.host.architecture().map(|chip| Binary::Containerd.pinned(&self.node_config.version, chip));
        match &self.host.containerd {
            Some(found) => found.version,
            None if pinned.is_some_and(|pinned| self.overrides.replaces(&pinned)) => OLDEST_CONTAINERD,
            None => leading_numbers(keelson_versions::CONTAINERD),
        }
    }

    fn containerd_files(&self) -> Result<Vec<File>> {
        let mirrors = &self.overrides.registries;
        // An inherited containerd runs pods as it is, and any change would restart it.
        if self.target.is_inherited && mirrors.is_empty() && self.logins.hosts().next().is_none() {
            return Ok(Vec::new());
        }
        let pause_image = self.images().pinned(Image::Pause);
        let wanted = containerd::Wanted {
            version: self.containerd_version(),
            is_container: self.is_container(),
            is_inherited: self.target.is_inherited,
            pause_image: &pause_image,
            has_pods: self.target.joined,
            has_mirrors: !mirrors.is_empty(),
            logins: self.logins,
            earlier_logins: &self.host.registries,
        };
        let config = containerd::configure(&self.host.containerd_config, &wanted)?;
        let mut files = vec![File::new("/etc/containerd/config.toml", config.expose()).private().refreshes(CONTAINERD)];
        // For pods that name a mirror itself, which containerd would ask over HTTPS.
        let plain = mirrors.values().filter(|mirror| mirror.scheme == "http");
        let mut servers: BTreeMap<_, _> =
            plain.map(|mirror| (&mirror.host, Location { path: String::new(), ..mirror.clone() })).collect();
        servers.extend(mirrors.iter().map(|(host, mirror)| (host, mirror.clone())));
        for (host, server) in servers {
            let path = format!("{}/{host}/hosts.toml", containerd::HOSTS_FOLDER);
            // A new mirror may need a login from config.toml.
            files.push(File::new(path, containerd::hosts_file(&server, None).expose()).deferred_with(CONTAINERD));
        }
        let hosts: Vec<&str> = self.logins.hosts().collect();
        if !hosts.is_empty() {
            // It tells a later run which logins in config.toml are Keelson's.
            files.push(File::new("/etc/keelson/registries", hosts.join(" ")).deferred_with(CONTAINERD));
        }
        Ok(files)
    }
}

/// `NAME=value` for each variable. The mesh is there as a range, so a new node changes nothing on the others.
pub fn proxy_variables(node_config: &NodeConfig) -> Vec<String> {
    let Some(proxy) = &node_config.proxy else { return Vec::new() };
    let own = ["127.0.0.1/8", "localhost", "cluster.local"].map(String::from).into_iter();
    let ranges = [node_config.ranges.pods, node_config.ranges.services].map(|range| range.to_string());
    let last =
        ["127.0.0.1", "svc", "metadata", "metadata.google.internal", "169.254.169.254", "metadata.google.internal."];
    let direct: Vec<String> = own
        .chain(ranges)
        .chain(proxy.exceptions.clone())
        .chain([node_config.network.trunc().to_string()])
        .chain(last.map(String::from))
        .collect();
    let variables =
        [("HTTP_PROXY", proxy.url.clone()), ("HTTPS_PROXY", proxy.url.clone()), ("NO_PROXY", direct.join(","))];
    variables
        .iter()
        .flat_map(|(name, value)| [format!("{name}={value}"), format!("{}={value}", name.to_lowercase())])
        .collect()
}

/// Whether only root may read the proxy's URL.
pub fn hides_proxy(node_config: &NodeConfig) -> bool {
    node_config.is_hardened && node_config.proxy.as_ref().is_some_and(|proxy| proxy.password().is_some())
}

fn proxy_files(node_config: &NodeConfig) -> Vec<File> {
    let Some(proxy) = &node_config.proxy else { return Vec::new() };
    let apt = format!("Acquire::http::Proxy \"{0}\";\nAcquire::https::Proxy \"{0}\";", proxy.url);
    let drop_in = |unit: &str| {
        let path = format!("/etc/systemd/system/{unit}.service.d/http-proxy.conf");
        File::new(path, "[Service]\nEnvironmentFile=/etc/keelson/proxy.env")
    };
    let (variables, is_hidden) = (proxy_variables(node_config).join("\n"), hides_proxy(node_config));
    vec![
        File::new("/etc/keelson/proxy.env", variables).private_if(is_hidden).refreshes(CONTAINERD).refreshes(KUBELET),
        File::new("/etc/apt/apt.conf.d/proxy.conf", apt).private_if(is_hidden),
        drop_in(CONTAINERD.name).refreshes(CONTAINERD),
        drop_in(KUBELET.name).refreshes(KUBELET),
        // Keelson does not use Docker, and never restarts it. Docker would not start with this and no proxy.env.
        drop_in("docker").deferred_with(CONTAINERD),
    ]
}
