//! The files that Keelson owns on a prepared host.

use anyhow::Result;
use ipnet::IpNet;
use keelson_artifacts::{Binary, Image, Location};
use keelson_manifest::Storage;
use keelson_model::{
    Secret,
    job::{API_PORT, API_PROXY_PORT},
    software::Software,
};
use serde_json::{Value, json};

use super::{
    Preparation, containerd,
    facts::{CGROUP_V2, RESOLVED, leading_numbers},
    needs::OLDEST_CONTAINERD,
};
use crate::templates::render;

pub struct File {
    path: String,
    mode: &'static str,
    /// What `start_services.sh` sees to when the file changes.
    restarts: &'static str,
    text: Secret,
}

impl File {
    fn new(path: impl Into<String>, restarts: &'static str, text: impl Into<String>) -> Self {
        Self { path: path.into(), mode: "644", restarts, text: Secret::new(text) }
    }

    /// As the scripts take it.
    pub fn items(&self) -> [&str; 4] {
        [&self.path, self.mode, self.restarts, self.text.expose()]
    }
}

impl Preparation<'_> {
    pub(super) fn files(&self) -> Result<Vec<File>> {
        let values = json!({"container": self.is_container(), "api_port": API_PORT, "proxy_port": API_PROXY_PORT});
        let mut files = vec![
            File::new("/etc/sysctl.d/90-keelson.conf", "sysctl", render!("sysctl.conf", values)?),
            File::new("/etc/systemd/system/kubelet.service", "kubelet", render!("kubelet.service", values)?),
            File::new("/etc/keelson/kubelet.d/50-keelson.conf", "kubelet", format!("{:#}", self.kubelet_settings())),
        ];
        if !self.is_container() {
            files.push(File::new("/etc/modules-load.d/keelson.conf", "modules", "overlay\nbr_netfilter"));
        }
        if self.has_storage(Storage::Longhorn) && !self.is_container() {
            files.push(File::new("/etc/modules-load.d/keelson-longhorn.conf", "", "iscsi_tcp"));
            // multipathd would claim Longhorn's devices, which then cannot be mounted. Its other disks are left to it.
            let blacklist =
                "blacklist {\n    device {\n        vendor \"IET\"\n        product \"VIRTUAL-DISK\"\n    }\n}";
            files.push(File::new("/etc/multipath/conf.d/keelson-longhorn.conf", "multipath", blacklist));
        }
        if self.host.containerd.as_ref().is_none_or(|containerd| containerd.is_keelsons) {
            files.push(File::new(
                "/etc/systemd/system/containerd.service",
                "containerd",
                render!("containerd.service", values)?,
            ));
        }
        if !self.software.pre_bootstrap_commands.is_empty() {
            // A command may mount containerd's folder. If it fails, the kubelet's unit tries again.
            let drop_in = "[Service]\nExecStartPre=-/bin/run-parts --exit-on-error /etc/keelson/before-kubelet.d\nTimeoutStartSec=15min";
            files.push(File::new("/etc/systemd/system/containerd.service.d/keelson-commands.conf", "reload", drop_in));
        }
        if let Some(clients) = &self.software.api_clients {
            let sources = clients.iter().copied().chain([self.software.ranges.pods.into()]);
            let (old, new): (Vec<IpNet>, _) = sources.partition(|range| matches!(range, IpNet::V4(_)));
            let script = render!("firewall", json!({"families": [["iptables", old], ["ip6tables", new]]}))?;
            files.push(File {
                mode: "755",
                ..File::new("/etc/keelson/before-kubelet.d/10-firewall", "firewall", script)
            });
        }
        files.extend(
            self.software.restored.map(|request| File::new("/etc/keelson/restored", "kubelet", request.to_string())),
        );
        files.extend(self.containerd_files()?);
        files.extend(proxy_files(self.software));
        Ok(files)
    }

    /// In a drop-in and not in the cluster's KubeletConfiguration, so that they reach this node alone.
    fn kubelet_settings(&self) -> Value {
        let mut settings = json!({
            "apiVersion": "kubelet.config.k8s.io/v1beta1",
            "kind": "KubeletConfiguration",
            // kuber approves it, and the kubelet renews it.
            "serverTLSBootstrap": true,
            "maxPods": self.software.max_pods,
            // With systemd-resolved, the usual file names an address that pods cannot reach.
            "resolvConf": if self.host.has(RESOLVED) { RESOLVED } else { "/etc/resolv.conf" },
        });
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
        }
        settings
    }

    /// The configuration is written before the download. Every later version reads that of the oldest.
    fn containerd_version(&self) -> (u32, u32) {
        let pinned = self.host.architecture().map(|chip| Binary::Containerd.pinned(&self.software.version, chip));
        match &self.host.containerd {
            Some(found) => found.version,
            None if pinned.is_some_and(|pinned| self.overrides.replaces(&pinned)) => OLDEST_CONTAINERD,
            None => leading_numbers(keelson_versions::CONTAINERD),
        }
    }

    fn containerd_files(&self) -> Result<Vec<File>> {
        let mirrors = &self.overrides.registries;
        let pause_image = self.images().pinned(Image::Pause);
        let wanted = containerd::Wanted {
            version: self.containerd_version(),
            is_container: self.is_container(),
            pause_image: &pause_image,
            has_pods: self.target.joined,
            has_mirrors: !mirrors.is_empty(),
            logins: self.logins,
            earlier_logins: &self.host.registries,
        };
        let config = containerd::configure(&self.host.containerd_config, &wanted)?;
        let mut files =
            vec![File { mode: "600", ..File::new("/etc/containerd/config.toml", "containerd", config.expose()) }];
        // For pods that name a mirror itself, which containerd would ask over HTTPS.
        let plain = mirrors.values().filter(|mirror| mirror.scheme == "http");
        let mut servers: std::collections::BTreeMap<_, _> =
            plain.map(|mirror| (&mirror.host, Location { path: String::new(), ..mirror.clone() })).collect();
        servers.extend(mirrors.iter().map(|(host, mirror)| (host, mirror.clone())));
        for (host, server) in servers {
            let path = format!("{}/{host}/hosts.toml", containerd::HOSTS_FOLDER);
            files.push(File::new(path, "", containerd::hosts_file(&server, None).expose()));
        }
        let hosts: Vec<&str> = self.logins.hosts().collect();
        files.extend((!hosts.is_empty()).then(|| File::new("/etc/keelson/registries", "", hosts.join(" "))));
        Ok(files)
    }
}

