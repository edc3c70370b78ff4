//! The parts of a manifest that describe a user's own hosts.

use anyhow::Result;
use keelson_local_stack::Process;
use keelson_testbed::Node as Host;
use serde_json::{Value, json};

use crate::{installation::Installation, manifest::Manifest};

/// A script that prints what a cluster has left on a host.
pub const REMAINS: &str = "ls -d /etc/kubernetes/*.conf /etc/kubernetes/pki/* /etc/wireguard/* /var/lib/keelson/* \
    /etc/systemd/system/{kubelet,keelson}* /sys/class/net/{wg0,cni0} 2>/dev/null || true
    pgrep -l 'kube|haproxy|wireguard' || true";

/// A script that lets `admin` in with root's key, and root no longer.
pub const ADD_SUDO_USER: &str = "useradd --create-home --password '*' admin
    cp -r /root/.ssh /home/admin/ && chown -R admin: /home/admin && rm /root/.ssh/authorized_keys
    echo 'admin ALL=(ALL) NOPASSWD: ALL' > /etc/sudoers.d/admin";

/// An SSH key whose private half is in a Secret.
pub struct Key {
    pub public: String,
    pub secret_ref: Value,
}

impl Key {
    /// `options` go to ssh-keygen.
    pub async fn create(keelson: &Installation, name: &str, options: &[&str]) -> Result<Self> {
        let file = keelson.folder.path().join(name);
        Process::new("ssh-keygen").args(["-q", "-N", "", "-f"]).arg(&file).args(options).text().await?;
        let secret_ref = secret(keelson, name, json!({"privatekey": std::fs::read_to_string(&file)?})).await?;
        Ok(Self { public: std::fs::read_to_string(file.with_extension("pub"))?.trim().to_owned(), secret_ref })
    }

    /// An entry of a pool's `nodes`.
    pub fn node(&self, host: &Host) -> Value {
        json!({"endpoint": host.address(), "secretRef": self.secret_ref})
    }
}

/// Applies a Secret, and returns the reference to it.
pub async fn secret(keelson: &Installation, name: &str, data: Value) -> Result<Value> {
    keelson
        .apply(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": data}))
        .await?;
    Ok(json!({"name": name, "namespace": "claudie"}))
}

pub fn pool(name: &str, nodes: &[Value]) -> Value {
    json!({"name": name, "nodeProfile": "container", "nodes": nodes})
}

impl Manifest {
    /// The example's cluster, on static pools alone. The first pool has the control nodes.
    pub fn of_static_pools(pools: &[Value]) -> Result<Self> {
        let (mut manifest, _) = Self::example()?;
        let names: Vec<&Value> = pools.iter().map(|pool| &pool["name"]).collect();
        manifest.0["spec"]["providers"] = json!([]);
        manifest.0["spec"]["nodePools"] = json!({"static": pools});
        manifest.cluster()["cni"] = json!("mesh");
        manifest.cluster()["storage"] = json!("none");
        manifest.cluster()["pools"] = json!({"control": names[..1], "compute": names[1..]});
        Ok(manifest)
    }

    pub fn static_pool(&mut self, index: usize) -> &mut Value {
        &mut self.0["spec"]["nodePools"]["static"][index]
    }
}
