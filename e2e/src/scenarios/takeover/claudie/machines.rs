//! Containers that plain tofu makes, with a state whose addresses and provider are named as Claudie's are.

use std::{fs, path::PathBuf};

use anyhow::{Context, Result};
use keelson_local_stack::{Process, Tofu};
use serde_json::{Value, json};

use crate::{checks::TIMEOUT, installation::Installation};

/// The provider's name and the fingerprint of the templates.
const SUFFIX: &str = "docker_0123456789abcdef0123456789abcdef";

/// The machines of one cluster or load balancer.
pub struct Machines {
    tofu: Tofu,
    folder: PathBuf,
    pub state: Value,
}

/// It stands for a machine's data disk, or with the owner's id, for data that a user's own templates have added.
pub fn volume_of(name: &str) -> String {
    format!("{name}-volume")
}

impl Machines {
    pub async fn make(
        keelson: &Installation,
        owner: &str,
        names: &[&str],
        image: &str,
        public_key: &str,
    ) -> Result<Self> {
        let (provider, network) = (format!("docker.nodepool_{SUFFIX}"), keelson.stack.nodes_network());
        let label = |text: &str| text.split_once('=').map(|(label, value)| json!({"label": label, "value": value}));
        let volume = |name: &str| json!({"provider": provider, "name": volume_of(name), "labels": [label(&keelson.stack.label())]});
        let shared =
            json!({"provider": provider, "name": owner, "internal": true, "labels": [label(&keelson.stack.label())]});
        let mut resources = json!({
            "docker_volume": {format!("photos_{SUFFIX}"): volume(owner)},
            "docker_network": {format!("network_{SUFFIX}"): shared},
        });
        for name in names {
            let disk = format!("{name}_{SUFFIX}_volume");
            let mut volumes = Vec::from(
                ["containerd", "kubelet", "etcd"].map(|folder| json!({"container_path": format!("/var/lib/{folder}")})),
            );
            volumes.push(json!({"container_path": "/opt/claudie/data", "volume_name": format!("${{docker_volume.{disk}.name}}")}));
            resources["docker_volume"][&disk] = volume(name);
            resources["docker_container"][format!("{name}_{SUFFIX}")] = json!({
                "provider": provider, "name": name, "hostname": name.strip_prefix(&format!("{owner}-")), "image": image,
                "env": [format!("SSH_AUTHORIZED_KEY={public_key}")], "tty": true, "must_run": false, "remove_volumes": true,
                "cgroupns_mode": "private", "security_opts": ["seccomp=unconfined", "apparmor=unconfined"],
                "tmpfs": {"/run": "exec", "/tmp": "exec"}, "volumes": volumes, "network_mode": network,
                "dns": ["127.0.0.1"], "dns_opts": ["timeout:1"], "labels": [label(&format!("keelson.io/network={network}"))],
                "capabilities": {"add": ["CAP_DAC_READ_SEARCH", "CAP_IPC_LOCK", "CAP_NET_ADMIN", "CAP_SYSLOG", "CAP_SYS_ADMIN", "CAP_SYS_NICE", "CAP_SYS_PTRACE"]},
                "devices": (["/dev/kmsg", "/dev/net/tun"].map(|path| json!({"host_path": path, "container_path": path, "permissions": "rwm"}))),
                "depends_on": [format!("docker_network.network_{SUFFIX}")],
            });
        }
        let module = json!({
            "terraform": {"required_providers": {"docker": {"source": "kreuzwerker/docker"}}},
            "provider": {"docker": {"alias": format!("nodepool_{SUFFIX}")}},
            "resource": resources,
        });
        let mut made = Self {
            tofu: keelson_testbed::tofu().await?,
            folder: keelson.folder.path().join(owner),
            state: Value::Null,
        };
        fs::create_dir(&made.folder)?;
        fs::write(made.folder.join("main.tf.json"), module.to_string())?;
        made.tofu(&["init", "-plugin-dir"]).arg(&made.tofu.mirror).text().await?;
        made.tofu(&["apply", "-auto-approve"]).text().await?;
        made.state = serde_json::from_slice(&fs::read(made.folder.join("terraform.tfstate"))?)?;
        Ok(made)
    }

    fn tofu(&self, arguments: &[&str]) -> Process {
        Process::new(&self.tofu.binary)
            .current_dir(&self.folder)
            .env("CHECKPOINT_DISABLE", "1")
            .args(arguments)
            .deadline(TIMEOUT)
    }

    pub fn address_of(&self, name: &str) -> Result<String> {
        let mut resources = self.state["resources"].as_array().into_iter().flatten();
        let machine = resources.find(|resource| resource["name"] == format!("{name}_{SUFFIX}"));
        let address =
            machine.and_then(|machine| machine["instances"][0]["attributes"]["network_data"][0]["ip_address"].as_str());
        address.map(str::to_owned).with_context(|| format!("{name} has no address"))
    }
}
