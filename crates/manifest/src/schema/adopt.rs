use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{SecretRef, is_default};

/// What Keelson needs to take a running cluster over. `keelson adopt inspect` writes it, and after the commit it has no effect.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Adopt {
    /// The Secret with the cluster's authorities and keys, which `keelson adopt start` makes.
    pub secret_ref: SecretRef,
    /// For a cluster of Claudie's: the mesh address of each static node, by its name.
    #[serde(default, skip_serializing_if = "is_default")]
    pub addresses: BTreeMap<String, String>,
    /// For a cluster of Claudie's: the machines that its dynamic pools have.
    #[serde(default, skip_serializing_if = "is_default")]
    pub pools: Vec<AdoptedPool>,
}

/// The machines that Claudie has made for one use of a dynamic pool.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AdoptedPool {
    /// The pool's name and its hash, as in the label `claudie.io/nodepool`.
    pub id: String,
    /// Whether its machines run the control plane.
    #[serde(default, skip_serializing_if = "is_default")]
    pub control: bool,
    /// The load balancer that its machines belong to.
    #[serde(default, skip_serializing_if = "is_default")]
    pub load_balancer: Option<String>,
    /// The name of the tofu state that has its machines.
    pub state: String,
    /// Its machines.
    pub machines: Vec<AdoptedMachine>,
}

/// A machine that Claudie has made.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AdoptedMachine {
    /// Its name at the provider, which ends with the pool's id and an index.
    pub name: String,
    /// Its address on the mesh.
    pub address: String,
    /// Its public address.
    pub endpoint: String,
    /// The port of SSH at that address.
    pub ssh_port: u16,
    /// The port of WireGuard at that address, if it is not 51820. With 0, the machine cannot be dialled.
    #[serde(default, skip_serializing_if = "is_default")]
    pub wireguard_port: Option<u16>,
    /// The public key that its SSH server must show.
    #[serde(default, skip_serializing_if = "is_default")]
    pub host_key: Option<String>,
}

impl AdoptedPool {
    /// The name of a machine's Node: the machine's, without the id of its cluster.
    pub fn node_name<'a>(&self, machine: &'a AdoptedMachine) -> Option<&'a str> {
        let (start, index) = machine.name.rsplit_once('-')?;
        let owner = start.strip_suffix(&self.id).filter(|owner| owner.ends_with('-'))?;
        u16::from_str_radix(index, 16).ok().and(machine.name.get(owner.len()..))
    }
}

impl Adopt {
    /// The keys of the Secret, each with its path below `/etc/kubernetes/pki`.
    pub const PKI_KEYS: [(&str, &str); 8] = [
        ("ca.crt", "ca.crt"),
        ("ca.key", "ca.key"),
        ("front-proxy-ca.crt", "front-proxy-ca.crt"),
        ("front-proxy-ca.key", "front-proxy-ca.key"),
        ("etcd-ca.crt", "etcd/ca.crt"),
        ("etcd-ca.key", "etcd/ca.key"),
        ("sa.pub", "sa.pub"),
        ("sa.key", "sa.key"),
    ];
    /// The API server's EncryptionConfiguration, if it has one.
    pub const ENCRYPTION_KEY: &str = "encryption.yaml";

    /// The key of the Secret with the SSH key of a pool's machines.
    pub fn ssh_key(pool_id: &str) -> String {
        format!("ssh.{pool_id}")
    }

    /// The key of the Secret with a tofu state, gzipped and in base64.
    pub fn state_key(state: &str) -> String {
        format!("state.{state}")
    }

    pub(crate) fn required_keys(&self) -> Vec<String> {
        let of_pools = self.pools.iter().flat_map(|pool| [Self::ssh_key(&pool.id), Self::state_key(&pool.state)]);
        Self::PKI_KEYS.into_iter().map(|(key, _)| key.to_owned()).chain(BTreeSet::from_iter(of_pools)).collect()
    }
}
