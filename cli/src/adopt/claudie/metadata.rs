//! The nodes that a cluster's metadata Secret lists, and how SSH reaches each.

use std::{collections::BTreeMap, net::Ipv4Addr};

use anyhow::{Context, Result, anyhow};
use keelson_manifest::{Spec, host_identity};
use keelson_model::Secret;
use serde::Deserialize;

use crate::adopt::survey::Door;

/// Claudie's recent templates move SSH there, and its older ones leave it on 22.
const MOVED_SSH_PORT: u16 = 22522;

pub struct Listed {
    /// As Kubernetes has it, or would if it were no load balancer's.
    pub name: String,
    pub balancer: Option<String>,
    /// Its name in the manifest.
    pub pool: String,
    /// `None` for a static node.
    pub machine: Option<ListedMachine>,
    pub door: Door,
}

pub struct ListedMachine {
    pub name: String,
    pub pool_id: String,
    /// The id of its cluster or load balancer.
    pub owner: String,
    pub address: Ipv4Addr,
}

type Pools<T> = Option<BTreeMap<String, T>>;

#[derive(Deserialize)]
struct Metadata {
    dynamic_nodepools: Pools<DynamicPool>,
    static_nodepools: Pools<StaticPool>,
    dynamic_load_balancer_nodepools: Pools<Pools<DynamicPool>>,
    static_load_balancer_nodepools: Pools<Pools<StaticPool>>,
}

#[derive(Deserialize)]
struct DynamicPool {
    nodepool_private_key: Secret,
    node_ips: Pools<Addresses>,
}

#[derive(Deserialize)]
struct Addresses {
    public_ip: String,
    private_ip: Ipv4Addr,
}

#[derive(Deserialize)]
struct StaticPool {
    node_info: Pools<StaticNode>,
}

#[derive(Deserialize)]
struct StaticNode {
    endpoint: String,
    node_private_key: Secret,
}

/// Each pool with the load balancer that it belongs to.
fn all_of<T>(own: Pools<T>, of_balancers: Pools<Pools<T>>) -> impl Iterator<Item = (Option<String>, String, T)> {
    let owners = of_balancers.into_iter().flatten().map(|(name, pools)| (Some(name.to_lowercase()), pools));
    [(None, own)].into_iter().chain(owners).flat_map(|(balancer, pools)| {
        pools.into_iter().flatten().map(move |(name, pool)| (balancer.clone(), name, pool))
    })
}

pub fn read(text: &Secret, spec: &Spec, cluster_id: &str) -> Result<Vec<Listed>> {
    // The parser's own text could quote a key.
    let metadata: Metadata = serde_json::from_str(text.expose())
        .map_err(|_| anyhow!("its metadata Secret is not as Claudie writes it at rest; let Claudie finish its work"))?;
    let mut listed = Vec::new();
    for (balancer, pool_id, pool) in all_of(metadata.dynamic_nodepools, metadata.dynamic_load_balancer_nodepools) {
        for (name, Addresses { public_ip, private_ip }) in pool.node_ips.into_iter().flatten() {
            let (owner, index) = name
                .rsplit_once(&format!("-{pool_id}-"))
                .with_context(|| format!("machine {name} is not named after its pool {pool_id}"))?;
            let key = pool.nodepool_private_key.clone();
            listed.push(Listed {
                name: format!("{pool_id}-{index}"),
                balancer: balancer.clone(),
                pool: pool_id.rsplit_once('-').unwrap_or_default().0.to_owned(),
                door: Door {
                    endpoint: public_ip,
                    port: MOVED_SSH_PORT,
                    other_port: Some(22),
                    username: "root".into(),
                    key,
                    host_key: None,
                },
                machine: Some(ListedMachine {
                    owner: owner.to_owned(),
                    name,
                    pool_id: pool_id.clone(),
                    address: private_ip,
                }),
            });
        }
    }
    for (balancer, pool, nodes) in all_of(metadata.static_nodepools, metadata.static_load_balancer_nodepools) {
        let given = spec.static_pool(&pool);
        for (name, StaticNode { endpoint, node_private_key: key }) in nodes.node_info.into_iter().flatten() {
            let mut entries = given.into_iter().flat_map(|given| &given.nodes);
            let entry = entries.find(|entry| host_identity(&entry.endpoint) == host_identity(&endpoint));
            let username = entry.and_then(|entry| entry.username.clone()).filter(|name| !name.is_empty());
            let (port, username) =
                (given.and_then(|given| given.ssh_port).unwrap_or(22), username.unwrap_or_else(|| "root".into()));
            listed.push(Listed {
                name: name.strip_prefix(&format!("{cluster_id}-")).unwrap_or(&name).to_owned(),
                balancer: balancer.clone(),
                pool: pool.clone(),
                machine: None,
                door: Door { endpoint, port, other_port: None, username, key, host_key: None },
            });
        }
    }
    Ok(listed)
}