/// `NAME=value` for each variable. The mesh is there as a range, so a new node changes nothing on the others.
pub fn proxy_variables(software: &Software) -> Vec<String> {
    let Some(proxy) = &software.proxy else { return Vec::new() };
    let own = ["127.0.0.1/8", "localhost", "cluster.local"].map(String::from).into_iter();
    let ranges = [software.ranges.pods, software.ranges.services].map(|range| range.to_string());
    let last =
        ["127.0.0.1", "svc", "metadata", "metadata.google.internal", "169.254.169.254", "metadata.google.internal."];
    let direct: Vec<String> = own
        .chain(ranges)
        .chain(proxy.exceptions.clone())
        .chain([software.network.trunc().to_string()])
        .chain(last.map(String::from))
        .collect();
    let variables =
        [("HTTP_PROXY", proxy.url.clone()), ("HTTPS_PROXY", proxy.url.clone()), ("NO_PROXY", direct.join(","))];
    variables
        .iter()
        .flat_map(|(name, value)| [format!("{name}={value}"), format!("{}={value}", name.to_lowercase())])
        .collect()
}

fn proxy_files(software: &Software) -> Vec<File> {
    let Some(proxy) = &software.proxy else { return Vec::new() };
    let apt = format!("Acquire::http::Proxy \"{0}\";\nAcquire::https::Proxy \"{0}\";", proxy.url);
    // Keelson does not use Docker, and never restarts it.
    let drop_ins = [("containerd", "containerd"), ("kubelet", "kubelet"), ("docker", "")].map(|(unit, restarts)| {
        let path = format!("/etc/systemd/system/{unit}.service.d/http-proxy.conf");
        File::new(path, restarts, "[Service]\nEnvironmentFile=/etc/keelson/proxy.env")
    });
    let files = [
        File::new("/etc/keelson/proxy.env", "containerd kubelet", proxy_variables(software).join("\n")),
        File::new("/etc/apt/apt.conf.d/proxy.conf", "", apt),
    ];
    files.into_iter().chain(drop_ins).collect()
}
